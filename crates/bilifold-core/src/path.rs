//! History is a tree, and a conversation is one path in it. This matches a request's steps to a path.

use serde::{Deserialize, Serialize};

use crate::compaction;
use crate::digest::{Digest, Hasher};
use crate::history::History;
use crate::ids::Ref;
use crate::message::Kind;
use crate::step::Step;

/// A step in its place in the tree, as it was first seen.
#[derive(Clone, Debug)]
pub struct Node {
    /// Names its content and all before it.
    pub id: Digest,
    /// See [`Step::lineage`].
    pub lineage: Digest,
    /// See [`Step::exact`].
    pub exact: Digest,
    /// See [`Step::results`].
    pub results: Digest,
    /// The [`Step::chain`] of the last request that matched it, so that the next is matched by bisection.
    pub chain: Digest,
    /// The estimate of its tokens.
    pub tokens: u64,
    /// The first of its refs.
    pub first_ref: Ref,
    /// How many refs it has.
    pub refs: u32,
    /// Its number in the store, once it is there. Numbers rise along a path.
    pub row: Option<i64>,
}

impl Node {
    pub(crate) fn new(step: &Step, parent: Option<&Self>, first_ref: Ref) -> Self {
        let parent = parent.map(|parent| parent.id).unwrap_or_default();
        Self {
            id: Hasher::default().digest(parent).digest(step.exact).bytes(first_ref.0.to_le_bytes()).finish(),
            lineage: step.lineage,
            exact: step.exact,
            results: step.results,
            chain: step.chain,
            tokens: step.tokens,
            first_ref,
            refs: step.refs,
            row: None,
        }
    }

    /// The last of its refs.
    pub fn last_ref(&self) -> Ref {
        Ref(self.first_ref.0 + self.refs - 1)
    }
}

/// Points at a node. What hangs on an anchor applies only to paths through that node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    /// The node's index on any path through it.
    pub depth: usize,
    /// The node's id.
    pub node: Digest,
}

impl Anchor {
    /// The anchor at a depth of a path.
    pub fn at(path: &[Node], depth: usize) -> Self {
        Self { depth, node: path[depth].id }
    }

    /// Whether the path runs through it.
    pub fn is_on(self, path: &[Node]) -> bool {
        path.get(self.depth).is_some_and(|node| node.id == self.node)
    }
}

/// The depth of the step that holds a ref.
pub fn depth_of(path: &[Node], wanted: Ref) -> Option<usize> {
    let depth = path.partition_point(|node| node.last_ref() < wanted);
    path.get(depth).filter(|node| node.first_ref <= wanted).map(|_| depth)
}

/// How many of a request's first steps are those of `path`.
///
/// Hosts rewrite old steps: they shorten results, move reminders and drop thinking. Such a step is still the same
/// step. `own` says that the host has named the path as this request's; any other path needs better evidence.
pub fn shared(path: &[Node], history: History, own: bool) -> usize {
    let steps = history.steps();
    let end = path.len().min(steps.len());
    let (mut verbatim, mut beyond) = (0, end);
    while verbatim < beyond {
        let middle = verbatim.midpoint(beyond);
        (verbatim, beyond) =
            if path[middle].chain == steps[middle].chain { (middle + 1, beyond) } else { (verbatim, middle) };
    }
    let (mut certain, mut rewritten) = (verbatim, false);
    // Two summaries of one task can end alike, so there the id does not show which one a reply is.
    let mut is_known =
        (own && !compaction::asks_for_recap(history)) || steps[..verbatim].iter().any(|step| step.result_tokens > 0);
    for depth in verbatim..end {
        let (node, step) = (&path[depth], &steps[depth]);
        if node.lineage != step.lineage {
            break;
        }
        if node.exact != step.exact {
            // The newest step is never rewritten, and one that was the newest may have gained what is not stored.
            let is_old = depth + 1 < steps.len() && (depth + 1 < path.len() || step.tokens <= node.tokens);
            let shortened = || (own && step.tokens < node.tokens) || says_it_was_cut(history, depth);
            if !is_old || !(node.results == step.results || shortened()) {
                break;
            }
            rewritten = true;
            // Another try at a reply can end in the same words, so only the calls after it can show which one this is.
            is_known &= own || !step.is_reply;
        }
        // Strangers can open with the same words, but not go on with the same calls.
        is_known |= step.result_tokens > 0;
        if is_known || !rewritten {
            certain = depth + 1;
        }
    }
    certain
}

fn says_it_was_cut(history: History, depth: usize) -> bool {
    const NOTES: [&str; 7] = ["cleared", "truncated", "omitted", "masked", "pruned", "too large", "compacted"];
    let mut results = history.entries(depth).flat_map(|entry| entry.texts(Kind::Result));
    results.any(|text| text.len() < 8000 && NOTES.iter().any(|note| text.to_lowercase().contains(note)))
}

//! All that Bilifold adds to a host's history: the path, its blocks, and what was said in hidden rounds.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::block::Block;
use crate::compaction;
use crate::digest::Digest;
use crate::fold::Draft;
use crate::history::History;
use crate::ids::{BlockId, Ref};
use crate::ledger::Shown;
use crate::orders::Dropped;
use crate::path::{self, Anchor, Node};
use crate::policy::Pacing;
use crate::rounds::Reply;
use crate::tokens::Meter;

/// One conversation.
///
/// For each request call [`follow`](Self::follow), then [`adopt`](Self::adopt) if a stored path fits better, then
/// [`extend`](Self::extend). The path then has one node for each step of the history, as all else expects.
#[derive(Clone, Debug, Default)]
pub struct Conversation {
    /// A node for each step, oldest first.
    pub path: Vec<Node>,
    /// Every block made so far, in the order of their ids. But for their working sets, blocks never change.
    pub blocks: Vec<Arc<Block>>,
    /// What the host's copy of a reply does not tell, by [`Reply::id`].
    pub replies: HashMap<Digest, Arc<Reply>>,
    /// The small remainder.
    pub state: State,
}

/// The part of a conversation that changes in place.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// Requests answered so far.
    pub calls: u64,
    /// Corrects token estimates.
    pub meter: Meter,
    /// Steps that are shown shortened, by depth.
    pub trims: Vec<Trim>,
    /// Hints that were shown after a step.
    pub hints: Vec<(Anchor, String)>,
    /// Steps that the user keeps in view.
    pub pins: Vec<Anchor>,
    /// The last orders of the user's that were dropped, or undone to make a request fit.
    pub dropped: Vec<Dropped>,
    /// Blocks that the user has unfolded or corrected.
    pub retired: Vec<BlockId>,
    /// Earlier paths that this one carries on.
    pub pasts: Vec<Past>,
    /// Summaries that have arrived and not yet landed.
    pub drafts: Vec<Draft>,
    /// The provider refused the thinking up to this step.
    pub refused_thinking: Option<Anchor>,
    /// How requests for summaries have gone.
    pub pacing: Pacing,
    /// What the model said after a step, if that ended its turn. The host has not sent it back yet.
    pub last_words: Option<(Anchor, String)>,
    /// The last view that was sent.
    pub shown: Option<Shown>,
}

/// How one step is shortened in the view.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Trim {
    /// The step.
    pub at: Anchor,
    /// Texts of more than this many tokens show as head and tail.
    pub cap: Option<u64>,
    /// The cap also holds for what the host wrote into a user's message, such as an attached file.
    pub notices: bool,
    /// How many of its first images are left out.
    pub media: usize,
}

/// A path that ended when the host compacted it or the user handed it over. It stays searchable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Past {
    /// The id of its last node.
    pub head: Digest,
    /// The first step that carries it on.
    pub resumed_at: Anchor,
    /// What the view says of it, where the host's history says nothing.
    pub brief: Option<String>,
    /// Its nodes, which the store loads by `head`.
    #[serde(skip)]
    pub path: Arc<[Node]>,
}

/// A path that the next new step carries on.
#[derive(Clone, Debug)]
pub struct Earlier {
    path: Arc<[Node]>,
    brief: Option<String>,
}

impl Conversation {
    /// Cuts the path back to what it shares with a request. If the host has compacted, gives the paths left behind.
    pub fn follow(&mut self, history: History, named: bool) -> Vec<Earlier> {
        let shared = path::shared(&self.path, history, named);
        let earlier = if compaction::follows(&self.path, history, shared) { self.close(None) } else { Vec::new() };
        self.path.truncate(shared);
        self.remember_chains(history);
        earlier
    }

    /// Takes over as much of a stored path as the request shares with it, if that is more than it has.
    pub fn adopt(&mut self, mut stored: Vec<Node>, history: History) -> bool {
        stored.truncate(path::shared(&stored, history, false));
        let better = stored.len() > self.path.len().max(history.opening());
        if better {
            self.path = stored;
            self.remember_chains(history);
        }
        better
    }

    /// Takes from the conversation that this one forked all that applies to the path.
    pub fn inherit(&mut self, origin: &Self) {
        let on_path = |anchor: Anchor| anchor.is_on(&self.path);
        let mut state = origin.state.clone();
        state.pasts.retain(|past| on_path(past.resumed_at));
        state.hints.retain(|(at, _)| on_path(*at));
        state.drafts.retain(|draft| on_path(draft.last));
        self.state = State { calls: 0, dropped: Vec::new(), last_words: None, pacing: Pacing::default(), ..state };
        self.blocks = origin.blocks.iter().filter(|block| self.knows(block)).cloned().collect();
    }

    /// Starts this new conversation from another one: its originals and blocks can be searched and restored.
    pub fn take_over(&mut self, origin: &Self, brief: String) -> Vec<Earlier> {
        self.blocks = origin.blocks.iter().filter(|block| origin.knows(block)).cloned().collect();
        self.state.retired.clone_from(&origin.state.retired);
        let mut earlier = origin.close(Some(brief));
        earlier.iter_mut().rev().skip(1).for_each(|older| older.brief = None);
        earlier
    }

    /// Adds nodes for the steps that have none. Their refs follow those of the `earlier` paths.
    pub fn extend(&mut self, history: History, earlier: Vec<Earlier>) {
        let from = self.path.len();
        let ends = self.path.last().into_iter().chain(earlier.iter().filter_map(|earlier| earlier.path.last()));
        let mut next = ends.map(|node| node.last_ref().0).max().unwrap_or(0) + 1;
        for step in &history.steps()[from..] {
            self.path.push(Node::new(step, self.path.last(), Ref(next)));
            next += step.refs;
        }
        for Earlier { path, brief } in earlier.into_iter().filter(|_| from < self.path.len()) {
            let Some(head) = path.last().map(|node| node.id) else { continue };
            self.state.pasts.retain(|past| past.head != head);
            self.state.pasts.push(Past { head, resumed_at: Anchor::at(&self.path, from), brief, path });
        }
    }

    /// The earlier paths that apply.
    pub fn pasts(&self) -> impl DoubleEndedIterator<Item = &Past> + Clone {
        self.state.pasts.iter().filter(|past| past.resumed_at.is_on(&self.path))
    }

    /// The path and then the earlier ones, newest first: all that this conversation may search and restore.
    pub fn paths(&self) -> impl Iterator<Item = &[Node]> + Clone {
        std::iter::once(&self.path[..]).chain(self.pasts().rev().map(|past| &past.path[..]))
    }

    /// The blocks in the view, oldest first. A newer block hides those that it overlaps.
    pub fn active(&self) -> Vec<&Block> {
        let mut active: Vec<&Block> = Vec::new();
        for block in self.blocks.iter().rev() {
            let applies = || {
                block.last.is_on(&self.path)
                    && (block.covers_newest || block.last.depth + 1 < self.path.len())
                    && !self.state.retired.contains(&block.id)
            };
            if !active.iter().any(|other| other.overlaps(block.depths())) && applies() {
                active.push(block);
            }
        }
        active.sort_by_key(|block| block.first);
        active
    }

    /// The blocks that belong to this conversation's past, in the view or not.
    pub fn known_blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().map(|block| &**block).filter(|block| self.knows(block))
    }

    /// A block of this conversation's past.
    pub fn block(&self, id: BlockId) -> Option<&Block> {
        let block = &self.blocks[self.blocks.binary_search_by_key(&id, |block| block.id).ok()?];
        self.paths().any(|path| block.last.is_on(path)).then_some(block)
    }

    /// The reply that ended the newest turn. It becomes a step only with the host's next request, if there is one.
    pub fn last_words(&self) -> Option<&str> {
        let (after, words) = self.state.last_words.as_ref()?;
        (after.is_on(&self.path) && after.depth + 1 == self.path.len()).then_some(words)
    }

    /// The id that the next block gets.
    pub fn next_block_id(&self) -> BlockId {
        // A fork inherits the ids that were retired, but not their blocks.
        let used = self.blocks.last().map(|block| &block.id).into_iter().chain(&self.state.retired);
        BlockId(used.max().map_or(1, |id| id.0 + 1))
    }

    /// What is recorded of the reply that starts the step at `depth`.
    pub fn reply(&self, history: History, depth: usize) -> Option<&Reply> {
        let id = Reply::id(self.path[depth.checked_sub(1)?].id, history.steps()[depth].reply_key);
        self.replies.get(&id).map(|reply| &**reply).filter(|reply| reply.format == history.shapes.name())
    }

    /// How the step at `depth` is shortened.
    pub fn trim(&self, depth: usize) -> Trim {
        let at = Anchor::at(&self.path, depth);
        let whole = Trim { at, cap: None, notices: false, media: 0 };
        self.find_trim(at).map_or(whole, |index| self.state.trims[index])
    }

    /// Shortens a step from now on.
    pub fn set_trim(&mut self, trim: Trim) {
        match self.find_trim(trim.at) {
            Ok(index) => self.state.trims[index] = trim,
            Err(index) => self.state.trims.insert(index, trim),
        }
    }

    /// The depths of the steps that a block leaves in view, in order.
    pub fn kept(&self, block: &Block) -> Vec<usize> {
        let pins = self.state.pins.iter().filter(|pin| pin.is_on(&self.path) && block.depths().contains(&pin.depth));
        let mut kept: Vec<_> = block.kept.iter().copied().chain(pins.map(|pin| pin.depth)).collect();
        kept.sort_unstable();
        kept.dedup();
        kept
    }

    fn find_trim(&self, at: Anchor) -> Result<usize, usize> {
        self.state.trims.binary_search_by_key(&(at.depth, at.node), |trim| (trim.at.depth, trim.at.node))
    }

    fn knows(&self, block: &Block) -> bool {
        self.paths().any(|path| block.last.is_on(path)) && !self.state.retired.contains(&block.id)
    }

    fn close(&self, brief: Option<String>) -> Vec<Earlier> {
        let older = self.pasts().map(|past| Earlier { path: past.path.clone(), brief: past.brief.clone() });
        older.chain([Earlier { path: self.path[..].into(), brief }]).collect()
    }

    fn remember_chains(&mut self, history: History) {
        let pairs = self.path.iter_mut().zip(history.steps()).rev();
        pairs.take_while(|(node, step)| node.chain != step.chain).for_each(|(node, step)| node.chain = step.chain);
    }
}

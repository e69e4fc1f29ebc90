//! Telling that a host has replaced its history with a summary of its own.
//!
//! A sub-agent can share its parent's id, and must not be given the parent's past for what its task mentions. So only
//! the wordings of known hosts count, and only where those hosts put them.

use super::node::Node;
use crate::history::{History, Kind};
use crate::hosts;
use crate::tokens::Estimate;

/// A round that a host keeps is looked for among this many of the newest steps.
const NEWEST: usize = 8;
/// No model writes a reply of this size twice by chance.
const UNMISTAKABLE: Estimate = Estimate(60);

/// Whether a request that shares its first `from` steps with `path` goes on with the host's summary of that path.
pub fn follows(path: &[Node], history: History, from: usize) -> bool {
    let steps = history.steps().len();
    let parts_early = from <= history.opening() && from < steps.min(path.len());
    // An edited opening has no rounds after it, or all of them.
    parts_early && (is_announced(history, from) || (steps < path.len() && keeps_a_round(&path[from..], history)))
}

/// Whether the opening, from the step at `from` on, says that it is a summary.
pub fn is_announced(history: History, from: usize) -> bool {
    let has_reply = history.steps().len() > history.opening();

    let mut entries = (from..history.opening()).flat_map(|depth| history.entries(depth));
    asks_for_recap(history)
        || entries.any(|entry| {
            let mut texts = entry.texts(Kind::Text).chain(entry.texts(Kind::Notice));
            entry.message.of(Kind::Other).any(|part| entry.at(part.span).get("type").text() == "compaction")
                || texts.any(|text| announces(&text, has_reply))
        })
}

/// Whether a text is a host's summary of its own history, or holds one.
pub fn is_summary(text: &str) -> bool {
    announces(text, true)
}

fn announces(text: &str, has_reply: bool) -> bool {
    text.lines().any(|line| hosts::starts_compaction(line.trim_start(), has_reply))
}

/// Whether a request holds one of the newest steps of `path`, and one that no stranger would have: it has tool results, or
/// is a long reply.
pub fn keeps_a_round(path: &[Node], history: History) -> bool {
    let newest = &path[path.len().saturating_sub(NEWEST)..];
    history.steps().iter().any(|step| {
        (step.has_results() || (step.is_reply && step.tokens >= UNMISTAKABLE))
            && newest.iter().any(|node| node.identity.exact == step.identity.exact)
    })
}

/// Whether the summary is the first reply. The opening is then the same after every compaction.
fn asks_for_recap(history: History) -> bool {
    let opening = history.opening();
    // This runs for each request, so long texts are not read.
    let mut short_texts = history.entries(opening - 1).flat_map(|entry| {
        entry.message.of(Kind::Text).filter(|part| part.tokens < Estimate(200)).map(move |part| entry.text(part))
    });
    history.steps().len() > opening && short_texts.any(|text| hosts::asks_for_recap(hosts::typed(&text)))
}

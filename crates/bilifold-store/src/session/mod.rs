//! A conversation together with its place in the store.

mod attach;
mod load;
mod save;

use std::sync::Arc;

use bilifold_core::conversation::Conversation;
use bilifold_core::digest::Digest;
use bilifold_core::history::History;
use bilifold_core::ledger::Call;
use bilifold_core::rounds::Reply;
pub use load::likely_heads;

use crate::catalog::About;

/// A conversation, and how much of it the store has.
///
/// It works without the store. Whatever could not be saved is saved by the next [`Store::save`] that succeeds.
#[derive(Clone, Debug, Default)]
pub struct Session {
    /// The conversation.
    pub conversation: Conversation,
    /// Its names.
    pub about: About,
    /// The lineage of its opening. One id can name several conversations, such as sub-agents.
    pub opening: Digest,
    saved: Saved,
    /// Replies that are not saved yet, each with the node that it follows.
    replies: Vec<(Digest, Digest)>,
    calls: Vec<(i64, Call)>,
    is_dirty: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Saved {
    row: Option<i64>,
    /// When the row was made. With the name, it tells ours from one of the same number in a file that replaced ours.
    created: i64,
    revision: i64,
    blocks: usize,
    /// How many steps of the path, and how many pasts, are noted as held.
    held: usize,
    pasts: usize,
    /// The last order taken.
    order: i64,
}

/// The lineage that names a request's opening.
pub fn opening_of(history: History) -> Digest {
    history.steps()[history.opening() - 1].lineage
}

impl Session {
    /// A conversation that has no steps yet.
    pub fn new(about: About) -> Self {
        Self { about, ..Self::default() }
    }

    /// Its row in the store, once it has one.
    pub fn row(&self) -> Option<i64> {
        self.saved.row
    }

    /// Whether memory holds something that the store does not.
    pub fn is_dirty(&self) -> bool {
        self.is_dirty
    }

    /// Records a reply that followed the node `after`.
    pub fn add_reply(&mut self, after: Digest, key: Digest, reply: Reply) {
        let id = Reply::id(after, key);
        self.conversation.replies.insert(id, Arc::new(reply));
        self.replies.push((after, id));
    }

    /// Adds a call to the ledger.
    pub fn add_call(&mut self, at: i64, call: Call) {
        self.calls.push((at, call));
    }
}

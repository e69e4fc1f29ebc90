//! A conversation together with its place in the store.

mod attach;
mod cluster;
mod find;
mod handover;
mod load;
mod save;
mod summaries;

use std::sync::Arc;

use bilifold_core::conversation::{Conversation, Owner, Round};
use bilifold_core::cost::Call;
use bilifold_core::fold::Receipt;
use bilifold_core::history::{History, Kind, OwnedEntry};
use bilifold_core::ids::{Fingerprint, Hasher};

use crate::{About, ConversationId, Lease, NewStep, Store, Version};

pub use handover::Handover;
pub use summaries::Source;

/// A conversation, and how much of it the store has.
///
/// It works without the store. Whatever could not be saved is saved by the next [`save`](Self::save) that succeeds.
#[derive(Clone, Default)]
pub struct Session {
    /// The conversation.
    pub conversation: Conversation,
    /// Its names.
    pub about: About,
    /// The lineage of its opening. One id can name several conversations, such as sub-agents.
    pub opening: Fingerprint,
    /// Names the [`Envelope`](crate::Envelope) that was last stored, and for which conversation.
    pub envelope_key: Option<(ConversationId, Fingerprint)>,
    saved: Saved,
    /// The conversation that this one is a fork of, until it is loaded anew.
    origin: Option<ConversationId>,
    /// Steps that a failed save has left. They are kept here, since the host may drop or shorten its copy.
    steps: Vec<Arc<NewStep>>,
    /// The ids of the replies that are not saved yet.
    replies: Vec<Fingerprint>,
    /// See [`Changes::taken`](crate::Changes::taken).
    taken: Option<(ConversationId, Fingerprint)>,
    calls: Vec<(i64, Call)>,
    /// Summaries that the state holds and that no other server can have.
    receipts: Vec<Receipt>,
    /// When the store was last asked, a server was asking for summaries.
    is_summarising: bool,
    is_dirty: bool,
    /// The store could not be asked for it, so it may be there after all. It is not saved until that is known.
    is_provisional: bool,
}

#[derive(Clone, Debug, Default)]
struct Saved {
    version: Option<Version>,
    blocks: usize,
    /// How many steps of the path, and how many pasts, are noted as held.
    held: usize,
    pasts: usize,
    /// The last order taken.
    order: i64,
    /// The lease whose outcome the state holds.
    received: Option<Lease>,
}

/// The lineage that names a request's opening.
pub fn opening_of(history: History) -> Fingerprint {
    history.steps()[history.opening() - 1].identity.lineage
}

impl Session {
    /// A conversation that has no steps yet.
    pub fn new(store: &dyn Store, about: About) -> Self {
        let id = store.tenant().own(Hasher::default().bytes(&about.session).bytes(&about.agent).finish());
        let conversation = Conversation { owner: Owner { id, is_named: about.named }, ..Conversation::default() };
        Self { conversation, about, ..Self::default() }
    }

    /// The same while the store cannot be read; see [`recover`](Self::recover).
    pub fn provisional(store: &dyn Store, about: About) -> Self {
        Self { is_provisional: true, ..Self::new(store, about) }
    }

    /// Whether it began while the store could not be read, and has not been looked for since.
    pub fn is_provisional(&self) -> bool {
        self.is_provisional
    }

    /// Its version in the store, once it has one.
    pub fn version(&self) -> Option<&Version> {
        self.saved.version.as_ref()
    }

    /// Its number in the store, once it has one.
    pub fn id(&self) -> Option<ConversationId> {
        self.version().map(|version| version.id)
    }

    /// Whether memory holds something that the store does not.
    pub fn is_dirty(&self) -> bool {
        self.is_dirty
    }

    /// The bytes of the steps that wait for the store.
    pub fn unsaved_bytes(&self) -> usize {
        self.steps.iter().map(|step| step.packed.bytes()).sum()
    }

    /// Notes the reply to the newest step. Gives whether that left a record which the next view will need.
    pub fn note_reply(&mut self, history: History, rounds: Vec<Round>, messages: &[OwnedEntry]) -> bool {
        let id = self.conversation.note_reply(history, rounds, messages);
        self.replies.extend(id);
        id.is_some_and(|id| {
            !self.conversation.replies[&id].rounds.is_empty()
                || messages.iter().any(|own| own.message.has(Kind::Thinking))
        })
    }

    /// Adds a call to the ledger.
    pub fn add_call(&mut self, at: i64, call: Call) {
        self.calls.push((at, call));
    }
}

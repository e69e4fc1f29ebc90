//! Starting a new conversation from a stored one.

use std::io;
use std::sync::OnceLock;

use bilifold_core::brief;
use bilifold_core::conversation::{Conversation, Earlier};
use bilifold_core::recall::Recall;
use bilifold_store::{About, Store};

/// The most that the old conversation takes of the new one's view.
const BRIEF_TOKENS: u64 = 16_000;

pub(crate) struct Handover {
    origin: Conversation,
    /// The session that took it. Others of the same launch, such as after `/clear`, start empty.
    heir: OnceLock<String>,
}

impl Handover {
    pub fn load(store: &Store, session: &str) -> io::Result<Self> {
        let load = || store.load(store.resolve(session)?.row);
        let origin =
            load().map_err(io::Error::other)?.ok_or_else(|| io::Error::other("the conversation was just removed"))?;
        Ok(Self { origin: origin.conversation, heir: OnceLock::new() })
    }

    /// Hands over to a new conversation, if it is the one that the user started.
    pub fn give(&self, store: &Store, about: &About, window: u64, conversation: &mut Conversation) -> Vec<Earlier> {
        if about.parent.is_some() || *self.heir.get_or_init(|| about.session.clone()) != about.session {
            return Vec::new();
        }
        let recall = Recall { conversation: &self.origin, archive: &store.archive(), live: None };
        conversation.take_over(&self.origin, brief::handover(recall, BRIEF_TOKENS.min(window / 8)))
    }
}

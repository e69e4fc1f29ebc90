//! Knowing a conversation without an id by its host's summary of it, which came through us and opens its next request.

use bilifold_core::history::{History, Kind};
use bilifold_core::ids::Fingerprint;
use bilifold_core::tree::compaction;

use super::Session;
use crate::{Continuation, ConversationId, Result, Store};

/// The stored conversation whose history a side request carries, and the last step of it that it does.
#[derive(Clone, Copy)]
pub struct Source {
    conversation: ConversationId,
    step: Fingerprint,
}

impl Source {
    /// Notes the reply to the side request, if it is a summary that the host may go on from.
    pub fn note_reply(self, store: &dyn Store, text: &str) -> Result<()> {
        let Self { conversation, step: after } = self;
        let continuation = Continuation { conversation, after, preamble: Vec::new(), reply: Vec::new() };
        if compaction::is_summary(text) { store.save_continuation(&id_of(text), &continuation) } else { Ok(()) }
    }
}

impl Session {
    /// What this copy for a side request was made from.
    pub fn source(&self) -> Option<Source> {
        let step = self.conversation.path.iter().rfind(|node| node.is_stored)?.id;
        Some(Source { conversation: self.id().or(self.origin)?, step })
    }

    /// The stored conversation whose summary stands word for word in a request's opening.
    pub(super) fn summarised_in(store: &dyn Store, history: History) -> Result<Option<Self>> {
        let texts =
            (0..history.opening()).flat_map(|depth| history.entries(depth)).flat_map(|entry| entry.texts(Kind::Text));
        for text in texts.filter(|text| compaction::is_summary(text)) {
            let Some(Continuation { conversation, after, .. }) = store.continuation(&id_of(&text))? else { continue };
            // Once it has gone on from the summary, the step is no longer on its path.
            let waits = |session: &Self| session.conversation.path.iter().any(|node| node.id == after);
            if let Some(session) = Self::load_if_sound(store, conversation)?.filter(waits) {
                return Ok(Some(session));
            }
        }
        Ok(None)
    }
}

fn id_of(summary: &str) -> String {
    format!("summary {:x}", Fingerprint::of(summary.trim()).0)
}

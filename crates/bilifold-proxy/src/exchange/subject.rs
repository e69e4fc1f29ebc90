//! Whose request it is: a conversation's own, or a side request that only borrows its history.

use std::sync::Arc;

use bilifold_store::{Session, Source};
use bilifold_wire::Endpoint;
use parking_lot::Mutex;

use super::Arrival;
use crate::identity;
use crate::registry::LiveSession;
use crate::shared::Shared;

pub(super) enum Subject {
    Conversation(Arc<LiveSession>),
    Side(Box<SideRequest>),
}

/// A title, a side question, a token count or the host's own compaction. It leaves no trace in the conversation.
pub(super) struct SideRequest {
    /// A copy of the conversation whose history it carries, or else an empty one.
    copy: Mutex<Session>,
    /// It goes on as it came, unless the provider refuses it.
    is_untouched: bool,
    /// Where that history is from, if no id will tell whose summary the reply is.
    pub source: Option<Source>,
}

impl Subject {
    /// Finds the request's conversation. This blocks.
    pub fn of(shared: &Shared, arrival: &Arrival) -> Self {
        let (request, history) = (&arrival.request, arrival.request.history());
        let is_turn = arrival.endpoint == Endpoint::Reply && !identity::is_side(&arrival.headers, request);
        let known = (!is_turn || !request.prompt.has_tools)
            .then(|| shared.registry.copy(shared, &arrival.about, history))
            .flatten();
        // A host that has tools leaves them out to ask something about its history.
        let is_borrowed = |session: &Session| {
            !session.conversation.state.has_no_tools && history.steps().len() <= session.conversation.path.len() + 2
        };
        if is_turn && !known.as_ref().is_some_and(is_borrowed) {
            return Self::Conversation(shared.registry.claim(shared, &arrival.about, history));
        }
        let carries_history = |session: &Session| {
            let is_folded = !session.conversation.blocks.is_empty() || session.conversation.state.edits().has_trims();
            request.prompt.has_tools || (is_folded && history.steps().len() > history.opening())
        };
        let source = known.as_ref().filter(|_| !arrival.about.named).and_then(Session::source);
        let known = known.filter(carries_history);
        Self::Side(Box::new(SideRequest {
            is_untouched: known.is_none(),
            source,
            copy: Mutex::new(known.unwrap_or_default()),
        }))
    }

    pub fn session(&self) -> &Mutex<Session> {
        match self {
            Self::Conversation(live) => &live.session,
            Self::Side(side) => &side.copy,
        }
    }

    /// The conversation, unless this is a side request.
    pub fn live(&self) -> Option<&Arc<LiveSession>> {
        if let Self::Conversation(live) = self { Some(live) } else { None }
    }

    /// Whether the host's own bytes go upstream.
    pub fn is_untouched(&self) -> bool {
        matches!(self, Self::Side(side) if side.is_untouched)
    }

    /// A view goes upstream from now on.
    pub fn touch(&mut self) {
        if let Self::Side(side) = self {
            side.is_untouched = false;
        }
    }
}

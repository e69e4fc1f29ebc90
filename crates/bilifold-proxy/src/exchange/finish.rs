//! After the last round: recording the reply, and asking for a summary if one is due.

use bilifold_core::conversation::Round;
use bilifold_core::history::{self, Kind, OwnedEntry};
use bilifold_core::hosts::Tool;
use bilifold_core::ids::{Fingerprint, Ref};
use bilifold_core::{fold, prompts};
use bilifold_store::{Continuation, ConversationId, Source};
use bilifold_wire::{ModelReply, Refusal};

use super::Exchange;
use super::reply::Refused;
use super::subject::Subject;
use crate::shared::now;

impl Exchange {
    /// Runs before the host sees the reply end, so that its next request finds all of this, also after a crash.
    pub(super) fn finish(&mut self, last: Round, messages: &[OwnedEntry], said: &ModelReply) {
        if let Subject::Side(side) = &self.subject {
            let text = || messages.iter().flat_map(|own| own.entry().texts(Kind::Text)).collect::<String>();
            let note = |source: Source| tokio::task::block_in_place(|| source.note_reply(&*self.shared.store, &text()));
            side.source.map(|source| self.shared.log_store_error(note(source)));
            return;
        }
        let mut rounds = std::mem::take(&mut self.rounds);
        rounds.push(last);
        self.with(|session, input| {
            let is_clustered = self.shared.is_clustered();
            if session.note_reply(input.history, rounds, messages) && !is_clustered {
                self.save(session);
            }
            if let Some((id, conversation)) =
                said.id.as_ref().filter(|_| self.arrival.request.is_stored).zip(session.id())
            {
                self.save_continuation(conversation, session.conversation.newest().node, id, messages);
            }
            let lease = session.lease_request();
            if let Some((view, nudge)) = fold::after_reply(input, &mut session.conversation)
                && !self.ends_sub_agent(messages)
            {
                self.send_nudge(lease.as_ref(), &session.conversation, &view, nudge);
            }
            if is_clustered {
                self.save(session);
            }
        });
    }

    /// Whether a reply is a sub-agent's report, after which no request would read a summary.
    fn ends_sub_agent(&self, reply: &[OwnedEntry]) -> bool {
        let calls = history::tool_calls(reply.iter().map(OwnedEntry::entry), Ref(1));
        let calls: Vec<_> = calls.iter().filter(|call| !prompts::is_ours(&call.name)).collect();
        let is_sub_agent = self.arrival.about.parent.is_some() || !self.arrival.about.agent.is_empty();
        (is_sub_agent && calls.is_empty()) || calls.iter().any(|call| call.kind() == Some(Tool::HandBack))
    }

    /// Removes what the request brought, if the provider has refused its sender. `before` is the conversation without it.
    pub(super) fn take_back(&mut self, refused: &Refused) {
        let status = refused.status.as_u16();
        // Google refuses a key with status 400.
        let is_unwelcome = matches!(status, 400..=403) && Refusal::read(status, &refused.error, None) == Refusal::Final;
        let Some(before) = self.before.take().filter(|_| is_unwelcome && self.rounds.is_empty()) else { return };
        tokio::task::block_in_place(|| {
            let mut session = self.subject.session().lock();
            // A parallel request that was answered keeps its steps.
            if session.conversation.state.calls() == before.conversation.state.calls() {
                self.shared.log_store_error(session.take_back(&*self.shared.store, *before, now()));
            }
        });
    }

    /// Saves the ledger, which the host need not wait for.
    pub(super) fn save_leftovers(&self) {
        if let Some(live) = self.subject.live() {
            tokio::task::block_in_place(|| self.shared.save_leftovers(&mut live.session.lock()));
        }
    }

    fn save_continuation(&self, conversation: ConversationId, after: Fingerprint, id: &str, messages: &[OwnedEntry]) {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let preamble = self.arrival.request.history().preamble().map(|entry| text(entry.bytes)).collect();
        let shown = messages.iter().filter(|own| !own.message.of(Kind::Call).any(|call| prompts::is_ours(&call.name)));
        let continuation =
            Continuation { conversation, after, preamble, reply: shown.map(|own| text(&own.bytes)).collect() };
        self.shared.log_store_error(self.shared.store.save_continuation(&self.arrival.caller.own(id), &continuation));
    }
}

//! After the last round: recording the reply, and deciding whether to ask for a summary.

use bilifold_core::digest::Digest;
use bilifold_core::message::{Kind, Owned};
use bilifold_core::path::Anchor;
use bilifold_core::rounds::{Reply, Round};
use bilifold_core::view::View;
use bilifold_core::{policy, step, tools};
use bilifold_wire::Said;

use super::Turn;

impl Turn {
    /// Runs before the host sees the reply end, so that its next request finds all of this, also after a crash.
    pub(super) fn finish(&mut self, last: Round, last_messages: Vec<Owned>, said: &Said) {
        self.keep_lessons();
        if self.arrival.is_side {
            return;
        }
        let (format, hidden) = (self.arrival.request.format, std::mem::take(&mut self.rounds));
        let rounds = || hidden.iter().chain([&last]);
        let earlier = hidden.iter().flat_map(|round| &round.messages);
        let messages: Vec<_> =
            earlier.filter_map(|message| Owned::read(format, message.as_str())).chain(last_messages).collect();
        let called_ours = rounds().any(|round| !round.answers.is_empty());
        let is_hosts = |own: &Owned| own.message.of(Kind::Call).any(|call| !tools::is_ours(&call.name));
        self.with(|session, input| {
            let newest = Anchor::at(&session.conversation.path, input.history.steps().len() - 1);
            let key = step::reply_key(messages.iter().map(Owned::entry));
            // A record from an earlier try must not stand for this reply.
            let replaces_one = session.conversation.replies.contains_key(&Reply::id(newest.node, key));
            if called_ours || replaces_one || messages.iter().any(|own| own.message.has(Kind::Thinking)) {
                let prefix = hidden.first().unwrap_or(&last).prefix;
                let rounds = rounds().filter(|_| called_ours).cloned().collect();
                session.add_reply(newest.node, key, Reply { format: format.name().into(), prefix, rounds });
                self.save(session);
            }
            if let Some(id) = said.id.as_ref().filter(|_| self.arrival.request.is_stored) {
                self.save_continuation(newest.node, id, &messages);
            }
            let turn_ends = !messages.iter().any(is_hosts);
            let words = || messages.iter().flat_map(|own| own.entry().texts(Kind::Text)).collect();
            session.conversation.state.last_words = turn_ends.then(|| (newest, words()));
            // The copy ends where the host's request did, since that is what the cache holds.
            let view = View::new(input, &session.conversation, &[]);
            let decision = policy::decide(input, &session.conversation, &view, turn_ends);
            self.nudge(session, input, &view, decision.asks, None);
            if let Some(shown) = &mut session.conversation.state.shown {
                shown.decision = decision.reason;
            }
        });
    }

    /// Saves the ledger, which the host need not wait for.
    pub(super) fn save_leftovers(&self) {
        if !self.arrival.is_side {
            tokio::task::block_in_place(|| self.shared.save_leftovers(&mut self.slot.session.lock()));
        }
    }

    fn save_continuation(&self, after: Digest, id: &str, messages: &[Owned]) {
        let history = self.arrival.request.history();
        let text = |bytes| str::from_utf8(bytes).unwrap_or_default();
        let preamble: Vec<_> = history.preamble().map(|entry| text(entry.bytes)).collect();
        let shown = messages.iter().filter(|own| !own.message.of(Kind::Call).any(|call| tools::is_ours(&call.name)));
        let reply: Vec<_> = shown.map(|own| text(&own.bytes)).collect();
        self.shared.or_from_memory(self.shared.store.save_continuation(id, after, &preamble, &reply));
    }
}

//! Keeping a conversation's path in step with a request.

use bilifold_core::conversation::ReplyRecord;
use bilifold_core::history::{History, Kind};
use bilifold_core::ids::Fingerprint;
use bilifold_core::tree::{self, Node};

use super::{Handover, Session, opening_of};
use crate::{About, Among, ConversationId, Lookup, Result, Store};

impl Session {
    /// Gives the conversation a node for each step of a request. That holds even if the store fails.
    ///
    /// `handover`, with the model's window, is used only for a conversation that turns out to be new.
    pub fn attach(&mut self, store: &dyn Store, history: History, handover: Option<(&Handover, u64)>) -> Result<()> {
        let is_repeat = self.conversation.path.last().map(|node| node.last_chain)
            == history.steps().last().map(|step| step.identity.chain);
        let mut earlier = self.conversation.follow(history);
        self.saved.held = self.saved.held.min(self.conversation.path.len());
        let outcome = match self.id() {
            _ if is_repeat || self.is_provisional || !earlier.is_empty() => Ok(()),
            Some(id) => self.return_to_branch(store, id, history),
            None if self.conversation.path.is_empty() => {
                self.fork(store, history).inspect_err(|_| self.is_provisional = true)
            }
            None => Ok(()),
        };
        let is_new = self.conversation.path.is_empty();
        if let Some((handover, window)) = handover.filter(|_| is_new && self.id().is_none() && earlier.is_empty()) {
            earlier = handover.give(store, &self.about, window, &mut self.conversation);
        }
        if !earlier.is_empty() {
            self.saved.pasts = 0;
        }
        self.conversation.extend(history, earlier);
        self.opening = opening_of(history);
        if self.about.title.is_empty() {
            self.about.title = title(history);
        }
        outcome
    }

    /// Looks among its own branches for one that the request fits better.
    fn return_to_branch(&mut self, store: &dyn Store, id: ConversationId, history: History) -> Result<()> {
        let path = &self.conversation.path;
        // A step that seems rewritten may be that of another branch.
        let is_verbatim = path.last().is_none_or(|node| node.last_chain == node.identity.chain);
        let from = if is_verbatim { path.len() } else { path.len() - 1 };
        let heads: Vec<_> = deepest(store, history, from, Among::HeldBy(id))?
            .1
            .into_iter()
            .filter(|head| path.last().is_none_or(|own| own.id != *head))
            .collect();
        for head in heads {
            if self.conversation.return_to(store.path_to(head)?, history) {
                self.saved.held = self.conversation.path.len();
            }
        }
        Ok(())
    }

    /// Looks for a conversation whose history this new one starts with.
    fn fork(&mut self, store: &dyn Store, history: History) -> Result<()> {
        if history.steps().len() == history.opening() {
            return Ok(());
        }
        let (mut shared, mut heads) = deepest(store, history, 0, Among::Equal)?;
        if !self.about.named
            && let Some((vouched, head)) = rewound(store, history, shared)?
        {
            (shared, heads) = (vouched, vec![head]);
        }
        // Of several equal histories, the origin is the one that got the reply which follows.
        let next = history.steps().get(shared).map(|step| step.reply_key);
        let answered = heads.iter().filter_map(|&head| Some((head, Lookup::Answered(ReplyRecord::id(head, next?)))));
        let holding = heads.first().filter(|_| shared > history.opening()).map(|&head| (head, Lookup::Holding(head)));
        for (head, lookup) in answered.chain(holding) {
            let Some(origin) = Self::find(store, lookup, |_| true)? else { continue };
            if self.conversation.fork(&origin.conversation, store.path_to(head)?, history) {
                self.replies = self.conversation.replies.keys().copied().collect();
                self.origin = origin.id();
                let went_elsewhere = |step: &Node| step.identity.said != history.steps()[shared].identity.said;
                if let Lookup::Answered(reply) = lookup
                    && !origin.about.named
                    && origin.conversation.path.get(shared).is_some_and(went_elsewhere)
                {
                    self.taken = origin.id().zip(Some(reply));
                }
                break;
            }
        }
        Ok(())
    }
}

/// The one path that a request without an id has more than `equal` steps of, though its host has rewritten some.
/// Gives their number and the last of them.
fn rewound(store: &dyn Store, history: History, equal: usize) -> Result<Option<(usize, Fingerprint)>> {
    let mut ends = Vec::new();
    for head in deepest(store, history, equal, Among::All)?.1 {
        let path = store.path_to(head)?;
        let steps = tree::vouched_steps(&path, history);
        ends.extend((steps > equal).then(|| (steps, path[steps - 1].clone())));
    }
    let most = ends.iter().map(|(steps, _)| *steps).max();
    ends.retain(|(steps, _)| Some(*steps) == most);
    // If two with different originals fit as well, there is no telling whose they are.
    let is_alone = ends.windows(2).all(|pair| pair[0].1.identity.chain == pair[1].1.identity.chain);
    Ok(ends.first().filter(|_| is_alone).map(|(steps, node)| (*steps, node.id)))
}

/// How many of a request's steps have one like them in the store, and those that are like the last. `from` are known to.
fn deepest(store: &dyn Store, history: History, from: usize, among: Among) -> Result<(usize, Vec<Fingerprint>)> {
    let (mut known, mut beyond, mut heads, mut probes) = (from, history.steps().len(), Vec::new(), 0);
    while known < beyond {
        // The usual answer is that the next step or the one after it is new.
        let probe = if probes < 2 { known } else { known.midpoint(beyond) };
        match store.steps_like(&history.steps()[probe].identity, among)? {
            found if found.is_empty() => beyond = probe,
            found => (known, heads) = (probe + 1, found),
        }
        probes += 1;
    }
    Ok((known, heads))
}

fn title(history: History) -> String {
    let speech = (0..history.opening())
        .flat_map(|depth| history.entries(depth))
        .flat_map(|entry| entry.texts(Kind::Text).filter(move |_| entry.message.is_speech()));
    speech.map(|text| About::title_of(&text)).filter(|title| !title.is_empty()).last().unwrap_or_default()
}

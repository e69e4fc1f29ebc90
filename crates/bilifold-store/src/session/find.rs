//! Finding the conversation that a request goes on with.

use bilifold_core::block::{Author, Block, Draft};
use bilifold_core::history::{History, Identity};
use bilifold_core::tree::{self, compaction};

use super::{Session, opening_of};
use crate::{About, Lookup, Result, Store};

/// A conversation without an id is looked for at this many of a request's newest steps.
const UNNAMED_REACH: usize = 64;

impl Session {
    /// The stored conversation whose history a request carries. Without an id, it must fit better than `known`.
    pub fn carried_by(
        store: &dyn Store,
        about: &About,
        history: History,
        known: Option<&Self>,
    ) -> Result<Option<Self>> {
        if about.named {
            return Self::find(store, Lookup::Named(about, Some(opening_of(history))), |_| true);
        }
        let (mut best, mut fit) = (None, known.and_then(|known| known.fit(history)));
        let steps = history.steps().iter().skip(fit.map_or(0, |(equal, _)| equal));
        let heads: Vec<Identity> = steps.rev().take(UNNAMED_REACH).map(|step| step.identity).collect();
        for id in store.find(Lookup::EndingAt(&heads))?.into_iter().filter(|&id| Some(id) != known.and_then(Self::id)) {
            if let Some(other) = Self::load_if_sound(store, id)?.filter(|other| other.fit(history) > fit) {
                (fit, best) = (other.fit(history), Some(other));
            }
        }
        Ok(best)
    }

    /// The stored conversation that a request's new opening is the host's summary of.
    pub fn compacted_into(store: &dyn Store, about: &About, history: History) -> Result<Option<Self>> {
        let is_meant = |session: &Self| session.is_compacted_into(history);
        if about.named {
            Self::find(store, Lookup::Named(about, None), is_meant)
        } else if compaction::is_announced(history, 0) {
            if let Some(session) =
                Self::summarised_in(store, history)?.filter(|session| session.is_replaced_by(history))
            {
                return Ok(Some(session));
            }
            let contents: Vec<_> = history.steps().iter().map(|step| step.identity.exact).collect();
            Self::find(store, Lookup::EndingWith(&contents), is_meant)
        } else {
            Ok(None)
        }
    }

    /// How well a request fits, if it holds all of the path. A conversation without an id is known by that alone.
    ///
    /// What is equal in full comes first, since a twin's steps can pass for rewritten ones. Then the longer path does.
    pub fn fit(&self, history: History) -> Option<(usize, usize)> {
        let path = &self.conversation.path;
        (self.conversation.shared_steps(history) == path.len()).then(|| (tree::equal_steps(path, history), path.len()))
    }

    /// Whether a request's opening is the host's summary of this conversation.
    pub fn is_compacted_into(&self, history: History) -> bool {
        let path = &self.conversation.path;
        // Without an id any conversation could be meant, so it takes both the wording and a round that was kept.
        (self.about.named || (compaction::is_announced(history, 0) && compaction::keeps_a_round(path, history)))
            && self.is_replaced_by(history)
    }

    /// The same, for a request that is known to be this conversation's.
    fn is_replaced_by(&self, history: History) -> bool {
        compaction::follows(&self.conversation.path, history, self.conversation.shared_steps(history))
    }

    /// Looks again for a provisional conversation. If the store has it, or its origin, it goes on from there.
    pub fn recover(&mut self, store: &dyn Store, history: History) -> Result<()> {
        let found = match Self::carried_by(store, &self.about, history, None)? {
            None => Self::compacted_into(store, &self.about, history)?,
            found => found,
        };
        let mut stored = found.unwrap_or_else(|| Self::new(store, self.about.clone()));
        stored.attach(store, history, None)?;
        self.is_provisional = false;
        // What the host has compacted away meanwhile is only here.
        let is_known = stored.id().is_some() || stored.conversation.path[0].is_stored;
        if !is_known || self.conversation.pasts().next().is_some() {
            return Ok(());
        }
        self.go_on_from(stored);
        Ok(())
    }

    /// Becomes a stored conversation, and carries over the summaries, replies and calls that this one has not saved.
    pub(super) fn go_on_from(&mut self, stored: Self) {
        let (meanwhile, conversation) = (std::mem::replace(self, stored), &mut self.conversation);
        let is_new = |block: &Block| block.author == Author::Model && block.id.0 as usize > meanwhile.saved.blocks;
        for block in meanwhile.conversation.active().into_iter().filter(|block| is_new(block)) {
            let (topic, summary) = (block.topic.clone(), block.summary.clone());
            conversation.add_draft(Draft {
                first: block.first,
                last: block.last,
                topic,
                summary,
                author: Author::Model,
            });
        }
        meanwhile.receipts.iter().for_each(|receipt| receipt.apply(conversation));
        conversation
            .replies
            .extend(meanwhile.replies.iter().map(|id| (*id, meanwhile.conversation.replies[id].clone())));
        self.replies.extend(meanwhile.replies);
        (self.calls, self.receipts) = (meanwhile.calls, meanwhile.receipts);
    }
}

//! The conversations in memory, and finding the one that a request belongs to.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bilifold_core::digest::Digest;
use bilifold_core::history::History;
use bilifold_core::{compaction, path};
use bilifold_store::{About, Session, likely_heads, opening_of};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::shared::Shared;

/// One conversation.
pub(crate) struct Slot {
    /// Held only for work that does not wait on the network.
    pub session: Mutex<Session>,
    /// Whether a request for a summary is under way.
    pub summarising: watch::Sender<bool>,
    used: Mutex<Instant>,
}

impl Slot {
    pub fn new(session: Session) -> Arc<Self> {
        Arc::new(Self {
            session: Mutex::new(session),
            summarising: watch::Sender::new(false),
            used: Mutex::new(Instant::now()),
        })
    }

    /// Waits until no request for a summary is under way.
    pub async fn summary_done(&self) {
        // The sender is in `self`, so the channel cannot close.
        _ = self.summarising.subscribe().wait_for(|busy| !busy).await;
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    /// One id can cover several openings, such as parallel sub-agents.
    Named { session: String, agent: String, opening: Digest },
    /// Without an id, a conversation is known by where it last ended.
    Unnamed { head: Digest },
}

#[derive(Default)]
pub(crate) struct Registry(Mutex<HashMap<Key, Arc<Slot>>>);

impl Registry {
    /// The conversation that a request goes on with, made if there is none.
    pub fn claim(&self, shared: &Shared, about: &About, history: History) -> Arc<Slot> {
        let key = keys(about, history).remove(0);
        let found = self.find(shared, about, history).or_else(|| self.before_compaction(shared, about, history));
        let slot = found.unwrap_or_else(|| {
            let mut about = about.clone();
            if !about.named {
                about.session = format!("{:012x}", getrandom::u64().unwrap_or_default() >> 16);
            }
            Slot::new(Session::new(about))
        });
        let mut slots = self.0.lock();
        slots.retain(|other_key, other| *other_key == key || !Arc::ptr_eq(other, &slot));
        // A parallel request may have got here first.
        let slot = slots.entry(key).or_insert(slot);
        *slot.used.lock() = Instant::now();
        slot.clone()
    }

    /// A copy of the conversation whose history a side request carries, also where that is a fork with no turn yet.
    pub fn copy(&self, shared: &Shared, about: &About, history: History) -> Option<Session> {
        if let Some(slot) = self.find(shared, about, history) {
            return Some(slot.session.lock().clone());
        }
        let mut fork = Some(Session::new(about.clone())).filter(|_| history.steps().len() > history.opening())?;
        shared.or_from_memory(shared.store.attach(&mut fork, history, |_, _| Vec::new()))?;
        fork.conversation.path[history.opening()].row.map(|_| fork)
    }

    /// The conversation whose history a request carries, from memory or from the store.
    fn find(&self, shared: &Shared, about: &About, history: History) -> Option<Arc<Slot>> {
        let keys = keys(about, history);
        let in_memory = {
            let slots = self.0.lock();
            keys.iter().find_map(|key| slots.get(key)).cloned()
        };
        in_memory.or_else(|| {
            let row = if about.named {
                shared.store.find_named(about, Some(opening_of(history)))
            } else {
                shared.store.find_unnamed(history)
            };
            load(shared, row)
        })
    }

    pub fn slots(&self) -> Vec<Arc<Slot>> {
        self.0.lock().values().cloned().collect()
    }

    /// What the store lacks stays, however idle.
    pub fn drop_idle(&self, limit: Duration) {
        let is_idle = |slot: &Arc<Slot>| {
            Arc::strong_count(slot) == 1 && slot.used.lock().elapsed() >= limit && !slot.session.lock().is_dirty()
        };
        self.0.lock().retain(|_, slot| !is_idle(slot));
    }

    /// The conversation under the same id that a request's new opening is the host's summary of.
    fn before_compaction(&self, shared: &Shared, about: &About, history: History) -> Option<Arc<Slot>> {
        if !about.named {
            return self.unnamed_before_compaction(shared, history);
        }
        let same_id = |key: &Key| matches!(key, Key::Named { session, agent, .. } if *session == about.session && *agent == about.agent);
        let mut slots: Vec<_> =
            self.0.lock().iter().filter(|(key, _)| same_id(key)).map(|(_, slot)| slot.clone()).collect();
        if slots.is_empty() {
            slots.extend(load(shared, shared.store.find_named(about, None)));
        }
        // Short-lived sub-agents can share the id, and it is the long conversation that gets compacted.
        slots.sort_by_cached_key(|slot| std::cmp::Reverse(slot.session.lock().conversation.path.len()));
        slots.into_iter().find(|slot| {
            let path = &slot.session.lock().conversation.path;
            compaction::follows(path, history, path::shared(path, history, true))
        })
    }

    /// The same without an id. Any conversation could be meant, so it takes both the wording and a round that was kept.
    fn unnamed_before_compaction(&self, shared: &Shared, history: History) -> Option<Arc<Slot>> {
        if history.steps().len() == history.opening() || !compaction::is_announced(history, 0) {
            return None;
        }
        let is_meant = |slot: &Arc<Slot>| {
            let session = slot.session.lock();
            let path = &session.conversation.path;
            !session.about.named
                && compaction::keeps_a_round(path, history)
                && compaction::follows(path, history, path::shared(path, history, false))
        };
        let in_memory = self.slots().into_iter().find(is_meant);
        in_memory.or_else(|| load(shared, shared.store.find_unnamed_by_last_step(history)).filter(is_meant))
    }
}

/// The keys that a request's conversation may be under. The first is its key from now on.
fn keys(about: &About, history: History) -> Vec<Key> {
    if about.named {
        vec![Key::Named { session: about.session.clone(), agent: about.agent.clone(), opening: opening_of(history) }]
    } else {
        likely_heads(history).map(|head| Key::Unnamed { head }).collect()
    }
}

fn load(shared: &Shared, row: bilifold_store::Result<Option<i64>>) -> Option<Arc<Slot>> {
    let row = shared.or_from_memory(row)??;
    shared.or_from_memory(shared.store.load(row))?.map(Slot::new)
}

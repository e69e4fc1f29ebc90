//! The conversations in memory, and finding the one that a request belongs to.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bilifold_core::history::History;
use bilifold_core::ids::Fingerprint;

use bilifold_store::{About, Result, Session, Store, opening_of};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::shared::Shared;

/// A conversation in memory.
pub(crate) struct LiveSession {
    /// Held only for work that does not wait on the network.
    pub session: Mutex<Session>,
    /// Whether a request for a summary is under way.
    pub summarising: watch::Sender<bool>,
    used: Mutex<Instant>,
}

impl LiveSession {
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

/// Marks a conversation as waiting for a summary, for as long as it lives.
pub(crate) struct Busy(pub Arc<LiveSession>);

impl Busy {
    pub fn new(live: &Arc<LiveSession>) -> Self {
        live.summarising.send_replace(true);
        Self(live.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.summarising.send_replace(false);
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    /// One id can cover several openings, such as parallel sub-agents.
    Named { session: String, agent: String, opening: Fingerprint },
    /// Without an id, a conversation is known by where it last ended. Its `session` is one of our making.
    Unnamed { session: String, steps: usize, lineage: Fingerprint },
}

impl Key {
    fn new(about: &About, history: History) -> Self {
        let (session, steps) = (about.session.clone(), history.steps().len());
        if about.named {
            Self::Named { session, agent: about.agent.clone(), opening: opening_of(history) }
        } else {
            Self::Unnamed { session, steps, lineage: history.steps()[steps - 1].identity.lineage }
        }
    }
}

#[derive(Default)]
pub(crate) struct Registry(Mutex<HashMap<Key, Arc<LiveSession>>>);

impl Registry {
    /// The conversation that a request goes on with, made if there is none.
    pub fn claim(&self, shared: &Shared, about: &About, history: History) -> Arc<LiveSession> {
        let store = &*shared.store;
        let found = self.find(store, about, history).and_then(|found| {
            found.map_or_else(|| self.before_compaction(store, about, history), |live| Ok(Some(live)))
        });
        let live = match shared.log_store_error(found) {
            Some(Some(live)) => live,
            Some(None) => LiveSession::new(Session::new(store, with_id(about))),
            None => self
                .compacted_in_memory(about, history)
                .unwrap_or_else(|| LiveSession::new(Session::provisional(store, with_id(about)))),
        };
        let key = {
            let mut session = live.session.lock();
            if session.is_provisional() {
                shared.log_store_error(session.recover(store, history));
            }
            Key::new(&session.about, history)
        };
        let mut sessions = self.0.lock();
        sessions.retain(|other_key, other| *other_key == key || !Arc::ptr_eq(other, &live));
        // A parallel request may have got here first.
        let live = sessions.entry(key).or_insert(live);
        *live.used.lock() = Instant::now();
        live.clone()
    }

    /// A copy of the conversation whose history a side request carries, also where that is a fork with no turn yet.
    pub fn copy(&self, shared: &Shared, about: &About, history: History) -> Option<Session> {
        if let Some(live) = shared.log_store_error(self.find(&*shared.store, about, history))? {
            let mut session = live.session.lock();
            if shared.is_clustered() {
                shared.log_store_error(session.catch_up(&*shared.store));
            }
            return Some(session.clone());
        }
        let mut fork =
            Some(Session::new(&*shared.store, about.clone())).filter(|_| history.steps().len() > history.opening())?;
        shared.log_store_error(fork.attach(&*shared.store, history, None))?;
        fork.conversation.path.retain(|node| node.is_stored);
        (!fork.conversation.path.is_empty()).then_some(fork)
    }

    /// The conversation whose history a request carries, from memory or from the store.
    fn find(&self, store: &dyn Store, about: &About, history: History) -> Result<Option<Arc<LiveSession>>> {
        let load = |known: Option<&Session>| {
            Session::carried_by(store, about, history, known).map(|found| found.map(LiveSession::new))
        };
        if about.named {
            let in_memory = self.0.lock().get(&Key::new(about, history)).cloned();
            return in_memory.map_or_else(|| load(None), |live| Ok(Some(live)));
        }
        let ends_on_it = |key: &Key| matches!(key, Key::Unnamed { steps, lineage, .. } if history.steps().get(steps - 1).is_some_and(|step| step.identity.lineage == *lineage));
        let candidates: Vec<_> =
            self.0.lock().iter().filter(|(key, _)| ends_on_it(key)).map(|(_, live)| live.clone()).collect();
        let fit = |session: &mut Session| {
            // On another server it may have gone a way that this request has not.
            if store.cluster().is_some() {
                _ = session.catch_up(store);
            }
            session.fit(history).filter(|_| !session.conversation.path.is_empty())
        };
        let fitting = candidates.into_iter().filter_map(|live| fit(&mut live.session.lock()).zip(Some(live.clone())));
        let Some((_, live)) = fitting.max_by_key(|(fit, _)| *fit) else { return load(None) };
        // One that fits better may have left memory, or have gone on in another process.
        let better = load(Some(&live.session.lock())).ok().flatten();
        Ok(better.or(Some(live)))
    }

    pub fn sessions(&self) -> Vec<Arc<LiveSession>> {
        self.0.lock().values().cloned().collect()
    }

    /// What the store lacks stays, however idle. Gives whether any went.
    pub fn drop_idle(&self, limit: Duration) -> bool {
        let is_idle = |live: &Arc<LiveSession>| {
            Arc::strong_count(live) == 1 && live.used.lock().elapsed() >= limit && !live.session.lock().is_dirty()
        };
        self.0.lock().extract_if(|_, live| is_idle(live)).count() > 0
    }

    /// Lets go of conversations that the store lacks: those idle for `limit`, and the oldest beyond `most_bytes` of steps.
    pub fn drop_unsaved(&self, limit: Duration, most_bytes: usize) {
        let mut sessions = self.sessions();
        sessions.sort_by_cached_key(|live| std::cmp::Reverse(*live.used.lock()));
        let mut bytes = 0;
        sessions.retain(|live| {
            let own = live.session.lock().unsaved_bytes();
            bytes += own;
            (own > 0 && bytes > most_bytes) || live.used.lock().elapsed() >= limit
        });
        self.0.lock().retain(|_, live| !sessions.iter().any(|gone| Arc::ptr_eq(gone, live)));
    }

    /// The conversation that a request's new opening is the host's summary of.
    fn before_compaction(
        &self,
        store: &dyn Store,
        about: &About,
        history: History,
    ) -> Result<Option<Arc<LiveSession>>> {
        match self.compacted_in_memory(about, history) {
            None => Ok(Session::compacted_into(store, about, history)?.map(|stored| {
                let in_memory = self.sessions().into_iter().find(|live| live.session.lock().id() == stored.id());
                in_memory.unwrap_or_else(|| LiveSession::new(stored))
            })),
            found => Ok(found),
        }
    }

    fn compacted_in_memory(&self, about: &About, history: History) -> Option<Arc<LiveSession>> {
        let may_be_meant = |key: &Key| match key {
            Key::Named { session, agent, .. } => about.named && (session, agent) == (&about.session, &about.agent),
            Key::Unnamed { .. } => !about.named,
        };
        let sessions: Vec<_> =
            self.0.lock().iter().filter(|(key, _)| may_be_meant(key)).map(|(_, live)| live.clone()).collect();
        // Short-lived sub-agents can share the id, and it is the long conversation that gets compacted.
        let meant = sessions.into_iter().filter(|live| live.session.lock().is_compacted_into(history));
        meant.max_by_key(|live| live.session.lock().conversation.path.len())
    }
}

/// The names of a new conversation, with an id of our making if the host gave none.
fn with_id(about: &About) -> About {
    let made = || format!("{:012x}", getrandom::u64().unwrap_or_default() >> 16);
    About { session: if about.named { about.session.clone() } else { made() }, ..about.clone() }
}

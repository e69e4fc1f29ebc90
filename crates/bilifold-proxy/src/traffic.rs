//! Requests that the host did not ask for: how they are marked, and which of them are under way.

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderValue};
use bilifold_core::ids::Fingerprint;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::registry::LiveSession;
use crate::scope::Scope;

/// Codex is given this with the first reply of a turn, and sends it back so that the turn stays on one server.
const TURN_STATE: &str = "x-codex-turn-state";

/// Turns the host's headers into those of a request of ours. `session` is the id of its conversation.
pub(crate) fn make_own(headers: &mut HeaderMap, is_session: impl Fn(&str) -> bool) {
    // Some of Copilot's plans bill each request that is marked as the user's.
    if let Some(initiator) = headers.get_mut("x-initiator") {
        *initiator = HeaderValue::from_static("agent");
    }
    // Some hosts put the conversation's id in these, and others an id for one request.
    for name in ["x-request-id", "x-client-request-id"] {
        if headers.get(name).is_some_and(|id| !id.to_str().is_ok_and(&is_session)) {
            headers.remove(name);
        }
    }
    let tier = "x-vertex-ai-llm-shared-request-type";
    if headers.get(tier).is_some_and(|tier| tier == "priority") {
        headers.remove(tier);
    }
}

/// Takes from a reply's headers what the host would send with the requests that follow it.
pub(crate) fn follow(headers: &mut HeaderMap, reply: &HeaderMap) {
    if let Some(state) = reply.get(TURN_STATE) {
        headers.entry(TURN_STATE).or_insert(state.clone());
    }
}

/// A nudge that is under way.
pub(crate) struct Errand {
    scope: Fingerprint,
    /// The model that it asks.
    pub model: String,
    conversation: Arc<LiveSession>,
    /// The headers of its reply, once they have come.
    pub headers: Mutex<HeaderMap>,
}

/// The nudges under way.
#[derive(Clone, Default)]
pub(crate) struct Traffic(Arc<watch::Sender<Vec<Arc<Errand>>>>);

/// Keeps a nudge listed for as long as it lives.
pub(crate) struct Listing(Traffic, pub Arc<Errand>);

impl Drop for Listing {
    fn drop(&mut self) {
        self.0.0.send_modify(|errands| errands.retain(|errand| !Arc::ptr_eq(errand, &self.1)));
    }
}

impl Traffic {
    pub fn begin(&self, scope: &Scope, model: &str, conversation: Arc<LiveSession>) -> Listing {
        let errand =
            Arc::new(Errand { scope: scope.key, model: model.into(), conversation, headers: Mutex::default() });
        self.0.send_modify(|errands| errands.push(errand.clone()));
        Listing(self.clone(), errand)
    }

    /// The nudges under way to an upstream, of any of the tenant's conversations.
    pub fn to(&self, scope: &Scope) -> Vec<Arc<Errand>> {
        self.0.borrow().iter().filter(|errand| errand.scope == scope.key).cloned().collect()
    }

    /// The headers of the reply to a conversation's nudge, as far as there are any yet.
    pub fn headers(&self, scope: &Scope, conversation: &Arc<LiveSession>) -> HeaderMap {
        let own = self.to(scope).into_iter().find(|errand| Arc::ptr_eq(&errand.conversation, conversation));
        own.map(|errand| errand.headers.lock().clone()).unwrap_or_default()
    }

    /// Waits until no nudge is under way.
    pub async fn all_ended(&self) {
        _ = self.0.subscribe().wait_for(Vec::is_empty).await;
    }

    /// Waits until these nudges have ended.
    pub async fn ended(&self, errands: &[Arc<Errand>]) {
        let is_awaited = |listed: &Arc<Errand>| errands.iter().any(|errand| Arc::ptr_eq(errand, listed));
        // The sender is in `self`, so the channel cannot close.
        _ = self.0.subscribe().wait_for(|listed| !listed.iter().any(is_awaited)).await;
    }
}

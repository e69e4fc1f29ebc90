//! The agent and the provider, tested against each other over real sockets.

mod billing;
mod refusals;
mod replay;
mod round_trip;

use bilifold_sim::{Action, Agent, Profile, Provider, View};
use serde_json::json;

/// Thinks and reads two files, then reports.
fn reader(view: &View) -> Action {
    match view.result_of("read") {
        None => Action::text("Looking…").and_call("read", json!({"path": "a"})).and_call("read", json!({"path": "é"})),
        Some(text) => Action::text(format!("It says: {text}")),
    }
    .thinking("One step at a time.")
}

async fn start(profile: Profile, script: impl Fn(&View) -> Action + Send + Sync + 'static) -> (Provider, Agent) {
    let provider = Provider::start(profile, script).await;
    let agent = Agent::new(provider.url(), provider.profile());
    (provider, agent)
}

/// Each format, streamed and not.
fn modes() -> impl Iterator<Item = (Profile, bool)> {
    bilifold_sim::Format::ALL.into_iter().flat_map(|format| [true, false].map(|stream| (Profile::of(format), stream)))
}

//! What the log and the store hold.

use std::sync::atomic::{AtomicBool, Ordering};

use bilifold_sim::{Action, Agent, Profile, Provider, Summariser};
use serde_json::json;
use tokio::process::Command;

use crate::server::*;

const SECRET: &str = "s3cr3t-0123456789";

#[tokio::test(flavor = "multi_thread")]
async fn no_credential_is_stored_or_logged_and_message_text_is_logged_only_on_request() {
    for debug in ["0", "1"] {
        let (user, summariser, has_failed) = (User::new(), Summariser::new(), AtomicBool::new(false));
        let provider = Provider::start(Profile::chat(), move |view| match summariser.answer(view) {
            Some(_) if !has_failed.swap(true, Ordering::Relaxed) => {
                Action::error(401, format!("Key {SECRET}-header or {SECRET}-query refused for confidential work"))
            }
            Some(summary) => summary,
            None if view.result_of("bash").is_some() => Action::call("bili_search", json!({"query": "confidential"})),
            None => Action::call("bash", json!({"command": "make confidential"})),
        })
        .await;
        let upstream = format!("{}/?key={SECRET}-query", provider.url());
        let server = user.serve_by(Command::new(BILIFOLD), &upstream, &[("BILI_ACP_DEBUG", debug)]).await;
        let mut agent = Agent::new(&server.url, provider.profile()).with_session("s");
        agent.headers.push(("authorization".into(), format!("Bearer {SECRET}-header")));
        agent.headers.push(("cookie".into(), format!("login={SECRET}-cookie")));
        work(&mut agent, 16).await;
        drop(provider);
        prompt(&mut agent);
        agent.send().await.unwrap_err();

        let log = server.kill().await;
        assert!(log.contains("gave none") && log.contains("upstream failed"), "{log}");
        assert!(!log.contains(SECRET), "{log}");
        assert_eq!(log.contains("confidential"), debug == "1", "{log}");
        let files = std::fs::read_dir(user.path("")).unwrap().map(|entry| std::fs::read(entry.unwrap().path()));
        let stored: String = files.flatten().map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect();
        // The reason for a failure is stored as plain text, so a key in it would show.
        assert!(stored.contains("refused for confidential work") && !stored.contains(SECRET));
    }
}

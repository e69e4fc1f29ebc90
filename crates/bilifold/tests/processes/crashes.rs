//! Nothing stored is lost, and the agent goes on.

use std::time::Duration;

use bilifold_sim::{Action, Agent, Error, Format, Profile, Provider};
use serde_json::json;

use crate::server::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_kill_at_any_moment_loses_nothing_and_breaks_no_later_request() {
    let mut rng = fastrand::Rng::with_seed(9);
    for profile in [Profile::anthropic_1m(), Profile::chat(), Profile::responses(), Profile::gemini()] {
        let (user, provider) = (User::new(), builder(profile).await);
        let mut agent = Agent::new("", provider.profile()).with_session("s");
        for _ in 0..8 {
            let server = user.serve(provider.url()).await;
            agent.url = server.url.clone();
            let delay = Duration::from_micros(rng.u64(..40_000));
            work(&mut agent, rng.usize(1..4)).await;
            let killer = tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                server.kill().await
            });
            let (answered, error) = loop {
                let answered = agent.clone();
                prompt(&mut agent);
                if let Err(error) = agent.send().await {
                    break (answered, error);
                }
            };
            assert!(matches!(error, Error::Connection(_)), "{error}");
            killer.await.unwrap();
            user.assert_has_results_of(&answered);
        }
        let ledger = provider.ledger();
        assert_eq!((ledger.refusals, ledger.overflows), (vec![], vec![]));
        assert_eq!(user.store().list().unwrap().len(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fold_is_there_after_a_kill_straight_after_it() {
    let (user, gate) = (User::new(), bilifold_sim::Gate::new());
    std::fs::remove_file(user.path("config.json")).unwrap();
    let held = gate.clone();
    let provider = Provider::start(Profile::anthropic(), move |view| {
        let range = json!({"startId": "m00002", "endId": "m00009", "summary": "Four builds."});
        match view.result_of("bash") {
            _ if view.contains("Four builds.") => Action::text("Folded.").after(&held),
            Some(result) if result.ends_with("run 8") => Action::call("bili_compress", json!({"content": [range]})),
            _ => Action::call("bash", json!({"command": "make"})),
        }
    })
    .await;
    let server = user.serve(provider.url()).await;
    let mut agent = Agent::new(&server.url, provider.profile()).with_session("s");
    work(&mut agent, 8).await;
    prompt(&mut agent);
    let (outcome, _) = tokio::join!(agent.send(), async {
        gate.reached().await;
        server.kill().await
    });
    assert!(outcome.is_err());

    gate.open();
    let (server, before) = (user.serve(provider.url()).await, provider.views().len());
    agent.url = server.url.clone();
    assert_eq!(agent.send().await.unwrap().text(), "Folded.");
    assert_eq!(provider.views().len(), before + 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn two_processes_share_one_store_and_even_one_conversation() {
    let (user, provider) = (User::new(), builder(Profile::anthropic_1m()).await);
    let (one, two) = tokio::join!(user.serve(provider.url()), user.serve(provider.url()));
    let urls = [one.url.clone(), two.url.clone()];
    let plays = (0..6).map(|number| {
        let profile = if number < 4 { Profile::of(Format::ALL[number]) } else { Profile::anthropic_1m() };
        let (mut agent, urls) = (Agent::new("", &profile).with_session(format!("s{number}")), urls.clone());
        agent.model = provider.profile().model.clone();
        tokio::spawn(async move {
            for request in 0..24 {
                agent.url = urls[(number + if number < 4 { 0 } else { request }) % 2].clone();
                work(&mut agent, 1).await;
            }
            agent
        })
    });
    for play in plays.collect::<Vec<_>>() {
        user.assert_has_results_of(&play.await.unwrap());
    }
    let ledger = provider.ledger();
    assert_eq!((ledger.refusals, ledger.overflows), (vec![], vec![]));
    assert_eq!(user.store().list().unwrap().len(), 6);
    assert!(!(one.kill().await + &two.kill().await).contains("from memory"));
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn on_a_disk_that_fills_up_or_takes_no_writes_the_agent_goes_on_and_the_store_catches_up() {
    for blocks in [0, 600] {
        let (user, provider) = (User::new(), builder(Profile::anthropic_1m()).await);
        let server = user.serve(provider.url()).await;
        let mut agent = Agent::new(&server.url, provider.profile()).with_session("s");
        work(&mut agent, 3).await;
        server.kill().await;
        let stored = agent.clone();

        // With the signal ignored, a write past the limit fails as one to a full disk does.
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell.args(["-c", &format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$@\""), "sh", BILIFOLD]);
        let server = user.serve_by(shell, provider.url(), &[]).await;
        agent.url = server.url.clone();
        work(&mut agent, 30).await;
        assert!(server.kill().await.contains("going on from memory"));
        user.assert_has_results_of(&stored);

        let server = user.serve(provider.url()).await;
        agent.url = server.url.clone();
        work(&mut agent, 1).await;
        user.assert_has_results_of(&agent);
        let ledger = provider.ledger();
        assert_eq!((ledger.refusals, ledger.overflows), (vec![], vec![]));
    }
}

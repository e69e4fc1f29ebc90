//! `bilifold stats`, and the news that plugins and launchers show.

use serde_json::{Value, json};

use crate::live::{Running, eventually};
use crate::sandbox::Sandbox;

async fn stats_at(running: &Running, calls: u64) -> Value {
    eventually(|| Some(running.user.json(&["stats"])).filter(|stats| stats["total"]["calls"] == calls)).await
}

async fn read(running: &mut Running, file: &str) {
    let text: String = (0..80).map(|line| format!("let value_{line} = compute(\"{file}\", {line});\n")).collect();
    running.agent.run(format!("call read {}", json!({"file_path": file})), |_| text.clone()).await.unwrap();
}

#[test]
fn without_a_store_there_are_no_figures_and_none_is_made() {
    let user = Sandbox::new();
    assert!(user.ok(&["stats"]).contains("replay --mine"));
    assert_eq!(user.json(&["stats"])["total"]["calls"], 0);
    user.run(&["stats", "--days", "0"]).assert_says(2, "--days");
    assert!(!user.path("bilifold").exists());
}

#[tokio::test]
async fn the_figures_are_the_providers_bill_in_dollars_by_day_host_and_model() {
    let mut running = Running::start("x-claude-code-session-id", json!({})).await;
    running.turn("bash", json!({"command": "make"})).await;
    let ledger = running.provider.ledger();
    (running.agent.model, running.agent.history) = ("my-own-model".into(), Vec::new());
    running.agent.headers = vec![("x-opencode-session-id".into(), "s2".into())];
    running.agent.say("hello").await.unwrap();
    let stats = stats_at(&running, 3).await;
    let dollars = (ledger.input_cost + ledger.output_cost) * 5e-6;
    assert!((stats["total"]["with"]["dollars"].as_f64().unwrap() / dollars - 1.0).abs() < 1e-6, "{stats}");
    let names = |key: &str| stats[key].as_array().unwrap().iter().map(|it| it["name"].clone()).collect::<Value>();
    assert_eq!(names("hosts"), json!(["claude", "opencode"]));
    assert_eq!(names("models"), json!(["claude-opus-4-5", "my-own-model"]));
    assert_eq!((&stats["unpriced"], &stats["total"]["conversations"]), (&json!(["my-own-model"]), &json!(2)));
    let text = running.user.ok(&["stats"]);
    assert!(
        ["Week of", "Project", "█", "% dearer", "no dollars, for: my-own"].iter().all(|it| text.contains(it)),
        "{text}"
    );

    // The first conversation's first call now lies ten days back.
    let store = rusqlite::Connection::open(running.user.path("bilifold/store.db")).unwrap();
    store.execute("UPDATE calls SET at = at - 864000000 WHERE conversation = 1 AND number = 1", []).unwrap();
    let (month, week) = (running.user.json(&["stats"]), running.user.json(&["stats", "--days", "7"]));
    assert_eq!([&month["weeks"][0]["calls"], &month["total"]["calls"], &week["total"]["calls"]], [1, 3, 2]);
}

#[tokio::test]
async fn only_a_file_that_a_fold_has_hidden_counts_as_read_again() {
    let mut running = Running::start("x-claude-code-session-id", json!({})).await;
    for file in ["/shop/till.rs", "/shop/till.rs", "/shop/a.rs", "/shop/b.rs", "/shop/c.rs", "/shop/d.rs", "/shop/e.rs"]
    {
        read(&mut running, file).await;
    }
    running.user.ok(&["compact"]);
    read(&mut running, "/shop/new.rs").await;
    let before = stats_at(&running, 16).await;
    assert_eq!([&before["total"]["folds"], &before["total"]["rereads"]], [1, 0]);
    read(&mut running, "/shop/till.rs").await;
    read(&mut running, "/shop/till.rs").await;
    assert_eq!(stats_at(&running, 20).await["total"]["rereads"], 1);
}

#[tokio::test]
async fn a_turns_news_tells_of_its_fold_of_a_digest_and_of_a_store_that_lags() {
    let mut running = Running::start("x-claude-code-session-id", json!({"model_context_limit": 20_000})).await;
    running.summariser.set_deaf(true);
    let now = || jiff::Timestamp::now().as_millisecond().to_string();
    let news = |user: &Sandbox, since: &str| serde_json::from_str::<Value>(&user.ok(&["news", since, "s1"])).unwrap();
    let since = now();
    let mut calls = 0;
    let again = |_: &_| {
        calls += 1;
        format!("{}\n{}", "some more output\n".repeat(400), if calls < 14 { "call bash {}" } else { "" })
    };
    running.agent.run("call bash {}", again).await.unwrap();
    stats_at(&running, 15).await;
    let told = news(&running.user, &since);
    assert!(told["notices"][0].as_str().unwrap().starts_with("folded old context"), "{told}");
    assert!(told["warnings"][0].as_str().unwrap().contains("without a summary"), "{told}");
    assert!(told["line"].as_str().unwrap().contains("digest"), "{told}");

    let later = (now().parse::<i64>().unwrap() + 60_000).to_string();
    assert!(news(&running.user, &later)["warnings"][0].as_str().unwrap().contains("not in the store"));
}

#[cfg(unix)]
#[test]
fn a_launcher_ends_with_one_line_and_only_on_a_terminal() {
    use crate::launch::{CLAUDE_TURN, Upstream, launcher};
    use crate::terminal::Terminal;

    let (user, upstream) = (Sandbox::new(), Upstream::new());
    let script = format!("for id in $SESSION; do {CLAUDE_TURN}; done");
    let claude = |session: &str| {
        let mut command = launcher(&user, &["claude", "-p"], &script);
        command.env("ANTHROPIC_BASE_URL", upstream.0.url()).env("SESSION", session);
        command
    };
    let shown = Terminal::open(&mut claude("s1")).finish();
    assert!(shown.starts_with("Bilifold: 1 call, 0 folds, ") && shown.contains("% dearer ($0.00"), "{shown}");
    let shown = Terminal::open(&mut claude("before cleared")).finish();
    assert!(shown.starts_with("Bilifold: 2 calls, ") && shown.contains("--resume cleared"), "{shown}");
    assert_eq!(crate::sandbox::Outcome::of(&mut claude("s2")).stderr, "");
    user.write("bilifold/store.db", "damaged ".repeat(1000));
    ["-wal", "-shm"].iter().for_each(|end| _ = std::fs::remove_file(user.path(format!("bilifold/store.db{end}"))));
    assert!(Terminal::open(&mut claude("s3")).finish().contains("may not be stored"));
}

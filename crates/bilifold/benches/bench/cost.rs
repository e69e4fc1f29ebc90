//! The bill for generated conversations, with and without the proxy.

use bilifold_core::settings::Settings;
use bilifold_proxy::{Options, Proxy, Routes};
use bilifold_sim::{Profile, Replay, Report, conversation};
use bilifold_store::{Config, Home};

async fn through_proxy(profile: &Profile, calls: usize) -> Report {
    let (replay, home) = (Replay::start(profile.clone()).await, tempfile::tempdir().unwrap());
    let settings = Settings { model_context_limit: Some(profile.window), ..Settings::default() };
    let options = Options::new(
        Routes::to(replay.provider().url().parse().unwrap()),
        Home::at(home.path()),
        Config::fixed(settings),
    );
    let proxy = Proxy::start(([127, 0, 0, 1], 0).into(), options).await.unwrap();
    replay.through(&proxy.url(), conversation(11, calls), async || proxy.settle().await).await.unwrap()
}

pub fn run() {
    println!(
        "| Model | Calls | Cost a call, direct | With Bilifold | Ratio | Summaries | Edits that needed a re-read |"
    );
    println!("|---|---|---|---|---|---|---|");
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        for profile in
            [Profile::anthropic(), Profile::anthropic_1m(), Profile::chat(), Profile::responses(), Profile::gemini()]
        {
            for calls in [15, 400] {
                let direct =
                    Replay::start(profile.clone()).await.direct(conversation(11, calls)).await.unwrap().cost_per_call();
                let report = through_proxy(&profile, calls).await;
                let (model, cost, Report { summaries, blind, edits, .. }) =
                    (&profile.model, report.cost_per_call(), &report);
                println!(
                    "| {model} | {calls} | {direct:.0} | {cost:.0} | {:.2} | {summaries} | {blind} of {edits} |",
                    cost / direct
                );
            }
        }
    });
}

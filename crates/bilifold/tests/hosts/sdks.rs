//! The official SDKs put each reply together from its stream, and check much of its order as they do.

use bilifold_sim::{Action, Format, Profile};
use serde_json::{Value, json};

use crate::bench::{Bench, installed};

fn accepts_a_reply_joined_from_hidden_rounds(format: Format, api: &str) {
    installed("openai");
    let bench = Bench::new(Profile::of(format), |view| {
        if view.result_of("weather").is_some() {
            Action::text("It is sunny.")
        } else if view.result_of("bili_search").is_some() {
            Action::text("Three.").and_call("weather", json!({"city": "Oslo"})).and_call("bili_status", json!({}))
        } else if view.result_of("bili_status").is_some() {
            Action::text("Two.").and_call("bili_search", json!({"query": "weather"}))
        } else {
            Action::text("One.").and_call("bili_status", json!({})).thinking("First, the status.")
        }
    });
    let (client, url) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hosts/sdks.js"), bench.provider.url());
    let mut command = bench.sandbox.command(&["run", "--", "node", client, api, &bench.provider.profile().model]);
    command
        .env("ANTHROPIC_BASE_URL", url)
        .env("GOOGLE_GEMINI_BASE_URL", url)
        .env("OPENAI_BASE_URL", format!("{url}/v1"));
    let mut replies: Value = bench.run(&mut command).stdout.parse().unwrap();
    // What stands between the texts of two rounds is the proxy's choice.
    replies[0]["text"] = replies[0]["text"].as_str().unwrap().split_whitespace().collect::<String>().into();
    let call = json!({"name": "weather", "input": {"city": "Oslo"}});
    assert_eq!(replies, json!([{"text": "One.Two.Three.", "calls": [call]}, {"text": "It is sunny.", "calls": []}]));
    bench.assert_proxied();
}

#[test]
fn anthropic() {
    accepts_a_reply_joined_from_hidden_rounds(Format::Anthropic, "anthropic");
}

#[test]
fn openai_chat() {
    accepts_a_reply_joined_from_hidden_rounds(Format::Chat, "chat");
}

#[test]
fn openai_responses() {
    accepts_a_reply_joined_from_hidden_rounds(Format::Responses, "responses");
}

#[test]
fn google() {
    accepts_a_reply_joined_from_hidden_rounds(Format::Gemini, "gemini");
}

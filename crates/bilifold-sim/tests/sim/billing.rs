use bilifold_sim::{Action, Agent, Format, Message, Part, Profile, Provider, Role, Ttl};
use serde_json::json;

use crate::start;

/// With no tools and a system prompt of 5,000 tokens. Each reply is one token.
async fn billed(profile: Profile) -> (Provider, Agent) {
    let (provider, mut agent) = start(profile, |_| Action::text("Yes.")).await;
    (agent.system, agent.tools) = (tokens(5_000), Vec::new());
    (provider, agent)
}

fn tokens(count: usize) -> String {
    "word".repeat(count)
}

#[tokio::test]
async fn a_growing_history_pays_in_full_only_for_what_is_new() {
    for format in Format::ALL {
        let (provider, mut agent) = billed(Profile::of(format)).await;
        agent.say(tokens(100)).await.unwrap();
        let usage = agent.say(tokens(99)).await.unwrap().usage;
        assert_eq!((usage.read, usage.written + usage.plain, usage.output), (5_100, 100, 1));
        let fresh = if format == Format::Anthropic { 1.25 } else { 1.0 };
        assert_eq!(provider.ledger().input_cost, 5_200.0 * fresh + 510.0);
    }
}

#[tokio::test]
async fn an_edit_spoils_all_that_follows_it() {
    for format in Format::ALL {
        let (_provider, mut agent) = billed(Profile::of(format)).await;
        agent.say(tokens(100)).await.unwrap();
        agent.say(tokens(100)).await.unwrap();
        agent.history[2] = Message::user("Edited.");
        let read = agent.say("Next").await.unwrap().usage.read;
        // Anthropic finds only what was written at a mark, and the first reply never had one.
        assert_eq!(read, if format == Format::Anthropic { 5_100 } else { 5_101 });
    }
}

#[tokio::test]
async fn anthropic_looks_back_twenty_positions_and_a_run_of_calls_is_one() {
    let texts = |count| vec![Message::new(Role::User, vec![Part::text("More"); count])];
    let calls: Vec<_> = (0..30).map(|id| Part::call("read", json!({})).with_id(id.to_string())).collect();
    let results = Message::new(Role::User, calls.iter().map(|call| Part::result(call, "Text")));
    for (added, read) in
        [(texts(18), 5_100), (texts(19), 5_000), (vec![Message::new(Role::Assistant, calls), results], 5_100)]
    {
        let (_provider, mut agent) = billed(Profile::anthropic()).await;
        agent.say(tokens(100)).await.unwrap();
        agent.history.extend(added);
        assert_eq!(agent.send().await.unwrap().usage.read, read);
    }
}

#[tokio::test]
async fn an_unused_entry_expires() {
    for (format, others, read) in [(Format::Anthropic, 1, 5_001), (Format::Anthropic, 2, 0), (Format::Chat, 2, 0)] {
        let (provider, mut agent) = billed(Profile { cache_life: 2, ..Profile::of(format) }).await;
        agent.say("One.").await.unwrap();
        for _ in 0..others {
            let usage = Agent::new(provider.url(), provider.profile()).say("Hi").await.unwrap().usage;
            assert_eq!(usage.plain, usage.input(), "it is below the minimum");
        }
        assert_eq!(agent.say("Two.").await.unwrap().usage.read, read);
    }
}

#[tokio::test]
async fn a_change_of_tool_choice_spoils_the_messages() {
    let (_provider, mut agent) = billed(Profile::anthropic()).await;
    agent.say(tokens(100)).await.unwrap();
    agent.fields.insert("tool_choice".into(), json!({"type": "none"}));
    assert_eq!(agent.say("Next").await.unwrap().usage.read, 5_000);
}

#[tokio::test]
async fn a_one_hour_write_costs_double() {
    let (provider, mut agent) = billed(Profile::anthropic()).await;
    agent.system.clear();
    agent.history.push(Message::new(Role::User, [Part { cache: Some(Ttl::Long), ..Part::text(tokens(5_000)) }]));
    agent.say(tokens(100)).await.unwrap();
    assert_eq!(provider.ledger().input_cost, 10_125.0);
}

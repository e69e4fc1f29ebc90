use bilifold_sim::{Agent, Error, Format, Kind, Message, Part, Profile, Provider, Role, Ttl};
use serde_json::json;

use crate::{reader, start};

/// A way to spoil a request, and words from the refusal that it earns.
type Case = (fn(&mut Agent), &'static str);

/// The history is: 0 user, 1 calls, 2 results, 3 text, 4 user, 5 calls, 6 results. Each reply opens with thinking.
async fn midway(profile: Profile) -> (Provider, Agent) {
    let (provider, mut agent) = start(profile, reader).await;
    for text in ["One.", "Two."] {
        agent.run(text, |_| "content".into()).await.unwrap();
    }
    agent.history.pop();
    (provider, agent)
}

async fn assert_refuses(profile: Profile, cases: &[Case]) {
    let (provider, agent) = midway(profile).await;
    for (spoil, words) in cases {
        let mut spoiled = agent.clone();
        spoil(&mut spoiled);
        let outcome = spoiled.send().await;
        assert!(matches!(&outcome, Err(Error::Status { body, .. }) if body.contains(words)), "{words}: {outcome:?}");
    }
    let ledger = provider.ledger();
    assert_eq!(ledger.refusals.len() + ledger.overflows.len(), cases.len());
    agent.clone().send().await.unwrap();
}

fn reference(name: &str) -> Vec<Part> {
    vec![Part::other(json!({"type": "tool_reference", "tool_name": name}))]
}

#[tokio::test]
async fn anthropic_refuses_broken_structure() {
    let cases: &[Case] = &[
        (|a| drop(a.history[2].parts.pop()), "without `tool_result` blocks immediately after"),
        (|a| a.history[2].parts.insert(0, Part::text("tag")), "without `tool_result` blocks immediately after"),
        (|a| drop(a.history.remove(1)), "unexpected `tool_use_id`"),
        (|a| a.history[0].parts.clear(), "non-empty content"),
        (|a| a.history[0] = Message::user(""), "must be non-empty"),
        (|a| a.history[0] = Message::user(" \n"), "non-whitespace"),
        (|a| a.history.truncate(4), "prefill"),
        (|a| a.history.extend_from_within(5..), "ids must be unique"),
        (|a| a.history.insert(0, Message::system("Rule.")), "first message"),
        (|a| a.history.insert(4, Message::system("Rule.")), "must follow a user turn"),
        (|a| a.history.extend([Message::system("Rule."), Message::user("Nudge.")]), "must follow a user turn"),
        (
            |a| a.history[3].parts.push(Part::other(json!({"type": "server_tool_use", "id": "s"}))),
            "pending server tool",
        ),
        (|a| a.history[6].parts[0].inner = reference("read"), "cannot be mixed"),
        (|a| (a.history[6].parts[0].inner, a.history[6].parts[0].text) = (reference("x"), "".into()), "'x' not found"),
        (|a| a.history[1].parts[1..].iter_mut().for_each(|part| part.cache = Some(Ttl::Short)), "Found 5"),
        (|a| a.history[0].parts[0].cache = Some(Ttl::Long), "must not come after"),
        (|a| a.history[1].parts[0].cache = Some(Ttl::Short), "thinking.cache_control"),
        (|a| drop(a.fields.insert("tool_choice".into(), json!({"type": "any"}))), "tool_choice"),
        (|a| a.tools.push("read".into()), "names must be unique"),
        (|a| a.tools.push("a b".into()), "should match pattern"),
        (|a| a.history[6].parts.extend(vec![Part::image(2_001, 9, 0); 21]), "many-image"),
    ];
    assert_refuses(Profile { binds_thinking: false, ..Profile::anthropic_1m() }, cases).await;
}

#[tokio::test]
async fn bound_thinking_is_refused_after_an_edit_or_a_gap() {
    const BOUND: &str = "The block is bound to a different conversation";
    let cases: &[Case] = &[
        (|a| a.system.push('!'), BOUND),
        (|a| a.tools.push("more".into()), BOUND),
        (|a| a.history[2].parts[0].text.push('!'), BOUND),
        (|a| a.history[3].drop_thinking(), BOUND),
        (|a| a.history[5].parts[0].text.push('!'), "Invalid `signature`"),
    ];
    assert_refuses(Profile::anthropic_1m(), cases).await;
}

#[tokio::test]
async fn the_oldest_or_newest_thinking_may_go() {
    let (_provider, agent) = midway(Profile::anthropic_1m()).await;
    for dropped in [0..2, 0..4, 3..6, 0..6] {
        let mut agent = agent.clone();
        agent.history[dropped].iter_mut().for_each(Message::drop_thinking);
        agent.send().await.unwrap();
        agent.run("The thinking written since is valid.", |_| "content".into()).await.unwrap();
    }
}

#[tokio::test]
async fn invalid_thinking_is_dropped_where_the_provider_does_that() {
    for format in [Format::Anthropic, Format::Responses] {
        let (provider, mut agent) = midway(Profile { binds_thinking: true, ..Profile::of(format) }).await;
        agent.history[4] = Message::user("Edited.");
        if format == Format::Anthropic {
            agent
                .fields
                .insert("thinking".into(), json!({"block_binding": {"prefix_mismatch_behavior": "drop_block"}}));
            assert!(agent.send().await.is_err(), "it needs the beta");
            agent.headers.push(("anthropic-beta".into(), "thinking-binding-controls-2026-08-01".into()));
        }
        agent.send().await.unwrap();
        assert_eq!(provider.views()[4].parts().filter(|part| part.kind == Kind::Thinking).count(), 2);
    }
}

#[tokio::test]
async fn chat_refuses_broken_structure() {
    let cases: &[Case] = &[
        (|a| drop(a.history[2].parts.pop()), "must be followed by tool messages"),
        (|a| a.history.insert(2, Message::user("Between.")), "must be followed by tool messages"),
        (|a| drop(a.history.remove(1)), "preceeding message"),
        (|a| (a.history[1].parts[2].id, a.history[2].parts[0].id) = ("x".repeat(41), "x".repeat(41)), "length 40"),
        (|a| a.history[3].drop_thinking(), "`reasoning_content`"),
    ];
    assert_refuses(Profile { reasoning_content: true, ..Profile::chat() }, cases).await;
}

#[tokio::test]
async fn responses_refuses_broken_structure() {
    let cases: &[Case] = &[
        (|a| drop(a.history[2].parts.pop()), "No tool output found"),
        (|a| drop(a.history.remove(1)), "No tool call found"),
        (|a| drop(a.history[3].parts.pop()), "without its required following item"),
        (|a| drop(a.history[3].parts.remove(0)), "without its required 'reasoning' item"),
        (|a| a.history[1].parts[2].item = "made_up".into(), "begins with 'fc'"),
        (|a| a.history[1].parts[0].signature.clear(), "not found"),
        (|a| a.history[1].parts[0].signature.push('0'), "invalid_encrypted_content"),
        (|a| drop(a.fields.insert("previous_response_id".into(), json!("resp_1"))), "previous_response_not_found"),
        (|a| a.history[0].parts.push(Part::other(json!({"type": "compaction_trigger"}))), "must be the last"),
    ];
    assert_refuses(Profile::responses(), cases).await;
}

#[tokio::test]
async fn gemini_refuses_broken_structure() {
    let cases: &[Case] = &[
        (|a| drop(a.history[2].parts.pop()), "number of function response parts"),
        (|a| a.history[2].parts.reverse(), "number of function response parts"),
        (|a| drop(a.history.remove(4)), "immediately after a user turn"),
        (|a| a.history[0].parts.clear(), "must not be empty"),
        (|a| a.history.truncate(4), "ending with a model turn"),
        (|a| a.history[6].parts.push(Part::text("Nudge.")), "ending with a model turn"),
        (|a| a.history[5].parts[2].signature.clear(), "missing a thought_signature"),
        (|a| a.history[5].parts[2].signature.push('0'), "Corrupted thought signature"),
    ];
    assert_refuses(Profile { call_ids: true, ..Profile::gemini() }, cases).await;
}

#[tokio::test]
async fn too_many_tokens_bytes_or_images_are_refused() {
    let wordings = ["prompt is too long", "configured limit of 1000", "exceeds the context window", "allowed (1000)"];
    for (format, words) in Format::ALL.into_iter().zip(wordings) {
        let cases: &[Case] = &[
            (|a| a.history.push(Message::user("word".repeat(1_000))), words),
            (|a| a.history.push(Message::new(Role::User, [Part::image(1, 1, 50_000)])), "maximum size"),
            (|a| a.history[6].parts[0].inner = vec![Part::image(1, 1, 0); 3], "too many images"),
        ];
        assert_refuses(Profile { window: 1_000, max_bytes: 50_000, max_images: 2, ..Profile::of(format) }, cases).await;
    }
}

#[tokio::test]
async fn responses_can_overflow_inside_a_stream() {
    let (_provider, mut agent) =
        start(Profile { window: 10, overflow_in_stream: true, ..Profile::responses() }, reader).await;
    assert!(matches!(agent.say("Go.").await, Err(Error::Stream(event)) if event.contains("context_length_exceeded")));
}

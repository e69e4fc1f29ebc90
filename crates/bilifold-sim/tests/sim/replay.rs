use std::collections::HashSet;

use bilifold_sim::{
    Action, Agent, Format, Message, Part, Profile, Replay, Role, Summariser, conversation, rare_identifiers,
};
use parking_lot::Mutex;
use serde_json::json;

use crate::start;

const NUDGE: &str = "Fold these:\nm00001–m00002 (9.0K tokens; about 300 words)\nm00003–m00003";

#[test]
fn a_generated_conversation_is_repeatable_and_realistic() {
    let messages = conversation(1, 1_000);
    assert_eq!(messages[..50], conversation(1, 100)[..50]);
    assert_ne!(messages[..50], conversation(2, 100)[..50]);
    assert_eq!(messages.iter().filter(|message| message.role == Role::Assistant).count(), 1_000);
    let text: String = messages.iter().flat_map(|message| &message.parts).map(|part| part.text.as_str()).collect();
    let tokens_per_call = text.len() / 4 / 1_000;
    assert!((850..1_150).contains(&tokens_per_call), "{tokens_per_call}");
    let packed: usize = text.as_bytes().chunks(4_096).map(|chunk| zstd::encode_all(chunk, 3).unwrap().len()).sum();
    assert!((25..45).contains(&(text.len() * 10 / packed)), "{packed} of {}", text.len());
    let rare: Vec<_> = rare_identifiers(&text).collect();
    assert!(rare.len() > 100 && rare.iter().collect::<HashSet<_>>().len() == rare.len());
}

#[tokio::test]
async fn the_summariser_writes_as_much_as_each_range_asks_for() {
    let summariser = Summariser::new();
    let (_provider, mut agent) = start(Profile::chat(), summariser.around(|_| Action::text("Fine."))).await;
    assert_eq!(agent.clone().say(NUDGE).await.unwrap().text(), "Fine.", "the tool is not on offer");
    agent.tools.push("bili_compress".into());
    let content = agent.clone().say(NUDGE).await.unwrap().calls()[0].json()["content"].take();
    for (index, (end, bytes)) in [("m00002", 1_950), ("m00003", 5_850)].into_iter().enumerate() {
        let summary = content[index]["summary"].as_str().unwrap();
        assert_eq!(content[index]["endId"], end);
        assert!(summary.starts_with(&summariser.marks()[index]) && summary.len().abs_diff(bytes) < 120);
    }
    summariser.set_deaf(true);
    assert!(agent.say(NUDGE).await.unwrap().calls().is_empty());
}

#[tokio::test]
async fn a_direct_replay_compacts_and_stays_valid() {
    for format in Format::ALL {
        let profile = Profile { window: 40_000, binds_thinking: true, ..Profile::of(format) };
        let report = Replay::start(profile).await.direct(conversation(3, 80)).await.unwrap();
        assert_eq!((report.context.len(), report.refused, report.altered), (80, 0, 0));
        assert!(report.summaries > 0 && report.edits > 0, "{report:?}");
        assert!(report.context.iter().all(|tokens| (12_000..40_000).contains(tokens)));
    }
}

#[tokio::test]
async fn an_edit_of_lines_out_of_view_forces_a_read() {
    let (read, old) = (Part::call("read", json!({})).with_id("1"), "let quoted = \"a line that was read\";");
    let messages = [
        Message::user("Go."),
        Message::new(Role::Assistant, [read.clone()]),
        Message::new(Role::User, [Part::result(&read, format!("{old}\n{}", "word".repeat(3_000)))]),
        Message::new(Role::Assistant, [Part::call("bash", json!({})).with_id("never answered")]),
        Message::user("word".repeat(3_000)),
        Message::new(Role::Assistant, [Part::call("edit", json!({"old_string": old}))]),
    ];
    for (window, blind) in [(200_000, 0), (20_000, 1)] {
        let replay = Replay::start(Profile { window, ..Profile::anthropic() }).await;
        let report = replay.direct(messages.clone()).await.unwrap();
        assert_eq!((report.edits, report.blind, report.summaries), (1, blind, blind));
        assert_eq!(replay.provider().ledger().requests as usize, 3 + 2 * blind);
    }
}

#[tokio::test]
async fn a_summary_takes_two_calls() {
    let replay = Replay::start(Profile::chat()).await;
    let mut nudger = Agent::new(replay.provider().url(), replay.provider().profile());
    nudger.tools.push("bili_compress".into());
    // In place of a proxy, the hook itself nudges once, and notes how many requests it saw pass before the answer.
    let (unsent, under_way, answered_after) = (Mutex::new(Some(nudger)), tokio::sync::Mutex::new(None), Mutex::new(0));
    let idle = || async {
        let mut under_way = under_way.lock().await;
        if let Some(mut nudger) = unsent.lock().take() {
            *under_way = Some(tokio::spawn(async move { nudger.say(NUDGE).await }));
        }
        if let Some(nudge) = under_way.as_mut() {
            nudge.await.unwrap().unwrap();
            (*under_way, *answered_after.lock()) = (None, replay.provider().ledger().requests);
        }
    };
    let report = replay.through(replay.provider().url(), conversation(1, 6), idle).await.unwrap();
    assert_eq!((report.summaries, report.stalls, *answered_after.lock()), (1, 0, 4));
    assert!(report.cost > replay.provider().ledger().input_cost);
}

//! `bili_compress`, when the model calls it of its own accord.

use bilifold_sim::{Action, Format, Kind, Message, Part, Profile, Role};
use serde_json::json;

use crate::rig::*;

#[tokio::test(flavor = "multi_thread")]
async fn each_range_becomes_a_block_of_whole_steps() {
    for setup in modes() {
        let mut rig = setup.start().await;
        rig.seed(10, 2000);
        let content = json!([
            {"startId": rig.ref_of(&finding(1)), "endId": rig.ref_of("target3"), "summary": "One to three."},
            {"startId": rig.ref_of("target5"), "endId": rig.ref_of(&finding(6)), "summary": "Five, six.", "topic": "Own"},
        ]);
        rig.call("bili_compress", json!({"content": content, "topic": "Shared"})).await;

        let (view, text) = (rig.view(), rig.view().text());
        assert_eq!(blocks_in(&view), ["b1", "b2"]);
        assert_eq!((1..=10).filter(|&number| view.contains(&finding(number))).collect::<Vec<_>>(), [4, 7, 8, 9, 10]);
        for words in ["One to three.", "Five, six.", "topic=\"Shared\"", "topic=\"Own\""] {
            assert_has(&text, words);
        }
        rig.restart().await;
        rig.assert_next_view_extends().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn parallel_and_aborted_calls_fold_together_with_their_results() {
    for setup in formats() {
        let mut rig = setup.start().await;
        rig.model
            .will([Action::reply((101..104).map(command)).thinking("Three at once."), Action::reply([command(104)])]);
        rig.say("Build all three.").await;
        rig.answer(&output(100, 2000)).await;
        let aborted = Part { error: true, ..Part::result(&rig.agent.history[3].parts[0], "Interrupted by the user") };
        rig.agent.history.push(Message::new(Role::User, [aborted]));
        rig.seed(4, 500);
        rig.call("bili_compress", compress("m00004", "m00006", "Cut inside both steps.")).await;
        assert_eq!(blocks_in(&rig.view()), ["b1"]);
        assert_lacks(&rig.view().text(), &finding(100));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_opening_and_the_recent_messages_never_fold() {
    for (setup, (recent, first_kept)) in formats().flat_map(|setup| [(5, 7), (10, 5)].map(|case| (setup.clone(), case)))
    {
        let mut rig = setup.set(|settings| settings.preserve_recent_messages = recent).start().await;
        rig.seed(8, 1500);
        rig.call("bili_compress", compress("m00001", "m00019", "All of it.")).await;
        let view = rig.view();
        assert_eq!((1..=8).find(|&number| view.contains(&finding(number))), Some(first_kept));
        assert_has(&view.messages[0].text(), &task(1));

        let told = rig.call("bili_compress", compress("m00019", "m00020", "The newest.")).await;
        assert_has(&told, "never fold");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn protected_tools_and_calls_stay_whole_with_their_thinking() {
    for setup in formats() {
        let protected = vec!["Memory".to_owned(), "seeded_3".to_owned()];
        let mut rig = setup.set(|settings| settings.protected_tools = protected).start().await;
        rig.model.will([Action::call("memory", json!({})).and(command(50)).thinking("Recall first.")]);
        rig.say("Remember this.").await;
        rig.answer(&output(50, 1500)).await;
        rig.seed(8, 1500);
        rig.fold("Around the protected.").await;
        rig.seed(6, 1500);
        rig.fold("A tier higher.").await;

        let view = rig.view();
        assert_has(&view.text(), &output(50, 1500));
        assert_eq!(view.contains(&finding(3)), rig.setup.profile.call_ids);
        assert_eq!(view.contains("Recall first."), rig.format() != Format::Chat);
        assert_lacks(&view.text(), &finding(2));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fold_that_saves_nothing_is_refused_however_often_its_summary_grows() {
    for setup in formats() {
        let mut rig = setup.start().await;
        rig.seed(8, 1500);
        let wordy = "So much happened. ".repeat(120);
        assert_has(&rig.call("bili_compress", compress("m00002", "m00003", &wordy)).await, "would save nothing");
        assert!(blocks_in(&rig.view()).is_empty());

        rig.fold("Short.").await;
        for times in 1..4 {
            assert!(rig.call("bili_compress", compress("b1", "b1", &wordy.repeat(times))).await.starts_with("Error"));
        }
        assert_eq!(blocks_in(&rig.view()), ["b1"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_says_what_would_work() {
    let mut rig = Setup::of(Profile::anthropic()).start().await;
    rig.seed(12, 6000);
    let cases = [
        (compress("m00002", "m09999", "Too far."), ["m09999 does not exist", "can fold: m00002 to"]),
        (compress("b7", "b8", "No blocks."), ["b7 does not exist", "can fold"]),
        (compress("the start", "m00005", "No id."), ["not an id", "m00042"]),
        (compress("m00002", "m00005", " "), ["is empty", "m00002"]),
        (json!({"content": []}), ["startId", "summary"]),
        (compress("m00002", "m00019", &"Long. ".repeat(4500)), ["20000", "summaryMaxChars"]),
    ];
    for (arguments, expected) in cases {
        let told = rig.call("bili_compress", arguments).await;
        rig.agent.history.truncate(rig.agent.history.len() - 2);
        assert_eq!(told.matches("Error").count(), 1, "{told}");
        expected.iter().for_each(|words| assert_has(&told, words));
    }
    let mut longer = compress("m00002", "m00019", &"Long. ".repeat(4500));
    longer["summaryMaxChars"] = json!(30_000);
    assert_has(&rig.call("bili_compress", longer).await, "into b1");
}

#[tokio::test(flavor = "multi_thread")]
async fn arguments_from_weak_models_are_read_where_their_meaning_is_plain() {
    let one = r#"{"startId": "m00002", "endId": "m00005", "summary": "First."}"#;
    let two = r#"{"startId": "m00006", "endId": "m00009", "summary": "Second."}"#;
    let cases = [
        (json!({"content": format!("[{one},{two}]")}).to_string(), 2),
        (json!({"content": format!("{one},{two}")}).to_string(), 2),
        (format!(r#"{{"content": {one}}}"#), 1),
        (one.to_owned(), 1),
        (format!("{one}{two}"), 2),
        (format!(r#"{{"content": [{}]}}"#, one.replace("First.", "First.\nMore.")), 1),
        (format!(r#"{{"content": [{one},]}}"#), 1),
        (format!(r#"{{"content": [{one}, {}"#, &two[..two.len() - 5]), 1),
    ];
    for setup in formats() {
        let mut rig = setup.start().await;
        for (number, (arguments, blocks)) in cases.iter().enumerate() {
            let call = Part { text: arguments.clone(), ..Part::call("bili_compress", json!({})) };
            // Gemini's arguments are an object on the wire.
            if rig.format() == Format::Gemini && !call.json().is_object() {
                continue;
            }
            rig.agent.history.clear();
            rig.agent.session = Some(format!("weak-{number}"));
            rig.seed(8, 1000);
            rig.model.will([Action::reply([call])]);
            rig.say("Tidy up.").await;
            assert_eq!(blocks_in(&rig.view()).len(), *blocks, "{arguments}");
            rig.assert_next_view_extends().await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fold_beside_a_hosts_call_applies_to_the_next_request() {
    for setup in formats() {
        let mut rig = setup.start().await;
        rig.seed(8, 1500);
        rig.model.will([Action::call("bili_compress", compress("m00002", "m00009", "Four builds.")).and(command(9))]);
        rig.say("Go on.").await;
        rig.restart().await;
        rig.answer("Built.").await;
        assert_eq!(blocks_in(&rig.view()), ["b1"]);
        assert_eq!(rig.view().tail().iter().flat_map(|message| message.of(Kind::Result)).count(), 2);
    }
}

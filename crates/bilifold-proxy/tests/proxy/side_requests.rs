//! Titles, safety checks, token counts and the host's own compaction: none is a turn of the conversation.

use bilifold_sim::{Action, Agent, Format, Message, Profile};
use serde_json::{Value, json};

use crate::rig::*;

fn compactions(agent: &Agent) -> [Agent; 4] {
    let with = |header: Option<(&str, &str)>, words: &str| {
        let mut side = agent.clone();
        side.headers.extend(header.map(|(name, value)| (name.into(), value.into())));
        side.history.push(Message::user(words));
        side
    };
    [
        with(Some(("x-claude-code-request-class", "compaction")), "Sum it up."),
        with(Some(("x-codex-turn-metadata", r#"{"request_kind":"compaction"}"#)), "Sum it up."),
        with(None, "CRITICAL: Respond with TEXT ONLY. Sum it up."),
        with(None, "You are performing a CONTEXT CHECKPOINT COMPACTION."),
    ]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_short_request_without_tools_passes_unchanged_and_leaves_the_conversation_alone() {
    for setup in modes() {
        let mut rig = setup.start().await.folded().await;
        let (main, view) = (rig.agent.clone(), rig.view());
        for words in ["Is `make clean` safe?".to_owned(), task(1)] {
            (rig.agent.system, rig.agent.tools) = ("You judge commands.".into(), Vec::new());
            rig.agent.history = vec![Message::user(words)];
            let body = rig.agent.body().to_string();
            rig.model.will([Action::text("Safe.")]);
            assert_eq!(rig.send().await.text(), "Safe.");
            assert_eq!(rig.posts().pop().unwrap().body, body);
        }
        rig.agent = main;
        rig.say("Go on.").await;
        assert!(rig.view().extends(&view));
        assert_eq!(rig.store().list().unwrap().len(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_that_carries_the_history_gets_the_view_and_changes_nothing() {
    for setup in formats() {
        let mut rig = setup.start().await.folded().await;
        let (view, steps) = (rig.view(), rig.stored().conversation.path.len());
        for mut side in compactions(&rig.agent) {
            rig.model.will([Action::call("bili_compress", compress("b1", "m00017", "On the side."))]);
            assert_eq!(side.send().await.unwrap().text(), DONE);
            assert!(rig.views()[rig.views().len() - 2].extends(&view));
        }
        assert_eq!(rig.stored().conversation.path.len(), steps);
        rig.say("Go on.").await;
        assert!(rig.view().extends(&view));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_that_carries_the_history_without_tools_holds_no_call_of_ours() {
    for setup in formats() {
        let mut rig = setup.start().await.folded().await;
        rig.agent.tools.clear();
        rig.say("Name this conversation.").await;
        let view = rig.view();
        assert!(view.tools.is_empty() && view.parts().all(|part| !part.name.starts_with("bili_")));
        assert_eq!(blocks_in(&view), ["b1"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_that_overflows_is_recovered() {
    for setup in modes() {
        let mut rig = setup.secret_window(8000).start().await;
        rig.seed(30, 2000);
        let [mut with_history, ..] = compactions(&rig.agent);
        assert_eq!(with_history.send().await.unwrap().text(), DONE);
        assert_has(&rig.view().tail_text(), "Sum it up.");

        (rig.agent.tools, rig.agent.history) = (Vec::new(), Vec::new());
        rig.agent.model += "-other";
        rig.say(format!("<conversation>{}</conversation>\nSum it up.", output(1, 90_000))).await;
        assert_has(&rig.view().tail_text(), "Sum it up.");
        assert!(rig.store().list().unwrap().is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_count_answers_for_the_view() {
    for profile in [Profile::anthropic_1m(), Profile::responses(), Profile::gemini()] {
        let mut rig = Setup::of(profile).start().await;
        rig.work(8, 1500).await;
        rig.fold("Builds.").await;
        rig.work(1, 500).await;
        rig.agent.history.push(Message::user("How long is this?"));
        let (path, key) = match rig.format() {
            Format::Anthropic => ("/v1/messages/count_tokens?beta=true".into(), "input_tokens"),
            Format::Gemini => (format!("/v1beta/models/{}:countTokens", rig.agent.model), "totalTokens"),
            _ => ("/v1/responses/input_tokens".into(), "input_tokens"),
        };
        let response = rig.agent.post(&path, rig.agent.body().to_string()).await.unwrap();
        let count: Value = response.text().await.unwrap().parse().unwrap();
        assert_eq!(count[key], json!(rig.send().await.usage.input()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_from_a_fork_or_a_rewind_that_has_had_no_turn_yet_gets_the_view_too() {
    for id in [Some("fork"), None] {
        let mut rig = Setup::of(Profile::anthropic_1m()).start().await.folded().await;
        rig.work(2, 500).await;
        let view = rig.view();
        rig.say("One more thing.").await;
        rig.agent.history.truncate(rig.agent.history.len() - 2);
        rig.agent.session = id.map(Into::into);
        let [mut side, ..] = compactions(&rig.agent);
        side.send().await.unwrap();
        assert!(rig.view().extends(&view));
        assert_eq!(rig.store().list().unwrap().len(), 1);
    }
}

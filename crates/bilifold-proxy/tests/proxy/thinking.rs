//! Reasoning goes back as each provider requires.

use bilifold_sim::{Action, Agent, Kind, Profile, View};
use serde_json::json;

use crate::rig::*;

fn thoughts(view: &View) -> Vec<&str> {
    view.parts().filter(|part| part.kind == Kind::Thinking).map(|part| &*part.text).collect()
}

fn bound() -> impl Iterator<Item = Setup> {
    [true, false].into_iter().map(|stream| Setup { stream, ..Setup::of(Profile::anthropic_1m()) })
}

#[tokio::test(flavor = "multi_thread")]
async fn bound_thinking_is_all_kept_between_folds_across_hidden_rounds_and_restarts() {
    for setup in bound() {
        let mut rig = setup.start().await;
        rig.work(3, 500).await;
        rig.search(&finding(1)).await;
        rig.restart().await;
        rig.work(2, 500).await;
        assert_eq!(thoughts(&rig.view()).len(), 6);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fold_drops_the_thinking_behind_it_once_and_keeps_what_is_written_later() {
    for setup in bound() {
        let mut rig = setup.start().await;
        rig.work(6, 1500).await;
        rig.fold("Builds.").await;
        assert!(thoughts(&rig.view()).is_empty());
        let folded = rig.views().len() - 1;
        rig.work(2, 500).await;
        assert_eq!(thoughts(&rig.view()), ["Step 7 is next.", "Step 8 is next."]);
        assert!(rig.views()[folded..].windows(2).all(|pair| pair[1].extends(&pair[0])));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn joining_a_conversation_midway_drops_only_the_thinking_from_before() {
    let mut rig = Setup::of(Profile::anthropic_1m()).start().await;
    rig.agent = Agent::new(rig.provider.url(), &rig.setup.profile);
    rig.work(2, 500).await;
    rig.agent.url = rig.proxy.url();
    rig.work(1, 500).await;
    assert_eq!(thoughts(&rig.view()), ["Step 3 is next."]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_changed_system_prompt_or_a_rewind_sends_no_invalid_thinking() {
    let mut rig = Setup::of(Profile::anthropic_1m()).start().await;
    rig.work(6, 1500).await;
    let before_the_fold = rig.agent.history[..6].to_vec();
    rig.fold("Builds.").await;
    rig.agent.system += " It is a new day.";
    rig.work(1, 500).await;
    assert_eq!(thoughts(&rig.view()), ["Step 7 is next."]);

    rig.agent.system = rig.agent.system.replace(" It is a new day.", "");
    rig.agent.history = before_the_fold;
    rig.answer("Another outcome.").await;
    assert_eq!(thoughts(&rig.view()).len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn thinking_that_is_not_bound_survives_a_fold() {
    for profile in [Profile::anthropic(), Profile::responses(), Profile { reasoning_content: true, ..Profile::chat() }]
    {
        let mut rig = Setup::of(profile).start().await;
        rig.work(6, 1500).await;
        rig.fold("Builds.").await;
        assert!(thoughts(&rig.view()).contains(&"Step 6 is next."));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_that_binds_its_thinking_is_learned_from_its_first_refusal() {
    for setup in bound() {
        let mut rig = setup.start().await;
        (rig.agent.model, rig.excused) = ("house-model".into(), 1);
        for _ in 0..2 {
            rig.work(6, 1500).await;
            rig.fold("Builds.").await;
            rig.work(1, 500).await;
            assert_eq!(thoughts(&rig.view()).len(), 1);
            rig.restart().await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn thinking_that_is_refused_all_the_same_is_dropped_for_good() {
    let mut rig = Setup::of(Profile::anthropic_1m()).start().await;
    rig.work(2, 500).await;
    let refusal = Action::error(400, "Invalid `signature`. The block is bound to a different conversation.");
    rig.model.always(move |view| view.contains("Step 1 is next.").then(|| refusal.clone()));
    rig.work(2, 500).await;
    assert_eq!(thoughts(&rig.view()), ["Step 3 is next.", "Step 4 is next."]);
    assert_eq!(rig.posts().len(), 7);
}

#[tokio::test(flavor = "multi_thread")]
async fn plain_reasoning_goes_back_with_every_one_of_our_tools() {
    for stream in [true, false] {
        let mut rig =
            Setup { stream, ..Setup::of(Profile { reasoning_content: true, ..Profile::chat() }) }.start().await;
        rig.work(6, 1500).await;
        rig.fold("Builds.").await;
        for (tool, arguments) in [
            ("bili_status", json!({})),
            ("bili_search", json!({"query": "unit"})),
            ("bili_decompress", json!({"blockId": "m3"})),
        ] {
            rig.call(tool, arguments).await;
            assert_eq!(thoughts(&rig.view()).last(), Some(&"A context tool will help."));
        }
        rig.assert_next_view_extends().await;
    }
}

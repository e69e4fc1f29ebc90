//! Hidden rounds: the model calls our tools, and the host sees one ordinary reply.

use bilifold_sim::{Action, Agent, Kind, Message, Part, Profile, Role, ToolChoice};
use serde_json::json;

use crate::rig::*;

const OURS: [&str; 4] = ["bili_compress", "bili_decompress", "bili_search", "bili_status"];

#[tokio::test(flavor = "multi_thread")]
async fn the_same_four_tools_follow_the_hosts_from_the_first_request_on() {
    for setup in formats() {
        let mut rig = setup.eager().start().await;
        rig.work(8, 2000).await;
        let views = rig.provider.views();
        let names: Vec<_> = views[0].tools.iter().map(|tool| &tool.name).collect();
        assert_eq!(names[5..], OURS);
        assert!(!blocks_in(&rig.view()).is_empty());
        assert!(views.iter().all(|view| view.tools == views[0].tools && view.system == views[0].system));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_added_to_every_request_stays_under_800_tokens() {
    for setup in formats() {
        let mut rig = setup.start().await;
        let direct = Agent::new(rig.provider.url(), &rig.setup.profile).say("Hello.").await.unwrap();
        let added = rig.say("Hello.").await.usage.input() - direct.usage.input();
        assert!((1..800).contains(&added), "{added}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn user_messages_and_results_are_tagged_and_replies_are_not() {
    for setup in formats() {
        let mut rig = setup.start().await;
        rig.work(2, 8400).await;
        let view = rig.view();
        assert_has(&view.text(), "type=\"user\">m00001</acp>");
        let results: Vec<_> = view.parts().filter(|part| part.kind == Kind::Result).collect();
        assert_has(&results[0].text, "<acp tokens=\"2.1K\" type=\"bash\">m00003</acp>");
        assert_has(&results[0].text, &output(1, 8400));
        assert_has(&results[1].text, ">m00005</acp>");
        let replies = view.messages.iter().filter(|message| message.role == Role::Assistant);
        replies.flat_map(|reply| &reply.parts).for_each(|part| assert_lacks(&part.text, "acp"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn several_rounds_become_one_reply_and_are_put_back_in_later_views() {
    for setup in modes() {
        let mut rig = setup.start().await.folded().await;
        rig.model.will([
            Action::text("Searching. ").and_call("bili_search", json!({"query": finding(2)})).thinking("Search."),
            Action::call("bili_decompress", json!({"blockId": "m00005"})).and_call("bili_status", json!({})),
            Action::text("Found it.").and_call("read", json!({"path": "a.rs"})).thinking("Read."),
        ]);
        let answer = rig.say("What was the second thing?").await;
        assert_eq!(answer.text(), "Searching. Found it.");
        assert_eq!(answer.calls().iter().map(|call| &call.name).collect::<Vec<_>>(), ["read"]);
        assert_lacks(&answer.raw, "bili_");

        let last_round = rig.view();
        rig.answer("fn main() {}").await;
        assert!(rig.view().extends(&last_round));
        rig.restart().await;
        rig.assert_next_view_extends().await;
        assert_has(&rig.view().text(), &output(2, 1500));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn our_call_beside_the_hosts_is_answered_with_the_hosts_results() {
    for setup in modes() {
        let mut rig = setup.start().await.folded().await;
        for place in 0..3 {
            let mut calls = vec![command(101), command(102)];
            calls.insert(place, Part::call("bili_search", json!({"query": finding(place + 1)})));
            rig.model.will([Action::reply(calls).thinking("All at once.")]);
            let requests = rig.posts().len();
            assert_eq!(rig.say("Look around.").await.calls().len(), 2);
            assert_eq!(rig.posts().len(), requests + 1);

            rig.answer("It built.").await;
            assert_has(rig.view().result_of("bili_search").unwrap(), &finding(place + 1));
            assert_has(rig.view().result_of("bash").unwrap(), "It built.");
            rig.assert_next_view_extends().await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_reply_ends_as_its_last_round_did_and_reports_that_rounds_context() {
    for setup in modes() {
        let mut rig = setup.start().await;
        let plain = rig.say("Hello.").await;
        rig.seed(8, 4000);
        rig.model.will([Action::call("bili_compress", compress("m00002", "m00015", "Eight builds."))]);
        let answer = rig.say("Tidy up.").await;
        assert_eq!(answer.stop, plain.stop);
        assert_eq!(answer.usage.input(), rig.view().tokens());
        assert!(answer.usage.input() < rig.views()[1].tokens() / 2);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_history_that_the_host_keeps_works_without_the_proxy() {
    for mut setup in modes() {
        // A stream has shown the reasoning before the call. The tests with real hosts cover those that can do without it.
        setup.profile.pairs_reasoning = !setup.stream;
        let mut rig = setup.start().await.folded().await;
        rig.search(&finding(1)).await;
        rig.model.will([Action::reply([Part::call("bili_status", json!({})), command(50)]).thinking("Both.")]);
        rig.say("Once more.").await;
        rig.agent.url = rig.provider.url().into();
        rig.answer("Built.").await;
        assert_lacks(&rig.view().text(), "bili_");
        assert_lacks(&rig.view().text(), "<acp");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_that_repeats_a_useless_call_sees_each_failure_and_is_stopped_after_four() {
    for setup in modes() {
        let mut rig = setup.start().await.folded().await;
        let before = rig.views().len();
        let again = Action::call("bili_compress", compress("m00002", "m00005", "Again."));
        rig.model.always(move |view| (view.tool_choice != ToolChoice::None).then(|| again.clone()));
        assert_eq!(rig.say("Go on.").await.text(), DONE);

        let views = rig.views().split_off(before);
        let told: Vec<_> = views[1..].iter().map(|view| view.result_of("bili_compress").unwrap()).collect();
        assert!(told.iter().all(|told| told.contains("already folded into b1")), "{told:?}");
        assert_eq!(told.iter().map(|told| told.contains("go on with")).collect::<Vec<_>>(), [false, true, true, true]);
        assert!(views[..4].iter().all(|view| view.tool_choice == ToolChoice::Auto));
        assert!(views.windows(2).all(|pair| pair[1].extends(&pair[0])));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_that_ignores_the_stop_gives_an_error_and_no_endless_loop() {
    for setup in formats() {
        let mut rig = setup.start().await;
        rig.model.always(|_| Some(Action::call("bili_status", json!({}))));
        assert_has(&failure(rig.agent.say("Go on.").await).1, "kept calling");
        assert!(rig.posts().len() < 8);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn useful_rounds_go_on_far_longer() {
    let mut rig = Setup::of(Profile::chat()).start().await.folded().await;
    rig.model.will((0..20).map(|number| Action::call("bili_search", json!({"query": finding(number)}))));
    assert_eq!(rig.say("Search it all.").await.text(), DONE);
    assert_eq!(rig.view().parts().filter(|part| part.kind == Kind::Result && part.name == "bili_search").count(), 20);
    assert_eq!(rig.view().tool_choice, ToolChoice::Auto);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_empty_reply_after_our_tool_is_tried_once_more_and_then_is_an_error() {
    let (status, empty) = (Action::call("bili_status", json!({})), Action::reply([Part::thinking("Hmm.")]));
    for setup in modes() {
        let mut rig = setup.start().await;
        rig.model.will([status.clone(), empty.clone()]);
        assert_eq!(rig.say("Go on.").await.text(), DONE);
        rig.assert_next_view_extends().await;

        rig.model.will([status.clone(), empty.clone(), empty.clone()]);
        assert_has(&failure(rig.agent.say("Go on.").await).1, "empty reply");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retried_reply_shows_only_the_rounds_of_the_try_that_the_host_kept() {
    for setup in formats() {
        let mut rig = setup.start().await.folded().await;
        rig.search(&finding(3)).await;
        rig.agent.history.pop();
        rig.send().await;
        rig.restart().await;
        rig.assert_next_view_extends().await;
        assert_lacks(&rig.view().text(), &finding(3));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_hosts_safety_verdicts_pass_unchanged_across_a_hidden_round_and_a_fold() {
    for stream in [true, false] {
        let mut rig = Setup { stream, ..Setup::of(Profile::anthropic_1m()) }.eager().start().await;
        rig.model.will([Action::call("bili_status", json!({}))]);
        assert_lacks(&rig.say("No checks were asked for.").await.raw, "safeguard");

        let asked = json!([{"type": "dangerous_tool_use", "classifier_context": {"user_text_ids": ["t1"]}}]);
        rig.agent.fields.insert("safeguards".into(), asked.clone());
        rig.seed(8, 2000);
        rig.agent.history.push(Message::user("Clean up."));
        let fold = Action::call("bili_compress", compress("m00002", "m00012", "Builds."));
        rig.model.will([
            fold,
            Action::reply([command(20)]),
            Action::reply([command(21)]).and_call("bili_status", json!({})),
        ]);
        for answer in [rig.send().await, rig.answer("Built.").await] {
            let verdicts = &answer.body["safeguard_results"][0]["status"]["tool_uses"];
            assert_eq!(verdicts[&answer.calls()[0].id], json!({"type": "evaluated", "outcome": "not_flagged"}));
        }
        assert_eq!(blocks_in(&rig.view()), ["b1"]);
        assert!(rig.provider.views()[2..].iter().all(|view| view.fields["safeguards"] == asked));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn status_lists_what_each_argument_asks_for() {
    for setup in formats() {
        let mut rig = setup.window(90_000).start().await.folded().await;
        rig.seed(3, 3000);
        rig.agent.history.push(Message::user("Read it."));
        rig.seed_call(Part::call("read", json!({"path": "big.rs"})), &output(99, 9000));
        rig.seed(3, 300);

        let all = rig.call("bili_status", json!({})).await;
        for words in
            ["of 90000 tokens", "user's settings", "85%", "tool results", "A fold is", "b1 (tier 1)", "can fold"]
        {
            assert_has(&all, words);
        }
        assert_lacks(&rig.call("bili_status", json!({"scope": "compressed"})).await, "Ranges");
        assert_lacks(&rig.call("bili_status", json!({"scope": "uncompressed", "view": "ranges"})).await, "b1");

        let rows =
            |told: String| told.lines().filter(|line| line.starts_with("- m")).map(str::to_owned).collect::<Vec<_>>();
        let biggest = format!("- {} read", rig.ref_of(&finding(99)));
        let largest = rows(rig.call("bili_status", json!({"view": "messages", "sort": "size", "limit": 2})).await);
        assert!(largest.len() == 2 && largest[0].starts_with(&biggest), "{largest:?}");
        assert_eq!(rows(rig.call("bili_status", json!({"tool": "read"})).await), largest[..1]);
        assert_has(&rig.call("bili_status", json!({"scope": "everything"})).await, "compressed or uncompressed");
    }
}

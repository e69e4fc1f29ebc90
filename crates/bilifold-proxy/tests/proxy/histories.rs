//! Histories that change: each keeps the blocks that still apply, and shows nothing from another branch.

use bilifold_sim::{Action, Agent, Format, Gate, Kind, Message, Part, Profile, Role};
use serde_json::json;

use crate::rig::*;

/// Each format, with an id and without, at a history whose findings 1 to 4 are `b1` and 5 to 8 are `b2`.
async fn each_with_two_blocks(case: impl AsyncFn(Rig)) {
    for (setup, id) in formats().flat_map(|setup| [Some(SESSION), None].map(|id| (setup.clone(), id))) {
        let mut rig = setup.start().await;
        rig.agent.session = id.map(Into::into);
        rig.seed(4, 1500);
        rig.seed(7, 1500);
        for (first, last, summary) in [(1, 4, "The early work."), (5, 8, "The later work.")] {
            rig.call("bili_compress", compress(&rig.ref_of(&finding(first)), &rig.ref_of(&finding(last)), summary))
                .await;
        }
        assert_eq!(blocks_in(&rig.view()), ["b1", "b2"]);
        case(rig).await;
    }
}

fn place_of(rig: &Rig, text: &str) -> usize {
    rig.agent.history.iter().position(|message| message.parts.iter().any(|part| part.text.contains(text))).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rewind_drops_the_blocks_past_it_and_coming_back_finds_them_again() {
    each_with_two_blocks(async |mut rig| {
        let (whole, view) = (rig.agent.history.clone(), rig.view());
        rig.agent.history.truncate(place_of(&rig, &finding(6)) + 1);
        rig.send().await;
        assert_eq!(blocks_in(&rig.view()), ["b1"]);
        assert_has(&rig.view().text(), &finding(5));
        assert_has(&rig.search(&format!("{} later", finding(7))).await, "Nothing matches");
        assert_has(&rig.call("bili_decompress", json!({"blockId": "b2"})).await, "does not exist");

        rig.agent.history = whole;
        rig.say("Back again.").await;
        assert!(rig.view().extends(&view));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edit_inside_a_block_is_shown_and_the_block_is_not() {
    each_with_two_blocks(async |mut rig| {
        let place = place_of(&rig, &task(5));
        rig.agent.history[place] = Message::user("Do something else instead.");
        rig.say("Go on.").await;
        assert_eq!(blocks_in(&rig.view()), ["b1"]);
        assert_has(&rig.view().text(), "Do something else instead.");
        assert_lacks(&rig.view().text(), &task(5));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_gets_the_same_view() {
    each_with_two_blocks(async |mut rig| {
        rig.say("Go on.").await;
        rig.agent.history.pop();
        rig.send().await;
        let posts = rig.posts();
        assert_eq!(posts[posts.len() - 1].body, posts[posts.len() - 2].body);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fork_inherits_the_view_and_then_goes_its_own_way() {
    each_with_two_blocks(async |mut rig| {
        let (origin, view) = (rig.agent.clone(), rig.view());
        rig.agent.session = rig.agent.session.take().map(|_| "fork".into());
        rig.assert_next_view_extends().await;
        rig.seed(6, 1500);
        rig.fold("Only in the fork.").await;

        rig.agent = origin;
        assert_has(&rig.search(&format!("{} fork", finding(13))).await, "Nothing matches");
        assert!(rig.view().extends(&view));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_resume_or_a_refreshed_token_keeps_the_view() {
    each_with_two_blocks(async |mut rig| {
        rig.restart().await;
        rig.assert_next_view_extends().await;
        rig.agent.headers.push(("authorization".into(), "Bearer refreshed".into()));
        rig.assert_next_view_extends().await;
        assert_eq!(rig.view().headers["authorization"], "Bearer refreshed");
        assert_eq!(rig.store().list().unwrap().len(), 1);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_switch_or_new_tools_keep_the_blocks() {
    each_with_two_blocks(async |mut rig| {
        rig.agent.model = "another-model".into();
        rig.agent.system += " You are another model.";
        rig.agent.tools.push("browse".into());
        rig.agent.history.iter_mut().for_each(Message::drop_thinking);
        rig.agent.history[0].parts.insert(0, Part::text("<system-reminder>It is noon.</system-reminder>"));
        rig.say("Go on.").await;
        assert_eq!(blocks_in(&rig.view()), ["b1", "b2"]);
        assert_has(&rig.view().text(), "It is noon.");
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_switch_to_another_providers_format_keeps_the_blocks() {
    let mut rig = Setup::of(Profile::anthropic()).start().await;
    rig.agent.headers.push(("x-bilifold-session".into(), SESSION.into()));
    let mut rig = rig.folded().await;
    for format in [Format::Chat, Format::Responses] {
        rig.agent.format = format;
        rig.agent.history.iter_mut().for_each(Message::drop_thinking);
        assert_eq!(rig.restore("m00003").await, output(1, 1500));
        assert_eq!(blocks_in(&rig.view()), ["b1"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn results_that_the_host_shortens_keep_their_blocks_and_their_originals() {
    each_with_two_blocks(async |mut rig| {
        let places = [2, 9].map(|number| (place_of(&rig, &finding(number)), rig.ref_of(&finding(number)), number));
        for rewrite in ["start [... truncated ...] end", "[Old tool result content cleared]"] {
            places.iter().for_each(|(place, ..)| rig.agent.history[*place].parts[0].text = rewrite.into());
            rig.say("Go on.").await;
            assert_eq!(blocks_in(&rig.view()), ["b1", "b2"]);
            assert_has(&rig.view().text(), rewrite);
            rig.restart().await;
        }
        for (_, id, number) in places {
            assert_eq!(rig.restore(&id).await, output(number, 1500));
        }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reminder_that_the_host_takes_back_makes_no_branch() {
    each_with_two_blocks(async |mut rig| {
        rig.model.will([Action::call("bili_search", json!({"query": finding(2)}))]);
        rig.say("Plan it.\n<system-reminder>Plan mode is on.</system-reminder>").await;
        let place = place_of(&rig, "Plan it.");
        rig.agent.history[place] = Message::user("Plan it.");
        rig.say("Go on.").await;
        assert_has(&rig.view().text(), &finding(2));
        assert_lacks(&rig.view().text(), "Plan mode");
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn after_the_hosts_own_compaction_the_users_words_stay_and_the_old_path_is_searchable() {
    for (setup, restarts) in formats().flat_map(|setup| [(setup.clone(), false), (setup, true)]) {
        let mut rig = setup.window(20_000).start().await.folded().await;
        rig.model.summariser.set_deaf(true);
        rig.seed(24, 2000);
        rig.say("Go on.").await;
        for time in 0..2 {
            if restarts {
                rig.restart().await;
            }
            let nudges = rig.nudges().len();
            rig.agent.history = vec![Message::user(format!("This session is being continued, part {time}."))];
            rig.send().await;
            assert!(rig.view().tokens() < 2500);
            [task(1), task(9)].iter().for_each(|words| assert_has(&rig.view().text(), words));
            assert!(rig.search(&finding(2)).await.starts_with("m00005"));
            assert_eq!(rig.restore("m00005").await, output(2, 1500));
            assert_eq!(rig.nudges().len(), nudges);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn parallel_sub_agents_under_one_id_keep_their_own_blocks_and_block_nobody() {
    for (setup, has_header) in formats().flat_map(|setup| [(setup.clone(), false), (setup, true)]) {
        let (mut rig, gate) = (setup.start().await.folded().await, Gate::new());
        let (mut main, main_view) = (rig.agent.clone(), rig.view());
        rig.model.will([Action::text("The main agent is slow.").pause(&gate)]);
        let slow = tokio::spawn(async move { main.say("Wait for them.").await.map(|_| main) });
        soon(gate.reached()).await;

        let mut agents = Vec::new();
        for name in ["one", "two"] {
            rig.agent.history.clear();
            rig.agent.headers = Vec::from_iter(has_header.then(|| ("x-claude-code-agent-id".into(), name.into())));
            rig.seed(8, 1500);
            soon(rig.fold(&format!("Agent {name}."))).await;
            agents.push((rig.agent.clone(), rig.view()));
        }
        gate.open();
        agents.push((slow.await.unwrap().unwrap(), main_view));
        for (agent, view) in agents {
            rig.agent = agent;
            rig.say("Go on.").await;
            assert!(rig.view().extends(&view));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn conversations_that_open_alike_stay_apart() {
    for (setup, id) in formats().flat_map(|setup| [None, Some(SESSION)].map(|id| (setup.clone(), id))) {
        let mut rig = setup.start().await;
        rig.agent.session = id.map(Into::into);
        let mut twins: Vec<(Agent, _)> = Vec::new();
        for number in [101, 102] {
            rig.agent.history.clear();
            rig.model.will([Action::call("bili_status", json!({})), Action::reply([command(number)])]);
            rig.say("Fix the build.").await;
            twins.push((rig.agent.clone(), rig.view()));
        }
        for step in 0..3 {
            for (number, (agent, view)) in (101..).zip(&mut twins) {
                rig.agent = agent.clone();
                if step == 0 {
                    rig.answer(&output(number, 1500)).await;
                    assert!(rig.view().extends(view));
                } else if step == 1 {
                    rig.seed(6, 1500);
                    rig.fold(&format!("Twin {number}.")).await;
                } else {
                    assert_has(&rig.search(&finding(203 - number)).await, "Nothing matches");
                    assert!(rig.view().extends(view));
                }
                (*agent, *view) = (rig.agent.clone(), rig.view());
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_summary_that_arrives_after_a_rewind_shows_nothing_of_the_old_branch() {
    for setup in formats() {
        let (mut rig, gate) = with_held_summaries(setup.eager()).await;
        rig.begin(8, 2000);
        rig.step().await;
        soon(gate.reached()).await;
        let call = rig.agent.history[3].of(Kind::Call).next().unwrap().clone();
        rig.agent.history.truncate(4);
        rig.agent.history.push(Message::new(Role::User, [Part::result(&call, "Another outcome.")]));
        gate.open();
        rig.send().await;
        assert_has(&rig.view().text(), "Another outcome.");
        rig.seed(10, 100);
        rig.say("Go on.").await;
        assert_lacks(&rig.view().text(), &rig.model.summariser.marks()[0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interrupted_request_followed_by_more_words_keeps_both() {
    each_with_two_blocks(async |mut rig| {
        rig.model.will([Action::error(500, "Down")]);
        failure(rig.agent.say("First this.").await);
        rig.agent.history.last_mut().unwrap().parts.push(Part::text("And also that."));
        rig.send().await;
        assert_eq!(blocks_in(&rig.view()), ["b1", "b2"]);
        assert_eq!(rig.restore(&rig.ref_of("First this.")).await, "First this.\nAnd also that.");
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fold_on_one_branch_leaves_the_view_of_another_as_it_was() {
    let mut rig = Setup::of(Profile::chat()).window(10_000).start().await;
    rig.seed(1, 200);
    let fork = rig.agent.history.clone();
    rig.seed(1, 60_000);
    rig.say("Go on.").await;
    let (branch, view) = (std::mem::replace(&mut rig.agent.history, fork), rig.view());
    let mut rig = rig.folded().await;
    rig.agent.history = branch;
    rig.say("Back again.").await;
    assert!(rig.view().extends(&view));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sub_agent_whose_task_sounds_like_a_compaction_gets_nothing_of_the_main_agents() {
    let mut rig = Setup::of(Profile::gemini()).start().await.folded().await;
    let main = (rig.agent.clone(), rig.view());
    for task in [
        "Write a conversation summary of these chat logs.",
        "Find where \"This session is being continued\" is printed, and why the log was compacted.",
        "Parse this:\n<state_snapshot>\n</state_snapshot>",
        "What did we do so far?",
    ] {
        rig.agent.history.clear();
        rig.say(task).await;
        assert_has(&rig.search(&finding(2)).await, "Nothing matches");
    }
    rig.agent = main.0;
    rig.say("Go on.").await;
    assert!(rig.view().extends(&main.1));
}

#[tokio::test(flavor = "multi_thread")]
async fn each_hosts_compaction_is_recognised_every_time() {
    let histories: [fn(String) -> Vec<Message>; 5] = [
        |summary| vec![Message::user(format!("This session is being continued from a previous one.\n{summary}"))],
        |summary| vec![Message::user(format!("The conversation history before this point was compacted: {summary}"))],
        |summary| {
            let summary = format!("Another language model started to solve this problem.\n{summary}");
            vec![Message::user(task(1)), Message::user(summary)]
        },
        |summary| {
            let snapshot = format!("<scratchpad/>\n<state_snapshot>{summary}</state_snapshot>");
            vec![Message::user(snapshot), Message::assistant("Got it."), Message::user("Go on.")]
        },
        |summary| vec![Message::user("What did we do so far?"), Message::assistant(summary), Message::user("Go on.")],
    ];
    for compacted in histories {
        let mut rig = Setup::of(Profile::chat()).start().await;
        for time in 1..=3 {
            rig.work(1, 200).await;
            // Summaries of one task can well end alike.
            rig.agent.history = compacted(format!("Summary{time}. Files: {}", "src/main.rs ".repeat(9)));
            rig.send().await;
        }
        for text in (1..=3).flat_map(|time| [finding(time), format!("Summary{time}")]) {
            assert_has(&rig.search(&text).await, &text);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn without_an_id_a_compaction_is_known_by_its_wording_and_the_rounds_that_it_keeps() {
    const SUMMARY: &str = "The conversation history before this point was compacted into this.";
    for (opening, kept, is_known) in [(SUMMARY, 5, true), (SUMMARY, 1, false), ("Another task.", 5, false)] {
        for restarts in [false, true] {
            let mut rig = Setup::of(Profile::chat()).start().await;
            rig.agent.session = None;
            rig.work(8, 300).await;
            if restarts {
                rig.restart().await;
            }
            let end = rig.agent.history.len() - kept;
            rig.agent.history.splice(..end, [Message::user(opening)]);
            assert_eq!(rig.search(&finding(2)).await.starts_with("m00005"), is_known, "{opening} {kept}");
            assert_eq!(rig.store().list().unwrap().len(), if is_known { 1 } else { 2 });
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn without_an_id_a_compaction_that_keeps_nothing_is_known_by_its_summary() {
    let summary = |words| format!("My notes.\n<state_snapshot>{words}</state_snapshot>");
    for (words, is_known) in [("Builds.", true), ("A stranger's.", false)] {
        let mut rig = Setup::of(Profile::gemini()).start().await;
        rig.agent.session = None;
        rig.work(8, 300).await;
        let mut side = rig.agent.clone();
        side.tools.clear();
        rig.model.will([Action::text(summary("Builds."))]);
        side.say("Generate a new <state_snapshot> now.").await.unwrap();
        rig.restart().await;
        rig.agent.history = vec![Message::user(summary(words)), Message::new(Role::Assistant, [Part::text("Got it.")])];
        assert_eq!(rig.search(&finding(2)).await.starts_with("m00005"), is_known);
        assert_eq!(rig.store().list().unwrap().len(), if is_known { 1 } else { 2 });

        // At the next compaction the host's summary is not the user's words, and one from elsewhere is.
        rig.work(2, 300).await;
        let end = rig.agent.history.len() - 3;
        rig.agent.history.splice(..end, [Message::user(summary("Later."))]);
        rig.say("Go on.").await;
        assert!(rig.view().contains("<past-record") && rig.view().contains(words) != is_known, "{}", rig.view().text());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retried_reply_that_ends_like_the_first_is_a_reply_of_its_own() {
    const ENDING: &str = "Tell me if you would like me to go on with the next part, or to change anything first.";
    for id in [Some(SESSION), None] {
        let mut rig = Setup::of(Profile::chat()).start().await;
        rig.agent.session = id.map(Into::into);
        rig.work(1, 200).await;
        let start = rig.agent.history.clone();
        for opinion in ["Use a long queue.", "Use a lock."] {
            let reply = format!("{opinion} {ENDING}");
            rig.agent.history = start.clone();
            rig.model.will([Action::text(&reply)]);
            rig.say("What now?").await;
            assert_eq!(rig.restore(&rig.ref_of(opinion)).await, reply);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn summaries_refs_and_the_mode_outlast_a_switch_to_a_model_without_system_entries() {
    let mode = "Plan mode is active. Do not edit.";
    let mut rig = Setup::of(Profile { binds_thinking: false, ..Profile::anthropic_1m() }).start().await;
    rig.seed(1, 500);
    rig.agent.history.extend([Message::user("Plan it."), Message::system(mode), Message::assistant("I will.")]);
    let mut rig = rig.folded().await;
    let id = rig.ref_of(&finding(4));

    // The host now writes each system entry into the user's message before it.
    rig.agent.model = "claude-haiku-4-5".into();
    let entry = rig.agent.history.iter().position(|message| message.role == Role::System).unwrap();
    rig.agent.history.remove(entry);
    rig.agent.history[entry - 1].parts.insert(0, Part::text(format!("<system-reminder>\n{mode}\n</system-reminder>")));
    rig.agent.history.iter_mut().for_each(Message::drop_thinking);
    rig.say("Go on.").await;
    let view = rig.view();
    assert!(
        view.contains("The first summary.")
            && view.contains(mode)
            && view.messages.iter().all(|message| message.role != Role::System)
    );
    assert_eq!(rig.restore(&id).await, output(4, 1500));
}

use bilifold_core::cost::Usage;
use bilifold_proxy::{Options, Proxy, Routes};
use bilifold_sim::{Profile, Replay};
use bilifold_store::{Config, Home};
use jiff::SignedDuration;

use super::*;
use crate::transcript::{Billed, Body, Call, Message, Reply};

fn play(transcript: Transcript, wishes: &Wishes) -> Comparison {
    Comparison::play(String::new(), transcript, &Settings::default(), wishes).unwrap()
}

fn replies(transcript: &mut Transcript) -> impl Iterator<Item = &mut Message> {
    transcript.messages.iter_mut().filter(|message| matches!(message.body, Body::Assistant(_)))
}

/// A generated conversation with the usage of a host that sends `contexts`, and finds the cache cold at `misses`.
fn recorded(contexts: &[u64], misses: &[usize]) -> Transcript {
    let mut transcript = generated::transcript(contexts.len());
    for (index, reply) in replies(&mut transcript).enumerate() {
        let read = if index == 0 || misses.contains(&index) { 0 } else { contexts[index - 1] };
        let usage = Some(Usage { plain: 0, read, written: contexts[index] - read, output: 300 });
        reply.billed = Billed { model: "claude-sonnet-4-6".into(), usage, is_hour: Some(true), wait: None };
    }
    transcript
}

/// Contexts for a tokenizer that counts a third more than we estimate, behind a prompt of 20,000.
fn contexts(calls: usize) -> Vec<u64> {
    let wishes = Wishes { model: Some("claude-sonnet-4-6".into()), prompt_tokens: Some(0), ..Wishes::default() };
    play(generated::transcript(calls), &wishes).without.context.iter().map(|tokens| 20_000 + tokens * 4 / 3).collect()
}

#[track_caller]
fn assert_within(percent: f64, got: f64, wanted: f64) {
    assert!((got / wanted - 1.0).abs() * 100.0 < percent, "{got} is not within {percent}% of {wanted}");
}

#[tokio::test(flavor = "multi_thread")]
async fn both_bills_agree_with_the_real_proxy_before_a_scripted_provider() {
    let (profile, messages) = (Profile::anthropic(), bilifold_sim::conversation(1, 130));
    let direct = Replay::start(profile.clone()).await.direct(messages.clone()).await.unwrap();
    let (replay, folder) = (Replay::start(profile).await, tempfile::tempdir().unwrap());
    let routes = Routes::to(replay.provider().url().parse().unwrap());
    let options = Options::new(routes, Home::at(folder.path()), Config::fixed(Settings::default()));
    let proxy = Proxy::start(([127, 0, 0, 1], 0).into(), options).await.unwrap();
    let proxied = replay.through(&proxy.url(), messages, || proxy.settle()).await.unwrap();

    let wishes = Wishes { prompt_tokens: Some(12_000), ..Wishes::default() };
    let played = play(generated::transcript(130), &wishes);
    // The scripted provider's bill leaves the replies out.
    let recording = Recording::new(generated::transcript(130), &Settings::default(), &wishes).unwrap();
    let output: f64 = recording.cues.iter().map(|cue| cue.output as f64 * 5.0).sum();
    assert!(played.with.folds > 1);
    assert_within(3.0, played.without.bill.tokens - output, direct.cost);
    assert_within(8.0, played.with.bill.tokens - output, proxied.cost);
}

#[test]
fn in_one_long_turn_each_summary_lands() {
    let mut transcript = generated::transcript(150);
    let mut is_first = true;
    transcript.messages.retain(|message| match &message.body {
        Body::User(_) => std::mem::take(&mut is_first),
        Body::Assistant(reply) => !reply.calls.is_empty(),
        Body::Tool { .. } => true,
    });
    let with = play(transcript, &Wishes::default()).with;
    // The last may still be under way.
    assert!(with.folds > 0 && with.summaries.abs_diff(with.folds) <= 1, "{} of {}", with.folds, with.summaries);
}

#[test]
fn the_bill_without_is_the_recorded_one_at_the_recorded_model_and_cache_life() {
    let contexts = contexts(8);
    let played = play(recorded(&contexts, &[]), &Wishes::default());
    let cost = contexts[7] as f64 * 2.0 + contexts[..7].iter().sum::<u64>() as f64 * 0.1 + 8.0 * 300.0 * 5.0;
    assert_within(0.01, played.without.bill.tokens, cost);
    assert_within(0.01, played.without.bill.dollars, cost * 3e-6);
    assert_within(2.0, played.prompt_tokens as f64, 20_000.0);
    assert_eq!((played.recorded_cost, &played.without.context), (Some(played.without.cost), &contexts));
}

#[test]
fn without_a_fold_bilifold_costs_only_its_tools_and_tags_more_whatever_the_cache_did() {
    let mut unreported_writes = recorded(&contexts(8), &[]);
    for usage in replies(&mut unreported_writes).flat_map(|reply| &mut reply.billed.usage) {
        (usage.plain, usage.written) = (usage.written, 0);
    }
    for transcript in [recorded(&contexts(8), &[]), recorded(&contexts(8), &[3, 6]), unreported_writes] {
        let played = play(transcript, &Wishes::default());
        assert!(played.with.folds == 0 && (-5.0..0.0).contains(&played.saved_percent), "{}", played.saved_percent);
    }
}

#[test]
fn a_recorded_compaction_is_the_hosts_alone() {
    let mut contexts = contexts(60);
    let dropped = contexts[40] - 25_000;
    contexts[40..].iter_mut().for_each(|tokens| *tokens -= dropped);
    let settings = Settings { folding: bilifold_core::settings::Folding::Late, ..Settings::default() };
    let played = Comparison::play(String::new(), recorded(&contexts, &[40]), &settings, &Wishes::default()).unwrap();
    assert_eq!((&played.without.folded_at[..], played.with.folds), (&[40][..], 0));
    assert!(played.with.context.is_sorted() && played.without.user_messages_kept < played.with.user_messages_kept);
}

#[test]
fn a_pause_empties_a_cache_of_minutes_and_not_one_of_an_hour() {
    let cost = |life, minutes| {
        let mut transcript = generated::transcript(6);
        replies(&mut transcript).nth(4).unwrap().billed.wait = Some(SignedDuration::from_mins(minutes));
        let without = play(transcript, &Wishes { cache: Some(life), ..Wishes::default() }).without;
        (without.bill.tokens, without.context[3] as f64)
    };
    let (warm, context) = cost(Life::Minutes, 4);
    assert_within(0.01, cost(Life::Minutes, 6).0, warm + context * 1.15);
    assert_eq!(cost(Life::Hour, 59), cost(Life::Hour, 0));
    assert!(cost(Life::Hour, 61).0 > cost(Life::Hour, 59).0);
}

#[test]
fn an_edit_of_lines_that_have_left_the_view_costs_a_read() {
    let line = "let grand_total = round_to_cents(subtotal + tax);";
    let played = |old: &str| {
        let message = |body| Message { time: None, body, billed: Billed::default() };
        let step = |id: &str, input: serde_json::Value, text: String| {
            let calls = vec![Call { id: id.into(), name: id.into(), input: input.to_string() }];
            [Body::Assistant(Reply { calls, ..Reply::default() }), Body::Tool { id: id.into(), text, failed: false }]
        };
        let mut transcript = generated::transcript(260);
        transcript.messages.splice(1..1, step("look", serde_json::json!({}), line.into()).map(message));
        let edit = step("edit", serde_json::json!({"path": "a", "old_string": old}), "Done.".into());
        transcript.messages.extend(edit.map(message));
        play(transcript, &Wishes::default())
    };
    let (blind, new) = (played(line), played("a line that the conversation has never shown"));
    for (blind, new) in [(blind.with, new.with), (blind.without, new.without)] {
        assert_eq!((blind.edits, blind.rereads), (new.edits + 1, new.rereads + 1));
        assert!(blind.cost > new.cost + 3000);
    }
}

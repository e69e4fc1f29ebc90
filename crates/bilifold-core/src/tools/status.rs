//! `bili_status`.

use std::cmp::Reverse;

use super::arguments::words;
use crate::block::Author;
use crate::conversation::Conversation;
use crate::fit::Size;
use crate::input::Input;
use crate::json::Json;
use crate::rounds::Round;
use crate::text::one_line;
use crate::tokens::{self, short};
use crate::view::View;
use crate::{fold, original, policy};

/// A line of a list, with the size that it sorts by.
type Row = (u64, String);

pub(super) fn run(input: Input, conversation: &Conversation, rounds: &[Round], json: Json) -> Result<String, String> {
    let [scope, view, tool, sort] =
        json.fields(["scope", "view", "tool", "sort"]).map(|value| words(value).to_lowercase());
    if !matches!(&*scope, "" | "all" | "compressed" | "uncompressed") || !matches!(&*view, "" | "ranges" | "messages") {
        return Err("scope is compressed or uncompressed, and view is ranges or messages".into());
    }
    let limit = json.get("limit").number().filter(|&limit| limit > 0).map_or(20, |limit| limit.min(200)) as usize;
    let section = |title: &str, mut rows: Vec<Row>| {
        if matches!(&*sort, "size" | "tokens" | "largest") {
            rows.sort_by_key(|(size, _)| Reverse(*size));
        }
        let lines: String = rows.iter().take(limit).flat_map(|(_, line)| ["\n- ", line]).collect();
        match rows.len() {
            0 => format!("\n{title}: none"),
            count if count > limit => format!("\n{title} ({limit} of {count}):{lines}"),
            _ => format!("\n{title}:{lines}"),
        }
    };
    let mut out = overview(input, conversation, rounds);
    if scope != "uncompressed" {
        out += &section("Blocks", blocks(conversation));
    }
    if scope != "compressed" {
        out += &if view == "messages" || !tool.is_empty() {
            section("Unfolded messages", messages(input, conversation, &tool))
        } else {
            section("Ranges that can fold", ranges(input, conversation))
        };
    }
    Ok(out)
}

fn overview(input: Input, conversation: &Conversation, rounds: &[Round]) -> String {
    let (view, model, state) = (View::new(input, conversation, rounds), input.model, &conversation.state);
    let (size, parts, prices) = (Size::of(input, conversation, &view), view.breakdown(), model.prices);
    let [system, blocks, working_set, user, replies, results] =
        [parts.system, parts.blocks, parts.working_set, parts.user, parts.replies, parts.results]
            .map(|part| short(state.meter.real(part)));
    let threshold = match input.settings.auto_compact_threshold.percent() {
        0 => "off".into(),
        percent => format!("{percent}%"),
    };
    let decision = policy::decide(input, conversation, &view, false);
    let mut lines = vec![
        format!(
            "Context: {} of {} tokens ({}%). The window is {}. Auto-compact threshold: {threshold}.",
            short(size.tokens),
            model.window,
            size.tokens * 100 / model.window.max(1),
            model.window_source
        ),
        format!(
            "System and tools {system}, blocks {blocks}, working set {working_set}, user {user}, replies {replies}, tool results {results}."
        ),
        format!(
            "Prices ({}): cache read {}, cache write {}, output {}.",
            model.price_source, prices.read, prices.write, prices.output
        ),
        format!("Nudge: {}; {}.", if decision.asks.is_empty() { "no" } else { "due" }, decision.reason),
    ];
    lines.extend(
        model.learned.bytes.map(|bytes| format!("Requests are held to {bytes} bytes, learned from a refusal.")),
    );
    let failure = state.pacing.last_failure.as_ref().filter(|_| state.pacing.failures > 0);
    lines.extend(failure.map(|reason| format!("The last request for a summary failed: {reason}.")));
    lines.join("\n")
}

fn blocks(conversation: &Conversation) -> Vec<Row> {
    let row = |block: &crate::block::Block| {
        let size = tokens::of_text(&block.text());
        let digest = if block.author == Author::Digest { ", a digest" } else { "" };
        let (from, to, original) = (block.refs.0, block.refs.1, short(block.original_tokens));
        (
            size,
            format!(
                "{} (tier {}{digest}): {from} to {to}, {original} tokens as {}. {}",
                block.id,
                block.tier,
                short(size),
                block.topic
            ),
        )
    };
    conversation.active().into_iter().map(row).collect()
}

fn ranges(input: Input, conversation: &Conversation) -> Vec<Row> {
    let ranges = policy::ranges(input, conversation, fold::recent_from(input, input.settings.preserve_recent_messages));
    ranges
        .iter()
        .map(|ask| (ask.tokens, format!("{} to {}, {} tokens", ask.ids[0], ask.ids[1], short(ask.tokens))))
        .collect()
}

fn messages(input: Input, conversation: &Conversation, tool: &str) -> Vec<Row> {
    let depths = fold::gaps(input.history, conversation, conversation.path.len()).into_iter().flatten();
    let depths = (0..input.history.opening()).chain(depths);
    let originals =
        depths.flat_map(|depth| original::originals(input.history.entries(depth), conversation.path[depth].first_ref));
    let wanted = originals.filter(|original| tool.is_empty() || original.label.eq_ignore_ascii_case(tool));
    let row = |original: original::Original| {
        let size = tokens::of_text(&original.text);
        (size, format!("{} {}, {} tokens: {}", original.id, original.label, short(size), one_line(&original.text, 60)))
    };
    wanted.map(row).collect()
}

//! Where a host gives up by itself, whatever the provider would take.

use std::sync::LazyLock;

use regex::Regex;

use super::host::Headers;

/// With its compaction off, Claude Code stops 23,000 tokens short of the window. It counts the last usage that it was
/// told and the results since, so a view must also leave room for one large result.
const CLAUDE_MARGIN: u64 = 50_000;

/// What a host takes a model's limits to be.
#[derive(Clone, Copy, Debug)]
pub struct Belief {
    /// The window.
    pub window: u64,
    /// The size from which a view must fold, so that the host never stops.
    pub fold_at: u64,
}

/// What the host of this name believes, if it would end a conversation on that ground. `ceiling` is a smaller window
/// that its user has given it.
pub fn belief(host: &str, model: &str, header: Headers, ceiling: Option<u64>) -> Option<Belief> {
    // Claude Code gives a million tokens to Claude 4.7 and later, to models that it does not know, and after `[1m]`.
    static OLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"claude-(3|[a-z]+-4([-.][0-6]\b|-20|[^-.]|$))").expect("a valid pattern"));
    (host == super::claude::HOST.name).then(|| {
        let asks_for_more = header("anthropic-beta").is_some_and(|betas| betas.contains("context-1m"));
        let own = if OLDER.is_match(model) && !asks_for_more { 200_000 } else { 1_000_000 };
        let window = ceiling.unwrap_or(own).min(own);
        Belief { window, fold_at: window.saturating_sub(CLAUDE_MARGIN).max(window / 2) }
    })
}

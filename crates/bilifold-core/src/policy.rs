//! When to ask the model for a summary, and of what.
//!
//! Tokens that could be folded are read from the cache on every call, like rent. A fold has a price: the summary, the
//! rewrite of the cache after it, and the files read again. Nobody knows how long a conversation will go on, so a fold
//! is asked for once the rent paid so far comes near its price. Short conversations never get there, and dear
//! summaries get there late.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::block::{Author, Block};
use crate::conversation::Conversation;
use crate::fit::Size;
use crate::fold::{self, Depths};
use crate::ids::Id;
use crate::input::Input;
use crate::models::Prices;
use crate::tokens::{self, Usage};
use crate::view::View;

/// A fold costs the thinking behind it, so there are at least this many calls between two.
const CALLS_BETWEEN_FOLDS: u64 = 10;
/// Most conversations that are shorter than this end before a fold has paid for itself.
const SHORT_STEPS: usize = 22;
/// From this share of the threshold on, a summary is asked for whatever it costs, so that it is ready in time.
const EARLY: f64 = 0.75;
/// The tokens of the nudge itself.
const NUDGE_TOKENS: f64 = 450.0;
/// The tokens that the agent is expected to read again after a fold.
const REREAD_TOKENS: f64 = 1000.0;
/// After this many calls in a row without a cache hit, the upstream counts as having no cache.
const UNCACHED_CALLS: u32 = 6;
/// A block of this tier takes in others and keeps its tier's place in the view.
const TOP_TIER: u8 = 3;

/// How requests for summaries have gone. All of them share it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pacing {
    /// The call at which the last fold landed.
    pub folded_at: u64,
    /// Requests in a row that gave no summary.
    pub failures: u32,
    /// No summary is asked for before this call.
    pub quiet_until: u64,
    /// Why the last request that failed did.
    pub last_failure: Option<String>,
    /// What a summary has been billed as output, thinking included, and the tokens that it covered: running means.
    pub measured: Option<(u64, u64)>,
    /// Calls in a row with no cache hit.
    pub uncached_calls: u32,
    /// The share of the user's turns that have found the cache expired: a running mean.
    pub cold_turns: f64,
}

impl Pacing {
    /// Notes a request that gave no summary. Each one in a row doubles the pause.
    pub fn fail(&mut self, calls: u64, reason: String) {
        self.quiet_until = calls + (4 << self.failures.min(7));
        self.failures += 1;
        self.last_failure = Some(reason);
    }

    /// Notes what a summary of `covered` tokens cost.
    pub fn measure(&mut self, usage: Usage, covered: u64) {
        let (output, earlier) = self.measured.unwrap_or((usage.output, covered));
        self.measured = Some((output.midpoint(usage.output), earlier.midpoint(covered)));
    }

    /// Whether a summary may be asked for.
    pub fn allows(&self, calls: u64) -> bool {
        calls >= self.quiet_until
    }

    /// The output that a summary of `covered` tokens will be billed for. Half of it is taken to grow with the range.
    fn expected_output(&self, covered: u64) -> f64 {
        let (output, measured) = self.measured.unwrap_or((1200, 25_000));
        output as f64 * (0.5 + 0.5 * (covered as f64 / measured.max(1) as f64).min(2.0))
    }
}

/// One range to ask a summary of.
#[derive(Clone, Debug)]
pub struct Ask {
    /// Its first and last id.
    pub ids: [Id; 2],
    /// Its steps.
    pub depths: Depths,
    /// The estimate of its tokens in the view.
    pub tokens: u64,
}

/// Whether to nudge, and why.
#[derive(Clone, Debug)]
pub struct Decision {
    /// The ranges to ask for. None means no nudge.
    pub asks: Vec<Ask>,
    /// The reason, for people and for the model.
    pub reason: String,
}

/// What a fold would save and cost, in plain input tokens.
struct Reckoning {
    freed: u64,
    rent: f64,
    summary: f64,
    rewrite: f64,
    rereads: f64,
}

impl Reckoning {
    fn price(&self) -> f64 {
        self.summary + self.rewrite + self.rereads
    }
}

impl fmt::Display for Reckoning {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [rent, price, summary, rewrite, rereads] =
            [self.rent, self.price(), self.summary, self.rewrite, self.rereads]
                .map(|cost| tokens::short(cost.max(0.0) as u64));
        write!(
            out,
            "a fold would free {} tokens, which have cost {rent} in reads so far, and would cost {price} \
             (summary {summary}, cache rewrite {rewrite}, re-reads {rereads}; all in plain input tokens)",
            tokens::short(self.freed)
        )
    }
}

/// Decides after a reply. `turn_ends` says that the reply made no call, so the user speaks next.
pub fn decide(input: Input, conversation: &Conversation, view: &View, turn_ends: bool) -> Decision {
    let no = |reason: String| Decision { asks: Vec::new(), reason };
    let (state, tuning) = (&conversation.state, &input.settings.core_overrides);
    if state.drafts.iter().any(|draft| draft.last.is_on(&conversation.path)) {
        return no("a summary is ready, and lands once its messages are no longer recent".into());
    } else if input.history.is_paused() {
        return no("the model's turn is still open".into());
    } else if !state.pacing.allows(state.calls) {
        let why = state.pacing.last_failure.as_deref().unwrap_or("the user unfolded a block");
        return no(format!("paused for {} more calls: {why}", state.pacing.quiet_until - state.calls));
    }

    let size = Size::of(input, conversation, view);
    let threshold = f64::from(input.settings.auto_compact_threshold.percent()) / 100.0;
    let filling = size.load >= EARLY * if threshold > 0.0 { threshold } else { 1.0 };
    // A summary takes a few steps to arrive, and by then today's recent messages are old enough to fold.
    let to_come = match (filling, turn_ends) {
        (true, _) => 0,
        (false, true) => 2,
        (false, false) => 4,
    };
    let end = fold::recent_from(input, input.settings.preserve_recent_messages.saturating_sub(to_come));
    let reckoning = reckon(input, conversation, view, end, turn_ends);
    let least = input.budget(tuning.min_fold_tokens, 10);
    if reckoning.freed < least {
        return no(format!(
            "only {} tokens can fold, and a fold takes {}",
            tokens::short(reckoning.freed),
            tokens::short(least)
        ));
    }
    if let Some(objection) = objection(input, conversation, &reckoning, least).filter(|_| !filling) {
        return no(format!("{objection}: {reckoning}"));
    }
    let verdict = if filling { "the view is nearing the threshold" } else { "it pays" };
    Decision { asks: asks(input, conversation, end), reason: format!("{verdict}: {reckoning}") }
}

/// What speaks against a fold for the sake of cost. `least` is the size of the smallest fold.
fn objection(input: Input, conversation: &Conversation, reckoning: &Reckoning, least: u64) -> Option<&'static str> {
    let (state, steps, patience) = (&conversation.state, input.history.steps(), input.settings.core_overrides.patience);
    if patience <= 0.0 {
        None
    } else if reckoning.rent < reckoning.price() * patience {
        Some("it does not pay yet")
    } else if steps.len() < SHORT_STEPS || steps.last().is_some_and(|step| step.total < 5 * least / 2) {
        Some("the conversation is still short")
    } else if !conversation.blocks.is_empty() && state.calls < state.pacing.folded_at + CALLS_BETWEEN_FOLDS {
        Some("the last fold is too recent")
    } else {
        None
    }
}

/// All that can fold now, whatever it costs.
pub fn everything(input: Input, conversation: &Conversation) -> Vec<Ask> {
    asks(input, conversation, fold::recent_from(input, input.settings.preserve_recent_messages))
}

/// The unfolded ranges before depth `end` that are worth a summary of their own.
pub fn ranges(input: Input, conversation: &Conversation, end: usize) -> Vec<Ask> {
    let ask = |depths: Depths| {
        let ids = [conversation.path[*depths.start()].first_ref, conversation.path[*depths.end()].last_ref()];
        Ask { ids: ids.map(Id::Message), tokens: fold::removable(input, conversation, depths.clone()), depths }
    };
    let gaps = fold::gaps(input.history, conversation, end).into_iter();
    let runs = gaps.flat_map(|gap| fold::split(input, gap, 120_000, 4));
    runs.map(ask).filter(|ask| ask.tokens >= input.budget(500, 50)).collect()
}

fn asks(input: Input, conversation: &Conversation, end: usize) -> Vec<Ask> {
    let ranges = ranges(input, conversation, end);
    if ranges.is_empty() {
        return ranges;
    }
    let active = conversation.active();
    let of_blocks = |blocks: &[&Block]| Ask {
        ids: [blocks[0].id, blocks[blocks.len() - 1].id].map(Id::Block),
        depths: blocks[0].first..=blocks[blocks.len() - 1].last.depth,
        tokens: blocks.iter().map(|block| tokens::of_text(&block.text())).sum(),
    };
    // One digest at a time is rewritten, newest first, since its originals must be sent along.
    let digest = active.iter().rposition(|block| block.author == Author::Digest && block.tier == 1);
    let extra = to_merge(input, &active).or(digest.map(|index| &active[index..=index])).map(of_blocks);
    let ranges = ranges
        .into_iter()
        .filter(|range| extra.as_ref().is_none_or(|extra| !extra.depths.contains(range.depths.start())));
    let ranges: Vec<_> = ranges.collect();
    extra.into_iter().chain(ranges).collect()
}

/// The blocks to merge: enough of one tier, or all of them once they crowd the window.
fn to_merge<'b>(input: Input, active: &'b [&'b Block]) -> Option<&'b [&'b Block]> {
    let enough = input.settings.core_overrides.merge_blocks.max(2);
    let summaries: u64 = active.iter().map(|block| tokens::of_text(&block.summary)).sum();
    if active.len() >= 2 && (summaries > input.capacity() / 12 || active.len() > enough.saturating_mul(3)) {
        return Some(active);
    }
    let mut tiers = active.chunk_by(|one, other| one.tier.min(TOP_TIER) == other.tier.min(TOP_TIER));
    tiers.find(|run| run.len() >= if run[0].tier >= TOP_TIER { 2 } else { enough })
}

fn reckon(input: Input, conversation: &Conversation, view: &View, end: usize, turn_ends: bool) -> Reckoning {
    let (state, steps) = (&conversation.state, input.history.steps());
    let prices = if state.pacing.uncached_calls >= UNCACHED_CALLS {
        Prices { read: 1.0, write: 1.0, ..input.model.prices }
    } else {
        input.model.prices
    };
    let real = |estimate| state.meter.real(estimate) as f64;
    let gaps = fold::gaps(input.history, conversation, end);
    let (mut covered, mut token_calls, mut calls) = (0, 0, 0);
    for depth in (gaps.first().map_or(end, |gap| *gap.start())..steps.len()).rev() {
        if gaps.iter().any(|gap| gap.contains(&depth)) {
            let tokens = fold::removable(input, conversation, depth..=depth);
            (covered, token_calls) = (covered + tokens, token_calls + tokens * calls);
        }
        calls += u64::from(steps[depth].is_reply);
    }
    let output = state.pacing.expected_output(covered);
    let block = output.min(real(covered) / 10.0);
    let after: u64 = (end..steps.len()).map(|depth| fold::step_tokens(input, conversation, depth)).sum();
    let working_set = view.breakdown().working_set;
    // If the cache expires while the user thinks, the whole view is written again: the rest for nothing, and what is
    // folded not at all.
    let cold = if turn_ends { state.pacing.cold_turns } else { 0.0 };
    let rewritten = (1.0 - cold) * real(after + working_set) - cold * real(covered);
    Reckoning {
        freed: (real(covered) - block) as u64,
        rent: prices.read * real(token_calls) * (1.0 - block / real(covered).max(1.0)),
        summary: prices.read * real(view.tokens()) + NUDGE_TOKENS + prices.output * output,
        rewrite: prices.write * block + (prices.write - prices.read) * rewritten,
        rereads: prices.write * REREAD_TOKENS,
    }
}

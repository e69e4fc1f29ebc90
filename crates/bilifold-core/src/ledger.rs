//! What each call to the provider showed and cost, for the status and for the user's screens.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::conversation::Conversation;
use crate::digest::Digest;
use crate::ids::BlockId;
use crate::input::Input;
use crate::models::{Model, Prices};
use crate::tokens::Usage;
use crate::view::{Breakdown, View};

/// Below this size a provider may cache nothing, so a miss says nothing.
const CACHEABLE_TOKENS: u64 = 4096;

/// The last view that was sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shown {
    /// The model that it went to, with its window and prices.
    pub model: Model,
    /// Its size, as the provider reported it or else as estimated.
    pub tokens: u64,
    /// Where its tokens were, as estimates.
    pub breakdown: Breakdown,
    /// The nudge decision that followed it, with the reason.
    pub decision: String,
    head: Digest,
    messages: usize,
    digest: Digest,
    next_block: BlockId,
}

impl Shown {
    /// Why the next view cannot read the cache that this one left, if it cannot.
    fn broken_by(&self, input: Input, view: &View, next_block: BlockId) -> Option<CacheBreak> {
        if self.model.name != input.model.name {
            Some(CacheBreak::Model)
        } else if self.head != input.head.digest {
            Some(CacheBreak::Head)
        } else if view.extends(self.messages, self.digest) {
            None
        } else if self.next_block != next_block {
            Some(CacheBreak::Fold)
        } else {
            Some(CacheBreak::History)
        }
    }
}

/// Why a call was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// The host asked.
    Turn,
    /// The model had called our tools.
    Hidden,
    /// We asked for a summary.
    Nudge,
}

/// Why a call could not read the cache that the call before it left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CacheBreak {
    /// A fold landed.
    Fold,
    /// The model changed.
    Model,
    /// The host changed its system prompt or tools.
    Head,
    /// An earlier message changed: a rewind, an edit, or a result that was shortened.
    History,
    /// Nothing changed, and the provider missed all the same.
    Expired,
}

impl fmt::Display for CacheBreak {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Fold => "a fold landed",
            Self::Model => "the model changed",
            Self::Head => "the host changed its system prompt or tools",
            Self::History => "an earlier message changed",
            Self::Expired => "the provider's cache had expired",
        })
    }
}

/// One call to the provider.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// Why it was made.
    pub purpose: Purpose,
    /// What the provider reported, if it did.
    pub usage: Option<Usage>,
    /// The size of the view, as reported or else as estimated.
    pub view_tokens: u64,
    /// The corrected estimate of what the host sent.
    pub host_tokens: u64,
    /// How many steps the history had.
    pub steps: usize,
    /// The model's window.
    pub window: u64,
    /// The model's prices.
    pub prices: Prices,
    /// Why the cache broke, if it did.
    pub cache_break: Option<CacheBreak>,
}

/// What is known of a view when it is sent, kept until its usage is.
#[derive(Clone, Debug)]
pub struct Sent {
    shown: Shown,
    call: Call,
    estimate: u64,
    host_estimate: u64,
    starts_turn: bool,
}

impl Sent {
    /// Notes a view that is about to be sent.
    pub fn new(input: Input, conversation: &Conversation, view: &View, purpose: Purpose) -> Self {
        let (model, next_block) = (input.model, conversation.next_block_id());
        let cache_break = conversation.state.shown.as_ref().and_then(|last| last.broken_by(input, view, next_block));
        let history = input.history;
        let own = if input.head.has_tools { crate::tools::tokens() } else { 0 };
        let tokens = conversation.state.meter.real(view.tokens());
        Self {
            shown: Shown {
                model: model.clone(),
                tokens,
                breakdown: view.breakdown(),
                decision: String::new(),
                head: input.head.digest,
                messages: view.messages(),
                digest: view.digest(),
                next_block,
            },
            call: Call {
                purpose,
                usage: None,
                view_tokens: tokens,
                host_tokens: 0,
                steps: history.steps().len(),
                window: model.window,
                prices: model.prices,
                cache_break,
            },
            estimate: view.tokens(),
            starts_turn: purpose == Purpose::Turn && history.steps().last().is_some_and(|step| !step.is_reply),
            host_estimate: input.fixed_tokens().saturating_sub(own)
                + history.steps().last().map_or(0, |step| step.total),
        }
    }

    /// The digest of the view.
    pub fn digest(&self) -> Digest {
        self.shown.digest
    }

    /// The uncorrected estimate of the view's tokens.
    pub fn estimate(&self) -> u64 {
        self.estimate
    }

    /// Takes in the provider's report, and gives the ledger's entry.
    pub fn settle(self, conversation: &mut Conversation, usage: Option<Usage>) -> Call {
        let Self { mut shown, mut call, estimate, host_estimate, starts_turn } = self;
        let state = &mut conversation.state;
        call.usage = usage;
        if call.purpose == Purpose::Nudge {
            return Call { cache_break: None, host_tokens: state.meter.real(host_estimate), ..call };
        }
        if let Some(usage) = usage.filter(|usage| usage.input() > 0) {
            state.meter.correct(estimate, usage.input());
            (shown.tokens, call.view_tokens) = (usage.input(), usage.input());
            let last = state.shown.as_ref().map_or(0, |last| last.tokens);
            if last >= CACHEABLE_TOKENS {
                let missed = usage.read < last / 2 && state.pacing.uncached_calls == 0;
                if starts_turn && state.pacing.uncached_calls == 0 {
                    state.pacing.cold_turns = state.pacing.cold_turns.midpoint(f64::from(usage.read == 0));
                }
                call.cache_break = call.cache_break.or(missed.then_some(CacheBreak::Expired));
                state.pacing.uncached_calls = if usage.read == 0 { state.pacing.uncached_calls + 1 } else { 0 };
            }
        }
        state.calls += u64::from(call.purpose == Purpose::Turn);
        state.shown = Some(shown);
        Call { host_tokens: state.meter.real(host_estimate), ..call }
    }
}

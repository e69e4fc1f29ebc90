//! Where one conversation stands: the facts that `status` prints and `top` draws.

pub mod news;
pub mod run;
mod savings;
pub mod text;

use bilifold_core::conversation::{Conversation, Order};
use bilifold_core::cost::{Breakdown, CacheBreak, Call, Prices, Purpose, Source};
use bilifold_store::Listed;
use jiff::Timestamp;
pub use savings::{HOST_THRESHOLD, Reckoner, Savings, host_summary};
use serde::Serialize;

use crate::memory;
use bilifold_store::ConversationId;

/// A dropped order is shown for this many calls.
const DROPPED_CALLS: u64 = 100;

/// The facts of one conversation.
#[derive(Serialize)]
pub struct Status {
    #[serde(skip)]
    pub id: ConversationId,
    pub session: String,
    pub host: Option<String>,
    pub directory: Option<String>,
    pub title: String,
    pub updated: Timestamp,
    /// Requests of the host.
    pub calls: usize,
    /// The last view that was sent, if one was.
    pub context: Option<Context>,
    pub blocks: Blocks,
    pub cache: Cache,
    pub savings: Savings,
    pub saved_percent: Option<f64>,
    pub nudge: Nudge,
    /// The orders that wait for the next request, each as its command.
    pub waiting: Vec<String>,
    /// The orders that were dropped lately, oldest first.
    pub dropped: Vec<Dropped>,
}

#[derive(Serialize)]
pub struct Dropped {
    /// The order, as its command.
    pub order: String,
    pub reason: String,
}

#[derive(Serialize)]
pub struct Context {
    pub tokens: u64,
    /// The size of the history that it stands for.
    pub host_tokens: u64,
    pub model: String,
    pub window: u64,
    pub window_source: Source,
    pub prices: Prices,
    pub price_source: Source,
    pub breakdown: Breakdown<u64>,
    /// What the upstream has taught us about the model.
    pub lessons: Vec<String>,
}

#[derive(Serialize)]
pub struct Blocks {
    pub in_view: usize,
    pub made: usize,
    /// The size of what those in view stand for.
    pub original_tokens: u64,
    /// Those in view that code wrote, for want of a summary.
    pub digests: usize,
}

#[derive(Serialize)]
pub struct Cache {
    /// The share of all reported input that was read from the cache.
    pub hit_percent: Option<f64>,
    pub last_break: Option<Break>,
}

#[derive(Serialize)]
pub struct Break {
    pub reason: CacheBreak,
    pub at: Timestamp,
    pub calls_ago: usize,
}

#[derive(Serialize)]
pub struct Nudge {
    /// Why one was or was not sent after the last reply.
    pub decision: String,
    /// Requests for a summary that have failed in a row.
    pub failures: u32,
    /// Why the last of them did.
    pub failure: Option<String>,
}

impl Status {
    /// Draws the facts from what the store holds of a conversation.
    pub fn new(named: &Listed, conversation: &Conversation, calls: &[(i64, Call)], orders: &[Order]) -> Self {
        let (about, state, active) = (&named.about, &conversation.state, conversation.active());
        let context = context(conversation, calls);
        let savings = Savings::reckon(calls);
        Self {
            id: named.id,
            session: named.name.clone(),
            host: about.host.clone(),
            directory: about.directory.clone(),
            title: about.title.clone(),
            updated: memory::time(named.updated),
            calls: savings.points.len(),
            context,
            blocks: Blocks {
                in_view: active.len(),
                made: conversation.blocks.len(),
                original_tokens: state.calibration().count(active.iter().map(|block| block.original_tokens).sum()),
                digests: active.iter().filter(|block| block.record.unsummarised > 0).count(),
            },
            cache: cache(calls),
            saved_percent: savings.bills().percent_saved(),
            savings,
            nudge: Nudge {
                decision: state.last_view().map(|shown| shown.decision.clone()).unwrap_or_default(),
                failures: state.pacing().failures().map_or(0, |(count, _)| count),
                failure: state.pacing().failures().map(|(_, reason)| reason.into()),
            },
            waiting: orders.iter().map(crate::orders::name).collect(),
            dropped: dropped(conversation),
        }
    }
}

fn context(conversation: &Conversation, calls: &[(i64, Call)]) -> Option<Context> {
    let shown = conversation.state.last_view()?;
    let model = &shown.model;
    let last_turn = calls.iter().rfind(|(_, call)| call.purpose == Purpose::Host);
    Some(Context {
        tokens: shown.tokens,
        host_tokens: last_turn.map_or(shown.tokens, |(_, call)| call.host_tokens),
        model: model.name.clone(),
        window: model.window,
        window_source: model.window_source,
        prices: model.prices,
        price_source: model.price_source,
        lessons: model.learned.lessons(),
        breakdown: shown.breakdown.map(|part| conversation.state.calibration().count(part)),
    })
}

fn dropped(conversation: &Conversation) -> Vec<Dropped> {
    let state = &conversation.state;
    let recent = state.dropped().iter().filter(|dropped| state.calls() <= dropped.at_call + DROPPED_CALLS);
    recent.map(|it| Dropped { order: crate::orders::name(&it.order), reason: it.reason.clone() }).collect()
}

fn cache(calls: &[(i64, Call)]) -> Cache {
    let usages = calls.iter().filter_map(|(_, call)| call.usage);
    let (read, input) = usages.fold((0.0, 0.0), |sum, usage| (sum.0 + usage.read as f64, sum.1 + usage.input() as f64));
    let last_break = calls.iter().enumerate().rev().find_map(|(index, (at, call))| {
        let reason = call.cache_break?;
        let calls_ago = calls[index + 1..].iter().filter(|(_, call)| call.purpose == Purpose::Host).count();
        Some(Break { reason, at: memory::time(*at), calls_ago })
    });
    Cache { hit_percent: (input > 0.0).then(|| 100.0 * read / input), last_break }
}

//! What the user can tell a conversation to do. Commands leave orders in the store, and its next request obeys them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::block::{Author, Block};
use crate::conversation::{Conversation, State};
use crate::ids::{BlockId, Ref};
use crate::path::{self, Anchor};

/// An unfolded block is left alone for this many calls, short of the threshold.
const CALLS_LEFT_UNFOLDED: u64 = 40;
/// How many dropped orders a conversation remembers.
const MOST_DROPPED: usize = 4;

/// One order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Fold all that can fold, before sending.
    Compact {
        /// What the summary should dwell on.
        focus: Option<String>,
    },
    /// Show what a block hides, one tier down.
    Unfold(BlockId),
    /// Replace a block's summary. The new block gets a new id.
    Correct(BlockId, String),
    /// Keep a message's step in view, folded or not.
    Pin(Ref),
    /// Undo a pin.
    Unpin(Ref),
}

/// An order that had no effect, or has none any more.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dropped {
    /// The order.
    pub order: Order,
    /// Why, for the user.
    pub reason: String,
    /// How many requests had been answered by then.
    pub at_call: u64,
}

impl Order {
    /// Notes that the order was dropped, so that the user can be told.
    pub fn drop_for(mut self, reason: impl Into<String>, state: &mut State) {
        // The state is saved with each request, and a summary can be long.
        if let Self::Correct(_, summary) = &mut self {
            summary.clear();
        }
        state.dropped.push(Dropped { order: self, reason: reason.into(), at_call: state.calls });
        state.dropped.drain(..state.dropped.len().saturating_sub(MOST_DROPPED));
    }

    /// Carries the order out. A compaction needs the provider, so it is left to the caller.
    pub fn apply(&self, conversation: &mut Conversation) -> Result<(), String> {
        let shown = |id: BlockId| {
            let block = conversation.active().into_iter().find(|block| block.id == id).cloned();
            block.ok_or_else(|| format!("{id} is not a block in the view; unfold the block that holds it first"))
        };
        match self {
            Self::Compact { .. } => {}
            Self::Unfold(id) => {
                let block = shown(*id)?;
                // Older versions of the block would take its place.
                let twins =
                    conversation.blocks.iter().filter(|other| (other.first, other.last) == (block.first, block.last));
                let state = &mut conversation.state;
                state.retired.extend(twins.map(|twin| twin.id));
                state.pacing.quiet_until = state.pacing.quiet_until.max(state.calls + CALLS_LEFT_UNFOLDED);
            }
            Self::Correct(_, summary) if summary.trim().is_empty() => return Err("the summary is empty".into()),
            Self::Correct(id, summary) => {
                let block = Block {
                    id: conversation.next_block_id(),
                    summary: summary.clone(),
                    author: Author::User,
                    ..shown(*id)?
                };
                conversation.state.retired.push(*id);
                conversation.blocks.push(Arc::new(block));
            }
            Self::Pin(id) | Self::Unpin(id) => {
                let depth = path::depth_of(&conversation.path, *id)
                    .ok_or_else(|| format!("{id} is not in this conversation's history"))?;
                let at = Anchor::at(&conversation.path, depth);
                conversation.state.pins.retain(|pin| *pin != at);
                conversation.state.pins.extend(matches!(self, Self::Pin(_)).then_some(at));
            }
        }
        Ok(())
    }
}

//! Before a view is sent: the user's orders, the summaries that have arrived, and making room at the threshold.

use std::ops::ControlFlow;
use std::time::Duration;

use bilifold_core::fit::{self, Size};
use bilifold_core::input::Input;
use bilifold_core::ledger::{Purpose, Sent};
use bilifold_core::models::Source;
use bilifold_core::nudge::Nudge;
use bilifold_core::orders::Order;
use bilifold_core::path::Anchor;
use bilifold_core::policy::{self, Ask};
use bilifold_core::recall::Recall;
use bilifold_core::view::View;
use bilifold_core::{fold, hint};
use bilifold_store::Session;
use bilifold_wire::Endpoint;
use bytes::Bytes;

use super::{Attempt, Fault, Turn};
use crate::identity;
use crate::outlet::Outlet;
use crate::summaries::Summaries;

/// How long the agent waits for a summary at the threshold. One that comes later still replaces the digest.
const SUMMARY_WAIT: Duration = Duration::from_secs(120);
/// The room that a nudge and its reply need in the window.
const NUDGE_ROOM: u64 = 1500;

/// The user's order to compact, with its focus.
pub(super) struct Compaction(Option<String>);

impl Turn {
    /// Obeys the user's orders and lands the summaries that are due.
    pub(super) fn begin(&self) -> Option<Compaction> {
        // A paused turn must go on from the very request that it was paused in, so all of this waits.
        if self.arrival.is_side || self.arrival.request.history().is_paused() {
            return None;
        }
        tokio::task::block_in_place(|| {
            let session = &mut *self.slot.session.lock();
            let orders = self.shared.or_from_memory(self.shared.store.refresh(session)).unwrap_or_default();
            if session.about.directory.is_none() {
                session.about.directory = identity::guess_directory(&self.arrival.request);
            }
            let last = session.conversation.path.last().map(|node| node.id);
            self.attached(session, |session, input| {
                for order in &orders {
                    if let Err(reason) = order.apply(&mut session.conversation) {
                        tracing::warn!("an order was not carried out: {reason}");
                        order.clone().drop_for(reason, &mut session.conversation.state);
                    }
                }
                self.land(session, input, false);
                if session.conversation.path.last().map(|node| node.id) != last {
                    self.add_hint(session, input);
                }
            });
            orders
                .into_iter()
                .rev()
                .find_map(|order| if let Order::Compact { focus } = order { Some(Compaction(focus)) } else { None })
        })
    }

    /// The next view to send, folded first if it must be.
    pub(super) async fn prepare(
        &mut self,
        outlet: &mut Outlet,
        compaction: Option<Compaction>,
    ) -> Result<(Attempt, Bytes), Fault> {
        let was_refused = self.recovery.take_must_shrink();
        let ready = self.with(|session, input| {
            let view = View::new(input, &session.conversation, &self.rounds);
            let size = Size::of(input, &session.conversation, &view);
            if !was_refused && compaction.is_none() && !self.needs_room(size) {
                return Ok(ControlFlow::Break(self.write(session, input, &view, size)));
            }
            fit::check_room(input, &session.conversation, size).map(|()| ControlFlow::Continue(size))
        })?;
        let size = match ready {
            ControlFlow::Break(ready) => return Ok(ready),
            ControlFlow::Continue(size) => size,
        };
        self.untouched = false;
        if size.load > fit::BRIM {
            self.shrink_rounds();
        }
        let next_block = self.with(|session, _| session.conversation.next_block_id());
        // A view that is over the limit cannot be sent with a nudge either.
        let may_get_one = size.load <= 1.0 || *self.slot.summarising.borrow();
        if may_get_one && !self.arrival.is_side && self.rounds.is_empty() {
            // Running out of time leaves the work to a digest.
            _ = outlet.during(tokio::time::timeout(SUMMARY_WAIT, self.get_summaries(compaction.as_ref()))).await;
        }
        self.shared.buffers.clear();
        self.with(|session, input| {
            if compaction.is_some() {
                fit::digest_all(input, &mut session.conversation);
            }
            let before = Size::now(input, &session.conversation, &self.rounds);
            if before.is_full || before.load > fit::LOW {
                self.land(session, input, before.load > fit::BRIM);
                fit::shrink(input, &mut session.conversation, &self.rounds)?;
            }
            let has_folded = session.conversation.next_block_id() != next_block;
            if compaction.is_some() && !has_folded {
                let order = Order::Compact { focus: None };
                order.drop_for("there was nothing more to fold", &mut session.conversation.state);
            }
            let view = View::new(input, &session.conversation, &self.rounds);
            let size = Size::of(input, &session.conversation, &view);
            let ready = self.write(session, input, &view, size);
            if has_folded && !self.arrival.is_side {
                tracing::info!(tokens = size.tokens, window = self.model.window, "folded before sending");
                if let Some(notify) = self.shared.options.on_compaction.clone().filter(|_| compaction.is_none()) {
                    let id = session.about.session.clone();
                    tokio::task::spawn_blocking(move || notify(&id));
                }
            }
            Ok(ready)
        })
    }

    /// Shortens the hidden rounds under way.
    fn shrink_rounds(&mut self) {
        let mut rounds = std::mem::take(&mut self.rounds);
        self.with(|session, input| fit::shrink_rounds(input, &session.conversation, &mut rounds));
        self.rounds = rounds;
    }

    /// Sends a copy of the view with a request for these summaries after it.
    pub(super) fn nudge(&self, session: &Session, input: Input, view: &View, asks: Vec<Ask>, focus: Option<&str>) {
        let (conversation, request) = (&session.conversation, &self.arrival.request);
        let size = Size::of(input, conversation, view);
        let room = ((1.0 - size.load).max(0.0) * input.capacity() as f64) as u64;
        if asks.is_empty()
            || room < NUDGE_ROOM
            || request.dictates_tool
            || input.history.is_paused()
            || *self.slot.summarising.borrow()
        {
            return;
        }
        let nudge = Nudge::new(input, conversation, asks, room - NUDGE_ROOM, focus);
        tracing::info!(tokens = nudge.covered, "asking for a summary");
        let body = self.body(view, bilifold_wire::Ask::Nudge(&nudge.text));
        let (shared, slot, target) = (self.shared.clone(), self.slot.clone(), self.target.clone());
        Summaries {
            shared,
            slot,
            target,
            format: request.format,
            nudge,
            sent: Sent::new(input, conversation, view, Purpose::Nudge),
        }
        .start(body);
    }

    /// A side request or a paused turn has no threshold: it is changed only if it is known not to fit.
    fn needs_room(&self, size: Size) -> bool {
        let is_known = !self.untouched || self.model.window_source == Source::Refusal;
        if self.arrival.is_side {
            size.load > 1.0 && is_known && self.arrival.endpoint == Endpoint::Reply
        } else if self.arrival.request.history().is_paused() {
            size.load > 1.0
        } else {
            size.is_full
        }
    }

    /// Uses the summary under way, and asks for one if that is not enough.
    async fn get_summaries(&self, compaction: Option<&Compaction>) {
        self.slot.summary_done().await;
        self.with(|session, input| {
            self.land(session, input, false);
            let (conversation, state) = (&session.conversation, &session.conversation.state);
            let (view, asks) = (View::new(input, conversation, &[]), policy::everything(input, conversation));
            let is_worth_it = asks.iter().map(|ask| ask.tokens).sum::<u64>() >= input.capacity() / 10;
            if compaction.is_some()
                || (is_worth_it && Size::of(input, conversation, &view).is_full && state.pacing.allows(state.calls))
            {
                session.conversation.state.drafts.clear();
                self.nudge(session, input, &view, asks, compaction.and_then(|compaction| compaction.0.as_deref()));
            }
        });
        self.slot.summary_done().await;
        self.with(|session, input| self.land(session, input, false));
    }

    fn land(&self, session: &mut Session, input: Input, urgent: bool) {
        let landed = fold::land_drafts(input, &mut session.conversation, urgent);
        if landed > 0 {
            tracing::info!(session = session.about.session, blocks = landed, "a fold landed");
        }
    }

    fn add_hint(&self, session: &mut Session, input: Input) {
        let (conversation, archive) = (&mut session.conversation, self.shared.store.archive_as_it_is());
        let at = Anchor::at(&conversation.path, conversation.path.len() - 1);
        // A message that was shown before, on a branch that the user has come back to, stays as it was shown.
        if conversation.path[at.depth].row.is_none() && !conversation.state.hints.iter().any(|(other, _)| *other == at)
        {
            let hint = hint::hint(Recall { conversation, archive: &archive, live: None }, input.history);
            conversation.state.hints.extend(hint.map(|hint| (at, hint)));
        }
    }
}

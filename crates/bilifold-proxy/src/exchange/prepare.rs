//! Getting the next view ready, as the core's ladder directs.

use std::ops::ControlFlow;
use std::time::Duration;

use bilifold_core::conversation::{Conversation, Round, rounds};
use bilifold_core::cost::{Measure, Purpose, Source};
use bilifold_core::fold::{Effort, Ladder, Next, Nudge, Ready, Size};
use bilifold_core::view::{SentView, View};
use bilifold_core::{Input, recall};
use bilifold_store::{LeaseRequest, Session};
use bilifold_wire::{Endpoint, Goal};

use super::summaries::Summaries;
use super::{Attempt, Exchange, Fault, Trial};
use crate::identity;
use crate::lease::{self, Permit};
use crate::outlet::Outlet;
use crate::peer::Caller;

/// How often a wait for a summary looks for the headers of its reply.
const GLANCE: Duration = Duration::from_secs(1);

impl Exchange {
    /// Takes up the user's orders, and starts the request's ladder. In a cluster it also gives the conversation as it was.
    pub(super) fn begin(&self) -> (Ladder, Option<Box<Session>>) {
        let Some(live) = self.subject.live() else {
            let limit_is_known = !self.subject.is_untouched() || self.model.window_source == Source::Refusal;
            return (Ladder::for_side_request(limit_is_known && self.arrival.endpoint == Endpoint::Reply), None);
        };
        tokio::task::block_in_place(|| {
            let (session, request) = (&mut *live.session.lock(), &self.arrival.request);
            let is_paused = request.history().is_paused() || request.prompt.resumes;
            let orders = (!is_paused).then(|| self.shared.log_store_error(session.refresh(&*self.shared.store)));
            let is_clustered = self.shared.is_clustered();
            if is_clustered && is_paused {
                self.shared.log_store_error(session.catch_up(&*self.shared.store));
            }
            if session.is_summarising() && !*live.summarising.borrow() {
                lease::await_other(&self.shared, live);
            }
            let before = is_clustered.then(|| Box::new(session.clone()));
            if session.about.directory.is_none() {
                let own =
                    || Some(std::env::current_dir().ok().filter(|_| self.shares_files())?.to_string_lossy().into());
                session.about.directory = identity::guess_directory(request).or_else(own);
            }
            self.shared.options.on_turn.iter().for_each(|notify| notify(&session.about));
            let last = session.conversation.path.last().map(|node| node.id);
            self.attached(session, |session, input| {
                let (archive, conversation) =
                    (self.shared.store.archive_as_it_is(session.id()), &mut session.conversation);
                conversation.state.has_no_tools = !self.arrival.request.prompt.has_tools;
                recall::carry_over(input, conversation, &archive);
                if !is_paused && input.offers_tools() && last != Some(conversation.newest().node) {
                    recall::add_hint(conversation, &archive, input.history);
                }
                (Ladder::new(conversation, orders.flatten().unwrap_or_default()), before)
            })
        })
    }

    /// The next request to send, if one is left that has not been refused.
    pub(super) async fn next_attempt(
        &mut self,
        outlet: &mut Outlet,
        ladder: &mut Ladder,
    ) -> Result<Option<Attempt>, Fault> {
        loop {
            let attempt = self.prepare(outlet, ladder).await?;
            if !self.recovery.search.is_futile(&attempt.body) {
                return Ok(Some(attempt));
            } else if !self.recovery.search.skip() {
                return Ok(None);
            }
            self.resolve();
        }
    }

    /// The next view to send, folded first if it must be.
    async fn prepare(&mut self, outlet: &mut Outlet, ladder: &mut Ladder) -> Result<Attempt, Fault> {
        let (is_try, limits) = (self.recovery.search.tries() > 0, &self.recovery.search.changes().limits);
        ladder.aim(is_try, limits.contains_key(&Measure::Tokens) || limits.contains_key(&Measure::Bytes));
        loop {
            let mut rounds = std::mem::take(&mut self.rounds);
            let step = self.with(|session, input| {
                let lease = session.lease_request();
                let mut trial = is_try.then(|| self.begin_trial(&session.conversation, &rounds));
                loop {
                    let is_summarising = self.subject.live().is_some_and(|live| *live.summarising.borrow());
                    let (conversation, rounds) = match &mut trial {
                        Some(trial) => (&mut trial.conversation, &mut trial.rounds),
                        None => (&mut session.conversation, &mut rounds),
                    };
                    match ladder.next(input, conversation, rounds, is_summarising) {
                        Next::Ask(view, nudge) => self.send_nudge(lease.as_ref(), conversation, &view, nudge),
                        Next::Wait(limit) => return Ok(ControlFlow::Continue(limit)),
                        Next::Send(ready) => {
                            let attempt = self.write(input, conversation, &ready, rounds);
                            ready.view.note_sent(conversation);
                            if !is_try {
                                self.note_sending(session, ready.effort, ready.size);
                            }
                            return Ok(ControlFlow::Break(Attempt { trial, ..attempt }));
                        }
                        Next::Fail(too_large) => return Err(too_large),
                    }
                }
            });
            self.rounds = rounds;
            match (step?, self.subject.live()) {
                (ControlFlow::Break(attempt), _) => {
                    if attempt.effort != Effort::None {
                        self.subject.touch();
                    }
                    return Ok(attempt);
                }
                (ControlFlow::Continue(limit), Some(live)) => {
                    // If the stream has to open meanwhile, these are the nearest thing to its own headers.
                    outlet.adopt(self.shared.lessons.traffic.headers(&self.scope, live));
                    _ = outlet.during(tokio::time::timeout(limit.min(GLANCE), live.summary_done())).await
                }
                (ControlFlow::Continue(_), None) => {}
            }
        }
    }

    fn begin_trial(&self, conversation: &Conversation, rounds: &[Round]) -> Box<Trial> {
        let mut trial =
            Trial { conversation: conversation.clone(), rounds: rounds.to_vec(), base: progress(conversation) };
        if self.recovery.search.changes().drops_thinking {
            trial.conversation.drop_thinking();
            trial.rounds.iter_mut().for_each(|round| round.prefix = Default::default());
        }
        Box::new(trial)
    }

    /// Makes a try's changes the conversation's own, unless a parallel request has moved it on since.
    pub(super) fn keep_trial(&mut self, trial: Trial, attempt: &Attempt) {
        self.rounds = trial.rounds;
        self.with(|session, _| {
            if progress(&session.conversation) == trial.base {
                (session.conversation.blocks, session.conversation.state) =
                    (trial.conversation.blocks, trial.conversation.state);
                self.note_sending(session, attempt.effort, attempt.size);
            }
        });
    }

    /// Sends a copy of the view with a nudge after it, unless one is out already.
    pub(super) fn send_nudge(
        &self,
        lease: Option<&LeaseRequest>,
        conversation: &Conversation,
        view: &View,
        nudge: Nudge,
    ) {
        let Some(live) = self.subject.live().filter(|live| !*live.summarising.borrow()) else { return };
        let Some(permit) = Permit::take(&self.shared, lease) else { return lease::await_other(&self.shared, live) };
        tracing::info!(tokens = nudge.covered.0, "asking for a summary");
        Summaries::new(self, live.clone(), conversation, view, nudge).start(permit);
    }

    /// Writes a view for the provider.
    fn write(&self, input: Input, conversation: &Conversation, ready: &Ready, rounds: &[Round]) -> Attempt {
        let &Ready { ref view, size, effort } = ready;
        let (purpose, goal) = match rounds {
            [] => (Purpose::Host, Goal::Reply),
            _ => (Purpose::Hidden, Goal::HiddenRound { allows_tools: !rounds::must_stop(rounds) }),
        };
        if !matches!(effort, Effort::None | Effort::Economised) {
            self.shared.buffers.clear();
        }
        let body = match self.subject.is_untouched() && effort == Effort::None {
            true => self.arrival.original.clone(),
            false => self.shared.buffers.fill(view.bytes(), |out| self.arrival.request.write(out, view, goal)),
        };
        let (sent, beside) =
            (SentView::new(input, conversation, view, purpose), self.shared.lessons.traffic.to(&self.scope));
        Attempt { sent, size, effort, body, beside, trial: None }
    }

    /// Puts on disk whatever a view leaves out, and tells of a fold.
    fn note_sending(&self, session: &mut Session, effort: Effort, size: Size) {
        self.save(session);

        if effort == Effort::Economised {
            tracing::info!(session = session.about.session, tokens = size.tokens, "a fold landed");
        } else if matches!(effort, Effort::Folded | Effort::Compacted) && self.subject.live().is_some() {
            tracing::info!(tokens = size.tokens, window = self.model.window, "folded before sending");
            // A snapshot is written with our rights, into a project that the caller has named.
            let is_due = effort == Effort::Folded && self.arrival.caller == Caller::Owner;
            if let Some(notify) = self.shared.options.on_compaction.clone().filter(|_| is_due) {
                let id = session.about.session.clone();
                tokio::task::spawn_blocking(move || notify(&id));
            }
        }
        let is_guessed = matches!(self.model.window_source, Source::Table | Source::Default);
        if size.load > 0.5 && is_guessed && !self.subject.is_untouched() {
            self.shared.lessons.ask_for_window(&self.shared, &self.scope, &self.target, &self.model.name);
        }
    }
}

fn progress(conversation: &Conversation) -> (u64, usize) {
    (conversation.state.calls(), conversation.blocks.len())
}

//! One request of the host's, from its arrival to its reply. This is the one tool loop of all formats.

mod exchange;
mod finish;
mod recovery;
mod room;

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use bilifold_core::fit::{Size, TooLarge};
use bilifold_core::input::Input;
use bilifold_core::ledger::{Purpose, Sent};
use bilifold_core::message::{Kind, Owned};
use bilifold_core::models::{Learned, Model, Source};
use bilifold_core::rounds::{self, Round};
use bilifold_core::settings::Settings;
use bilifold_core::tools::{self, Desk};
use bilifold_core::view::View;
use bilifold_store::{About, Restored, Session};
use bilifold_wire::{Ask, Endpoint, Request, Said};
use bytes::Bytes;
use reqwest::Url;

use self::exchange::{Exchange, Outcome};
use crate::identity;
use crate::outlet::Outlet;
use crate::registry::Slot;
use crate::shared::{Shared, now};
use crate::upstream::{Target, Unreachable};

/// A request as it came.
pub(crate) struct Arrival {
    pub request: Request,
    pub endpoint: Endpoint,
    pub is_side: bool,
    pub about: About,
    pub url: Url,
    pub headers: HeaderMap,
    /// The body, still encoded.
    pub original: Bytes,
}

/// Why a turn ends without a reply.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Unreachable(#[from] Unreachable),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error("{0}")]
    Upstream(&'static str),
}

pub(crate) struct Turn {
    shared: Arc<Shared>,
    arrival: Arrival,
    target: Target,
    /// For a side request, a copy that is never saved.
    slot: Arc<Slot>,
    settings: Arc<Settings>,
    model: Model,
    /// The rounds in which the model called only our tools.
    rounds: Vec<Round>,
    /// The request goes on as it came, unless the provider refuses it.
    untouched: bool,
    recovery: recovery::Progress,
}

/// One view on its way upstream.
struct Attempt {
    sent: Sent,
    size: Size,
}

impl Turn {
    /// Finds the request's conversation. This blocks.
    pub fn new(shared: Arc<Shared>, arrival: Arrival) -> Self {
        let (history, target) = (arrival.request.history(), Target::new(arrival.url.clone(), &arrival.headers));
        let (slot, untouched) = if arrival.is_side {
            let known = shared.registry.copy(&shared, &arrival.about, history);
            let carries_history = |session: &Session| {
                let is_folded = !session.conversation.blocks.is_empty() || !session.conversation.state.trims.is_empty();
                arrival.request.head.has_tools || (is_folded && history.steps().len() > history.opening())
            };
            let known = known.filter(carries_history);
            let untouched = known.is_none();
            (Slot::new(known.unwrap_or_default()), untouched)
        } else {
            (shared.registry.claim(&shared, &arrival.about, history), false)
        };
        let settings = shared.options.config.current();
        let model = resolve(&shared, &arrival, &settings, shared.lessons.get(&shared, &target, &arrival.request.model));
        Self {
            shared,
            arrival,
            target,
            slot,
            settings,
            model,
            rounds: Vec::new(),
            untouched,
            recovery: Default::default(),
        }
    }

    pub fn is_streamed(&self) -> bool {
        self.arrival.request.stream && self.arrival.endpoint == Endpoint::Reply
    }

    pub async fn run(mut self, mut outlet: Outlet) {
        if let Err(fault) = self.converse(&mut outlet).await {
            tracing::warn!("{fault}");
            let status =
                if matches!(fault, Fault::TooLarge(_)) { StatusCode::BAD_REQUEST } else { StatusCode::BAD_GATEWAY };
            outlet.fail_with(status, &fault.to_string()).await;
        }
    }

    async fn converse(&mut self, outlet: &mut Outlet) -> Result<(), Fault> {
        let mut exchange = Exchange::new(self.arrival.request.format);
        let mut compaction = self.begin();
        let mut was_empty = false;
        loop {
            let (attempt, body) = self.prepare(outlet, compaction.take()).await?;
            let outcome = exchange.round(self, body, outlet).await?;
            let said = match outcome {
                Outcome::Relayed => return Ok(()),
                Outcome::Refused(refused) => {
                    if refused.can_retry && self.recover_from(&refused, &attempt) {
                        exchange.discard(outlet).await;
                        continue;
                    }
                    refused.pass_on(outlet).await;
                    return Ok(());
                }
                Outcome::Said(said) => said,
            };
            if self.ran_out_of_window(&said, &attempt) && !exchange.has_shown() && self.may_retry() {
                exchange.discard(outlet).await;
                continue;
            }
            let format = self.arrival.request.format;
            let messages: Vec<_> =
                said.messages.iter().filter_map(|message| Owned::read(format, message.as_str())).collect();
            let (round, goes_on) = self.answer(&said, &messages, attempt.sent);
            let is_empty = !messages.iter().any(|own| own.message.parts.iter().any(|part| part.kind != Kind::Thinking));
            if goes_on {
                if rounds::must_stop(&self.rounds) {
                    return Err(Fault::Upstream("the model kept calling context tools after they were switched off"));
                }
                rounds::push(&mut self.rounds, round);
                exchange.keep(outlet).await;
            } else if is_empty && said.ended_freely && !self.rounds.is_empty() {
                // An empty reply would leave the agent idle with no sign of why.
                if std::mem::replace(&mut was_empty, true) {
                    return Err(Fault::Upstream("the model gave an empty reply twice after using a context tool"));
                }
                exchange.discard(outlet).await;
            } else {
                let has_ours = !round.answers.is_empty();
                self.finish(round, messages, &said);
                exchange.close(outlet, has_ours).await;
                self.save_leftovers();
                exchange.drain(outlet).await;
                return Ok(());
            }
        }
    }

    /// Works on the conversation with its path matched to this request. A parallel request may have moved it since.
    fn with<T>(&self, job: impl FnOnce(&mut Session, Input) -> T) -> T {
        tokio::task::block_in_place(|| self.attached(&mut self.slot.session.lock(), job))
    }

    fn attached<T>(&self, session: &mut Session, job: impl FnOnce(&mut Session, Input) -> T) -> T {
        let (shared, request) = (&self.shared, &self.arrival.request);
        let handover = shared.handover.as_ref().filter(|_| !self.arrival.is_side);
        let give = |about: &About, conversation: &mut _| {
            handover
                .map(|handover| handover.give(&shared.store, about, self.model.window, conversation))
                .unwrap_or_default()
        };
        shared.or_from_memory(shared.store.attach(session, request.history(), give));
        job(
            session,
            Input { history: request.history(), head: &request.head, model: &self.model, settings: &self.settings },
        )
    }

    fn save(&self, session: &mut Session) {
        if !self.arrival.is_side {
            self.shared.saved(self.shared.store.save(session, Some(self.arrival.request.history()), now()));
        }
    }

    /// Writes a view for the provider. Whatever it leaves out is on disk first.
    fn write(&self, session: &mut Session, input: Input, view: &View, size: Size) -> (Attempt, Bytes) {
        let purpose = if self.rounds.is_empty() { Purpose::Turn } else { Purpose::Hidden };
        let attempt = Attempt { sent: Sent::new(input, &session.conversation, view, purpose), size };
        if self.untouched {
            return (attempt, self.arrival.original.clone());
        }
        self.save(session);
        if size.load > 0.5 && matches!(self.model.window_source, Source::Table | Source::Default) {
            self.shared.lessons.ask_for_window(&self.shared, &self.target, &self.model.name);
        }
        let ask = if rounds::must_stop(&self.rounds) { Ask::ReplyWithoutTools } else { Ask::Reply };
        (attempt, self.body(view, ask))
    }

    fn body(&self, view: &View, ask: Ask) -> Bytes {
        self.shared
            .buffers
            .fill(view.bytes(), |out| self.arrival.request.write(out, view, ask, self.model.learned.alternates))
    }

    /// Notes a round's usage and answers its calls of our tools. Also gives whether those were its only calls.
    fn answer(&self, said: &Said, messages: &[Owned], sent: Sent) -> (Round, bool) {
        let calls = || messages.iter().flat_map(|own| own.message.of(Kind::Call));
        let mut round =
            Round { prefix: sent.digest(), messages: said.messages.clone(), answers: Vec::new(), left_out: false };
        self.with(|session, input| {
            let call = sent.settle(&mut session.conversation, said.usage);
            session.add_call(now(), call);
            if calls().any(|call| tools::is_ours(&call.name)) {
                let folder = Restored { home: &self.shared.options.home, conversation: session.row() };
                let archive = self.shared.store.archive();
                let mut desk = Desk {
                    input,
                    conversation: &mut session.conversation,
                    rounds: &self.rounds,
                    archive: &archive,
                    folder: &folder,
                };
                round.answers = desk.answer(messages.iter().map(Owned::entry), &said.unparsed);
            }
        });
        for answer in &round.answers {
            tracing::info!(tool = answer.name, useful = answer.useful, "answered a call");
            tracing::debug!(answer = answer.text);
        }
        let goes_on = !round.answers.is_empty() && round.answers.len() == calls().count();
        (round, goes_on)
    }
}

fn resolve(shared: &Shared, arrival: &Arrival, settings: &Settings, learned: Learned) -> Model {
    let mut model = Model::resolve(&arrival.request.model, settings, identity::window(&arrival.headers), learned);
    if let Some(ceiling) = shared.options.window_ceiling.filter(|&ceiling| ceiling < model.window)
        && model.window_source != Source::Setting
    {
        (model.window, model.window_source) = (ceiling, Source::Host);
    }
    let history = arrival.request.history();
    let marks = history
        .entries(history.steps().len() - 1)
        .flat_map(|entry| entry.message.marks.iter().map(move |mark| entry.at(mark.value)));
    if model.price_source == Source::Table && marks.into_iter().any(|mark| mark.get("ttl").text() == "1h") {
        model.prices.write = bilifold_core::models::HOUR_WRITE_PRICE;
    }
    model
}

//! One request of the host's, from its arrival to its reply. This is the one tool loop of all formats.

mod envelope;
mod finish;
mod model;
mod prepare;
mod recovery;
mod reply;
mod subject;
mod summaries;

use std::sync::Arc;
use std::time::Instant;

use axum::http::{HeaderMap, StatusCode};
use bilifold_core::conversation::{Conversation, Round, rounds};
use bilifold_core::cost::{CacheBreak, Learned, Model, Remedy};
use bilifold_core::fold::{Effort, Ladder, Size, TooLarge};
use bilifold_core::history::{Kind, OwnedEntry};
use bilifold_core::settings::Settings;
use bilifold_core::tools::Toolbox;
use bilifold_core::view::SentView;
use bilifold_core::{Input, hosts, prompts};
use bilifold_store::{About, Restored, Session};
use bilifold_wire::{Endpoint, ModelReply, Request};
use bytes::Bytes;
use reqwest::Url;

use self::recovery::Recovery;
use self::reply::{Outcome, ReplyWriter};
use self::subject::Subject;
use crate::outlet::Outlet;
use crate::peer::Caller;
use crate::recovery::Search;
use crate::scope::Scope;
use crate::shared::{Shared, now};
use crate::traffic::{self, Errand};
use crate::upstream::{Target, Unreachable};

/// A request as it came.
pub(crate) struct Arrival {
    pub request: Request,
    pub endpoint: Endpoint,
    pub caller: Caller,
    pub about: About,
    pub url: Url,
    pub headers: HeaderMap,
    /// The body, still encoded.
    pub original: Bytes,
    /// When its last byte came.
    pub at: Instant,
}

/// Why an exchange ends without a reply.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Unreachable(#[from] Unreachable),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error("{0}")]
    Upstream(&'static str),
}

pub(crate) struct Exchange {
    shared: Arc<Shared>,
    arrival: Arc<Arrival>,
    target: Target,
    scope: Scope,
    subject: Subject,
    settings: Arc<Settings>,
    /// The lessons that apply to this request.
    learned: Learned,
    /// The model, with those and with the changes of the try under way.
    model: Model,
    /// The rounds in which the model called only our tools.
    rounds: Vec<Round>,
    recovery: Recovery,
    /// In a cluster, the conversation as it was before this request.
    before: Option<Box<Session>>,
}

/// One view on its way upstream.
struct Attempt {
    sent: SentView,
    size: Size,
    effort: Effort,
    body: Bytes,
    /// The nudges that were under way to the same upstream when it left.
    beside: Vec<Arc<Errand>>,
    trial: Option<Box<Trial>>,
}

/// A copy of the conversation, changed for a try after a refusal. A try that does not help leaves no trace.
struct Trial {
    conversation: Conversation,
    rounds: Vec<Round>,
    /// How many calls and blocks the conversation had when it was copied.
    base: (u64, usize),
}

impl Exchange {
    /// Finds the request's conversation. This blocks.
    pub fn new(shared: Arc<Shared>, arrival: Arrival) -> Self {
        let (subject, target) = (Subject::of(&shared, &arrival), Target::new(arrival.url.clone(), &arrival.headers));
        let settings = shared.options.config.current();
        let (scope, name) = (Scope::new(shared.store.clone(), &target), &arrival.request.model);
        let learned = model::applying(shared.lessons.get(&shared, &scope, name), &arrival);
        let model = model::resolve(&shared, &arrival, &settings, learned.clone());
        let recovery =
            Recovery::new(Search::for_view(shared.lessons.largest(&scope, name)).suspecting(&learned.doubted_remedies));
        let arrival = Arc::new(arrival);
        Self {
            shared,
            arrival,
            target,
            scope,
            subject,
            settings,
            learned,
            model,
            rounds: Vec::new(),
            recovery,
            before: None,
        }
    }

    pub fn is_streamed(&self) -> bool {
        self.arrival.request.stream && self.arrival.endpoint == Endpoint::Reply
    }

    pub async fn run(mut self, mut outlet: Outlet) {
        outlet.needs_events = self.arrival.about.host.as_deref().is_some_and(hosts::ignores_comments);
        if let Err(fault) = self.converse(&mut outlet).await {
            tracing::warn!("{fault}");
            let status =
                if matches!(fault, Fault::TooLarge(_)) { StatusCode::BAD_REQUEST } else { StatusCode::BAD_GATEWAY };
            outlet.fail_with(status, &fault.to_string()).await;
        }
        drop(outlet);
        self.save_envelope();
    }

    async fn converse(&mut self, outlet: &mut Outlet) -> Result<(), Fault> {
        // Only a launcher or a plugin knows the host for sure. Other clients copy its headers.
        let mut writer = ReplyWriter::new(self.arrival.request.format, self.shared.options.host.as_deref());
        let (mut ladder, before) = self.begin();
        self.before = before;
        let mut was_empty = false;
        // What the model said in all rounds, but for what the host does not keep.
        let mut reply = Vec::new();
        loop {
            let Some((said, sent)) = self.get_through(&mut writer, &mut ladder, outlet).await? else { return Ok(()) };
            let format = self.arrival.request.format;
            let messages: Vec<_> =
                said.messages.iter().filter_map(|message| OwnedEntry::read(format, message.as_str())).collect();
            let (round, goes_on) = self.answer(&said, &messages, sent);
            let is_empty = !messages.iter().any(|own| own.message.parts.iter().any(|part| part.kind != Kind::Thinking));
            let is_kept = |own: &OwnedEntry| !said.withheld.iter().any(|item| item.as_bytes() == own.bytes);
            let messages = messages.into_iter().filter(is_kept);
            if goes_on {
                if rounds::must_stop(&self.rounds) {
                    return Err(Fault::Upstream("the model kept calling context tools after they were switched off"));
                }
                rounds::push(&mut self.rounds, round);
                reply.extend(messages);
                writer.keep(outlet).await;
            } else if is_empty && said.ended_freely && !self.rounds.is_empty() {
                // An empty reply would leave the agent idle with no sign of why.
                if std::mem::replace(&mut was_empty, true) {
                    return Err(Fault::Upstream("the model gave an empty reply twice after using a context tool"));
                }
                writer.discard(outlet).await;
            } else {
                let has_ours = !round.answers.is_empty();
                reply.extend(messages);
                self.finish(round, &reply, &said);
                writer.close(outlet, has_ours).await;
                self.save_leftovers();
                writer.drain(self, outlet).await;
                return Ok(());
            }
        }
    }

    /// Sends views until the provider takes one. Gives the model's reply, unless the host has been answered already.
    async fn get_through(
        &mut self,
        writer: &mut ReplyWriter,
        ladder: &mut Ladder,
        outlet: &mut Outlet,
    ) -> Result<Option<(ModelReply, SentView)>, Fault> {
        while let Some(mut attempt) = self.next_attempt(outlet, ladder).await? {
            if self.model.needs(Remedy::OneAtATime) {
                outlet.during(self.shared.lessons.traffic.ended(&attempt.beside)).await;
            }
            if self.rounds.is_empty() && self.recovery.refused.is_none() {
                self.shared.metrics.delay.observe(self.arrival.at.elapsed().as_secs_f64());
            }
            match writer.round(self, attempt.body.clone(), outlet).await? {
                Outcome::Relayed => return Ok(None),
                Outcome::Refused(refused) => {
                    self.shared.metrics.note_refusal("upstream");
                    if !self.recover(refused, &attempt, outlet).await {
                        break;
                    }
                }
                Outcome::ModelReply(mut said) => {
                    let Some(excess) = self.overflow_in(&said, &attempt) else {
                        self.accept(&mut attempt, &said);
                        return Ok(Some((said, attempt.sent)));
                    };
                    if !self.recover_from_reply(excess, &attempt, writer.has_shown()) {
                        // The count of a request that was cut would spoil the estimates.
                        said.usage = said.usage.filter(|_| !said.may_truncate);
                        return Ok(Some((said, attempt.sent)));
                    }
                    self.with(|session, _| self.shared.add_call(session, attempt.sent.wasted(said.usage)));
                }
            }
            writer.discard(outlet).await;
        }
        let refused =
            self.recovery.refused.take().ok_or(Fault::Upstream("the request does not fit the model's window"))?;
        self.take_back(&refused);
        refused.pass_on(outlet).await;
        Ok(None)
    }

    /// Settles the model anew, after a change to the lessons or to the try under way.
    fn resolve(&mut self) {
        let learned = self.recovery.search.changes().over(self.learned.clone());
        self.model = model::resolve(&self.shared, &self.arrival, &self.settings, learned);
    }

    fn learn(&self, model: &str, change: impl FnOnce(&mut Learned)) -> Learned {
        tokio::task::block_in_place(|| self.shared.lessons.update(&self.shared, &self.scope, model, change))
    }

    /// Whether the host has the files that we have: it runs on this machine, and as our user.
    fn shares_files(&self) -> bool {
        !self.shared.is_clustered() && self.arrival.caller == Caller::Owner
    }

    /// The headers for a request that the host did not ask for.
    fn own_headers(&self) -> HeaderMap {
        let mut headers = self.target.headers.clone();
        traffic::make_own(&mut headers, |id| self.arrival.caller.own(id) == self.arrival.about.session);
        headers
    }

    /// Works on the conversation with its path matched to this request. A parallel request may have moved it since.
    fn with<T>(&self, job: impl FnOnce(&mut Session, Input) -> T) -> T {
        tokio::task::block_in_place(|| self.attached(&mut self.subject.session().lock(), job))
    }

    fn attached<T>(&self, session: &mut Session, job: impl FnOnce(&mut Session, Input) -> T) -> T {
        let (shared, request) = (&self.shared, &self.arrival.request);
        let handover = self.subject.live().and(shared.handover.as_ref()).map(|handover| (handover, self.model.window));
        shared.log_store_error(session.attach(&*shared.store, request.history(), handover));
        let (blocks, history) = (session.conversation.blocks.len(), request.history());
        let input =
            Input { history, prompt: &request.prompt, model: &self.model, settings: &self.settings, now: now() };
        let outcome = job(session, input);
        shared
            .metrics
            .folds
            .inc_by((self.subject.live().is_some() && session.conversation.blocks.len() > blocks).into());
        outcome
    }

    fn save(&self, session: &mut Session) {
        if self.subject.live().is_some() {
            self.shared.saved(session.save(&*self.shared.store, Some(self.arrival.request.history()), now()));
        }
    }

    /// Notes a round's usage and answers its calls of our tools. Also gives whether those were its only calls.
    fn answer(&self, said: &ModelReply, messages: &[OwnedEntry], sent: SentView) -> (Round, bool) {
        let calls = || messages.iter().flat_map(|own| own.message.of(Kind::Call));
        let mut round =
            Round { prefix: sent.fingerprint(), messages: said.messages.clone(), answers: Vec::new(), left_out: false };
        self.with(|session, input| {
            let call = sent.settle(&mut session.conversation, said.usage);
            if let Some(reason @ (CacheBreak::Unexpected | CacheBreak::Nudge)) = call.cache_break {
                tracing::info!(session = session.about.session, "the cache broke: {reason}");
            }
            self.shared.add_call(session, call);
            if calls().any(|call| prompts::is_ours(&call.name)) {
                let folder = Restored::new(&self.shared.options.home, session);
                let archive = self.shared.store.archive(session.id());
                let mut toolbox = Toolbox {
                    input,
                    conversation: &mut session.conversation,
                    rounds: &self.rounds,
                    archive: &archive,
                    folder: self.shares_files().then_some(&folder as _),
                };
                round.answers = toolbox.answer(messages.iter().map(OwnedEntry::entry), &said.unparsed);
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

//! Plays a recorded or generated conversation, with the provider repeating the model's side, and adds up the bill.

mod quotes;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

use self::quotes::Quotes;
use crate::prose::Prose;
use crate::{Action, Agent, Answer, Error, Gate, Kind, Message, Part, Profile, Provider, Role, Summariser, View};

const SYSTEM_TOKENS: usize = 12_000;
/// The share of the window at which an agent with no proxy compacts.
const COMPACT_AT_PERCENT: u64 = 85;
/// The size of the summary that it then gets, where the window has room for it.
const COMPACTION_TOKENS: u64 = 4_000;
/// The calls that the agent makes while the model writes a summary.
const CALLS_PER_SUMMARY: usize = 2;
/// How long a request may stay in the proxy while a summary is held, before it counts as waiting for it.
const PATIENCE: Duration = Duration::from_secs(2);

/// What a replay measured.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// For each recorded call, the tokens that the model was shown.
    pub context: Vec<u64>,
    /// The bill in plain input tokens: all input, and the output of summaries. Other output is the same either way.
    pub cost: f64,
    /// The summaries asked for, by the proxy or by the agent's own compaction.
    pub summaries: usize,
    /// Those that the agent had to wait for.
    pub stalls: usize,
    /// The replies with an edit that quotes earlier lines.
    pub edits: usize,
    /// Those for which most of the lines were out of view. Each forced a read, which is in the cost.
    pub blind: usize,
    /// The replies whose text or calls reached the agent changed.
    pub altered: usize,
    /// The requests that the provider refused, as invalid or as too large.
    pub refused: usize,
}

impl Report {
    /// The cost for each recorded call.
    pub fn cost_per_call(&self) -> f64 {
        self.cost / self.context.len().max(1) as f64
    }

    /// The mean of [`context`](Self::context).
    pub fn mean_context(&self) -> u64 {
        self.context.iter().sum::<u64>() / self.context.len().max(1) as u64
    }
}

/// A provider that is ready to repeat one conversation, behind a system prompt of 12,000 tokens.
///
/// ```
/// # use bilifold_sim::{Profile, Replay, conversation};
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let report = Replay::start(Profile::chat()).await.direct(conversation(7, 20)).await.unwrap();
/// assert_eq!(report.context.len(), 20);
/// # }
/// ```
pub struct Replay {
    provider: Provider,
    model: Arc<Model>,
}

/// The script, and what it shares with the agent's side.
#[derive(Default)]
struct Model {
    summariser: Summariser,
    cue: Mutex<Cue>,
    /// The summaries under way.
    held: watch::Sender<Vec<Gate>>,
    summaries: Mutex<Summaries>,
}

/// The reply to the agent's next request.
#[derive(Default)]
struct Cue {
    parts: Vec<Part>,
    quotes: Quotes,
    /// What happened to it: the size of the request that came, and whether a read had to take its place.
    context: Option<u64>,
    blind: bool,
}

#[derive(Default)]
struct Summaries {
    count: usize,
    tokens: u64,
}

impl Model {
    fn act(&self, view: &View) -> Action {
        if let Some(summary) = self.summariser.answer(view) {
            self.note_summary(&summary.parts);
            let gate = Gate::new();
            self.held.send_modify(|held| held.push(gate.clone()));
            return summary.after(&gate);
        }
        let mut cue = self.cue.lock();
        cue.context = Some(view.tokens());
        cue.blind = cue.quotes.mostly_out_of(view);
        if cue.blind {
            Action::call("read", json!({"file_path": cue.quotes.path}))
        } else {
            Action::reply(cue.parts.clone())
        }
    }

    fn note_summary(&self, parts: &[Part]) {
        let mut summaries = self.summaries.lock();
        summaries.count += 1;
        summaries.tokens += parts.iter().map(Part::tokens).sum::<u64>();
    }

    fn is_summarising(&self) -> bool {
        !self.held.borrow().is_empty()
    }

    async fn summarising(&self) {
        // It fails only without a sender, and `self` holds one.
        let _ = self.held.subscribe().wait_for(|held| !held.is_empty()).await;
    }

    fn release_summaries(&self) {
        self.held.send_replace(Vec::new()).iter().for_each(Gate::open);
    }
}

impl Replay {
    /// Starts the provider.
    pub async fn start(profile: Profile) -> Self {
        let model = Arc::new(Model::default());
        let script = model.clone();
        Self { provider: Provider::start(profile, move |view| script.act(view)).await.without_log(), model }
    }

    /// The provider, whose URL is the proxy's upstream.
    pub fn provider(&self) -> &Provider {
        &self.provider
    }

    /// Plays `messages` with no proxy. The agent compacts at 85% of the window, as hosts do.
    pub async fn direct(&self, messages: impl IntoIterator<Item = Message>) -> Result<Report, Error> {
        let limit = self.provider.profile().window * COMPACT_AT_PERCENT / 100;
        self.play(self.provider.url(), messages, Some(limit), || async {}).await
    }

    /// Plays `messages` through the proxy at `url`. The agent never compacts.
    ///
    /// So that the result does not depend on timing, each summary takes two of the agent's calls, and after each call
    /// the replay waits for `idle`: a future that ends once the proxy has no work in the background. It is dropped
    /// early if that work turns out to be a summary.
    pub async fn through<F: Future>(
        &self,
        url: &str,
        messages: impl IntoIterator<Item = Message>,
        idle: impl Fn() -> F,
    ) -> Result<Report, Error> {
        self.play(url, messages, None, idle).await
    }

    async fn play<F: Future>(
        &self,
        url: &str,
        messages: impl IntoIterator<Item = Message>,
        compact_at: Option<u64>,
        idle: impl Fn() -> F,
    ) -> Result<Report, Error> {
        let mut player = Player::new(&self.model, Agent::new(url, self.provider.profile()));
        let mut calls_since_nudge = 0;
        for message in messages {
            if message.role != Role::Assistant {
                player.hear(message);
                continue;
            }
            player.finish_input();
            if compact_at.is_some_and(|limit| player.tokens() >= limit) {
                player.compact().await?;
            }
            player.call(message).await?;
            if !self.model.is_summarising() {
                calls_since_nudge = 0;
            } else if calls_since_nudge == CALLS_PER_SUMMARY {
                calls_since_nudge = 0;
                self.model.release_summaries();
            }
            tokio::select! {
                () = self.model.summarising() => calls_since_nudge += 1,
                _ = idle() => {}
            }
        }
        self.model.release_summaries();
        let (ledger, summaries) = (self.provider.ledger(), self.model.summaries.lock());
        Ok(Report {
            cost: ledger.input_cost + summaries.tokens as f64 * self.provider.profile().prices.output,
            summaries: summaries.count,
            refused: ledger.refusals.len() + ledger.overflows.len(),
            ..player.report
        })
    }
}

/// The agent's side. Recordings have gaps, such as a call that was never answered, which it fills as a host would.
struct Player<'a> {
    model: &'a Model,
    agent: Agent,
    report: Report,
    /// Every part so far, including those that a compaction dropped.
    past: Vec<Part>,
    /// The last reply's calls: the id in the recording, and the result under the id that the provider gave.
    results: Vec<(String, Part)>,
    /// The other messages since the last reply.
    heard: Vec<Message>,
}

impl<'a> Player<'a> {
    fn new(model: &'a Model, mut agent: Agent) -> Self {
        agent.system = Prose::new(0).text(SYSTEM_TOKENS * 4);
        agent.session = Some(format!("replay-{:016x}", fastrand::u64(..)));
        Self { model, agent, report: Report::default(), past: Vec::new(), results: Vec::new(), heard: Vec::new() }
    }

    fn hear(&mut self, message: Message) {
        let (results, rest): (Vec<_>, Vec<_>) = message.parts.into_iter().partition(|part| part.kind == Kind::Result);
        for Part { id, text, error, inner, .. } in results {
            if let Some((_, result)) = self.results.iter_mut().find(|(recorded, _)| *recorded == id) {
                (result.text, result.error, result.inner) = (text, error, inner);
            }
        }
        let rest = Message::new(message.role, rest.into_iter().filter(|part| !is_blank(part)));
        self.heard.extend((!rest.parts.is_empty()).then_some(rest));
    }

    /// Moves all that came since the last reply into the history, results first.
    fn finish_input(&mut self) {
        if !self.results.is_empty() {
            self.heard.insert(0, Message::new(Role::User, self.results.drain(..).map(|(_, result)| result)));
        } else if self.heard.is_empty() {
            self.heard.push(Message::user("Continue."));
        }
        self.past.extend(self.heard.iter().flat_map(|message| message.parts.clone()));
        self.agent.history.append(&mut self.heard);
    }

    fn tokens(&self) -> u64 {
        SYSTEM_TOKENS as u64 + self.agent.history.iter().map(Message::tokens).sum::<u64>()
    }

    /// Replaces all but the newest round by a summary, which the agent waits for.
    async fn compact(&mut self) -> Result<(), Error> {
        let history = &mut self.agent.history;
        let Some(newest) = history.iter().rposition(|message| message.role == Role::Assistant) else { return Ok(()) };
        let mut kept = history.split_off(newest);
        kept[0].drop_thinking();
        let tokens: u64 = history.iter().map(Message::tokens).sum();
        let parts = vec![Part::text(Prose::new(tokens).text(COMPACTION_TOKENS.min(tokens / 10) as usize * 4))];
        history.push(Message::user("Summarise the conversation so far."));
        self.model.note_summary(&parts);
        self.report.stalls += 1;
        let summary = self.ask(Cue { parts, ..Cue::default() }).await?.text();
        self.agent.history = [Message::user(summary)].into_iter().chain(kept).collect();
        Ok(())
    }

    /// Makes the request that `recorded` answers.
    async fn call(&mut self, mut recorded: Message) -> Result<(), Error> {
        recorded.parts.retain(|part| !is_blank(part));
        if recorded.parts.iter().all(|part| part.kind == Kind::Thinking) {
            recorded.parts.push(Part::text("(No reply.)"));
        }
        let parts: Vec<Part> = recorded.parts.iter().map(|part| part.clone().with_id("")).collect();
        let quotes = Quotes::of(&recorded, &self.past);
        self.report.edits += usize::from(!quotes.is_empty());
        let mut answer = self.ask(Cue { parts: parts.clone(), quotes: quotes.clone(), ..Cue::default() }).await?;
        if self.model.cue.lock().blind {
            self.report.blind += 1;
            let source = quotes.source(&self.past);
            let results = answer.calls().into_iter().map(|call| Part::result(call, &source));
            self.agent.history.push(Message::new(Role::User, results));
            answer = self.ask(Cue { parts, ..Cue::default() }).await?;
        }
        self.report.context.push(self.model.cue.lock().context.unwrap_or_default());
        let calls =
            |reply: &Message| reply.of(Kind::Call).map(|call| (call.name.clone(), call.json())).collect::<Vec<_>>();
        self.report.altered +=
            usize::from(answer.text() != recorded.text() || calls(&answer.message) != calls(&recorded));
        let pairs = recorded.of(Kind::Call).zip(answer.calls());
        self.results =
            pairs.map(|(recorded, call)| (recorded.id.clone(), Part::result(call, "Interrupted."))).collect();
        self.past.extend(recorded.parts);
        Ok(())
    }

    /// Sends the history. If the proxy holds it for a summary, lets that summary go.
    async fn ask(&mut self, cue: Cue) -> Result<Answer, Error> {
        *self.model.cue.lock() = cue;
        let mut sending = std::pin::pin!(self.agent.send());
        loop {
            let stalled = async {
                self.model.summarising().await;
                tokio::time::sleep(PATIENCE).await;
            };
            tokio::select! {
                answer = &mut sending => return answer,
                () = stalled => self.report.stalls += 1,
            }
            self.model.release_summaries();
        }
    }
}

fn is_blank(part: &Part) -> bool {
    part.kind == Kind::Text && part.text.trim().is_empty()
}

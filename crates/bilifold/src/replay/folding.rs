//! A host behind Bilifold. The core folds as it does in the proxy, and no request is written or parsed.

use anyhow::{Context, Result};
use bilifold_core::conversation::{Conversation, Owner, Round};
use bilifold_core::cost::{Purpose, Usage};
use bilifold_core::fold::{self, FoldRange, Ladder, Next, Nudge, NudgeReply};
use bilifold_core::history::{History, Layout, Mark};
use bilifold_core::ids::{Fingerprint, Id};
use bilifold_core::json::{Json, Span};
use bilifold_core::settings::Settings;
use bilifold_core::tokens::Estimate;
use bilifold_core::view::{SentView, Shown, View};
use bilifold_core::{Input, Prompt, prompts};
use bilifold_wire::ANTHROPIC;
use serde_json::json;

use super::cache::{Asked, Cache, Prefix};
use super::needs::is_in;
use super::play::{Host, Run, SUMMARY_THINKING, Sight};
use super::recording::{Cue, HOUR, Line, Recording};
use crate::transcript::{Body, Call, Reply};

/// A summary arrives after this many of the agent's calls, or after this many milliseconds.
const SUMMARY_CALLS: usize = 2;
const SUMMARY_TIME: i64 = 60_000;
/// The tokens of a summary that merges blocks. One of steps is a twentieth of them.
const MERGE_TOKENS: u64 = 1500;

pub struct Folding<'a> {
    sent: Sent<'a>,
    state: State,
}

/// All that the host sends.
struct Sent<'a> {
    recording: &'a Recording,
    settings: &'a Settings,
    prompt: Prompt,
    bytes: Vec<u8>,
    layout: Layout,
    /// For each message: where it starts, its estimate and its tokens.
    sizes: Vec<(usize, f64, f64)>,
}

/// The proxy's and the provider's side.
#[derive(Default)]
struct State {
    conversation: Conversation,
    cache: Cache,
    /// The fingerprint of the last view.
    prefix: Fingerprint,
    summary: Option<Summary>,
}

/// A summary under way.
struct Summary {
    nudge: Nudge,
    sent: SentView,
    reply: NudgeReply,
    calls_left: usize,
    due: i64,
}

impl<'a> Folding<'a> {
    pub fn new(recording: &'a Recording, settings: &'a Settings) -> Self {
        let tokens = Estimate((recording.prompt as f64 / recording.ratio) as u64);
        let prompt = Prompt { tokens, has_tools: true, thinks: true, ..Prompt::default() };
        let sent =
            Sent { recording, settings, prompt, bytes: Vec::new(), layout: Layout::default(), sizes: Vec::new() };
        let conversation = Conversation { owner: Owner { is_named: true, ..Owner::default() }, ..Default::default() };
        Self { sent, state: State { conversation, ..State::default() } }
    }
}

impl Host for Folding<'_> {
    fn hear(&mut self, line: &Line) -> Result<()> {
        let Sent { bytes, layout, sizes, .. } = &mut self.sent;
        let start = bytes.len();
        bytes.extend(&line.entry.bytes);
        sizes.push((start, line.estimate(), line.tokens));
        layout.push(ANTHROPIC, bytes, Span::new(start, bytes.len())).context("a message cannot be read")
    }

    fn ask<T>(&mut self, cue: &Cue, asked: Asked, run: &mut Run, look: impl FnOnce(Sight) -> T) -> Result<T> {
        let mark = if cue.life == HOUR { Mark::Hour } else { Mark::Minutes };
        self.sent.prompt.breakpoints = cue.has_marks().then_some(mark).into_iter().collect();
        let (input, state) = (self.sent.input(cue), &mut self.state);
        state.conversation.extend(input.history, Vec::new());
        match &mut state.summary {
            Some(summary) if summary.calls_left > 0 && cue.at < summary.due => summary.calls_left -= 1,
            _ => state.receive(),
        }
        let (mut ladder, blocks) = (Ladder::new(&mut state.conversation, Vec::new()), state.conversation.blocks.len());
        let view = loop {
            match ladder.next(input, &mut state.conversation, &mut [], state.summary.is_some()) {
                Next::Send(ready) => break ready.view,
                Next::Ask(view, nudge) => state.nudge(&self.sent, cue, &view, nudge, run)?,
                Next::Wait(_) => {
                    run.summaries_waited_for += 1;
                    state.receive();
                }
                Next::Fail(too_large) => return Err(too_large.into()),
            }
        };
        run.folds += usize::from(state.conversation.blocks.len() > blocks);
        let (usage, bill) = state.cache.bill(&self.sent.prefixes(cue, &view), cue, asked, 0);
        run.bill += bill;
        let sent = SentView::new(input, &state.conversation, &view, Purpose::Host);
        state.prefix = sent.fingerprint();
        sent.settle(&mut state.conversation, Some(Usage { output: cue.output, ..usage }));
        let holds = |text: &str| is_in(text, view.outline().rev().map(Shown::content));
        Ok(look(Sight { tokens: usage.input(), holds: &holds }))
    }

    fn answer(&mut self, cue: &Cue, reply: &Line, run: &mut Run) -> Result<()> {
        let (input, state) = (self.sent.input(cue), &mut self.state);
        let round = Round { prefix: state.prefix, messages: Vec::new(), answers: Vec::new(), left_out: false };
        state.conversation.note_reply(input.history, vec![round], std::slice::from_ref(&reply.entry));
        if state.summary.is_none()
            && let Some((view, nudge)) = fold::after_reply(input, &mut state.conversation)
        {
            state.nudge(&self.sent, cue, &view, nudge, run)?;
        }
        self.hear(reply)
    }
}

impl Sent<'_> {
    fn input<'a>(&'a self, cue: &'a Cue) -> Input<'a> {
        let history = History { format: ANTHROPIC, bytes: &self.bytes, layout: &self.layout };
        Input { history, prompt: &self.prompt, model: &cue.model, settings: self.settings, now: cue.at }
    }

    /// A view as the provider counts and caches it. The host marks its system prompt and its last message.
    fn prefixes(&self, cue: &Cue, view: &View) -> Vec<Prefix> {
        let mut tokens = self.recording.prompt as f64 + prompts::tool_tokens().0 as f64 * self.recording.ratio;
        let life = Some(if view.is_long_lived() { HOUR } else { cue.life });
        let mut prefixes = vec![Prefix { key: Fingerprint(0), tokens: tokens as u64, life }];
        for shown in view.outline() {
            tokens += self.tokens(cue, &shown);
            let life = shown.start.is_none().then(|| life_of(&shown.content(), cue)).flatten();
            prefixes.push(Prefix { key: shown.prefix, tokens: tokens as u64, life });
        }
        prefixes.last_mut().into_iter().for_each(|end| end.life = end.life.or(Some(cue.life)));
        prefixes
    }

    /// A message of the host's has its recorded size, less what the view cuts and plus its tags.
    fn tokens(&self, cue: &Cue, shown: &Shown) -> f64 {
        let (now, ratio) = (shown.tokens.0 as f64, self.recording.ratio);
        match shown.start.and_then(|start| self.sizes.binary_search_by_key(&start, |size| size.0).ok()) {
            Some(index) => {
                let (_, estimate, tokens) = self.sizes[index];
                tokens * cue.scale * (now / estimate.max(1.0)).min(1.0) + (now - estimate).max(0.0) * ratio
            }
            None => now * ratio,
        }
    }
}

/// The life that a message of ours asks for.
fn life_of(message: &[u8], cue: &Cue) -> Option<i64> {
    let mark = Json::valid(message).get("content").first().get("cache_control");
    mark.exists().then(|| if Mark::of(mark) == Mark::Hour { HOUR } else { cue.life })
}

impl State {
    /// Sends a nudge, pays for it, and has the model start on its summaries.
    fn nudge(&mut self, sent: &Sent, cue: &Cue, view: &View, nudge: Nudge, run: &mut Run) -> Result<()> {
        let (mut prefixes, ratio) = (sent.prefixes(cue, view), sent.recording.ratio);
        let end = prefixes[prefixes.len() - 1];
        let tokens = end.tokens + (Estimate::of(&nudge.text).0 as f64 * ratio) as u64;
        prefixes.push(Prefix { key: end.key.then(Fingerprint::of(&nudge.text)), tokens, life: None });
        let input = json!({"content": nudge.ranges().map(summary).collect::<Vec<_>>()}).to_string();
        let call = Call { id: "summary".into(), name: prompts::COMPRESS.into(), input };
        let reply = Line::new(&Body::Assistant(Reply { calls: vec![call], ..Reply::default() }), ratio)?;
        let (usage, bill) = self.cache.bill(&prefixes, cue, Asked::Aside, reply.tokens as u64 + SUMMARY_THINKING);
        (run.bill, run.summaries) = (run.bill + bill, run.summaries + 1);
        self.summary = Some(Summary {
            sent: SentView::new(view.input(), &self.conversation, view, Purpose::Nudge),
            reply: NudgeReply { messages: vec![reply.entry], unparsed: Vec::new(), usage: Some(usage) },
            calls_left: SUMMARY_CALLS,
            due: cue.at + SUMMARY_TIME,
            nudge,
        });
        Ok(())
    }

    fn receive(&mut self) {
        if let Some(Summary { nudge, sent, reply, .. }) = self.summary.take() {
            sent.settle(&mut self.conversation, reply.usage);
            // The conversation notes a failure, and paces itself by it.
            nudge.receive(Ok(reply)).apply(&mut self.conversation);
        }
    }
}

/// Filler, which holds no fact. So a replay judges what code keeps, and a real summary adds to that. Its words must
/// not be the nudge's, or it would be refused as an echo.
fn summary(range: &FoldRange) -> serde_json::Value {
    let tokens = if let Id::Block(_) = range.ids[0] { MERGE_TOKENS } else { (range.tokens.0 / 20).clamp(100, 2000) };
    let [start, end] = range.ids.map(|id| id.to_string());
    json!({"startId": start, "endId": end, "summary": "lorem ipsum ".repeat(Estimate(tokens).bytes() / 12)})
}

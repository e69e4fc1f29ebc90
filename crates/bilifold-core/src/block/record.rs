//! What code keeps of a folded range: the dialogue and the log of calls, in order.

use serde::{Deserialize, Serialize};

use crate::files;
use crate::history::{Content, Origin, Outcome, Passage, ToolCall};
use crate::hosts::{Notice, Tool, calls};
use crate::ids::Ref;
use crate::prompts::block as words;
use crate::prompts::omissions::shortened_quote;
use crate::text::one_line;
use crate::tokens::Estimate;

/// A message of more characters than this is a paste.
const SHORT_CHARS: usize = 2000;
/// What is kept of a file or a report that the host attached.
const OUTPUT_BYTES: usize = 600;
const MOST_CHANGED: usize = 30;

/// Whose words a line holds, and what they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Voice {
    /// The user's own words.
    User,
    /// What the host reported as the user's words inside a tool's result.
    Relayed,
    /// Something that the host said had happened.
    Host,
    /// A file, a command's output or a report that the host added.
    Output,
    /// What the model said to end a turn, or before the user spoke.
    Answer,
    /// What the model said while it worked.
    Narration,
    /// A call that only looked at something.
    Look,
    /// Any other call.
    Call,
    /// The model's summary of an inner block.
    Summary,
    /// The user's correction of one.
    Correction,
    /// Stands for the lines that were dropped, up to this ref.
    Gap(Ref),
}

/// One message or call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    /// Its ref. For a summary, the last that it covers.
    pub id: Ref,
    /// Whose it is.
    pub voice: Voice,
    /// Its text, whole or shortened.
    pub text: String,
}

impl Line {
    /// Whether it holds words of the user's.
    pub fn is_users(&self) -> bool {
        matches!(self.voice, Voice::User | Voice::Relayed | Voice::Correction)
    }

    pub(super) fn is_long(&self) -> bool {
        is_long(&self.text)
    }

    pub(super) fn tokens(&self) -> Estimate {
        Estimate::of(&self.text) + Estimate(if matches!(self.voice, Voice::Look | Voice::Call) { 2 } else { 9 })
    }
}

pub(crate) fn is_long(text: &str) -> bool {
    text.len() > SHORT_CHARS && text.chars().nth(SHORT_CHARS).is_some()
}

/// The record of a range.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// The dialogue and the log, oldest first.
    pub lines: Vec<Line>,
    /// How many messages of the user's had to go.
    pub words_left_out: usize,
    /// The files that were changed, the newest last.
    pub changed: Vec<String>,
    /// How many steps of an open turn were folded with no summary.
    pub unsummarised: usize,
}

impl Record {
    /// Takes in one step. `is_kept` says that it also stays in view whole.
    pub(crate) fn add_step(&mut self, content: &Content, is_kept: bool) {
        let asks = |call: &ToolCall| matches!(call.kind(), Some(Tool::Ask | Tool::ProposePlan));
        let is_answer = content.calls.is_empty() || content.has_words_of_user() || content.calls.iter().any(asks);
        self.push(content.first_ref, if is_answer { Voice::Answer } else { Voice::Narration }, content.said.clone());
        let from = self.lines.len();
        content.calls.iter().for_each(|call| self.add_call(call));
        content.passages.iter().for_each(|passage| self.add_passage(passage, is_kept));
        self.lines[from..].sort_by_key(|line| line.id);
    }

    /// Takes in the record of a block that is merged into this one.
    pub(crate) fn add_record(&mut self, inner: &Self) {
        self.lines.extend(inner.lines.iter().cloned());
        self.words_left_out += inner.words_left_out;
        self.unsummarised += inner.unsummarised;
        inner.changed.iter().for_each(|path| self.note_change(path.clone()));
    }

    /// Adds a summary of the messages up to `id`, in its place.
    pub(crate) fn add_summary(&mut self, id: Ref, voice: Voice, text: &str) {
        let place = self.lines.partition_point(|line| line.id <= id);
        self.lines.insert(place, Line { id, voice, text: text.into() });
    }

    /// The lines as the model reads them, and the folder that their paths start from.
    pub(crate) fn text(&self) -> (Vec<String>, &str) {
        let is_call = |line: &&Line| matches!(line.voice, Voice::Look | Voice::Call);
        let paths = self.lines.iter().filter(is_call).flat_map(|line| line.text.split(' '));
        let folder = files::common_folder(paths.chain(self.changed.iter().map(String::as_str)));
        let line = |Line { id, voice, text }: &Line| match voice {
            Voice::User => words::user(*id, text),
            Voice::Relayed => words::relayed(*id, text),
            Voice::Host | Voice::Output => words::host(*id, text),
            Voice::Answer | Voice::Narration => words::model(*id, text),
            Voice::Look | Voice::Call => words::log_line(*id, text, folder),
            Voice::Summary => words::summary(words::BY_THE_MODEL, Some(*id), text),
            Voice::Correction => words::summary(words::BY_THE_USER, Some(*id), text),
            Voice::Gap(last) => words::gap(*id, *last),
        };
        let mut lines: Vec<_> = self.lines.iter().map(line).collect();
        if !self.changed.is_empty() && self.lines.iter().any(|line| matches!(line.voice, Voice::Gap(_))) {
            lines.push(words::changed(&self.changed, folder));
        }
        lines.extend((self.words_left_out > 0).then(|| words::words_left_out(self.words_left_out)));
        lines.extend((self.unsummarised > 0).then(|| words::unsummarised(self.unsummarised)));
        (lines, folder)
    }

    fn push(&mut self, id: Ref, voice: Voice, text: String) {
        self.lines.extend((!text.is_empty()).then_some(Line { id, voice, text }));
    }

    fn add_passage(&mut self, Passage { id, notice, origin, text }: &Passage, is_kept: bool) {
        let output = || if is_long(text) { shortened_quote(text, OUTPUT_BYTES).into() } else { text.clone() };
        let (voice, text) = match notice {
            None | Some(Notice::Plan) if *origin == Origin::Result => (Voice::Relayed, text.clone()),
            // A long plan stands whole after the blocks.
            Some(Notice::Plan) => (Voice::User, output()),
            None => (Voice::User, text.clone()),
            Some(Notice::Skill) if is_kept => return,
            Some(Notice::Event | Notice::Skill) => (Voice::Host, output()),
            Some(Notice::Attaching) if text.is_empty() => (Voice::Host, words::ATTACHMENT.into()),
            Some(Notice::Attaching) => (Voice::Host, output()),
            Some(Notice::Output | Notice::Report | Notice::UserCommand) => {
                (Voice::Output, shortened_quote(text, OUTPUT_BYTES).into())
            }
            Some(Notice::FileChanged) => (Voice::Output, one_line(text.lines().next().unwrap_or(text), 200)),
            Some(_) => return,
        };
        self.push(*id, voice, text);
    }

    fn add_call(&mut self, call: &ToolCall) {
        if call.kind() == Some(Tool::Ask) {
            self.push(call.call_ref, Voice::Answer, words::questions(&calls::questions(call.json())));
        }
        let (written, command) = (files::written_paths(call), call.command());
        let named = [&calls::SUBJECT[..], &calls::PATH].map(|keys| call.json().any(keys).text_or_raw()).join(" ");
        let target = match &command {
            _ if !written.is_empty() => one_line(&written.join(" "), 400),
            Some(command) => one_line(command, 120),
            // Of a tool that we do not know, the start of its arguments says most.
            None if named.trim().is_empty() && call.kind().is_none() && call.arguments.len() > 2 => {
                one_line(&call.arguments, 100)
            }
            None if call.kind() == Some(Tool::ChangeTodo) => {
                one_line(&format!("{named} {}", call.json().get("status").text()), 240)
            }
            None => one_line(&named, 240),
        };
        let outcome = match call.outcome {
            Outcome::Done => None,
            Outcome::Failed => Some(words::FAILED),
            Outcome::Refused => Some(words::REFUSED),
            Outcome::Interrupted => Some(words::INTERRUPTED),
            Outcome::Running => Some(words::RUNNING),
        };
        let detail = if call.outcome == Outcome::Failed {
            one_line(calls::error_line(&call.start()), 100)
        } else {
            String::new()
        };
        let only_looks = call.outcome == Outcome::Done
            && written.is_empty()
            && command.is_none()
            && call.kind() != Some(Tool::SubAgent);
        let text = words::call(&one_line(&call.name, 80), &target, outcome, &detail);
        self.push(call.result_ref(), if only_looks { Voice::Look } else { Voice::Call }, text);
        written
            .into_iter()
            .filter(|_| call.outcome == Outcome::Done)
            .for_each(|path| self.note_change(one_line(&path, 300)));
    }

    fn note_change(&mut self, path: String) {
        self.changed.retain(|other| *other != path);
        self.changed.push(path);
        self.changed.drain(..self.changed.len().saturating_sub(MOST_CHANGED));
    }
}

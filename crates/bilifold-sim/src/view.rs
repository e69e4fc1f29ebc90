//! A request as the model sees it.

use axum::http::HeaderMap;
use memchr::memmem::Finder;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Format, Kind, Message, Part, Role};

/// How a request limits the model's use of tools.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// It may call none.
    None,
    /// It must call one.
    Forced,
}

/// One request, read into neutral form.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// The format that it came in.
    pub format: Format,
    /// The model that it names.
    pub model: String,
    /// Whether it asks for a stream.
    pub stream: bool,
    /// The tools on offer, wherever the request declares them. Namespaces are flattened.
    pub tools: Vec<Part>,
    /// How tools may be used.
    pub tool_choice: ToolChoice,
    /// The system prompt. In Chat, it is the system messages that open the list.
    pub system: Vec<Part>,
    /// The history.
    pub messages: Vec<Message>,
    /// The body's other top-level fields.
    pub fields: Value,
    /// The request's headers.
    pub headers: HeaderMap,
}

impl View {
    /// Every part of the history, in order.
    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &Part> {
        self.messages.iter().flat_map(|message| &message.parts)
    }

    /// Whether a tool of this name is on offer.
    pub fn has_tool(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.name == name)
    }

    /// Whether `text` occurs in one part of the system prompt or the history.
    pub fn contains(&self, text: &str) -> bool {
        let finder = Finder::new(text);
        self.parts().rev().chain(&self.system).any(|part| finder.find(part.text.as_bytes()).is_some())
    }

    /// The text of the system prompt and the history, each part on lines of its own.
    pub fn text(&self) -> String {
        lines_of(self.system.iter().chain(self.parts()))
    }

    /// The messages after the model's last one: what it has to answer.
    pub fn tail(&self) -> &[Message] {
        let last = self.messages.iter().rposition(|message| message.role == Role::Assistant);
        &self.messages[last.map_or(0, |index| index + 1)..]
    }

    /// The text of [`tail`](Self::tail), tool results included.
    pub fn tail_text(&self) -> String {
        lines_of(self.tail().iter().flat_map(|message| &message.parts))
    }

    /// The result of a call of `tool`, if one has just come in.
    pub fn result_of(&self, tool: &str) -> Option<&str> {
        let results = self.tail().iter().flat_map(|message| message.of(Kind::Result));
        results.filter(|result| result.name == tool).map(|result| result.text.as_str()).last()
    }

    /// The size of the whole input.
    pub fn tokens(&self) -> u64 {
        self.prompt().map(|(_, part)| part.tokens()).sum()
    }

    /// Whether this request starts with all of `earlier`, cache marks aside.
    pub fn extends(&self, earlier: &View) -> bool {
        let mut own = self.prompt();
        earlier.prompt().all(|old| own.next().is_some_and(|new| chain(0, old.0, old.1) == chain(0, new.0, new.1)))
    }

    /// What precedes the history. A deferred tool stays out of the prompt: a reference to it brings it in.
    pub(crate) fn preamble(&self) -> impl Iterator<Item = &Part> {
        self.tools.iter().filter(|tool| !tool.extra.contains_key("defer_loading")).chain(&self.system)
    }

    /// All that the model reads, in order.
    pub(crate) fn prompt(&self) -> impl Iterator<Item = (Role, &Part)> {
        let history = self.messages.iter().flat_map(|message| message.parts.iter().map(|part| (message.role, part)));
        self.preamble().map(|part| (Role::System, part)).chain(history)
    }
}

fn lines_of<'a>(parts: impl Iterator<Item = &'a Part>) -> String {
    parts.filter(|part| part.kind != Kind::Image).map(|part| part.text.as_str()).collect::<Vec<_>>().join("\n")
}

/// Adds a part to the hash of a prefix. Cache marks, item ids and the borders of messages play no part.
pub(crate) fn chain(prefix: u64, role: Role, part: &Part) -> u64 {
    let mut hash = xxh3_64_with_seed(&[role as u8, part.kind as u8, part.error as u8], prefix);
    for field in [&part.text, &part.id, &part.name, &part.signature] {
        if !field.is_empty() {
            hash = xxh3_64_with_seed(field.as_bytes(), hash);
        }
    }
    part.inner.iter().fold(hash, |hash, inner| chain(hash, role, inner))
}

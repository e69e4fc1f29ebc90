//! The lines that an edit quotes, which the model must have in view to write it.

use memchr::memmem;
use serde_json::Value;

use crate::{Kind, Message, Part, View};

/// Shorter lines, such as a lone brace, are in view by chance.
const SHORTEST_LINE: usize = 12;
/// An agent that knows what it wants to edit reads that part of the file: about 200 lines.
const READ_BYTES: usize = 8_000;

/// One line, plain and as it stands in the arguments of an earlier call.
#[derive(Clone)]
struct Line([String; 2]);

impl Line {
    fn new(line: &str) -> Self {
        let quoted = Value::from(line).to_string();
        Self([line.to_owned(), quoted[1..quoted.len() - 1].to_owned()])
    }

    fn is_in(&self, part: &Part) -> bool {
        let form = &self.0[usize::from(part.kind == Kind::Call)];
        memmem::find(part.text.as_bytes(), form.as_bytes()).is_some()
    }
}

/// What the edits of one reply quote from earlier in the conversation.
#[derive(Clone, Default)]
pub(super) struct Quotes {
    lines: Vec<Line>,
    /// The file, if a call names it.
    pub path: Option<String>,
}

impl Quotes {
    /// Lines that are nowhere in `past` are left out: no view could have shown them.
    pub fn of(reply: &Message, past: &[Part]) -> Self {
        let mut quotes = Self::default();
        reply.of(Kind::Call).for_each(|call| quotes.collect("", &call.json()));
        quotes.lines.retain(|line| past.iter().rev().any(|part| line.is_in(part)));
        quotes
    }

    fn collect(&mut self, key: &str, value: &Value) {
        let lines: Vec<&str> = match (key, value) {
            (_, Value::Object(fields)) => return fields.iter().for_each(|(key, value)| self.collect(key, value)),
            (_, Value::Array(values)) => return values.iter().for_each(|value| self.collect(key, value)),
            ("file_path" | "filePath" | "path", Value::String(path)) => return self.path = Some(path.clone()),
            ("old_string" | "oldString" | "oldText" | "old_str", Value::String(old)) => old.lines().collect(),
            (_, Value::String(patch)) if patch.contains("*** Update File: ") => {
                patch.lines().filter_map(|line| line.strip_prefix([' ', '-'])).collect()
            }
            _ => return,
        };
        self.lines.extend(lines.into_iter().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE).map(Line::new));
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn mostly_out_of(&self, view: &View) -> bool {
        let missing = self.lines.iter().filter(|line| !view.parts().rev().any(|part| line.is_in(part)));
        missing.count() * 2 > self.lines.len()
    }

    /// What reading the file again gives: the part of its text around the first of the lines.
    pub fn source(&self, past: &[Part]) -> String {
        let text = self.file(past);
        let first = self.lines.iter().filter_map(|line| text.find(&line.0[0])).min().unwrap_or(0);
        let start = text.floor_char_boundary(first.saturating_sub(READ_BYTES / 4));
        text[start..text.floor_char_boundary(start + READ_BYTES)].to_owned()
    }

    /// The newest earlier text that holds the most of the lines.
    fn file(&self, past: &[Part]) -> String {
        let best = past.iter().max_by_key(|part| self.lines.iter().filter(|line| line.is_in(part)).count());
        match best.map(|part| (part, part.json())) {
            Some((part, Value::Object(arguments))) if part.kind == Kind::Call => {
                let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                arguments.values().map(text).collect::<Vec<_>>().join("\n")
            }
            best => best.map(|(part, _)| part.text.clone()).unwrap_or_default(),
        }
    }
}

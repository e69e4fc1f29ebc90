//! Server-sent events, written and read.

use serde_json::Value;

use super::{Shape, parse, str_of};
use crate::Point;

/// A stream being written, which notes where its [`Point`]s lie.
#[derive(Default)]
pub(crate) struct Stream {
    pub frames: Vec<String>,
    opened: usize,
    first_text: Option<usize>,
    first_output: Option<usize>,
    closing: usize,
}

impl Stream {
    /// Adds an event that is named after its `type`.
    pub fn event(&mut self, data: Value) {
        self.frames.push(event(&data));
    }

    /// Adds an event with no name.
    pub fn data(&mut self, data: impl std::fmt::Display) {
        self.frames.push(format!("data: {data}\n\n"));
    }

    pub fn mark_opened(&mut self) {
        self.opened = self.frames.len();
    }

    /// Notes that the last frame held output.
    pub fn mark_output(&mut self, is_text: bool) {
        let first = if is_text { &mut self.first_text } else { &mut self.first_output };
        first.get_or_insert(self.frames.len());
    }

    pub fn mark_closing(&mut self) {
        self.closing = self.frames.len();
    }

    /// The number of frames before `point`.
    pub fn frames_before(&self, point: Point) -> usize {
        match point {
            Point::Opened => self.opened,
            Point::FirstOutput => self.first_text.or(self.first_output).unwrap_or(self.opened),
            Point::BeforeClose => self.closing,
        }
    }
}

pub(crate) fn event(data: &Value) -> String {
    format!("event: {}\ndata: {data}\n\n", str_of(&data["type"]))
}

/// Cuts text into the deltas of a stream: at least two, so that joining them is always exercised.
pub(crate) fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    let size = text.len().div_ceil(2).min(400);
    std::iter::from_fn(move || {
        let (piece, rest) = text.split_at(text.ceil_char_boundary(size));
        text = rest;
        (!piece.is_empty()).then_some(piece)
    })
}

/// An event as read. Chat's `[DONE]` has the data `null`.
pub(crate) struct Event {
    pub name: String,
    pub data: Value,
}

/// Reads a whole stream. Gemini's bare JSON error counts as an event.
pub(crate) fn read(stream: &str) -> Shape<Vec<Event>> {
    let stream = stream.replace("\r\n", "\n");
    let (frames, rest) = stream.rsplit_once("\n\n").unwrap_or(("", &stream));
    let mut events = Vec::new();
    for frame in frames.split("\n\n") {
        let values = |field| frame.lines().filter_map(move |line| line.strip_prefix(field)).map(str::trim_start);
        let data = match values("data:").collect::<Vec<_>>().join("\n").as_str() {
            "" if frame.starts_with('{') => parse(frame)?,
            "" => continue,
            "[DONE]" => Value::Null,
            data => Some(parse(data)?).filter(Value::is_object).ok_or("an event's data is not an object")?,
        };
        events.push(Event { name: values("event:").next_back().unwrap_or_default().into(), data });
    }
    if !rest.trim().is_empty() {
        let data = parse(rest).map_err(|_| "the stream ends inside an event")?;
        events.push(Event { name: String::new(), data });
    }
    Ok(events)
}

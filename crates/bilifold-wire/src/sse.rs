//! Server-sent events, framed so that the original bytes can be passed on.

use std::borrow::Cow;

use bilifold_core::json::Json;
use bilifold_core::splice::{self, Splice};

/// One event with the blank line after it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Its bytes as they came.
    pub raw: Vec<u8>,
    data: Vec<u8>,
    is_json: bool,
}

impl Frame {
    fn new(raw: Vec<u8>) -> Self {
        let lines: Vec<_> = field(&raw, b"data:").collect();
        // Gemini sends an error as bare JSON.
        let data = if lines.is_empty() { raw.trim_ascii().to_vec() } else { lines.join(&b' ') };
        Self { is_json: Json::parse(&data).is_some(), data, raw }
    }

    /// The payload, or an absent value if it is not JSON.
    pub fn json(&self) -> Json<'_> {
        Json::valid(if self.is_json { &self.data } else { b"" })
    }

    /// Whether it is the `[DONE]` that ends a Chat stream.
    pub fn is_done(&self) -> bool {
        self.data == b"[DONE]"
    }

    /// Its bytes with edits to the payload. Without edits they are the original ones.
    pub fn edited(&self, splices: &[Splice]) -> Cow<'_, [u8]> {
        if splices.is_empty() {
            return self.raw[..].into();
        }
        let name = field(&self.raw, b"event:").next().map(String::from_utf8_lossy);
        event(name.as_deref(), &splice::apply(&self.data, splices)).into_bytes().into()
    }

    /// The frame with edits to its payload.
    pub fn with(&self, splices: &[Splice]) -> Self {
        Self::new(self.edited(splices).into_owned())
    }
}

fn field<'a>(raw: &'a [u8], name: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let lines = raw.strip_prefix("\u{feff}".as_bytes()).unwrap_or(raw).split(|&byte| byte == b'\n');
    lines.filter_map(move |line| line.strip_prefix(name)).map(<[u8]>::trim_ascii)
}

/// An event with a JSON payload.
pub(crate) fn event(name: Option<&str>, json: &str) -> String {
    let name = name.map(|name| format!("event: {name}\n")).unwrap_or_default();
    format!("{name}data: {}\n\n", json.replace(['\n', '\r'], " "))
}

/// Cuts bytes into frames, wherever the network cut them.
#[derive(Default)]
pub struct Framer {
    buffer: Vec<u8>,
    /// Where the frame under way starts.
    start: usize,
    /// Where its last line starts, and how far that line is known to go on.
    line: usize,
    scanned: usize,
}

impl Framer {
    /// Takes more bytes.
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.drain(..self.start);
        (self.line, self.scanned, self.start) = (self.line - self.start, self.scanned - self.start, 0);
        self.buffer.extend_from_slice(bytes);
    }

    /// The next whole frame.
    pub fn pop(&mut self) -> Option<Frame> {
        while let Some(newline) = memchr::memchr(b'\n', &self.buffer[self.scanned..]).map(|at| self.scanned + at) {
            let is_blank = matches!(&self.buffer[self.line..newline], b"" | b"\r");
            (self.line, self.scanned) = (newline + 1, newline + 1);
            if is_blank {
                let start = std::mem::replace(&mut self.start, self.line);
                return Some(Frame::new(self.buffer[start..self.line].to_vec()));
            }
        }
        self.scanned = self.buffer.len();
        None
    }

    /// The bytes that are in no frame yet.
    pub fn rest(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// At the end of the stream: a last frame that lacks only its blank line.
    pub fn finish(&mut self) -> Option<Frame> {
        let frame = Frame::new(self.rest().to_vec());
        *self = Self::default();
        (frame.is_json || frame.is_done()).then_some(frame)
    }
}

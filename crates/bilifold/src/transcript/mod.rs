//! Reads the transcripts that hosts save into one neutral form.
//!
//! A [`Transcript`] is the conversation as it now stands, from its first message: abandoned branches, side threads,
//! system prompts and the host's own summaries are left out. Each reply is followed by the results of its calls.

mod claude;
mod codex;
pub mod files;
mod gemini;
mod lines;
mod opencode;
mod pi;
mod plain;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use bilifold_core::cost::Usage;
use bilifold_core::json::{Json, quote};
use bilifold_wire::ANTHROPIC;
use jiff::{SignedDuration, Timestamp};

use lines::Lines;

/// The most that a transcript may hold once it is unpacked.
const SIZE_LIMIT: u64 = 1 << 30;
const XZ_MAGIC: &[u8] = b"\xfd7zXZ\0";

/// One conversation.
#[derive(Debug, Default, PartialEq)]
pub struct Transcript {
    /// The host's id for it. Without one, a digest of the messages.
    pub id: String,
    /// `claude`, `codex`, `gemini`, `pi` or `opencode`.
    pub host: Option<&'static str>,
    pub directory: Option<PathBuf>,
    pub messages: Vec<Message>,
    /// The model's window, where the host notes it.
    pub window: Option<u64>,
    /// It is a sub-agent's.
    is_side_thread: bool,
    /// What could not be read, a sentence each.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub time: Option<Timestamp>,
    pub body: Body,
    /// For a reply, what the host noted of its request.
    pub billed: Billed,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Billed {
    /// Empty if it is not known.
    pub model: String,
    pub usage: Option<Usage>,
    /// Whether it wrote to a cache that lives for an hour, if it says.
    pub is_hour: Option<bool>,
    /// The pause since the reply before, in a transcript that gives no times.
    pub wait: Option<SignedDuration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    User(String),
    Assistant(Reply),
    Tool { id: String, text: String, failed: bool },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub text: String,
    pub thinking: String,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// A JSON object on one line. Free text stands under the key `input`.
    pub input: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Database(#[from] bilifold_store::opencode::Unreadable),
    #[error("larger than the limit of {} GB", SIZE_LIMIT >> 30)]
    TooLarge,
    #[error("not a transcript of Claude Code, Codex, Gemini CLI, pi or opencode")]
    Unknown,
    #[error("not a whole transcript: {0}")]
    Damaged(String),
    #[error("holds no messages")]
    Empty,
    #[error("a sub-agent's thread, whose report is in its parent's transcript")]
    SideThread,
}

impl Error {
    /// Whether the file is one to pass over. One that the user has named must at least be a transcript.
    pub fn is_harmless(&self, is_named: bool) -> bool {
        matches!(self, Self::Empty | Self::SideThread) || (matches!(self, Self::Unknown) && !is_named)
    }
}

/// Reads a transcript, plain or packed with xz. The format is recognised from the content.
pub fn read(path: &Path) -> Result<Transcript, Error> {
    let file = File::open(path)?;
    if file.metadata()?.len() > SIZE_LIMIT {
        return Err(Error::TooLarge);
    }
    let mut file = BufReader::new(file);
    let source: Box<dyn Read> = match file.fill_buf()?.starts_with(XZ_MAGIC) {
        true => Box::new(lzma_rust2::XzReader::new(file, true)),
        false => Box::new(file),
    };
    let mut bytes = Vec::new();
    if source.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)? as u64 > SIZE_LIMIT {
        return Err(Error::TooLarge);
    }
    let mut transcript = parse(&bytes)?;
    if transcript.host == Some("gemini") {
        transcript.directory = gemini::directory(path);
    }
    Ok(transcript)
}

fn parse(bytes: &[u8]) -> Result<Transcript, Error> {
    let (text, _, undecodable) = encoding_rs::UTF_8.decode(bytes);
    let mut transcript = match Json::parse(text.as_bytes()) {
        Some(document) if opencode::recognises(document) => opencode::read(document),
        Some(document) if gemini::recognises(document) => gemini::read_document(document),
        _ => parse_lines(&text)?,
    };
    if undecodable {
        transcript.warnings.push("some bytes are not UTF-8, and were read as \u{fffd}".into());
    }
    match transcript.warnings.first() {
        _ if !transcript.messages.is_empty() => {}
        _ if transcript.is_side_thread => return Err(Error::SideThread),
        Some(warning) => return Err(Error::Damaged(warning.clone())),
        None => return Err(Error::Empty),
    }
    if transcript.id.is_empty() {
        transcript.id = plain::digest(&transcript.messages);
    }
    Ok(transcript)
}

fn parse_lines(text: &str) -> Result<Transcript, Error> {
    type Format = (fn(Json) -> bool, fn(&Lines, &mut Transcript));
    const FORMATS: [Format; 5] = [
        (claude::recognises, claude::read),
        (codex::recognises, codex::read),
        (gemini::recognises, gemini::read),
        (pi::recognises, pi::read),
        (plain::recognises, plain::read),
    ];
    let mut transcript = Transcript::default();
    let lines = Lines::split(text, &mut transcript);
    let format = lines.iter().find_map(|line| FORMATS.iter().find(|(recognises, _)| recognises(line.json)));
    match (format, serde_json::from_str::<serde::de::IgnoredAny>(text)) {
        (Some((_, read)), _) => read(&lines, &mut transcript),
        (None, Err(error)) if opencode::opens(text) => return Err(Error::Damaged(error.to_string())),
        (None, _) => return Err(Error::Unknown),
    }
    Ok(transcript)
}

impl Transcript {
    /// Adds a message, unless it says nothing.
    fn push(&mut self, time: Json, body: Body) {
        let blank = match &body {
            Body::User(text) => text.trim().is_empty(),
            Body::Assistant(reply) => *reply == Reply::default(),
            Body::Tool { .. } => false,
        };
        if !blank {
            self.messages.push(Message { time: timestamp(time), body, billed: Billed::default() });
        }
    }

    /// The same for a reply. Gives what is noted of its request. A usage of nothing is none.
    fn push_reply(&mut self, time: Json, reply: Reply, model: Json, usage: Usage) -> Option<&mut Billed> {
        let index = self.messages.len();
        self.push(time, Body::Assistant(reply));
        let billed = &mut self.messages.get_mut(index)?.billed;
        (billed.model, billed.usage) = (model.text().into(), Some(usage).filter(|usage| usage.input() > 0));
        Some(billed)
    }

    fn name(&mut self, host: &'static str, id: Json, directory: Json) {
        self.host = Some(host);
        self.id = id.text().into();
        self.directory = Some(directory.text()).filter(|path| !path.is_empty()).map(|path| PathBuf::from(&*path));
    }

    fn warn(&mut self, warning: String) {
        const LIMIT: usize = 20;
        match self.warnings.len() {
            ..LIMIT => self.warnings.push(warning),
            LIMIT => self.warnings.push("further warnings are left out".into()),
            _ => {}
        }
    }

    fn warn_of_shape(&mut self, line: usize) {
        self.warn(format!("line {line} is not in the form of the others, and was left out"));
    }
}

impl Body {
    /// As a message of Anthropic's format, which has a place for all that a transcript has.
    pub fn on_the_wire(&self) -> String {
        match self {
            Self::User(text) => ANTHROPIC.user_message(text, None),
            Self::Tool { id, text, failed } => format!(
                r#"{{"role":"user","content":[{{"type":"tool_result","tool_use_id":{},"is_error":{failed},"content":{}}}]}}"#,
                quote(id),
                quote(text)
            ),
            Self::Assistant(Reply { text, thinking, calls }) => {
                let thinking =
                    (!thinking.is_empty()).then(|| format!(r#"{{"type":"thinking","thinking":{}}}"#, quote(thinking)));
                let text = (!text.is_empty()).then(|| ANTHROPIC.text_part(text));
                let calls = calls.iter().map(|call| {
                    format!(
                        r#"{{"type":"tool_use","id":{},"name":{},"input":{}}}"#,
                        quote(&call.id),
                        quote(&call.name),
                        call.input
                    )
                });
                let blocks: Vec<_> = thinking.into_iter().chain(text).chain(calls).collect();
                format!(r#"{{"role":"assistant","content":[{}]}}"#, blocks.join(","))
            }
        }
    }
}

impl Reply {
    /// Takes in the blocks of a reply, as Claude Code and pi write them.
    fn add(&mut self, content: Json) {
        append(&mut self.text, &content.text());
        for block in content.items() {
            match &*block.get("type").text() {
                "thinking" => append(&mut self.thinking, &block.get("thinking").text()),
                "tool_use" | "toolCall" => {
                    self.calls.push(Call::new(block.get("id"), block.get("name"), block.any(&["input", "arguments"])));
                }
                _ => append(&mut self.text, &block.get("text").text()),
            }
        }
    }
}

impl Call {
    /// A call whose arguments are an object, or a string that holds one or free text.
    pub fn new(id: Json, name: Json, arguments: Json) -> Self {
        Self { id: id.text().into(), name: name.text().into(), input: Self::object(arguments) }
    }

    /// Arguments as [`Self::input`] holds them.
    pub fn object(arguments: Json) -> String {
        let text = arguments.text();
        match Json::parse(text.as_bytes()).unwrap_or(arguments) {
            object if object.is_object() => object.raw().split(['\n', '\r']).map(str::trim).collect(),
            _ if arguments.exists() => format!("{{\"input\":{}}}", arguments.raw()),
            _ => "{}".into(),
        }
    }
}

/// Adds text on a line of its own.
pub fn append(text: &mut String, more: &str) {
    if !text.is_empty() && !more.is_empty() {
        text.push('\n');
    }
    text.push_str(more);
}

/// The text of a string or of a list of blocks. An attachment leaves a mark.
fn text_of(content: Json) -> String {
    let mut text = content.text().into_owned();
    for block in content.items() {
        match &*block.get("type").text() {
            "image" | "input_image" => append(&mut text, "[image]"),
            "document" | "input_file" => append(&mut text, "[document]"),
            _ => append(&mut text, &block.any(&["text", "tool_name"]).text()),
        }
    }
    text
}

/// Whether a value is a string, or a list of blocks that each have a type and, if they are text, their text.
fn is_content(value: Json) -> bool {
    let is_block = |block: Json| {
        let [kind, text] = block.fields(["type", "text"]);
        kind.is_string() && (text.is_string() || !kind.text().ends_with("text"))
    };
    value.is_string() || value.is_array() && value.items().all(is_block)
}

/// Counts of tokens. One that is missing, or that no model could have, is zero.
fn counts<const N: usize>(object: Json, keys: [&str; N]) -> [u64; N] {
    object.fields(keys).map(|count| count.number().filter(|&count| count < 100_000_000).unwrap_or(0))
}

/// An ISO-8601 time, or milliseconds since 1970.
fn timestamp(value: Json) -> Option<Timestamp> {
    value.text().parse().ok().or_else(|| Timestamp::from_millisecond(value.raw().parse().ok()?).ok())
}

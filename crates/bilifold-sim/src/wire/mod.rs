//! The four formats. Each maps shapes to and from the neutral form, and does nothing else.

mod anthropic;
mod chat;
mod gemini;
mod responses;
pub(crate) mod sse;

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value};

use self::sse::{Event, Stream};
use crate::{Format, Kind, Message, Part, Refusal, Role, Usage, View};

/// What is wrong with a shape.
pub(crate) type Shape<T> = Result<T, String>;

/// A finished reply in neutral form.
pub(crate) struct Reply {
    pub parts: Vec<Part>,
    pub usage: Usage,
    pub stop: Option<String>,
}

impl Reply {
    fn stop_or<'a>(&'a self, after_call: &'a str, after_text: &'a str) -> &'a str {
        let called = self.parts.iter().any(|part| part.kind == Kind::Call);
        self.stop.as_deref().unwrap_or(if called { after_call } else { after_text })
    }
}

/// One format, in both directions. A stream is always made from, and read back into, the body of a plain reply.
pub(crate) trait Wire: Sync {
    /// The path of a request, below the API's root.
    fn path(&self, view: &View) -> String;
    fn write_request(&self, view: &View, history: &[Message]) -> Value;
    fn read_request(&self, body: Fields) -> Shape<View>;
    /// `serial` is a number that no other reply has.
    fn write_reply(&self, reply: &Reply, request: &View, serial: u64) -> Value;
    fn read_reply(&self, body: &Value) -> Shape<Reply>;
    fn write_stream(&self, body: Value, request: &View) -> Stream;
    fn read_stream(&self, events: Vec<Event>) -> Shape<Value>;
    fn error_body(&self, refusal: &Refusal) -> Value;
    /// `sent` is the number of events before it.
    fn error_event(&self, refusal: &Refusal, sent: usize) -> String;
}

impl Format {
    pub(crate) fn wire(self) -> &'static dyn Wire {
        match self {
            Format::Anthropic => &anthropic::Anthropic,
            Format::Chat => &chat::Chat,
            Format::Responses => &responses::Responses,
            Format::Gemini => &gemini::Gemini,
        }
    }
}

/// Parses JSON in which a string may have been cut between the halves of a surrogate pair.
pub(crate) fn parse(text: &str) -> Shape<Value> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F]..)").expect("a valid pattern")
    });
    let mend = |found: &Captures| if found.get(1).is_some() { r"\ufffd".to_owned() } else { found[0].to_owned() };
    // `str::parse` runs code that was compiled inside serde_json, which is optimised even in debug builds.
    text.parse().or_else(|_| ESCAPE.replace_all(text, mend).parse::<Value>()).map_err(|error| error.to_string())
}

/// A JSON object from which known fields are taken, one by one, until the unknown ones are left.
pub(crate) struct Fields(Map<String, Value>);

impl Fields {
    pub fn of(value: Value) -> Shape<Self> {
        match value {
            Value::Object(map) => Ok(Self(map)),
            _ => Err("Input should be an object".into()),
        }
    }

    pub fn take(&mut self, key: &str) -> Value {
        self.0.remove(key).unwrap_or_default()
    }

    /// An optional string.
    fn string(&mut self, key: &str) -> String {
        match self.take(key) {
            Value::String(text) => text,
            _ => String::new(),
        }
    }

    fn required(&mut self, key: &str) -> Shape<String> {
        match self.take(key) {
            Value::String(text) => Ok(text),
            _ => Err(format!("{key}: Field required, and should be a string")),
        }
    }

    /// An optional list, with each entry read by `read`.
    fn list<T>(&mut self, key: &str, read: impl Fn(Fields) -> Shape<T>) -> Shape<Vec<T>> {
        let entries = match self.take(key) {
            Value::Array(entries) => entries,
            Value::Null => Vec::new(),
            _ => return Err(format!("{key}: Input should be a valid list")),
        };
        let read = |(index, entry)| Fields::of(entry).and_then(&read).map_err(|why| format!("{key}.{index}: {why}"));
        entries.into_iter().enumerate().map(read).collect()
    }

    /// Content that is either one string or a list of blocks.
    fn content(&mut self, key: &str, read: impl Fn(Fields) -> Shape<Part>) -> Shape<Vec<Part>> {
        if self.peek(key).is_string() { Ok(vec![Part::text(self.string(key))]) } else { self.list(key, read) }
    }

    fn peek(&self, key: &str) -> &Value {
        self.0.get(key).unwrap_or(&Value::Null)
    }

    fn kind(&self) -> String {
        self.peek("type").as_str().unwrap_or_default().to_owned()
    }

    /// Gives `part` the fields that are left, but for the type.
    fn onto(mut self, part: Part) -> Part {
        self.0.remove("type");
        Part { extra: self.0, ..part }
    }

    fn into_other(self) -> Part {
        Part::other(Value::Object(self.0))
    }

    fn into_tool(self, name: String) -> Part {
        let deferred = self.0.get_key_value("defer_loading").filter(|(_, value)| **value == true);
        let extra = deferred.map(|(key, value)| (key.clone(), value.clone())).into_iter().collect();
        Part { kind: Kind::Tool, name, id: String::new(), extra, ..self.into_other() }
    }
}

/// Adds the part's unknown fields to its wire form.
fn with_extra(mut block: Value, part: &Part) -> Value {
    for (key, value) in &part.extra {
        block[key] = value.clone();
    }
    block
}

/// Sets a field unless its value is empty.
fn set(object: &mut Value, key: &str, value: &str) {
    if !value.is_empty() {
        object[key] = value.into();
    }
}

fn append(field: &mut Value, piece: &Value) {
    match (field, piece) {
        (Value::String(text), Value::String(piece)) => text.push_str(piece),
        (field, Value::String(_)) => *field = piece.clone(),
        _ => {}
    }
}

fn str_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

fn ensure(holds: bool, problem: impl FnOnce() -> String) -> Shape<()> {
    if holds { Ok(()) } else { Err(problem()) }
}

/// A call whose arguments are an object on the wire, where the order of keys means nothing.
fn object_call(name: &str, mut arguments: Value) -> Shape<Part> {
    ensure(arguments.is_object(), || "input: Input should be a valid dictionary".into())?;
    arguments.sort_all_objects();
    Ok(Part::call(name, arguments))
}

/// A result made of these blocks.
fn result_of(id: String, blocks: Vec<Part>) -> Part {
    let cache = blocks.iter().find_map(|block| block.cache);
    let (texts, inner): (Vec<_>, Vec<_>) = blocks.into_iter().partition(|block| block.kind == Kind::Text);
    let text = texts.into_iter().map(|block| block.text).reduce(|all, text| all + "\n" + &text);
    Part { id, inner, cache, ..Part::new(Kind::Result, text.unwrap_or_default()) }
}

/// The blocks that a result is made of.
fn blocks_of(result: &Part) -> impl Iterator<Item = Part> {
    (!result.text.is_empty()).then(|| Part::text(&result.text)).into_iter().chain(result.inner.iter().cloned())
}

fn image(media_type: String, data: String) -> Part {
    Part { name: media_type, ..Part::new(Kind::Image, data) }
}

fn image_at(url: &str) -> Part {
    let (media_type, data) = url.strip_prefix("data:").and_then(|url| url.split_once(";base64,")).unwrap_or(("", url));
    image(media_type.into(), data.into())
}

fn url_of(image: &Part) -> String {
    format!("data:{};base64,{}", image.name, image.text)
}

fn read_role(role: &str) -> Shape<Role> {
    match role {
        "system" | "developer" => Ok(Role::System),
        "user" => Ok(Role::User),
        "assistant" => Ok(Role::Assistant),
        _ => Err(format!("Unexpected role \"{role}\"")),
    }
}

fn role_name(role: Role) -> &'static str {
    match role {
        Role::System => "system",
        Role::User => "user",
        Role::Assistant => "assistant",
    }
}

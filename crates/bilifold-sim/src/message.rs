//! The neutral form of a message, shared by requests, replies and recorded conversations.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

/// Who speaks. Tool results belong to the user's side in every format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// A system or developer entry.
    System,
    /// The user, or the host reporting tool results.
    #[default]
    User,
    /// The model.
    Assistant,
}

/// What a [`Part`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// Plain text.
    #[default]
    Text,
    /// The model's reasoning.
    Thinking,
    /// A tool call; the text holds its arguments.
    Call,
    /// A tool's result.
    Result,
    /// An image; the text holds its base64 data, and the name its media type.
    Image,
    /// A tool's definition; the text holds it as JSON.
    Tool,
    /// A block or item with no neutral meaning; the text holds it as JSON, and the name its type.
    Other,
}

/// The life of an Anthropic cache mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ttl {
    /// Five minutes.
    Short,
    /// One hour.
    Long,
}

/// One piece of a message. Fields that do not apply to its kind are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Part {
    /// What it is.
    pub kind: Kind,
    /// Its content; see [`Kind`].
    pub text: String,
    /// The id that pairs a call with its result. For a tool's definition, its namespace.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The provider's signature or encrypted reasoning.
    pub signature: String,
    /// The id of the Responses item that it came in.
    pub item: String,
    /// Its cache mark.
    pub cache: Option<Ttl>,
    /// Whether a result reports a failure.
    pub error: bool,
    /// The blocks of a result that are not text, such as images and tool references.
    pub inner: Vec<Part>,
    /// Fields on the wire that have no place above. They are written back as they came.
    pub extra: Map<String, Value>,
}

/// The tokens in so many bytes: four bytes each, rounded up.
pub(crate) fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}

impl Part {
    pub(crate) fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), ..Self::default() }
    }

    /// Plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(Kind::Text, text)
    }

    /// Reasoning. The provider signs it when it sends it.
    pub fn thinking(text: impl Into<String>) -> Self {
        Self::new(Kind::Thinking, text)
    }

    /// A tool call. The provider gives it an id, unless it has one.
    pub fn call(name: &str, arguments: Value) -> Self {
        Self { name: name.into(), ..Self::new(Kind::Call, arguments.to_string()) }
    }

    /// The result of `call`.
    pub fn result(call: &Part, text: impl Into<String>) -> Self {
        let result = Self { id: call.id.clone(), name: call.name.clone(), ..Self::new(Kind::Result, text) };
        if call.is_custom() { result.with_field("type", "custom_tool_call_output") } else { result }
    }

    /// A Responses call of a custom tool, whose input is free text.
    pub fn custom_call(name: &str, input: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::new(Kind::Call, input) }.with_field("type", "custom_tool_call")
    }

    pub(crate) fn is_custom(&self) -> bool {
        self.extra.get("type").is_some_and(|kind| kind == "custom_tool_call")
    }

    /// A PNG header that declares this size, padded with noise to `bytes` bytes.
    pub fn image(width: u32, height: u32, bytes: usize) -> Self {
        let mut png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".to_vec();
        png.extend(width.to_be_bytes().into_iter().chain(height.to_be_bytes()).chain([8, 2, 0, 0, 0]));
        let header = png.len();
        png.resize(bytes.max(header), 0);
        fastrand::Rng::with_seed(bytes as u64).fill(&mut png[header..]);
        Self { name: "image/png".into(), ..Self::new(Kind::Image, BASE64_STANDARD.encode(png)) }
    }

    /// A block or item that goes on the wire just as given.
    pub fn other(mut block: Value) -> Self {
        block.sort_all_objects();
        let field = |key: &str| block[key].as_str().map(str::to_owned);
        Self {
            name: field("type").unwrap_or_default(),
            id: field("call_id").or_else(|| field("tool_use_id")).or_else(|| field("id")).unwrap_or_default(),
            ..Self::new(Kind::Other, block.to_string())
        }
    }

    /// The same part with this call id.
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self { id: id.into(), ..self }
    }

    /// The same part with one more field on the wire, such as a call's `namespace`.
    pub fn with_field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.extra.insert(name.into(), value.into());
        self
    }

    /// The text as JSON, such as a call's arguments; a JSON string if it is not JSON.
    pub fn json(&self) -> Value {
        self.text.parse().unwrap_or_else(|_| self.text.as_str().into())
    }

    /// What the provider counts for it: a token for four bytes, or for a 28-pixel patch of an image.
    pub fn tokens(&self) -> u64 {
        match self.kind {
            Kind::Image => self.pixels().map_or(1_600, |(w, h)| (w.div_ceil(28) * h.div_ceil(28)).min(4_784)),
            Kind::Call => tokens_in(self.name.len() + self.text.len()),
            _ => tokens_in(self.text.len()) + self.inner.iter().map(Part::tokens).sum::<u64>(),
        }
    }

    /// An image's width and height, if its header gives them.
    pub(crate) fn pixels(&self) -> Option<(u64, u64)> {
        let head = BASE64_STANDARD.decode(&self.text.as_bytes()[..self.text.len().min(2_048)]).ok()?;
        imagesize::blob_size(&head).ok().map(|size| (size.width as u64, size.height as u64))
    }
}

/// One message. In a [`View`](crate::View), it is one entry of the request's list, such as one Responses item.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// Who speaks.
    pub role: Role,
    /// What it holds, in order.
    pub parts: Vec<Part>,
}

impl Message {
    /// A message of these parts.
    pub fn new(role: Role, parts: impl IntoIterator<Item = Part>) -> Self {
        Self { role, parts: parts.into_iter().collect() }
    }

    /// The user's words.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, [Part::text(text)])
    }

    /// The model's words.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new(Role::Assistant, [Part::text(text)])
    }

    /// A system entry inside the history.
    pub fn system(text: impl Into<String>) -> Self {
        Self::new(Role::System, [Part::text(text)])
    }

    /// Its parts of one kind.
    pub fn of(&self, kind: Kind) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(move |part| part.kind == kind)
    }

    /// Whether it has a part of this kind.
    pub fn has(&self, kind: Kind) -> bool {
        self.of(kind).next().is_some()
    }

    /// Its text parts, with nothing between them.
    pub fn text(&self) -> String {
        self.of(Kind::Text).map(|part| part.text.as_str()).collect()
    }

    /// The tokens of all its parts.
    pub fn tokens(&self) -> u64 {
        self.parts.iter().map(Part::tokens).sum()
    }

    /// Removes its reasoning as a host would: with the item ids that tie other parts to it.
    pub fn drop_thinking(&mut self) {
        self.parts.retain(|part| part.kind != Kind::Thinking);
        self.parts.iter_mut().for_each(|part| part.item.clear());
    }
}

//! A message in terms that no wire format owns. It holds no text, only places in the message's own bytes.

use std::borrow::Cow;

use crate::hosts;
use crate::ids::{Fingerprint, Hasher};
use crate::json::{Json, Member, Span, Splice, escape};
use crate::tokens::Estimate;

/// What a provider adds to each part, in tokens.
const FRAMING: Estimate = Estimate(3);

/// Whose message it is. Tool results count as the user's side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The user, or the host with tool results.
    User,
    /// The model.
    Model,
    /// Standing instructions and protocol state.
    System,
}

/// What a part is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Text, or an attachment of the user's.
    Text,
    /// Text in a user message that the host wrote.
    Notice,
    /// Reasoning. Removing the part's span must leave a valid message.
    Thinking,
    /// A call of a tool that the host or we answer.
    Call,
    /// The answer to a call.
    Result,
    /// Anything else. It passes untouched.
    Other,
}

/// Where a tag may go, and the JSON to put around its text.
#[derive(Clone, Copy, Debug)]
pub struct Insertion {
    /// The offset of the insertion.
    pub at: u32,
    /// What goes before the tag's text.
    pub before: &'static str,
    /// What goes after it.
    pub after: &'static str,
    /// A second insertion, to close what the first one opened.
    pub close: Option<(u32, &'static str)>,
}

impl Insertion {
    /// At the start of a string, on a line of its own.
    pub fn inside(string: Json) -> Option<Self> {
        string.is_string().then(|| Self { at: string.span().start + 1, before: "", after: "\\n", close: None })
    }

    /// In an item of its own before `item`. `opening` is that item's JSON up to the text, which must end it.
    pub fn before(item: Json, opening: &'static str) -> Self {
        Self { at: item.span().start, before: opening, after: r#""},"#, close: None }
    }

    /// The edits that put a text there.
    pub fn fill(self, text: &str) -> Vec<Splice> {
        let opening = Splice::insert(self.at, format!("{}{}{}", self.before, escape(text), self.after));
        [opening].into_iter().chain(self.close.map(|(at, text)| Splice::insert(at, text))).collect()
    }
}

/// An image or a document.
#[derive(Clone, Debug)]
pub struct Media {
    /// The item that holds it.
    pub span: Span,
    /// The string with its base64 data or its URL.
    pub data: Span,
    /// The estimate of its tokens.
    pub tokens: Estimate,
    /// The pages of a PDF. Anything else is one page.
    pub pages: u64,
    /// Where a note on it goes, if no text may stand in its own place.
    pub note: Option<Insertion>,
}

impl Media {
    /// The edits that take it out of its message and leave a note.
    pub fn left_out(&self, format: &dyn MessageFormat, note: &str) -> Vec<Splice> {
        match self.note {
            Some(insertion) => insertion.fill(note).into_iter().chain([Splice::remove(self.span)]).collect(),
            None => vec![Splice::replace(self.span, format.text_part(note))],
        }
    }
}

/// One part of a message.
#[derive(Clone, Debug)]
pub struct Part {
    /// What it is.
    pub kind: Kind,
    /// All of it.
    pub span: Span,
    /// The values that hold its text; for a call, its arguments.
    pub texts: Vec<Span>,
    /// The images and documents in it.
    pub media: Vec<Media>,
    /// The id of a call, or of the call that a result answers.
    pub id: Box<str>,
    /// The tool's name.
    pub name: Box<str>,
    /// Whether a result reports an error.
    pub failed: bool,
    /// Whether the format has a flag for that. If not, only the text can tell.
    pub has_error_flag: bool,
    /// Whether it is a file that the user attached, and not their words.
    pub is_attachment: bool,
    /// Where its tag goes, if the format allows one. For a call that may lack an id, where the id goes.
    pub insertion: Option<Insertion>,
    /// The estimate of its tokens.
    pub tokens: Estimate,
    /// Its content.
    pub fingerprint: Fingerprint,
    /// What a host keeps stable when it sends a call again.
    pub identity: Fingerprint,
}

impl Part {
    /// A part whose content is these values.
    pub fn new(kind: Kind, whole: Json, texts: &[Json], media: Vec<Media>) -> Self {
        let mut hasher = Hasher::default();
        for value in texts.iter().copied().chain(media.iter().map(|media| whole.at(media.data))) {
            hasher.json(value);
        }
        let tokens = texts.iter().map(|text| Estimate::of_json(text.bytes())).chain(media.iter().map(|m| m.tokens));
        Self {
            kind,
            span: whole.span(),
            texts: texts.iter().map(|text| text.span()).collect(),
            id: Box::default(),
            name: Box::default(),
            failed: false,
            has_error_flag: false,
            is_attachment: !media.is_empty(),
            insertion: None,
            tokens: tokens.sum::<Estimate>() + FRAMING,
            fingerprint: hasher.finish(),
            identity: Fingerprint::default(),
            media,
        }
    }

    /// Text that somebody wrote.
    pub fn text(role: Role, whole: Json, string: Json) -> Self {
        let notice = role == Role::User && hosts::typed(&string.text()).is_empty();
        Self::new(if notice { Kind::Notice } else { Kind::Text }, whole, &[string], Vec::new())
    }

    /// Reasoning. Its `seal` is the signature or encrypted form, which is billed even where the text is left out.
    pub fn thinking(whole: Json, texts: &[Json], seal: Json) -> Self {
        let part = Self::new(Kind::Thinking, whole, texts, Vec::new());
        let tokens = part.tokens.max(Estimate(seal.span().size() as u64 / 6));
        Self { tokens, fingerprint: part.fingerprint.then(Fingerprint::of(seal.bytes())), ..part }
    }

    /// A call. Its arguments are an object, or a string that holds one or free text.
    pub fn call(whole: Json, id: Json, name: Json, arguments: Json) -> Self {
        Self::call_known_as(&id.text(), whole, id, name, arguments)
    }

    /// The same, where a host spells the id in several ways, and `plain_id` is what they have in common.
    pub fn call_known_as(plain_id: &str, whole: Json, id: Json, name: Json, arguments: Json) -> Self {
        let part = Self::new(Kind::Call, whole, &[arguments], Vec::new());
        let (id, name) = (id.text(), name.text());
        let fingerprint = Hasher::default().fingerprint(part.fingerprint).bytes(plain_id).bytes(&*name).finish();
        Self { identity: Fingerprint::of(plain_id), fingerprint, id: id.into(), name: name.into(), ..part }
    }

    /// A tool's result.
    pub fn result(whole: Json, id: Json, texts: &[Json], media: Vec<Media>) -> Self {
        Self { id: id.text().into(), ..Self::new(Kind::Result, whole, texts, media) }
    }

    /// Something that we do not understand.
    pub fn other(whole: Json) -> Self {
        Self::new(Kind::Other, whole, &[whole], Vec::new())
    }

    /// The same part, with a place for its tag.
    pub fn with_insertion(self, insertion: Option<Insertion>) -> Self {
        Self { insertion, ..self }
    }
}

/// A cache breakpoint that the host set.
#[derive(Clone, Copy, Debug)]
pub struct Breakpoint {
    /// The member to remove to drop it.
    pub member: Span,
    /// Its value.
    pub value: Span,
}

impl From<Member<'_>> for Breakpoint {
    fn from(member: Member) -> Self {
        Self { member: member.span, value: member.value.span() }
    }
}

/// A kind of cache breakpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// In Anthropic's form, with the default life of five minutes.
    Minutes,
    /// In Anthropic's form, with a life of an hour.
    Hour,
    /// In OpenAI's form.
    Explicit,
}

impl Mark {
    /// The kind of a breakpoint that a host set, by its value.
    pub fn of(value: Json) -> Self {
        if value.get("ttl").text() == "1h" { Self::Hour } else { Self::Minutes }
    }
}

/// One item of a request's history.
#[derive(Clone, Debug)]
pub struct Message {
    /// Whose it is.
    pub role: Role,
    /// Its parts, in order.
    pub parts: Vec<Part>,
    /// Its cache breakpoints.
    pub breakpoints: Vec<Breakpoint>,
    /// It carries protocol state, such as loaded tools, so a fold must carry it across.
    pub stateful: bool,
    /// It starts a server tool that a later message ends, so no cut and no text of ours may follow it.
    pub pending: bool,
}

impl Message {
    /// A message that carries no state.
    pub fn new(role: Role, parts: Vec<Part>) -> Self {
        Self { role, parts, breakpoints: Vec::new(), stateful: false, pending: false }
    }

    /// The parts of one kind.
    pub fn of(&self, kind: Kind) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(move |part| part.kind == kind)
    }

    /// Whether it has a part of this kind.
    pub fn has(&self, kind: Kind) -> bool {
        self.of(kind).next().is_some()
    }

    /// Whether the user says something in it.
    pub fn is_speech(&self) -> bool {
        self.role == Role::User && self.has(Kind::Text)
    }

    /// The estimate of its tokens.
    pub fn tokens(&self) -> Estimate {
        self.parts.iter().map(|part| part.tokens).sum()
    }
}

/// A message together with its bytes.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// The message as it was written.
    pub bytes: &'a [u8],
    /// What it holds.
    pub message: &'a Message,
}

impl<'a> Entry<'a> {
    /// The value at a span of the message.
    pub fn at(self, span: Span) -> Json<'a> {
        Json::valid(self.bytes).at(span)
    }

    /// The text of one of its parts; for a call, the arguments as they were written.
    pub fn text(self, part: &Part) -> Cow<'a, str> {
        let read = |span: &Span| match self.at(*span) {
            value if part.kind == Kind::Call => value.text_or_raw(),
            value => value.plain(),
        };
        match &part.texts[..] {
            [one] => read(one),
            many => many.iter().map(read).collect::<Vec<_>>().join(if self.is_model() { "" } else { "\n" }).into(),
        }
    }

    /// The texts of its parts of one kind.
    pub fn texts(self, kind: Kind) -> impl Iterator<Item = Cow<'a, str>> {
        self.message.of(kind).map(move |part| self.text(part))
    }

    /// Whether it is the model's.
    pub fn is_model(self) -> bool {
        self.message.role == Role::Model
    }
}

/// A message that owns its bytes.
#[derive(Clone, Debug)]
pub struct OwnedEntry {
    /// The message as it was written.
    pub bytes: Vec<u8>,
    /// What it holds.
    pub message: Message,
}

impl OwnedEntry {
    /// Reads one message.
    pub fn read(format: &dyn MessageFormat, bytes: impl Into<Vec<u8>>) -> Option<Self> {
        let bytes = bytes.into();
        Some(Self { message: format.message(Json::parse(&bytes)?)?, bytes })
    }

    /// The message, borrowed.
    pub fn entry(&self) -> Entry<'_> {
        Entry { bytes: &self.bytes, message: &self.message }
    }
}

/// The shapes of one wire format: all that the core needs to read a history and to write a view of it.
pub trait MessageFormat: Send + Sync {
    /// The name under which messages of this format are stored.
    fn name(&self) -> &'static str;

    /// Reads one item of the history, or gives `None` if its shape is unknown.
    fn message(&self, json: Json) -> Option<Message>;

    /// A user message with this text, and with a cache breakpoint.
    fn user_message(&self, text: &str, mark: Option<Mark>) -> String;

    /// A system entry with this text, if the format allows one in the midst of a history.
    fn system_message(&self, _text: &str) -> Option<String> {
        None
    }

    /// A part with this text, to stand where an image stood.
    fn text_part(&self, text: &str) -> String;

    /// The result of one call of our tools. `id` is empty where the model gave none.
    fn result(&self, id: &str, name: &str, text: &str) -> String;

    /// What goes around the results of one reply, if they share a message. Else each result is a message.
    fn around_results(&self) -> Option<(&'static str, &'static str)>;

    /// The edit that a message of the model's needs once the reasoning message before it is gone.
    fn untie(&self, _message: Json) -> Option<Splice> {
        None
    }

    /// Whether a message has one field for all its thinking, so that joined rounds lose its order among their text.
    fn gathers_thinking(&self) -> bool {
        false
    }

    /// A message of ours with a cache breakpoint at its end, if the format has those.
    fn marked(&self, _message: Json, _mark: Mark) -> Option<String> {
        None
    }

    /// What replaces the last message of a view so that a nudge follows it legally: one message or more.
    fn append(&self, last: Json, nudge: LastWords) -> String {
        format!("{},{}", last.raw(), nudge.message(self))
    }
}

/// A nudge, and the form in which it follows a view.
#[derive(Clone, Copy)]
pub struct LastWords<'a> {
    /// What it says.
    pub text: &'a str,
    /// It is a system entry, where the format has those.
    pub as_system: bool,
    /// It asks for little thinking, where the format can do so and keep the cache.
    pub lowers_effort: bool,
}

impl LastWords<'_> {
    /// The text as a message of its own.
    pub fn message<F: MessageFormat + ?Sized>(self, format: &F) -> String {
        let entry = format.system_message(self.text).filter(|_| self.as_system);
        entry.unwrap_or_else(|| format.user_message(self.text, None))
    }
}

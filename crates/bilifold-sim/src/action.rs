//! What a script tells the provider to do with a request.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use tokio::sync::watch;

use crate::{Part, Refusal};

/// A place in a reply where something can happen. In a reply that is not streamed, each means halfway.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Point {
    /// After the opening events, before any output.
    Opened,
    /// After the first piece of text; or of other output, if the reply has no text.
    #[default]
    FirstOutput,
    /// After all output, before the closing events.
    BeforeClose,
}

#[derive(Clone, Debug)]
pub(crate) enum Failure {
    Shaped(Refusal),
    Raw { status: u16, body: String },
}

#[derive(Clone, Debug)]
pub(crate) enum Ending {
    Die,
    Cut,
    Error(Refusal),
}

/// The model's reply or failure, and how it is delivered.
///
/// ```
/// # use bilifold_sim::Action;
/// # use serde_json::json;
/// Action::text("Let me look.").and_call("read", json!({"path": "a.rs"})).thinking("Start with a.rs.");
/// Action::text("Half a sent").die();
/// Action::error(429, "Slow down").header("retry-after", "3");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Action {
    pub(crate) parts: Vec<Part>,
    pub(crate) failure: Option<Failure>,
    pub(crate) stop: Option<String>,
    pub(crate) fields: Map<String, Value>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) delay: Duration,
    pub(crate) after: Option<Gate>,
    pub(crate) point: Point,
    pub(crate) inserted: String,
    pub(crate) pause: Option<Gate>,
    pub(crate) ending: Option<Ending>,
    pub(crate) chunk: Option<usize>,
}

impl Action {
    /// Replies with these parts.
    pub fn reply(parts: impl IntoIterator<Item = Part>) -> Self {
        Self { parts: parts.into_iter().collect(), ..Self::default() }
    }

    /// Replies with text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::reply([Part::text(text)])
    }

    /// Replies with a tool call.
    pub fn call(name: &str, arguments: Value) -> Self {
        Self::reply([Part::call(name, arguments)])
    }

    /// Fails with this status, and this message in the format's error shape.
    pub fn error(status: u16, message: impl Into<String>) -> Self {
        Self { failure: Some(Failure::Shaped(Refusal::new(status, message))), ..Self::default() }
    }

    /// Answers with exactly this status and body.
    pub fn http(status: u16, body: impl Into<String>) -> Self {
        Self { failure: Some(Failure::Raw { status, body: body.into() }), ..Self::default() }
    }

    /// Adds a part at the end of the reply.
    pub fn and(mut self, part: Part) -> Self {
        self.parts.push(part);
        self
    }

    /// Adds a tool call at the end of the reply.
    pub fn and_call(self, name: &str, arguments: Value) -> Self {
        self.and(Part::call(name, arguments))
    }

    /// Opens the reply with reasoning. Chat leaves it out, unless the profile has `reasoning_content`.
    pub fn thinking(mut self, text: impl Into<String>) -> Self {
        self.parts.insert(0, Part::thinking(text));
        self
    }

    /// Gives this stop reason, in the format's own words. In Responses it makes the reply incomplete.
    pub fn stop(self, reason: &str) -> Self {
        Self { stop: Some(reason.into()), ..self }
    }

    /// Sets a top-level field of the reply, whether or not the format knows it.
    pub fn field(mut self, name: &str, value: Value) -> Self {
        self.fields.insert(name.into(), value);
        self
    }

    /// Adds a response header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends nothing, not even headers, for this long.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Sends nothing, not even headers, until `gate` opens.
    pub fn after(self, gate: &Gate) -> Self {
        Self { after: Some(gate.clone()), ..self }
    }

    /// Sends the body in pieces of this many bytes.
    pub fn chunks(self, bytes: usize) -> Self {
        Self { chunk: Some(bytes.max(1)), ..self }
    }

    /// Chooses the point at which the five methods below take effect.
    pub fn at(self, point: Point) -> Self {
        Self { point, ..self }
    }

    /// Puts these bytes into the stream at the point: a comment, say, or an unknown event.
    pub fn insert(self, frames: &str) -> Self {
        Self { inserted: frames.into(), ..self }
    }

    /// Stalls at the point until `gate` opens.
    pub fn pause(self, gate: &Gate) -> Self {
        Self { pause: Some(gate.clone()), ..self }
    }

    /// Breaks the connection at the point.
    pub fn die(self) -> Self {
        Self { ending: Some(Ending::Die), ..self }
    }

    /// Ends the body at the point, cleanly as far as HTTP can tell.
    pub fn cut(self) -> Self {
        Self { ending: Some(Ending::Cut), ..self }
    }

    /// Ends the stream at the point with an error event. A reply that is not streamed fails with `status`.
    pub fn fail(self, status: u16, message: impl Into<String>) -> Self {
        Self { ending: Some(Ending::Error(Refusal::new(status, message))), ..self }
    }
}

#[derive(Debug, Default)]
struct GateState {
    open: bool,
    reached: bool,
    abandoned: bool,
}

/// A signal that holds a reply until a test lets it go. Clones are the same gate.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<watch::Sender<GateState>>);

impl Gate {
    /// A closed gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets every reply through, now and later.
    pub fn open(&self) {
        self.0.send_modify(|state| state.open = true);
    }

    /// Waits until a reply has come to the gate.
    pub async fn reached(&self) {
        self.until(|state| state.reached).await;
    }

    /// Waits until a caller has hung up on a reply that the gate was holding.
    pub async fn abandoned(&self) {
        self.until(|state| state.abandoned).await;
    }

    /// Holds a reply. The server drops this future when the caller hangs up.
    pub(crate) async fn pass(&self) {
        struct Waiting<'a>(&'a Gate);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.0.send_modify(|state| state.abandoned |= !state.open);
            }
        }
        self.0.send_modify(|state| state.reached = true);
        let _waiting = Waiting(self);
        self.until(|state| state.open).await;
    }

    async fn until(&self, condition: fn(&GateState) -> bool) {
        // It fails only without a sender, and `self` is one.
        let _ = self.0.subscribe().wait_for(condition).await;
    }
}

//! What a wire format must map.

use bilifold_core::cost::Usage;
use bilifold_core::history::{History, MessageFormat};
use bilifold_core::json::{Json, Member, Splice, quote, splice};

use crate::sse::Frame;

/// What a request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// A reply of the model's.
    Reply,
    /// Something else made from the history, such as a token count. It gets the view, and its answer passes as it is.
    Other,
}

/// A request that holds only the newest messages, because the provider keeps the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fragment {
    /// Answering 400 with this body makes the client send the whole history.
    Refuse(String),
    /// It follows the reply with this id.
    After(String),
    /// Only the provider can know the history.
    Opaque,
}

/// What the rest of a request says.
#[derive(Default)]
pub struct Facts<'a> {
    /// The model's name.
    pub model: String,
    /// Whether the reply is to be streamed.
    pub stream: bool,
    /// The most output tokens asked for.
    pub max_output: Option<u64>,
    /// The system prompt and tools, as far as the model reads them.
    pub prompt: Vec<Json<'a>>,
    /// The values of the cache breakpoints outside the history.
    pub breakpoints: Vec<Json<'a>>,
    /// The names of the tools that the host runs.
    pub tools: Vec<String>,
    /// The host decides which tool is called, or that none is, so a nudge could not be answered.
    pub dictates_tool: bool,
    /// It holds a token that is good only for the very request that the provider has seen before.
    pub resumes: bool,
    /// It asks for more than the least thinking.
    pub thinks: bool,
    /// The format itself says that this is no turn of the conversation.
    pub is_side: bool,
    /// The provider stores the reply, so the next request may be a [`Fragment::After`] it.
    pub is_stored: bool,
}

/// What the model said in one round.
#[derive(Debug, Default)]
pub struct ModelReply {
    /// Its messages, as items of a history.
    pub messages: Vec<String>,
    /// By call id, arguments that were not valid JSON. In `messages` they are wrapped, so that the provider takes them.
    pub unparsed: Vec<(String, String)>,
    /// What the provider reported.
    pub usage: Option<Usage>,
    /// The reply ended because the window was full.
    pub hit_window: bool,
    /// It stopped at a limit before any output, as some servers' replies do when the window is full.
    pub is_blank_at_limit: bool,
    /// The reply ended as the model chose, not at a limit or a filter.
    pub ended_freely: bool,
    /// The server is one that drops old messages in silence when a request is too long.
    pub may_truncate: bool,
    /// The id that the host knows the reply by, where a later request can refer to it.
    pub id: Option<String>,
    /// Those of `messages` that the host does not keep, besides the calls of our tools.
    pub withheld: Vec<String>,
}

/// Why a round gave no reply.
#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    /// The provider reported an error with status 200. This is its JSON.
    Error(String),
    /// The reply ended before it was complete.
    Cut,
}

/// Makes the streams of several rounds into one, without the calls of our tools.
///
/// For each round call [`frame`](Self::frame) until [`is_complete`](Self::is_complete) or the end of the stream, then
/// [`said`](Self::said), then [`next_round`](Self::next_round) or [`close`](Self::close). A single round with no call
/// of ours comes out as the very bytes that went in.
pub trait Joiner: Send {
    /// Takes in that the host keeps an item only once it is finished, and does not mind one that never is.
    fn allow_unfinished(&mut self) {}

    /// Takes one frame, and appends to `out` what the host should get now. Closing frames are held back.
    fn frame(&mut self, frame: &Frame, out: &mut Vec<u8>) -> Result<(), Failure>;

    /// Takes in that the stream has ended in good order, as far as HTTP can tell, without its last frame.
    fn end(&mut self, _out: &mut Vec<u8>) {}

    /// Whether the round's last frame has come.
    fn is_complete(&self) -> bool;

    /// Whether the host has been sent any of this round's output, so that the round cannot be tried again.
    fn has_shown(&self) -> bool;

    /// What the round came to.
    fn said(&mut self) -> Result<ModelReply, Failure>;

    /// Forgets the round's closing frames and gets ready for another round.
    fn next_round(&mut self, out: &mut Vec<u8>);

    /// Ends the host's stream with the round's closing frames.
    fn close(&mut self, out: &mut Vec<u8>);
}

/// One model API.
pub trait Format: MessageFormat {
    /// What a path asks for, if it is one of this format's.
    fn endpoint(&self, path: &str) -> Option<Endpoint>;

    /// The key of the history.
    fn history_key(&self) -> &'static str;

    /// Keys under which a service wraps the whole request.
    fn wrappers(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether a request holds only a part of its history. `body` may lack the history itself.
    fn fragment(&self, _body: Json) -> Option<Fragment> {
        None
    }

    /// Reads the rest of a request, or gives `None` if it asks for what we cannot join, such as several replies.
    fn facts<'a>(&self, url: &str, body: Json<'a>, history: History<'a>) -> Option<Facts<'a>>;

    /// The edits that add our tools: those to the request, and those to the first message. `like_hosts` makes them
    /// as strict as the host's are.
    fn add_tools(&self, body: Json, history: History, like_hosts: bool) -> (Vec<Splice>, Vec<Splice>);

    /// The edits that give the breakpoints on the tools and the system prompt an hour's life.
    fn lengthen_cache(&self, _body: Json) -> Vec<Splice> {
        Vec::new()
    }

    /// The edit that keeps the model from calling any tool.
    fn forbid_tools(&self, body: Json) -> Splice;

    /// The edits for a request that the host did not ask for: no token that is good only once, and no priority tier.
    fn make_own(&self, body: Json) -> Vec<Splice> {
        without_priority(body.member("service_tier"))
    }

    /// The header that a nudge needs to lower the effort, with the value to add to its list.
    fn effort_header(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// Two neighbouring messages as one, if the second is the user's and a strict chat template would refuse them apart.
    fn join(&self, first: Json, second: Json) -> Option<String>;

    /// A joiner for one streamed reply.
    fn joiner(&self) -> Box<dyn Joiner>;

    /// Reads a reply that was not streamed.
    fn read_whole(&self, body: Json) -> Result<ModelReply, Failure>;

    /// The one reply that the host gets for these rounds, without the calls of our tools.
    fn join_whole(&self, earlier: &[Json], last: Json) -> String;

    /// An error of ours, in the provider's shape.
    fn error_body(&self, status: u16, message: &str) -> String;

    /// An error body as the frame that ends a stream.
    fn error_frame(&self, body: Json) -> String;

    /// Bytes that keep a stream alive and mean nothing. `needs_event` says that the host does not count a comment.
    fn keep_alive(&self, _needs_event: bool) -> &'static str {
        ": keep-alive\n\n"
    }

    /// A request whose history is `earlier` and then its own new messages. `None` if the format has no fragments.
    fn make_whole(&self, _body: Json, _earlier: &[Vec<u8>]) -> Option<String> {
        None
    }
}

/// The arguments of the call `id` as the text of a JSON object, unless `written` is a string that holds one already.
/// What is no object is noted in `unparsed` and wrapped.
pub(crate) fn valid_arguments(id: Json, written: Json, unparsed: &mut Vec<(String, String)>) -> Option<String> {
    let text = written.text_or_raw();
    if !written.exists() || text.trim().is_empty() {
        return Some("{}".into());
    } else if Json::parse(text.as_bytes()).is_some_and(Json::is_object) {
        return (!written.is_string()).then(|| text.into());
    }
    let wrapped = format!("{{\"unparsed\":{}}}", quote(&text));
    unparsed.push((id.text().into(), text.into()));
    Some(wrapped)
}

/// A reply whose list under `key` holds the items of all these replies, without the calls of our tools.
pub(crate) fn join_lists(earlier: &[Json], last: Json, key: &str, is_hidden: impl Fn(Json) -> bool) -> String {
    let items = earlier.iter().chain([&last]).flat_map(|reply| reply.get(key).items());
    splice::edit(last, &[Splice::set(last, key, &array(items.filter(|&item| !is_hidden(item)).map(Json::raw)))])
}

/// The edit that takes away a request's tier if that is a dearer one.
pub(crate) fn without_priority(tier: Option<Member>) -> Vec<Splice> {
    let is_dearer = |tier: &Member| matches!(&*tier.value.text().to_lowercase(), "priority" | "fast" | "ultrafast");
    Vec::from_iter(tier.filter(is_dearer).map(|tier| Splice::remove(tier.span)))
}

/// Whether an effort, by its name, is more than the least.
pub(crate) fn is_effortful(effort: Json) -> bool {
    !matches!(&*effort.text(), "none" | "minimal" | "low")
}

/// Whether a `tool_choice` of either OpenAI format keeps the model from picking a tool of ours.
pub(crate) fn openai_dictates(choice: Json) -> bool {
    choice.exists() && !matches!(&*choice.text(), "auto" | "required")
}

/// Items as a JSON array.
pub(crate) fn array<S: AsRef<str>>(items: impl IntoIterator<Item = S>) -> String {
    let mut array = String::from("[");
    for item in items {
        array.extend([if array.len() > 1 { "," } else { "" }, item.as_ref()]);
    }
    array + "]"
}

/// The error body that both OpenAI formats use.
pub(crate) fn openai_error(status: u16, message: &str) -> String {
    let kind = if status < 500 { "invalid_request_error" } else { "server_error" };
    format!(r#"{{"error":{{"message":{},"type":"{kind}","param":null,"code":null}}}}"#, quote(message))
}

/// Usage where the input count includes what the cache read and wrote.
pub(crate) fn inclusive_usage(input: Json, read: Json, written: Json, output: u64) -> Option<Usage> {
    let (read, written) = (read.number().unwrap_or(0), written.number().unwrap_or(0));
    Some(Usage { plain: input.number()?.saturating_sub(read).saturating_sub(written), read, written, output })
}

//! What a host says about a request: whose it is, and whether it is a turn of the conversation.

use axum::http::HeaderMap;
use bilifold_core::json::Json;
use bilifold_core::message::Kind;
use bilifold_core::text::one_line;
use bilifold_store::About;
use bilifold_wire::Request;

use crate::Options;

/// The headers that name a conversation, the most exact first, each with the host that sends it.
const SESSION_HEADERS: [(&str, Option<&str>); 7] = [
    ("x-bilifold-session", None),
    ("x-claude-code-session-id", Some("claude")),
    ("x-opencode-session-id", Some("opencode")),
    ("thread-id", Some("codex")),
    ("x-session-id", None),
    ("session_id", None),
    ("session-id", None),
];
const PARENT_HEADERS: [&str; 3] = ["x-bilifold-parent", "x-parent-session-id", "x-codex-parent-thread-id"];
/// How hosts word their own requests about a history, for when no header says so.
const SIDE_WORDINGS: [&str; 2] =
    ["CRITICAL: Respond with TEXT ONLY", "You are performing a CONTEXT CHECKPOINT COMPACTION"];

fn text(headers: &HeaderMap, name: &str) -> Option<String> {
    Some(one_line(&String::from_utf8_lossy(headers.get(name)?.as_bytes()), 200)).filter(|text| !text.is_empty())
}

/// The names in a request's headers. `session` is empty if the host gave none.
pub(crate) fn about(headers: &HeaderMap, options: &Options) -> About {
    let named = SESSION_HEADERS.iter().find_map(|(name, _)| text(headers, name));
    let host = SESSION_HEADERS.iter().find_map(|(name, host)| host.filter(|_| headers.contains_key(*name)));
    let agent = text(headers, "x-claude-code-agent-id");
    let parent = PARENT_HEADERS.iter().find_map(|name| text(headers, name)).or(agent.as_ref().and(named.clone()));
    let directory = headers
        .get("x-bilifold-directory")
        .map(|value| percent_encoding::percent_decode(value.as_bytes()).decode_utf8_lossy().into());
    About {
        named: named.is_some(),
        session: named.unwrap_or_default(),
        agent: agent.unwrap_or_default(),
        parent,
        host: options.host.clone().or(host.map(Into::into)),
        directory: directory.or(options.directory.as_ref().map(|directory| directory.to_string_lossy().into())),
        title: String::new(),
    }
}

/// The project's directory where nobody has named it: as the host tells the model, or else the proxy's own.
pub(crate) fn guess_directory(request: &Request) -> Option<String> {
    let history = request.history();
    let opening = history.preamble().chain((0..history.opening()).flat_map(|depth| history.entries(depth)));
    let mut texts =
        [request.envelope()].into_iter().chain(opening.map(|entry| Json::valid(entry.bytes))).map(Json::plain);
    let told = texts.find_map(|text| {
        let (_, rest) = ["orking directory: ", "<cwd>"].iter().find_map(|label| text.split_once(label))?;
        Some(rest.split(['\n', '<']).next()?.trim().to_owned()).filter(|path| std::path::Path::new(path).is_absolute())
    });
    told.or_else(|| Some(std::env::current_dir().ok()?.to_string_lossy().into()))
}

/// The model's window, if the host has said.
pub(crate) fn window(headers: &HeaderMap) -> Option<u64> {
    text(headers, "x-bilifold-window")?.parse().ok()
}

/// Whether a request is no turn of its conversation: a title, a side question, the host's own compaction.
pub(crate) fn is_side(headers: &HeaderMap, request: &Request) -> bool {
    let codex = Json::valid(headers.get("x-codex-turn-metadata").map_or(b"", |value| value.as_bytes()));
    let history = request.history();
    let newest = history.entries(history.steps().len() - 1).filter(|entry| entry.message.is_speech());
    let mut words = newest.flat_map(|entry| entry.texts(Kind::Text));
    !request.head.has_tools
        || request.is_side
        || request.max_output.is_some_and(|tokens| tokens <= 1)
        || headers.contains_key("x-bilifold-request")
        || matches!(text(headers, "x-claude-code-request-class").as_deref(), Some("compaction" | "auxiliary"))
        || matches!(&*codex.get("request_kind").text(), "compaction" | "prewarm")
        || codex.get("thread_source").text() == "thread_title"
        || words.any(|words| SIDE_WORDINGS.iter().any(|wording| words.trim_start().starts_with(wording)))
}

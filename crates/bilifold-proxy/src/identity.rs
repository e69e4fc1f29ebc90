//! What a host says about a request: whose it is, and whether it is a turn of the conversation.

use axum::http::HeaderMap;
use bilifold_core::history::Kind;
use bilifold_core::hosts::{self, Names};
use bilifold_core::json::Json;
use bilifold_core::text::one_line;
use bilifold_store::About;
use bilifold_wire::Request;

use crate::Options;
use crate::peer::Caller;

fn text(headers: &HeaderMap, name: &str) -> Option<String> {
    Some(one_line(&String::from_utf8_lossy(headers.get(name)?.as_bytes()), 200)).filter(|text| !text.is_empty())
}

/// The names in a request's headers. `session` is empty if the host gave none.
pub(crate) fn about(headers: &HeaderMap, caller: Caller, options: &Options) -> About {
    let names = Names::read(&|name| text(headers, name));
    let directory = headers
        .get("x-bilifold-directory")
        .map(|value| percent_encoding::percent_decode(value.as_bytes()).decode_utf8_lossy().into());
    About {
        named: names.session.is_some(),
        session: names.session.map(|id| caller.own(&id)).unwrap_or_default(),
        agent: names.agent.unwrap_or_default(),
        parent: names.parent.map(|id| caller.own(&id)),
        host: options.host.clone().or(names.host.map(Into::into)),
        directory: directory.or(options.directory.as_ref().map(|directory| directory.to_string_lossy().into())),
        title: String::new(),
    }
}

/// The project's directory where nobody has named it: as the host tells the model.
pub(crate) fn guess_directory(request: &Request) -> Option<String> {
    let history = request.history();
    let opening = history.preamble().chain((0..history.opening()).flat_map(|depth| history.entries(depth)));
    let mut texts =
        [request.envelope()].into_iter().chain(opening.map(|entry| Json::valid(entry.bytes))).map(Json::plain);
    texts.find_map(|text| {
        hosts::directory_in(&text).filter(|path| std::path::Path::new(path).is_absolute()).map(Into::into)
    })
}

/// The model's window, if the host has said.
pub(crate) fn window(headers: &HeaderMap) -> Option<u64> {
    text(headers, "x-bilifold-window")?.parse().ok()
}

/// Whether a request is no part of its conversation: a title, a side question, the host's own compaction.
pub(crate) fn is_side(headers: &HeaderMap, request: &Request) -> bool {
    let history = request.history();
    let newest = history.entries(history.steps().len() - 1).filter(|entry| entry.message.is_speech());
    let mut words = newest.flat_map(|entry| entry.texts(Kind::Text));
    (!request.prompt.has_tools && !is_chat(request))
        || request.is_side
        || request.prompt.max_output.is_some_and(|tokens| tokens <= 1)
        || hosts::marks_side_request(&|name| Some(String::from_utf8_lossy(headers.get(name)?.as_bytes()).into()))
        || words.any(|words| hosts::opens_side_request(&words))
}

/// Whether a request without tools reads as a conversation: the model has spoken in it, and is to answer in prose.
///
/// Titles and safety checks are one question, and routers ask for JSON. A first message passes as one of those, and is
/// stored with the second.
fn is_chat(request: &Request) -> bool {
    let history = request.history();
    history.steps().len() > history.opening()
        && !history.is_paused()
        && !bilifold_wire::asks_for_json(request.envelope())
}

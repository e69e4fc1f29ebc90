//! What hosts say about a request: whose it is, and whether it belongs to the conversation.

use super::host::{Compaction, Headers};
use super::known::{HOSTS, opens};

/// Headers that name a conversation without showing which host it is.
const COMMON_SESSION_HEADERS: [&str; 3] = ["x-session-id", "session_id", "session-id"];

/// The names in a request's headers.
pub struct Names {
    /// The host's name.
    pub host: Option<&'static str>,
    /// The conversation's id.
    pub session: Option<String>,
    /// The id of a sub-agent that shares its parent's `session`.
    pub agent: Option<String>,
    /// The `session` of a sub-agent's parent.
    pub parent: Option<String>,
}

impl Names {
    /// Reads them. Bilifold's own headers come first, then a known host's.
    pub fn read(header: Headers) -> Self {
        let (host, known) = HOSTS.iter().find_map(|host| Some((host.name, header(host.session_header?)?))).unzip();
        let common = || COMMON_SESSION_HEADERS.into_iter().find_map(header);
        let session = header("x-bilifold-session").or(known).or_else(common);
        let agent = HOSTS.iter().find_map(|host| header(host.agent_header?));
        let parent = header("x-bilifold-parent").or_else(|| HOSTS.iter().find_map(|host| header(host.parent_header?)));
        Self { host, parent: parent.or(agent.as_ref().and(session.clone())), session, agent }
    }
}

/// Whether the headers say that a request is no part of its conversation: a title, a side question, a compaction.
pub fn marks_side_request(header: Headers) -> bool {
    header("x-bilifold-request").is_some() || HOSTS.iter().any(|host| (host.marks_side_request)(header))
}

/// Whether a request that ends with this message is such a request, for when no header says so.
pub fn opens_side_request(text: &str) -> bool {
    opens(text, |host| host.side_request_openings)
}

/// The project's directory, if this text tells it to the model.
pub fn directory_in(text: &str) -> Option<&str> {
    let (_, rest) = HOSTS.iter().find_map(|host| text.split_once(host.directory_label?))?;
    Some(rest.split(['\n', '<']).next()?.trim())
}

/// Whether a part of the system prompt is one that changes often, and that the model never reads.
pub fn is_unread_prompt(text: &str) -> bool {
    HOSTS.iter().filter_map(|host| host.unread_prompt_opening).any(|opening| text.starts_with(opening))
}

/// Whether a line of an opening starts a host's summary of its own history.
pub(crate) fn starts_compaction(line: &str, has_reply: bool) -> bool {
    HOSTS.iter().any(|host| match host.compaction {
        Some(Compaction::Line(opening)) => line.starts_with(opening),
        Some(Compaction::LineBeforeReply(opening)) => has_reply && line.starts_with(opening),
        _ => false,
    })
}

/// Whether an opening is the question whose answer is a host's summary of its own history.
pub(crate) fn asks_for_recap(words: &str) -> bool {
    HOSTS.iter().any(|host| matches!(host.compaction, Some(Compaction::Question(question)) if question == words))
}

/// Whether the first text of a history is one that its host writes anew on a resume.
pub fn is_renewed_opening(text: &str) -> bool {
    HOSTS.iter().filter_map(|host| host.renewed_opening).any(|opening| text.trim_start().starts_with(opening))
}

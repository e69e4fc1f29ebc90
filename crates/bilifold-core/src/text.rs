//! Putting other people's text inside our own.

use std::borrow::Cow;

/// The start of a text on one line, within about `limit` bytes.
pub fn one_line(text: &str, limit: usize) -> String {
    let mut line = String::new();
    for word in text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()) {
        if !line.is_empty() {
            line.push(' ');
        }
        let room = limit.saturating_sub(line.len());
        line.push_str(&word[..word.floor_char_boundary(room)]);
        if word.len() > room {
            line.push('…');
            break;
        }
    }
    line
}

/// The text if it has at most `limit` bytes. Else its head and tail, around a note that ends in `way_back`.
pub fn head_and_tail<'a>(text: &'a str, limit: usize, way_back: &str) -> Cow<'a, str> {
    if text.len() <= limit {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(limit * 2 / 3)];
    let tail = &text[text.ceil_char_boundary(text.len() - limit / 3)..];
    let omitted = text.len() - head.len() - tail.len();
    format!("{head}\n{OMISSION}{omitted} bytes here{way_back}]\n{tail}").into()
}

/// How the note in a shortened text starts.
pub const OMISSION: &str = "[Bilifold left out ";

/// Text inside a tag that it cannot close. The text is never changed: the tag's name is, if the text holds it.
pub fn fenced(name: &str, attributes: &str, text: &str) -> String {
    // A reader takes a tag in another case, or with a space in it, for the same tag.
    let longest = memchr::memmem::find_iter(text.as_bytes(), "</").filter_map(|at| {
        let (other, rest) = text[at + 2..].trim_start().split_at_checked(name.len())?;
        other.eq_ignore_ascii_case(name).then(|| rest.len() - rest.trim_start_matches('_').len() + 1)
    });
    let name = format!("{name}{}", "_".repeat(longest.max().unwrap_or(0)));
    let space = if attributes.is_empty() { "" } else { " " };
    format!("<{name}{space}{attributes}>\n{text}\n</{name}>")
}

/// Text that is safe between the quotes of a tag's attribute.
pub fn attribute(text: &str) -> String {
    one_line(text, 300).replace(['"', '<', '>'], "'")
}

const REMINDER: (&str, &str) = ("<system-reminder>", "</system-reminder>");

/// What the user typed: a user message's text without the reminders that the host put around it.
pub fn typed(text: &str) -> &str {
    let mut text = text.trim();
    while let Some((_, rest)) = text.strip_prefix(REMINDER.0).and_then(|rest| rest.split_once(REMINDER.1)) {
        text = rest.trim_start();
    }
    while let Some((rest, _)) = text.strip_suffix(REMINDER.1).and_then(|rest| rest.rsplit_once(REMINDER.0)) {
        text = rest.trim_end();
    }
    text
}

/// Whether a host wrote this text under the user's name: project rules, a skill, a notice or its own summary.
pub fn is_from_host(text: &str) -> bool {
    const OPENINGS: [&str; 14] = [
        "# AGENTS.md instructions",
        "<environment_context>",
        "<local-command-",
        "<skill>",
        "<state_snapshot>",
        "<subagent_notification>",
        "<task-notification>",
        "<turn_aborted>",
        "<user_instructions>",
        "Another language model started to solve this problem",
        "Base directory for this skill",
        "Continue if you have next steps, or stop and ask",
        "The conversation history before this point was compacted",
        "This session is being continued from",
    ];
    OPENINGS.iter().any(|opening| text.trim_start().starts_with(opening))
}

//! The contents of Gemini.

use std::collections::BTreeSet;

use bilifold_core::history::{Insertion, Kind, LastWords, Mark, Media, Message, MessageFormat, Part, Role};
use bilifold_core::ids::Hasher;
use bilifold_core::json::{Json, Splice, quote, splice};

use super::{Gemini, field};
use crate::content::is_blank;
use crate::format::array;
use crate::media;

const TEXT_PART: &str = r#"{"text":""#;

impl MessageFormat for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn message(&self, json: Json) -> Option<Message> {
        let [role, items] = json.fields(["role", "parts"]);
        let role = match &*role.text() {
            "user" | "function" | "" if items.is_array() => Role::User,
            "model" => Role::Model,
            _ => return None,
        };
        let mut parts: Vec<Part> = Vec::new();
        for item in items.items() {
            add(&mut parts, role, part(role, item));
        }
        // A signature can come on an empty text, which is then no speech.
        let is_silent = |part: &Part| part.kind == Kind::Text && part.texts.iter().all(|&span| is_blank(json.at(span)));
        parts.retain(|part| role != Role::Model || !is_silent(part));
        Some(Message::new(role, parts))
    }

    fn user_message(&self, text: &str, _: Option<Mark>) -> String {
        format!(r#"{{"role":"user","parts":[{}]}}"#, self.text_part(text))
    }

    fn text_part(&self, text: &str) -> String {
        format!(r#"{{"text":{}}}"#, quote(text))
    }

    fn result(&self, id: &str, name: &str, text: &str) -> String {
        let id = if id.is_empty() { String::new() } else { format!(r#""id":{},"#, quote(id)) };
        format!(r#"{{"functionResponse":{{{id}"name":{},"response":{{"output":{}}}}}}}"#, quote(name), quote(text))
    }

    fn around_results(&self) -> Option<(&'static str, &'static str)> {
        Some((r#"{"role":"user","parts":["#, "]}"))
    }

    /// Text after function responses is refused, so there it goes before them.
    fn append(&self, last: Json, nudge: LastWords) -> String {
        match last.get("parts").items().find(|&part| is_response(part)) {
            Some(first) => splice::edit(last, &[Splice::insert(first.span().start, self.text_part(nudge.text) + ",")]),
            None => format!("{},{}", last.raw(), nudge.message(self)),
        }
    }
}

fn is_response(part: Json) -> bool {
    field(part, "functionResponse").exists()
}

/// Two turns of the user's side as one. Here too, text goes before function responses.
pub(super) fn join(first: Json, second: Json) -> Option<String> {
    let mut turns = [first, second];
    if turns.iter().any(|turn| turn.get("role").text() == "model") {
        return None;
    }
    turns.sort_by_key(|turn| turn.get("parts").items().any(is_response));
    let parts = array(turns.iter().flat_map(|turn| turn.get("parts").items()).map(Json::raw));
    Some(splice::edit(first, &[Splice::set(first, "parts", &parts)]))
}

/// Adds a part to those of a message, or to the last of them.
fn add(parts: &mut Vec<Part>, role: Role, part: Part) {
    let Some(last) = parts.last_mut().filter(|_| part.kind == Kind::Text) else { return parts.push(part) };
    if role == Role::Model && last.kind == Kind::Text {
        // Hosts join a reply's chunks of text, or do not, so here they always count as one part.
        last.texts.extend(part.texts);
    } else if last.kind == Kind::Result && !part.media.is_empty() {
        // A file that a tool read follows its response, where no text may stand: neither a tag nor a note.
        last.media.extend(part.media.into_iter().map(|media| Media { note: last.insertion, ..media }));
    } else {
        return parts.push(part);
    }
    (last.tokens, last.fingerprint) = (last.tokens + part.tokens, last.fingerprint.then(part.fingerprint));
}

fn part(role: Role, item: Json) -> Part {
    let [text, thought] = item.fields(["text", "thought"]);
    if text.is_string() && thought.is_true() {
        return Part::thinking(item, &[text], Json::ABSENT);
    } else if text.is_string() {
        return Part::text(role, item, text).with_insertion(Insertion::inside(text));
    }
    match [field(item, "functionCall"), field(item, "functionResponse"), file(item)] {
        [function, ..] if function.is_object() => call(item, function),
        [_, function, _] if function.is_object() => result(item, function),
        [.., data] if data.exists() && role == Role::User => {
            media::attachment(item, data).with_insertion(Some(Insertion::before(item, TEXT_PART)))
        }
        _ => Part::other(item),
    }
}

/// The data or the link of a part that holds a file.
fn file(item: Json) -> Json {
    let data = field(item, "inlineData").get("data");
    if data.exists() { data } else { field(field(item, "fileData"), "fileUri") }
}

fn call(item: Json, function: Json) -> Part {
    let [id, name, arguments] = function.fields(["id", "name", "args"]);
    // Hosts make up ids where the model gives none, so a call is known by what it asks.
    let strings = arguments.leaves().into_iter().filter(|(_, leaf)| leaf.is_string()).map(|(_, leaf)| leaf.text());
    let mut identity = Hasher::default();
    identity.json(name);
    for string in strings.collect::<BTreeSet<_>>() {
        identity.bytes(&*string);
    }
    let insertion = Insertion { at: function.span().start + 1, before: r#""id":""#, after: "\",", close: None };
    let lacks_id = function.member("id").is_none() && name.exists();
    // Gemini CLI puts the tool's name before an id, and takes it off again for all requests but its compactions.
    let (full_id, prefix) = (id.text(), format!("{}__", name.text()));
    Part {
        identity: identity.finish(),
        insertion: lacks_id.then_some(insertion),
        ..Part::call_known_as(full_id.trim_start_matches(&prefix), item, id, name, arguments)
    }
}

fn result(item: Json, function: Json) -> Part {
    let [id, name, body, attached] = function.fields(["id", "name", "response", "parts"]);
    let mut members = body.members().map(|member| member.value);
    let text = match (members.next(), members.next()) {
        (Some(only), None) if only.is_string() => only,
        _ => body,
    };
    // The longest string is the output, and the others are such things as a status.
    let strings = text.leaves().into_iter().map(|(_, leaf)| leaf).filter(|leaf| leaf.is_string());
    let insertion = strings.max_by_key(|string| string.span().size()).and_then(Insertion::inside);
    // The parts of a response are files, and no text may stand among them.
    let media = attached.items().map(|part| Media { note: insertion, ..media::media(part, file(part)) });
    let part = Part::result(item, id, &[text], media.collect());
    Part { name: name.text().into(), failed: body.get("error").exists(), has_error_flag: true, insertion, ..part }
}

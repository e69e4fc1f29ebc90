//! The contents of Gemini.

use bilifold_core::digest::Hasher;
use bilifold_core::json::{Json, quote};
use bilifold_core::message::{Kind, Message, Part, Role, Shapes, Slot};
use bilifold_core::splice::{self, Splice};

use super::Gemini;
use crate::media;

const TEXT_PART: &str = r#"{"text":""#;

impl Shapes for Gemini {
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
        for part in items.items().map(|item| part(role, item)) {
            // Hosts join a reply's chunks of text, or do not, so here they always count as one part.
            match parts
                .last_mut()
                .filter(|last| role == Role::Model && last.kind == Kind::Text && part.kind == Kind::Text)
            {
                Some(last) => {
                    last.texts.extend(part.texts);
                    (last.tokens, last.digest) = (last.tokens + part.tokens, last.digest.then(part.digest));
                }
                None => parts.push(part),
            }
        }
        Some(Message::new(role, parts))
    }

    fn user_message(&self, text: &str, _: Option<&str>) -> String {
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
    fn append(&self, last: Json, text: &str) -> String {
        match last.get("parts").items().find(|part| part.get("functionResponse").exists()) {
            Some(first) => {
                splice::apply(last.bytes(), &[Splice::insert(first.span().start, self.text_part(text) + ",")])
            }
            None => format!("{},{}", last.raw(), self.user_message(text, None)),
        }
    }
}

fn part(role: Role, item: Json) -> Part {
    let [text, thought, call, response, inline, file] =
        item.fields(["text", "thought", "functionCall", "functionResponse", "inlineData", "fileData"]);
    let own_part = Slot { at: item.span().start, before: TEXT_PART, after: r#""},"#, close: None };
    match () {
        () if call.is_object() => {
            let [id, name, arguments] = call.fields(["id", "name", "args"]);
            // Hosts make up ids where the model gives none, so a call is known by what it asks.
            let mut identity = Hasher::default();
            identity.json(name);
            arguments
                .leaves()
                .iter()
                .filter(|(_, leaf)| leaf.is_string())
                .map(|(_, leaf)| leaf.text())
                .collect::<std::collections::BTreeSet<_>>()
                .iter()
                .for_each(|text| _ = identity.bytes(&**text));
            let slot = Slot { at: call.span().start + 1, before: r#""id":""#, after: "\",", close: None };
            Part {
                identity: identity.finish(),
                slot: (!id.exists()).then_some(slot),
                ..Part::call(item, id, name, arguments)
            }
        }
        () if response.is_object() => result(item, response),
        () if thought.is_true() => Part::thinking(item, text, item.get("")),
        () if text.is_string() => Part::text(role, item, text).with_slot(Slot::inside(text)),
        () if role == Role::User && inline.exists() => {
            media::attachment(item, inline.get("data")).with_slot(Some(own_part))
        }
        () if role == Role::User && file.exists() => {
            media::attachment(item, file.get("fileUri")).with_slot(Some(own_part))
        }
        () => Part::other(item),
    }
}

fn result(item: Json, response: Json) -> Part {
    let [id, name, body, attached] = response.fields(["id", "name", "response", "parts"]);
    let mut members = body.members().map(|member| member.value);
    let text = match (members.next(), members.next()) {
        (Some(only), None) if only.is_string() => only,
        _ => body,
    };
    let slot = text.leaves().into_iter().find_map(|(_, leaf)| Slot::inside(leaf));
    let media = attached
        .items()
        .map(|part| media::media(part, part.any(&["inlineData", "fileData"]).any(&["data", "fileUri"])));
    let part = Part::result(item, id, &[text], media.collect());
    Part { name: name.text().into(), failed: body.get("error").exists(), slot, ..part }
}

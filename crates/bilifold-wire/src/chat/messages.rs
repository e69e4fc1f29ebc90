//! The messages of Chat Completions.

use bilifold_core::json::{Json, quote};
use bilifold_core::message::{Kind, Mark, Message, Part, Role, Shapes, Slot};
use bilifold_core::splice::{self, Splice};

use super::Chat;
use crate::format::array;
use crate::media;

impl Shapes for Chat {
    fn name(&self) -> &'static str {
        "chat"
    }

    fn message(&self, json: Json) -> Option<Message> {
        let [role, content, calls, call_id] = json.fields(["role", "content", "tool_calls", "tool_call_id"]);
        let role_name = role.text();
        let role = match &*role_name {
            "user" | "tool" => Role::User,
            "assistant" => Role::Model,
            "system" | "developer" => Role::System,
            _ => return None,
        };
        let items = || content.items().chain(content.is_string().then_some(content));
        let mut parts: Vec<_> = items().map(|item| part(role, item)).collect();
        if role_name == "tool" {
            let texts: Vec<_> = parts.iter().flat_map(|part| &part.texts).map(|&span| json.at(span)).collect();
            let slot = parts.iter().find_map(|part| part.slot);
            let media = parts.into_iter().flat_map(|part| part.media).collect();
            parts = vec![Part::result(json, call_id, &texts, media).with_slot(slot)];
        }
        let is_reasoning = |key: &[u8]| matches!(key, b"reasoning" | b"reasoning_content" | b"reasoning_details");
        let reasoning =
            json.members().filter(|member| role == Role::Model && is_reasoning(member.key) && member.value.exists());
        parts.splice(
            0..0,
            reasoning.map(|member| Part { span: member.span, ..Part::thinking(json, member.value, Json::valid(b"")) }),
        );
        parts.extend(calls.items().map(|call| {
            let function = call.any(&["function", "custom"]);
            Part::call(call, call.get("id"), function.get("name"), function.any(&["arguments", "input"]))
        }));
        let marks =
            content.items().chain([json]).filter_map(|item| item.member("cache_control")).map(Mark::from).collect();
        Some(Message { marks, ..Message::new(role, parts) })
    }

    /// Gateways to Claude take its breakpoints on parts. A host that sets none gets a plain string, which all take.
    fn user_message(&self, text: &str, mark: Option<&str>) -> String {
        match mark {
            Some(mark) => format!(
                r#"{{"role":"user","content":[{{"type":"text","text":{},"cache_control":{mark}}}]}}"#,
                quote(text)
            ),
            None => format!(r#"{{"role":"user","content":{}}}"#, quote(text)),
        }
    }

    fn text_part(&self, text: &str) -> String {
        format!(r#"{{"type":"text","text":{}}}"#, quote(text))
    }

    fn result(&self, id: &str, _: &str, text: &str) -> String {
        format!(r#"{{"role":"tool","tool_call_id":{},"content":{}}}"#, quote(id), quote(text))
    }

    fn around_results(&self) -> Option<(&'static str, &'static str)> {
        None
    }
}

fn part(role: Role, item: Json) -> Part {
    let [kind, text] = item.fields(["type", "text"]);
    let text = if item.is_string() { item } else { text };
    let slot = Slot { at: item.span().start, before: r#"{"type":"text","text":""#, after: r#""},"#, close: None };
    match &*kind.text() {
        _ if text.is_string() => Part::text(role, item, text).with_slot(Slot::inside(text)),
        kind @ ("image_url" | "file" | "input_audio") => {
            let source = item.get(kind);
            let data = if source.is_string() { source } else { source.any(&["url", "file_data", "data", "file_id"]) };
            media::attachment(item, data).with_slot(Some(slot))
        }
        _ => Part::new(Kind::Other, item, &[item], Vec::new()),
    }
}

/// Joins each user message to a user's or tool's message right before it.
pub(super) fn alternate(history: Json) -> String {
    let mut messages: Vec<String> = Vec::new();
    for message in history.items() {
        let joinable = |last: &&mut String| {
            message.get("role").text() == "user"
                && matches!(&*Json::valid(last.as_bytes()).get("role").text(), "user" | "tool")
        };
        let Some(last) = messages.last_mut().filter(joinable) else {
            messages.push(message.raw().into());
            continue;
        };
        let earlier = Json::valid(last.as_bytes());
        let contents = [earlier.get("content"), message.get("content")];
        let joined = if contents.iter().all(|content| content.is_string()) {
            quote(&contents.map(Json::text).join("\n\n"))
        } else {
            let as_text = |content: Json| content.is_string().then(|| Chat.text_part(&content.text()));
            array(
                contents
                    .into_iter()
                    .flat_map(|content| content.items().map(|item| item.raw().to_owned()).chain(as_text(content))),
            )
        };
        *last = splice::apply(last.as_bytes(), &[Splice::set(earlier, "content", &joined)]);
    }
    array(messages)
}

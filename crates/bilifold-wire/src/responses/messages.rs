//! The input items of OpenAI Responses. Each is a message of its own.

use bilifold_core::json::{Json, quote};
use bilifold_core::message::{Message, Part, Role, Shapes, Slot};

use super::Responses;
use crate::media;

impl Shapes for Responses {
    fn name(&self) -> &'static str {
        "responses"
    }

    fn message(&self, json: Json) -> Option<Message> {
        let [kind, role, call_id] = json.fields(["type", "role", "call_id"]);
        let one = |role, part, stateful| Some(Message { stateful, ..Message::new(role, vec![part]) });
        match &*kind.text() {
            "message" | "" => {
                let role = match &*role.text() {
                    "user" => Role::User,
                    "assistant" => Role::Model,
                    "system" | "developer" => Role::System,
                    _ => return None,
                };
                Some(Message::new(role, parts(role, json.get("content"))))
            }
            // Its content is on the server, so we could neither store nor count it.
            "item_reference" => None,
            "reasoning" => {
                let texts: Vec<_> = json.get("summary").items().map(|item| item.get("text")).collect();
                let part =
                    Part::thinking(json, texts.first().copied().unwrap_or(json.get("")), json.get("encrypted_content"));
                one(Role::Model, Part { texts: texts.iter().map(|text| text.span()).collect(), ..part }, false)
            }
            "additional_tools" | "configuration_update" => one(Role::System, Part::other(json), true),
            "compaction_trigger" => one(Role::System, Part::other(json), false),
            "compaction" => one(Role::User, Part::other(json), true),
            kind if kind.ends_with("_output") && call_id.exists() => {
                one(Role::User, result(json, call_id), kind == "tool_search_output")
            }
            kind if kind.ends_with("_call") && call_id.exists() => {
                let arguments = json.any(&["arguments", "input", "action", "operation"]);
                one(Role::Model, Part::call(json, call_id, json.any(&["name", "type"]), arguments), false)
            }
            "tool_search_output" | "mcp_list_tools" => one(Role::Model, Part::other(json), true),
            kind => one(
                if kind.ends_with("_call") || kind.ends_with("_request") { Role::Model } else { Role::User },
                Part::other(json),
                false,
            ),
        }
    }

    fn user_message(&self, text: &str, _: Option<&str>) -> String {
        format!(r#"{{"type":"message","role":"user","content":[{}]}}"#, self.text_part(text))
    }

    fn text_part(&self, text: &str) -> String {
        format!(r#"{{"type":"input_text","text":{}}}"#, quote(text))
    }

    fn result(&self, id: &str, _: &str, text: &str) -> String {
        format!(r#"{{"type":"function_call_output","call_id":{},"output":{}}}"#, quote(id), quote(text))
    }

    fn around_results(&self) -> Option<(&'static str, &'static str)> {
        None
    }
}

fn parts(role: Role, content: Json) -> Vec<Part> {
    let part = |item: Json| {
        let [kind, text] = item.fields(["type", "text"]);
        let text = if item.is_string() { item } else { text };
        let slot =
            Slot { at: item.span().start, before: r#"{"type":"input_text","text":""#, after: r#""},"#, close: None };
        match &*kind.text() {
            _ if text.is_string() => Part::text(role, item, text).with_slot(Slot::inside(text)),
            "input_image" | "input_file" => {
                media::attachment(item, item.any(&["image_url", "file_data", "file_url", "file_id"]))
                    .with_slot(Some(slot))
            }
            _ => Part::other(item),
        }
    };
    content.items().chain(content.is_string().then_some(content)).map(part).collect()
}

fn result(json: Json, id: Json) -> Part {
    let output = json.any(&["output", "tools"]);
    let parts = parts(Role::Model, output);
    let mut texts: Vec<_> = parts.iter().flat_map(|part| &part.texts).map(|&span| json.at(span)).collect();
    texts.extend(output.is_object().then_some(output));
    let slot = parts.iter().find_map(|part| part.slot);
    Part::result(json, id, &texts, parts.into_iter().flat_map(|part| part.media).collect()).with_slot(slot)
}

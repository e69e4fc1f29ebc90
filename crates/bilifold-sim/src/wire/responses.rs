//! OpenAI Responses.

use serde_json::{Value, json};

use super::chat::{Chat, read_tool_choice, read_usage, write_usage};
use super::sse::{self, Event, Stream, pieces};
use super::{
    Fields, Reply, Shape, Wire, blocks_of, ensure, image_at, list_of, read_role, result_of, role_name, set, str_of,
    url_of, with_extra,
};
use crate::{Kind, Message, Part, Refusal, Role, View};

pub(super) struct Responses;

impl Wire for Responses {
    fn path(&self, _: &View) -> String {
        "/v1/responses".into()
    }

    fn write_request(&self, view: &View, history: &[Message]) -> Value {
        let mut body = json!({"model": view.model, "stream": view.stream, "store": false});
        set(&mut body, "instructions", &view.system.iter().map(|part| part.text.as_str()).collect::<String>());
        if !view.tools.is_empty() {
            let tool = |tool: &Part| {
                json!({
                    "type": "function", "name": tool.name, "description": tool.text, "strict": false,
                    "parameters": {"type": "object"},
                })
            };
            body["tools"] = view.tools.iter().map(tool).collect();
        }
        body["input"] = history.iter().flat_map(|message| write_items(message.role, &message.parts)).collect();
        body
    }

    fn read_request(&self, mut body: Fields) -> Shape<View> {
        let messages = match body.peek("input") {
            Value::String(text) => vec![Message::user(text)],
            _ => body.list("input", read_item)?,
        };
        let mut tools = read_tools(&mut body)?;
        for added in messages.iter().flat_map(|message| message.of(Kind::Other)) {
            if added.name == "additional_tools" {
                // The item itself is in the prompt, so these must not count again, nor ahead of it.
                let extra = serde_json::Map::from_iter([("defer_loading".to_owned(), true.into())]);
                let added = read_tools(&mut Fields::of(added.json())?)?;
                tools.extend(added.into_iter().map(|tool| Part { extra: extra.clone(), ..tool }));
            }
        }
        Ok(View {
            model: body.required("model")?,
            stream: *body.peek("stream") == true,
            tools,
            tool_choice: read_tool_choice(body.peek("tool_choice")),
            system: body.content("instructions", read_content)?,
            messages,
            fields: Value::Object(body.0),
            ..View::default()
        })
    }

    fn write_reply(&self, reply: &Reply, request: &View, serial: u64) -> Value {
        let mut output = write_items(Role::Assistant, &reply.parts);
        output
            .iter_mut()
            .filter(|item| item["type"] != "reasoning")
            .for_each(|item| item["status"] = json!("completed"));
        json!({
            "id": format!("resp_{serial:016x}"), "object": "response", "created_at": 1_800_000_000,
            "model": request.model, "output": output, "error": null,
            "status": if reply.stop.is_some() { "incomplete" } else { "completed" },
            "incomplete_details": reply.stop.as_ref().map(|reason| json!({"reason": reason})),
            "usage": write_usage(reply.usage, "input_tokens", "output_tokens"),
        })
    }

    fn read_reply(&self, body: &Value) -> Shape<Reply> {
        let mut response = Fields::of(body.clone())?;
        Ok(Reply {
            stop: Some(response.required("status")?),
            parts: response.list("output", read_item)?.into_iter().flat_map(|item| item.parts).collect(),
            usage: read_usage(&body["usage"], "input_tokens", "output_tokens"),
        })
    }

    fn write_stream(&self, body: Value, _: &View) -> Stream {
        let (mut stream, mut opening) = (Stream::default(), body.clone());
        (opening["status"], opening["output"], opening["usage"]) = (json!("in_progress"), json!([]), Value::Null);
        emit(&mut stream, "created", json!({"response": opening}));
        emit(&mut stream, "in_progress", json!({"response": opening}));
        stream.mark_opened();
        for (index, item) in list_of(&body["output"]).iter().enumerate() {
            stream_item(&mut stream, index, item);
        }
        stream.mark_closing();
        emit(&mut stream, str_of(&body["status"]), json!({"response": body}));
        stream
    }

    fn read_stream(&self, events: Vec<Event>) -> Shape<Value> {
        let (mut items, total) = (Items::default(), events.len());
        for (number, Event { mut data, .. }) in events.into_iter().enumerate() {
            let kind = str_of(&data["type"]).to_owned();
            ensure(data["sequence_number"] == number, || format!("{kind} should have sequence_number {number}"))?;
            ensure((kind == "response.created") == (number == 0), || "response.created must come first, once".into())?;
            if matches!(kind.as_str(), "response.completed" | "response.incomplete") {
                ensure(number + 1 == total, || format!("an event after {kind}"))?;
                ensure(items.open.is_none(), || format!("{kind} inside an item"))?;
                let output = list_of(&data["response"]["output"]);
                ensure(output == items.done, || "the final output differs from the streamed items".into())?;
                return Ok(data["response"].take());
            }
            if !data["output_index"].is_null() || kind.starts_with("response.output_") {
                items.take(&kind, data)?;
            }
        }
        Err("the stream ends without response.completed".into())
    }

    fn error_body(&self, refusal: &Refusal) -> Value {
        Chat.error_body(refusal)
    }

    fn error_event(&self, refusal: &Refusal, sent: usize) -> String {
        let error = json!({"code": refusal.code.unwrap_or("server_error"), "message": refusal.message});
        let response =
            json!({"id": "resp_failed", "object": "response", "status": "failed", "output": [], "error": error});
        sse::event(&json!({"type": "response.failed", "sequence_number": sent, "response": response}))
    }
}

/// The output of a stream being read.
#[derive(Default)]
struct Items {
    done: Vec<Value>,
    /// The open item as it was announced, and its text or arguments so far.
    open: Option<(Value, String)>,
}

impl Items {
    fn take(&mut self, kind: &str, mut data: Value) -> Shape<()> {
        let expected = self.done.len();
        ensure(data["output_index"] == expected, || format!("{kind} should have output_index {expected}"))?;
        let item = data["item"].take();
        match (kind, self.open.take()) {
            ("response.output_item.added", None) => {
                let repeated = !item["id"].is_null() && self.done.iter().any(|done| done["id"] == item["id"]);
                ensure(!repeated, || format!("the item id {} is repeated", item["id"]))?;
                self.open = Some((item, String::new()));
            }
            ("response.output_item.added", Some(_)) | (_, None) => return Err(format!("{kind} is out of order")),
            ("response.output_item.done", Some((announced, streamed))) => {
                let same = ["id", "call_id", "name"].iter().all(|field| announced[field] == item[field]);
                ensure(same, || "an item changes its identity".into())?;
                let texts = list_of(&item["content"]).iter().map(|block| &block["text"]);
                let whole: String = texts.chain([&item["arguments"]]).map(str_of).collect();
                ensure(streamed.is_empty() || streamed == whole, || "an item differs from its deltas".into())?;
                self.done.push(item);
            }
            (_, Some((announced, mut streamed))) => {
                ensure(data["item_id"] == announced["id"], || format!("{kind} names another item"))?;
                if matches!(kind, "response.output_text.delta" | "response.function_call_arguments.delta") {
                    streamed.push_str(str_of(&data["delta"]));
                }
                self.open = Some((announced, streamed));
            }
        }
        Ok(())
    }
}

fn emit(stream: &mut Stream, kind: &str, mut data: Value) {
    (data["type"], data["sequence_number"]) = (format!("response.{kind}").into(), stream.frames.len().into());
    stream.event(data);
}

fn stream_item(stream: &mut Stream, index: usize, item: &Value) {
    // The field that is streamed, the name of its events and, for a list, the names of its part events and index.
    let (field, text_event, list) = match str_of(&item["type"]) {
        "message" => ("content", "output_text", Some(("content_part", "content_index"))),
        "reasoning" => ("summary", "reasoning_summary_text", Some(("reasoning_summary_part", "summary_index"))),
        "function_call" => ("arguments", "function_call_arguments", None),
        "custom_tool_call" => ("input", "custom_tool_call_input", None),
        _ => ("", "", None),
    };
    let mut announced = item.clone();
    if let Some(streamed) = announced.get_mut(field) {
        *streamed = if list.is_some() { json!([]) } else { json!("") };
    }
    if let Some(status) = announced.get_mut("status") {
        *status = json!("in_progress");
    }
    emit(stream, "output_item.added", json!({"output_index": index, "item": announced}));
    let with = |place: &Value, key: &str, value: Value| {
        let mut data = place.clone();
        data[key] = value;
        data
    };
    let send_text = |stream: &mut Stream, place: &Value, key: &str, text: &Value| {
        for piece in pieces(str_of(text)) {
            emit(stream, &format!("{text_event}.delta"), with(place, "delta", piece.into()));
            stream.mark_output(field == "content");
        }
        emit(stream, &format!("{text_event}.done"), with(place, key, text.clone()));
    };
    let place = json!({"output_index": index, "item_id": item["id"]});
    if let Some((part_event, index_field)) = list {
        for (index, part) in list_of(&item[field]).iter().enumerate() {
            let place = with(&place, index_field, index.into());
            emit(stream, &format!("{part_event}.added"), with(&place, "part", with(part, "text", json!(""))));
            send_text(stream, &place, "text", &part["text"]);
            emit(stream, &format!("{part_event}.done"), with(&place, "part", part.clone()));
        }
    } else if !field.is_empty() {
        send_text(stream, &place, field, &item[field]);
    }
    emit(stream, "output_item.done", json!({"output_index": index, "item": item}));
}

/// An item for each part, except that the user's text and images share a message.
fn write_items(role: Role, parts: &[Part]) -> Vec<Value> {
    let shares = |part: &Part| role != Role::Assistant && matches!(part.kind, Kind::Text | Kind::Image);
    parts.chunk_by(|a, b| shares(a) && shares(b)).map(|run| write_item(role, run)).collect()
}

fn write_item(role: Role, run: &[Part]) -> Value {
    let part = &run[0];
    let mut item = match part.kind {
        Kind::Text if role == Role::Assistant => {
            let content = json!([{"type": "output_text", "text": part.text, "annotations": []}]);
            json!({"type": "message", "role": "assistant", "content": content})
        }
        Kind::Text | Kind::Image => {
            let role = if role == Role::System { "developer" } else { role_name(role) };
            json!({"type": "message", "role": role, "content": run.iter().map(write_content).collect::<Value>()})
        }
        Kind::Thinking => {
            let summary =
                if part.text.is_empty() { json!([]) } else { json!([{"type": "summary_text", "text": part.text}]) };
            json!({"type": "reasoning", "summary": summary})
        }
        Kind::Call if part.is_custom() => json!({"call_id": part.id, "name": part.name, "input": part.text}),
        Kind::Call => json!({"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.text}),
        Kind::Result => {
            let blocks = || blocks_of(part).map(|block| write_content(&block)).collect();
            let output: Value = if part.inner.is_empty() { part.text.as_str().into() } else { blocks() };
            json!({"type": "function_call_output", "call_id": part.id, "output": output})
        }
        Kind::Tool | Kind::Other => part.json(),
    };
    set(&mut item, "id", &part.item);
    set(&mut item, "encrypted_content", &part.signature);
    with_extra(item, part)
}

fn write_content(part: &Part) -> Value {
    match part.kind {
        Kind::Text => json!({"type": "input_text", "text": part.text}),
        Kind::Image => json!({"type": "input_image", "image_url": url_of(part), "detail": "auto"}),
        _ => part.json(),
    }
}

fn read_item(mut item: Fields) -> Shape<Message> {
    item.take("internal_chat_message_metadata_passthrough");
    let kind = item.kind();
    let (role, parts) = match kind.as_str() {
        "" | "message" => (read_role(&item.required("role")?)?, item.content("content", read_content)?),
        "reasoning" => {
            ensure(item.peek("summary").is_array(), || "Missing required parameter: 'summary'.".into())?;
            let text = item.list("summary", |mut summary| summary.required("text"))?.join("\n");
            (Role::Assistant, vec![Part { signature: item.string("encrypted_content"), ..Part::thinking(text) }])
        }
        "function_call" | "custom_tool_call" => {
            let text = item.required(if kind == "function_call" { "arguments" } else { "input" })?;
            let call = Part { name: item.required("name")?, ..Part::new(Kind::Call, text) };
            (Role::Assistant, vec![call.with_id(item.required("call_id")?)])
        }
        "function_call_output" | "custom_tool_call_output" => {
            (Role::User, vec![result_of(item.required("call_id")?, item.content("output", read_content)?)])
        }
        _ => {
            let by_kind = if kind.ends_with("_call") { Role::Assistant } else { Role::User };
            let role = read_role(str_of(item.peek("role"))).unwrap_or(by_kind);
            return Ok(Message::new(role, [item.into_other()]));
        }
    };
    if !kind.starts_with("custom_") {
        item.take("type");
    }
    item.take("status");
    let id = item.string("id");
    Ok(Message::new(role, parts.into_iter().map(|part| Part { item: id.clone(), extra: item.0.clone(), ..part })))
}

fn read_content(mut block: Fields) -> Shape<Part> {
    match block.kind().as_str() {
        "input_text" | "output_text" => Ok(Part::text(block.required("text")?)),
        "input_image" => Ok(image_at(&block.string("image_url"))),
        "text" => {
            Err("Invalid value: 'text'. Supported values are: 'input_text', 'input_image', 'output_text'.".into())
        }
        _ => Ok(block.into_other()),
    }
}

fn read_tools(holder: &mut Fields) -> Shape<Vec<Part>> {
    let groups =
        holder.list("tools", |mut tool| match (tool.kind(), tool.peek("name").as_str().map(str::to_owned)) {
            (kind, Some(namespace)) if kind == "namespace" => {
                Ok(read_tools(&mut tool)?.into_iter().map(|tool| tool.with_id(&namespace)).collect())
            }
            (kind, None) if kind == "function" => Err("Missing required parameter: 'name'.".into()),
            (kind, name) => Ok(vec![tool.into_tool(name.unwrap_or(kind))]),
        })?;
    Ok(groups.into_iter().flatten().collect())
}

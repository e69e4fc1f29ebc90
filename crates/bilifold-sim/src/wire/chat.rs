//! OpenAI Chat Completions.

use serde_json::{Value, json};

use super::sse::{Event, Stream, pieces};
use super::{
    Fields, Reply, Shape, Wire, append, count, ensure, image_at, list_of, read_role, result_of, role_name, str_of,
    url_of, with_extra,
};
use crate::{Kind, Message, Part, Refusal, Role, ToolChoice, Usage, View};

pub(super) struct Chat;

impl Wire for Chat {
    fn path(&self, _: &View) -> String {
        "/v1/chat/completions".into()
    }

    fn write_request(&self, view: &View, history: &[Message]) -> Value {
        let mut body = json!({"model": view.model, "stream": view.stream});
        if view.stream {
            body["stream_options"] = json!({"include_usage": true});
        }
        if !view.tools.is_empty() {
            let function =
                |tool: &Part| json!({"name": tool.name, "description": tool.text, "parameters": {"type": "object"}});
            body["tools"] =
                view.tools.iter().map(|tool| json!({"type": "function", "function": function(tool)})).collect();
        }
        let system = view.system.iter().map(|part| json!({"role": "system", "content": part.text}));
        body["messages"] = system.chain(history.iter().flat_map(write_messages)).collect();
        body
    }

    fn read_request(&self, mut body: Fields) -> Shape<View> {
        let mut messages = body.list("messages", read_message)?;
        let opening = messages.iter().take_while(|message| message.role == Role::System).count();
        Ok(View {
            model: body.required("model")?,
            stream: *body.peek("stream") == true,
            tools: body.list("tools", |tool| {
                let name = str_of(&tool.peek(&tool.kind())["name"]).to_owned();
                Ok(tool.into_tool(name))
            })?,
            tool_choice: read_tool_choice(body.peek("tool_choice")),
            system: messages.drain(..opening).flat_map(|message| message.parts).collect(),
            messages,
            fields: Value::Object(body.0),
            ..View::default()
        })
    }

    fn write_reply(&self, reply: &Reply, request: &View, serial: u64) -> Value {
        json!({
            "id": format!("chatcmpl-{serial:016x}"), "object": "chat.completion", "created": 1_800_000_000,
            "model": request.model,
            "choices": [{
                "index": 0, "message": write_assistant(&Message::new(Role::Assistant, reply.parts.clone())),
                "finish_reason": reply.stop_or("tool_calls", "stop"),
            }],
            "usage": write_usage(reply.usage, "prompt_tokens", "completion_tokens"),
        })
    }

    fn read_reply(&self, body: &Value) -> Shape<Reply> {
        let mut choice = Fields::of(body["choices"][0].clone())?;
        Ok(Reply {
            stop: Some(choice.required("finish_reason")?),
            parts: read_message(Fields::of(choice.take("message"))?)?.parts,
            usage: read_usage(&body["usage"], "prompt_tokens", "completion_tokens"),
        })
    }

    fn write_stream(&self, mut body: Value, request: &View) -> Stream {
        let (choice, usage) = (body["choices"][0].take(), body["usage"].take());
        body["object"] = json!("chat.completion.chunk");
        let chunk = |delta: Value, finish: &Value| {
            let mut chunk = body.clone();
            chunk["choices"] = json!([{"index": 0, "delta": delta, "finish_reason": finish}]);
            chunk
        };
        let (message, mut stream) = (&choice["message"], Stream::default());
        let mut opening = json!({"role": "assistant", "content": ""});
        if message["reasoning_content"].is_string() {
            opening["reasoning_content"] = json!("");
        }
        stream.data(chunk(opening, &Value::Null));
        stream.mark_opened();
        let mut output = |delta: Value| {
            let is_text = delta["content"].is_string();
            stream.data(chunk(delta, &Value::Null));
            stream.mark_output(is_text);
        };
        for field in ["reasoning_content", "content"] {
            pieces(str_of(&message[field])).for_each(|piece| output(json!({field: piece})));
        }
        for (index, call) in list_of(&message["tool_calls"]).iter().enumerate() {
            let mut head = call.clone();
            (head["index"], head["function"]["arguments"]) = (index.into(), json!(""));
            output(json!({"tool_calls": [head]}));
            for piece in pieces(str_of(&call["function"]["arguments"])) {
                output(json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}));
            }
        }
        stream.mark_closing();
        stream.data(chunk(json!({}), &choice["finish_reason"]));
        if request.fields["stream_options"]["include_usage"] == true {
            (body["choices"], body["usage"]) = (json!([]), usage);
            stream.data(body);
        }
        stream.data("[DONE]");
        stream
    }

    fn read_stream(&self, mut events: Vec<Event>) -> Shape<Value> {
        ensure(events.pop().is_some_and(|last| last.data.is_null()), || "the stream ends without [DONE]".into())?;
        let (mut body, mut message, mut calls, mut finish) = (json!({}), json!({}), Vec::new(), Value::Null);
        for Event { data, .. } in events {
            let chunk = data.as_object().ok_or("a chunk after [DONE]")?;
            ensure(body["id"].is_null() || body["id"] == data["id"], || "the id changes in mid-stream".into())?;
            for (key, value) in chunk.iter().filter(|(_, value)| !value.is_null()) {
                body[key] = value.clone();
            }
            let Some(choice) = data["choices"].get(0) else { continue };
            ensure(finish.is_null(), || "a choice after finish_reason".into())?;
            finish = choice["finish_reason"].clone();
            let delta = &choice["delta"];
            if delta["role"].is_string() {
                message["role"] = delta["role"].clone();
            }
            for field in ["reasoning_content", "content"].into_iter().filter(|field| delta[field].is_string()) {
                append(&mut message[field], &delta[field]);
            }
            list_of(&delta["tool_calls"]).iter().try_for_each(|delta| add_to_call(&mut calls, delta))?;
        }
        if !calls.is_empty() {
            message["tool_calls"] = calls.into();
        }
        body["choices"] = json!([{"index": 0, "message": message, "finish_reason": finish}]);
        Ok(body)
    }

    fn error_body(&self, refusal: &Refusal) -> Value {
        let kind = if refusal.status < 500 { "invalid_request_error" } else { "server_error" };
        json!({"error": {"message": refusal.message, "type": kind, "param": null, "code": refusal.code}})
    }

    fn error_event(&self, refusal: &Refusal, _: usize) -> String {
        format!("data: {}\n\n", self.error_body(refusal))
    }
}

fn add_to_call(calls: &mut Vec<Value>, delta: &Value) -> Shape<()> {
    let mut call = Fields::of(delta.clone())?;
    let index = call.take("index").as_u64().ok_or("a tool call without an index")? as usize;
    ensure(index <= calls.len(), || format!("tool call {index} comes before tool call {}", calls.len()))?;
    let Some(known) = calls.get_mut(index) else {
        calls.push(Value::Object(call.0));
        return Ok(());
    };
    ensure(delta["id"].is_null() || delta["id"] == known["id"], || format!("tool call {index} changes its id"))?;
    append(&mut known["function"]["arguments"], &delta["function"]["arguments"]);
    Ok(())
}

/// A message for each result, and one for each run of other parts.
fn write_messages(message: &Message) -> Vec<Value> {
    if message.role == Role::Assistant {
        return vec![write_assistant(message)];
    }
    let role = role_name(message.role);
    let write = |run: &[Part]| match run {
        [part] if part.kind == Kind::Result => json!({"role": "tool", "tool_call_id": part.id, "content": part.text}),
        [part] if part.kind == Kind::Text => json!({"role": role, "content": part.text}),
        parts => json!({"role": role, "content": parts.iter().map(write_content).collect::<Value>()}),
    };
    let mut written: Vec<Value> =
        message.parts.chunk_by(|a, b| a.kind != Kind::Result && b.kind != Kind::Result).map(write).collect();
    // A tool message holds only text, so hosts send its images after it, as the user's.
    let images: Vec<Part> = message.parts.iter().flat_map(|part| part.inner.clone()).collect();
    written.extend((!images.is_empty()).then(|| write(&images)));
    written
}

fn write_content(part: &Part) -> Value {
    match part.kind {
        Kind::Text => with_extra(json!({"type": "text", "text": part.text}), part),
        Kind::Image => json!({"type": "image_url", "image_url": {"url": url_of(part)}}),
        _ => part.json(),
    }
}

fn write_assistant(message: &Message) -> Value {
    let (text, called) = (message.text(), message.has(Kind::Call));
    let mut written = json!({"role": "assistant", "content": (!called || !text.is_empty()).then_some(text)});
    for thinking in message.of(Kind::Thinking) {
        append(&mut written["reasoning_content"], &thinking.text.as_str().into());
    }
    if called {
        let call = |call: &Part| {
            let function = json!({"name": call.name, "arguments": call.text});
            with_extra(json!({"id": call.id, "type": "function", "function": function}), call)
        };
        written["tool_calls"] = message.of(Kind::Call).map(call).collect();
    }
    written
}

fn read_message(mut message: Fields) -> Shape<Message> {
    let role = message.required("role")?;
    let mut parts = message.content("content", read_content)?;
    if role == "tool" {
        let result = result_of(message.required("tool_call_id")?, parts);
        ensure(result.inner.is_empty(), || "a message with role 'tool' can hold only text".into())?;
        return Ok(Message::new(Role::User, [result]));
    }
    let role = read_role(&role)?;
    ensure(*message.peek("tool_calls") != json!([]), || {
        "Invalid 'tool_calls': empty array. Expected an array with minimum length 1.".into()
    })?;
    let calls = message.list("tool_calls", read_call)?;
    ensure(!parts.is_empty() || !calls.is_empty(), || {
        "Invalid value for 'content': expected a string, got null.".into()
    })?;
    if role == Role::Assistant {
        parts.retain(|part| !part.text.is_empty());
    }
    if let Value::String(reasoning) = message.take("reasoning_content") {
        parts.insert(0, Part::thinking(reasoning));
    }
    Ok(Message::new(role, parts.into_iter().chain(calls)))
}

fn read_content(mut block: Fields) -> Shape<Part> {
    block.take("cache_control");
    match block.kind().as_str() {
        "text" => Ok(Part::text(block.required("text")?)),
        "image_url" => Ok(image_at(str_of(&block.peek("image_url")["url"]))),
        _ => Ok(block.into_other()),
    }
}

fn read_call(mut call: Fields) -> Shape<Part> {
    let (kind, field) = if call.kind() == "custom" { ("custom", "input") } else { ("function", "arguments") };
    let mut function = Fields::of(call.take(kind))?;
    let part = Part { name: function.required("name")?, ..Part::new(Kind::Call, function.required(field)?) };
    let id = call.required("id")?;
    Ok(call.onto(part.with_id(id)))
}

pub(super) fn read_tool_choice(choice: &Value) -> ToolChoice {
    match choice.as_str().or(choice["mode"].as_str()) {
        Some("none") => ToolChoice::None,
        Some("auto") => ToolChoice::Auto,
        _ if choice.is_null() => ToolChoice::Auto,
        _ => ToolChoice::Forced,
    }
}

/// Both OpenAI formats report usage in this shape, under their own names for input and output.
pub(super) fn write_usage(usage: Usage, input: &str, output: &str) -> Value {
    json!({
        input: usage.input(), output: usage.output, "total_tokens": usage.input() + usage.output,
        format!("{input}_details"): {"cached_tokens": usage.read, "cache_write_tokens": usage.written},
        format!("{output}_details"): {"reasoning_tokens": 0},
    })
}

pub(super) fn read_usage(usage: &Value, input: &str, output: &str) -> Usage {
    let details = &usage[format!("{input}_details")];
    let (read, written) = (count(&details["cached_tokens"]), count(&details["cache_write_tokens"]));
    Usage { read, written, plain: count(&usage[input]).saturating_sub(read + written), output: count(&usage[output]) }
}

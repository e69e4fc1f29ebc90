//! Gemini `generateContent`.

use serde_json::{Value, json};

use super::sse::{Event, Stream, pieces};
use super::{Fields, Reply, Shape, Wire, append, count, ensure, image, list_of, object_call, set, str_of, with_extra};
use crate::{Kind, Message, Part, Refusal, Role, ToolChoice, Usage, View};

pub(super) struct Gemini;

impl Wire for Gemini {
    fn path(&self, view: &View) -> String {
        let method = if view.stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
        format!("/v1beta/models/{}:{method}", view.model)
    }

    fn write_request(&self, view: &View, history: &[Message]) -> Value {
        let mut body = json!({});
        if !view.system.is_empty() {
            body["systemInstruction"] = write_turn(Role::User, &view.system);
        }
        if !view.tools.is_empty() {
            let tool = |tool: &Part| json!({"name": tool.name, "description": tool.text, "parametersJsonSchema": {"type": "object"}});
            body["tools"] = json!([{"functionDeclarations": view.tools.iter().map(tool).collect::<Value>()}]);
        }
        body["contents"] = history.iter().map(|message| write_turn(message.role, &message.parts)).collect();
        body
    }

    fn read_request(&self, mut body: Fields) -> Shape<View> {
        // `countTokens` may wrap a whole request.
        if let Ok(wrapped) = Fields::of(body.take("generateContentRequest")) {
            body = wrapped;
        }
        let tools = body.list("tools", |mut group| {
            group.list("functionDeclarations", |tool| {
                let name = str_of(tool.peek("name")).to_owned();
                Ok(tool.into_tool(name))
            })
        })?;
        let system =
            Fields::of(body.take("systemInstruction")).or_else(|_| Fields::of(body.take("system_instruction")));
        Ok(View {
            tools: tools.into_iter().flatten().collect(),
            tool_choice: match str_of(&body.peek("toolConfig")["functionCallingConfig"]["mode"]) {
                "NONE" => ToolChoice::None,
                "ANY" => ToolChoice::Forced,
                _ => ToolChoice::Auto,
            },
            system: system.map_or(Ok(Vec::new()), |mut system| system.list("parts", read_part))?,
            messages: body.list("contents", read_turn)?,
            fields: Value::Object(body.0),
            ..View::default()
        })
    }

    fn write_reply(&self, reply: &Reply, request: &View, serial: u64) -> Value {
        let usage = reply.usage;
        let thoughts: u64 = reply.parts.iter().filter(|part| part.kind == Kind::Thinking).map(Part::tokens).sum();
        json!({
            "candidates": [{
                "index": 0, "content": write_turn(Role::Assistant, &reply.parts),
                "finishReason": reply.stop_or("STOP", "STOP"),
            }],
            "usageMetadata": {
                "promptTokenCount": usage.input(), "cachedContentTokenCount": usage.read,
                "candidatesTokenCount": usage.output - thoughts, "thoughtsTokenCount": thoughts,
                "totalTokenCount": usage.input() + usage.output,
            },
            "modelVersion": request.model, "responseId": format!("{serial:016x}"),
        })
    }

    fn read_reply(&self, body: &Value) -> Shape<Reply> {
        let (mut candidate, usage) = (Fields::of(body["candidates"][0].clone())?, &body["usageMetadata"]);
        let read = count(&usage["cachedContentTokenCount"]);
        Ok(Reply {
            stop: Some(candidate.required("finishReason")?),
            parts: read_turn(Fields::of(candidate.take("content"))?)?.parts,
            usage: Usage {
                read,
                written: 0,
                plain: count(&usage["promptTokenCount"]).saturating_sub(read),
                output: count(&usage["candidatesTokenCount"]) + count(&usage["thoughtsTokenCount"]),
            },
        })
    }

    fn write_stream(&self, mut body: Value, _: &View) -> Stream {
        let parts = std::mem::replace(&mut body["candidates"][0]["content"]["parts"], json!([{"text": ""}]));
        let mut stream = Stream::default();
        let mut send = |part: Value| {
            stream.data(json!({
                "candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}}],
                "modelVersion": body["modelVersion"], "responseId": body["responseId"],
            }));
            stream.mark_output(part["text"].is_string() && part["thought"] != true);
        };
        for part in list_of(&parts) {
            match part["text"].as_str().filter(|_| part["thoughtSignature"].is_null()) {
                Some(text) => pieces(text).for_each(|piece| {
                    let mut part = part.clone();
                    part["text"] = piece.into();
                    send(part);
                }),
                None => send(part.clone()),
            }
        }
        stream.mark_closing();
        stream.data(body);
        stream
    }

    fn read_stream(&self, events: Vec<Event>) -> Shape<Value> {
        let (mut body, mut parts, mut finish) = (json!({}), Vec::<Value>::new(), Value::Null);
        let unsigned_text = |part: &Value| part["text"].is_string() && part["thoughtSignature"].is_null();
        for Event { data, .. } in events {
            for (key, value) in data.as_object().ok_or("an event is not an object")? {
                body[key] = value.clone();
            }
            let Some(candidate) = data["candidates"].get(0) else { continue };
            ensure(finish.is_null(), || "a candidate after finishReason".into())?;
            finish = candidate["finishReason"].clone();
            for part in list_of(&candidate["content"]["parts"]) {
                match parts.last_mut() {
                    _ if unsigned_text(part) && part["text"] == "" => {}
                    Some(last)
                        if unsigned_text(last) && unsigned_text(part) && last.get("thought") == part.get("thought") =>
                    {
                        append(&mut last["text"], &part["text"]);
                    }
                    _ => parts.push(part.clone()),
                }
            }
        }
        ensure(!finish.is_null(), || "the stream ends without finishReason".into())?;
        body["candidates"] =
            json!([{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": finish}]);
        Ok(body)
    }

    fn error_body(&self, refusal: &Refusal) -> Value {
        let status = match refusal.status {
            401 => "UNAUTHENTICATED",
            403 => "PERMISSION_DENIED",
            404 => "NOT_FOUND",
            429 => "RESOURCE_EXHAUSTED",
            500 => "INTERNAL",
            501.. => "UNAVAILABLE",
            _ => "INVALID_ARGUMENT",
        };
        json!({"error": {"code": refusal.status, "message": refusal.message, "status": status}})
    }

    fn error_event(&self, refusal: &Refusal, _: usize) -> String {
        format!("{}\n", self.error_body(refusal))
    }
}

/// Gemini has no system entries inside the history, so those go as the user's.
fn write_turn(role: Role, parts: &[Part]) -> Value {
    let mut turn = json!({"role": if role == Role::Assistant { "model" } else { "user" }});
    turn["parts"] = parts.iter().map(write_part).collect();
    turn
}

fn write_part(part: &Part) -> Value {
    let named = |mut function: Value| {
        set(&mut function, "id", &part.id);
        set(&mut function, "name", &part.name);
        function
    };
    let mut written = match part.kind {
        Kind::Text => json!({"text": part.text}),
        Kind::Thinking => json!({"text": part.text, "thought": true}),
        Kind::Call => json!({"functionCall": named(json!({"args": part.json()}))}),
        Kind::Result => {
            let key = if part.error { "error" } else { "output" };
            let mut function = named(json!({"response": {key: part.text}}));
            if !part.inner.is_empty() {
                function["parts"] = part.inner.iter().map(write_part).collect();
            }
            json!({"functionResponse": function})
        }
        Kind::Image => json!({"inlineData": {"mimeType": part.name, "data": part.text}}),
        Kind::Tool | Kind::Other => part.json(),
    };
    set(&mut written, "thoughtSignature", &part.signature);
    with_extra(written, part)
}

fn read_turn(mut turn: Fields) -> Shape<Message> {
    let role = match turn.string("role").as_str() {
        "model" => Role::Assistant,
        "user" | "" => Role::User,
        _ => return Err("Please use a valid role: user, model.".into()),
    };
    Ok(Message { role, parts: turn.list("parts", read_part)? })
}

fn read_part(mut part: Fields) -> Shape<Part> {
    let signature = part.string("thoughtSignature");
    let read = if let Ok(mut call) = Fields::of(part.take("functionCall")) {
        let arguments = Some(call.take("args")).filter(|arguments| !arguments.is_null()).unwrap_or(json!({}));
        object_call(&call.required("name")?, arguments)?.with_id(call.string("id"))
    } else if let Ok(result) = Fields::of(part.take("functionResponse")) {
        read_result(result)?
    } else if str_of(&part.peek("inlineData")["mimeType"]).starts_with("image/") {
        let mut data = Fields::of(part.take("inlineData"))?;
        image(data.string("mimeType"), data.string("data"))
    } else if part.peek("text").is_string() {
        Part::new(if part.take("thought") == true { Kind::Thinking } else { Kind::Text }, part.string("text"))
    } else {
        return Ok(Part { signature, ..part.into_other() });
    };
    Ok(part.onto(Part { signature, ..read }))
}

/// The model reads every value of `response`, whatever its key.
fn read_result(mut result: Fields) -> Shape<Part> {
    let response = Fields::of(result.take("response"))?;
    let error = !response.peek("error").is_null();
    let as_text = |value| match value {
        Value::String(text) => text,
        other => other.to_string(),
    };
    let text = response.0.into_values().map(as_text).collect::<Vec<_>>().join("\n");
    Ok(Part {
        id: result.string("id"),
        name: result.required("name")?,
        error,
        inner: result.list("parts", read_part)?,
        ..Part::new(Kind::Result, text)
    })
}

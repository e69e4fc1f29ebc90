//! Strict clients: each panics at what an official SDK would throw on, or get wrong.

use serde_json::Value;

use crate::servers::{Api, Call, Content, HALVES};
use crate::support::parsed;

/// The payloads of a stream, without those that a client skips. `[DONE]` is `null`.
pub fn events(stream: &str) -> Vec<Value> {
    let stream = HALVES.iter().fold(stream.replace("\r\n", "\n"), |text, (half, escape)| text.replace(escape, half));
    assert!(stream.ends_with("\n\n"), "{stream}");
    let event = |frame: &str| {
        let field = |name| frame.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let event = field("data:").map(|data| if data == "[DONE]" { Value::Null } else { parsed(data) })?;
        assert!(field("event:").is_none_or(|name| event["type"] == name), "{frame}");
        Some(event).filter(|event| event["type"] != "novel")
    };
    stream.split("\n\n").filter_map(event).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A reply so far. Arguments are text until the end.
#[derive(Default)]
struct Heard {
    content: Content,
    calls: Vec<[String; 3]>,
}

impl Heard {
    fn call(&mut self, id: &Value, name: &Value, arguments: &str) {
        self.calls.push([text(id), text(name), arguments].map(String::from));
    }

    fn done(self) -> Content {
        let whole = |text: &str| text.replace("\u{e000}\u{e001}", "😀");
        let call = |[id, name, arguments]: [String; 3]| Call { id, name, arguments: parsed(&whole(&arguments)) };
        let Content { thought, text, input, .. } = self.content;
        Content {
            thought: whole(&thought),
            text: whole(&text),
            calls: self.calls.into_iter().map(call).collect(),
            input,
        }
    }

    fn anthropic_usage(&mut self, usage: &Value) {
        if let Some(plain) = usage["input_tokens"].as_u64() {
            self.content.input = plain + usage["cache_read_input_tokens"].as_u64().unwrap();
        }
    }

    fn anthropic(&mut self, events: &[Value]) {
        let [start, blocks @ .., delta, stop] = events else { panic!("{events:?}") };
        assert_eq!(
            [start, delta, stop].map(|event| text(&event["type"])),
            ["message_start", "message_delta", "message_stop"]
        );
        self.anthropic_usage(&start["message"]["usage"]);
        self.anthropic_usage(&delta["usage"]);
        for (index, block) in blocks.split_inclusive(|event| event["type"] == "content_block_stop").enumerate() {
            assert!(
                block[0]["type"] == "content_block_start" && block.iter().all(|it| it["index"] == index),
                "{block:?}"
            );
            let joined = |key: &str| block.iter().map(|event| text(&event["delta"][key])).collect::<String>();
            self.content.thought += &joined("thinking");
            self.content.text += &joined("text");
            let start = &block[0]["content_block"];
            assert_eq!(start["type"] == "thinking", joined("signature").starts_with("seal"));
            if start["type"] == "tool_use" {
                self.call(&start["id"], &start["name"], &joined("partial_json"));
            }
        }
        assert_eq!(delta["delta"]["stop_reason"] == "tool_use", !self.calls.is_empty());
    }

    fn chat_message(&mut self, message: &Value) {
        self.content.thought += text(&message["reasoning_content"]);
        self.content.text += text(&message["content"]);
        assert!(message.get("tool_calls").is_none_or(|calls| !list(calls).is_empty()), "{message}");
        for piece in list(&message["tool_calls"]) {
            let index = piece["index"].as_u64().map_or(self.calls.len(), |index| index as usize);
            self.calls.extend((index == self.calls.len()).then(Default::default));
            let pieces = [&piece["id"], &piece["function"]["name"], &piece["function"]["arguments"]];
            self.calls[index].iter_mut().zip(pieces).for_each(|(whole, piece)| *whole += text(piece));
        }
    }

    fn chat(&mut self, events: &[Value]) {
        let [chunks @ .., usage, Value::Null] = events else { panic!("{events:?}") };
        self.content.input = usage["usage"]["prompt_tokens"].as_u64().unwrap();
        for (index, chunk) in chunks.iter().enumerate() {
            let choice = &chunk["choices"][0];
            assert_eq!((&chunk["id"], &chunk["usage"]), (&usage["id"], &Value::Null));
            assert_eq!(choice["delta"].get("role").is_some(), index == 0, "{chunk}");
            assert_eq!(choice["finish_reason"].is_string(), index + 1 == chunks.len(), "{chunk}");
            self.chat_message(&choice["delta"]);
        }
    }

    fn response(&mut self, response: &Value) {
        self.content.input = response["usage"]["input_tokens"].as_u64().unwrap();
        for item in list(&response["output"]) {
            self.content.thought += text(&item["summary"][0]["text"]);
            self.content.text += text(&item["content"][0]["text"]);
            if item["type"] == "function_call" {
                self.call(&item["call_id"], &item["name"], text(&item["arguments"]));
            }
        }
    }

    fn responses(&mut self, events: &[Value]) {
        let [created, _, items @ .., completed] = events else { panic!("{events:?}") };
        assert!(events.iter().enumerate().all(|(index, event)| event["sequence_number"] == index), "{events:?}");
        assert_eq!(created["response"]["id"], completed["response"]["id"]);
        let mut output = Vec::new();
        for (index, item) in items.split_inclusive(|event| event["type"] == "response.output_item.done").enumerate() {
            let [added, deltas @ .., done] = item else { panic!("{item:?}") };
            assert!(added["type"] == "response.output_item.added" && item.iter().all(|it| it["output_index"] == index));
            assert!(deltas.iter().all(|delta| delta["item_id"] == added["item"]["id"]), "{item:?}");
            output.push(done["item"].clone());
        }
        assert_eq!(list(&completed["response"]["output"]), output);
        self.response(&completed["response"]);
    }

    fn gemini(&mut self, chunks: &[Value]) {
        for (index, chunk) in chunks.iter().enumerate() {
            assert_eq!(chunk["candidates"][0]["finishReason"].is_string(), index + 1 == chunks.len(), "{chunk}");
            self.content.input = chunk["usageMetadata"]["promptTokenCount"].as_u64().unwrap_or(0);
            for part in list(&chunk["candidates"][0]["content"]["parts"]) {
                let Content { thought, text: said, .. } = &mut self.content;
                *(if part["thought"] == true { thought } else { said }) += text(&part["text"]);
                if let Some(call) = part.get("functionCall") {
                    self.call(&call["id"], &call["name"], &call["args"].to_string());
                }
            }
        }
    }
}

/// What a client makes of a stream.
pub fn hear(api: Api, stream: &str) -> Content {
    let mut heard = Heard::default();
    [Heard::anthropic, Heard::chat, Heard::responses, Heard::gemini][api as usize](&mut heard, &events(stream));
    heard.done()
}

/// What a client makes of a reply that is not streamed.
pub fn read(api: Api, body: &Value) -> Content {
    let mut heard = Heard::default();
    match api {
        Api::Anthropic => {
            heard.anthropic_usage(&body["usage"]);
            for block in list(&body["content"]) {
                heard.content.thought += text(&block["thinking"]);
                heard.content.text += text(&block["text"]);
                if block["type"] == "tool_use" {
                    heard.call(&block["id"], &block["name"], &block["input"].to_string());
                }
            }
        }
        Api::Chat => {
            assert_eq!(body["choices"][0]["message"]["role"], "assistant");
            heard.content.input = body["usage"]["prompt_tokens"].as_u64().unwrap();
            heard.chat_message(&body["choices"][0]["message"]);
        }
        Api::Responses => heard.response(body),
        Api::Gemini => heard.gemini(std::slice::from_ref(body)),
    }
    heard.done()
}

//! One reply of a model, as each API writes it.

use bilifold_wire::Format;
use fastrand::Rng;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Anthropic,
    Chat,
    Responses,
    Gemini,
}

pub const APIS: [Api; 4] = [Api::Anthropic, Api::Chat, Api::Responses, Api::Gemini];

/// Stand for the halves of 😀 while JSON is in serde's hands, which takes no lone surrogate.
pub const HALVES: [(&str, &str); 2] = [("\u{e000}", "\\ud83d"), ("\u{e001}", "\\ude00")];

impl Api {
    pub fn format(self) -> &'static dyn Format {
        [bilifold_wire::ANTHROPIC, bilifold_wire::CHAT, bilifold_wire::RESPONSES, bilifold_wire::GEMINI][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: Value,
}

/// What a reply holds, or what a client makes of several.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    pub thought: String,
    pub text: String,
    pub calls: Vec<Call>,
    /// The size of the context.
    pub input: u64,
}

pub struct Reply {
    pub api: Api,
    pub round: usize,
    pub content: Content,
}

/// A text in deltas, which may cut a character in two.
fn deltas(random: &mut Rng, text: &str) -> Vec<String> {
    let mut deltas = vec![String::new()];
    for c in text.replace('😀', "\u{e000}\u{e001}").chars() {
        deltas.extend((random.usize(..3) == 0).then(String::new));
        deltas.last_mut().unwrap().push(c);
    }
    deltas
}

/// An object with more members.
fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

impl Reply {
    pub fn random(random: &mut Rng, api: Api, round: usize, tools: &[&str]) -> Self {
        let mut text = |may_lack: bool| {
            let pieces = ["a", "é", "😀", "\n", "\"", "\\", " ", "data: ", "}"];
            let text: String = (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            if may_lack && random.bool() { String::new() } else { text + "." }
        };
        let (thought, said) = (text(true), text(!tools.is_empty()));
        let call = |(index, name): (usize, &&str)| Call {
            id: format!("call_{round}_{index}"),
            name: name.to_string(),
            arguments: json!({"query": text(false)}),
        };
        let calls = tools.iter().enumerate().map(call).collect();
        Self { api, round, content: Content { thought, text: said, calls, input: 1000 + round as u64 } }
    }

    /// The reply as items of a history.
    pub fn messages(&self) -> Vec<Value> {
        let Content { thought, text, .. } = &self.content;
        match self.api {
            Api::Anthropic => vec![json!({"role": "assistant", "content": self.items()})],
            Api::Responses => self.items(),
            Api::Gemini => vec![json!({"role": "model", "parts": self.items()})],
            Api::Chat => {
                let mut message = json!({"role": "assistant", "content": (!text.is_empty()).then_some(text)});
                if !thought.is_empty() {
                    message["reasoning_content"] = json!(thought);
                }
                if !self.items().is_empty() {
                    message["tool_calls"] = json!(self.items());
                }
                vec![message]
            }
        }
    }

    /// Its blocks, calls, items or parts.
    fn items(&self) -> Vec<Value> {
        let (Content { thought, text, calls, .. }, round) = (&self.content, self.round);
        let seal = format!("seal{round}");
        let said = match self.api {
            Api::Anthropic => [
                json!({"type": "thinking", "thinking": thought, "signature": seal}),
                json!({"type": "text", "text": text}),
            ],
            Api::Chat => Default::default(),
            Api::Responses => [
                json!({"type": "reasoning", "id": format!("rs_{round}"), "encrypted_content": seal,
                    "summary": [{"type": "summary_text", "text": thought}]}),
                json!({"type": "message", "id": format!("msg_{round}"), "role": "assistant", "phase": "commentary",
                    "content": [{"type": "output_text", "text": text}]}),
            ],
            Api::Gemini => [json!({"text": thought, "thought": true}), json!({"text": text})],
        };
        let call = |Call { id, name, arguments }: &Call| match self.api {
            Api::Anthropic => json!({"type": "tool_use", "id": id, "name": name, "input": arguments, "novel": 1}),
            Api::Chat => json!({"id": id, "type": "function", "extra_content": {"google": {"thought_signature": seal}},
                "function": {"name": name, "arguments": arguments.to_string()}}),
            Api::Responses => json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name,
                "arguments": arguments.to_string()}),
            Api::Gemini => {
                json!({"functionCall": {"id": id, "name": name, "args": arguments}, "thoughtSignature": seal})
            }
        };
        let said = said.into_iter().zip([thought, text]).filter(|(item, text)| !item.is_null() && !text.is_empty());
        said.map(|(item, _)| item).chain(calls.iter().map(call)).collect()
    }

    /// The reply, not streamed. A hundred of its input tokens are cached, and it has seven of output.
    pub fn whole(&self) -> Value {
        let (id, input, has_calls) =
            (format!("reply{}", self.round), self.content.input, !self.content.calls.is_empty());
        match self.api {
            Api::Anthropic => json!({"id": id, "type": "message", "role": "assistant", "content": self.items(),
                "stop_reason": if has_calls { "tool_use" } else { "end_turn" }, "verdicts": id,
                "usage": {"input_tokens": input - 100, "cache_read_input_tokens": 100, "output_tokens": 7}}),
            Api::Chat => json!({"id": id, "verdicts": id,
                "choices": [{"index": 0, "message": self.messages()[0], "finish_reason": if has_calls { "tool_calls" } else { "stop" }}],
                "usage": {"prompt_tokens": input, "prompt_tokens_details": {"cached_tokens": 100}, "completion_tokens": 7}}),
            Api::Responses => {
                json!({"id": id, "status": "completed", "error": null, "output": self.items(), "verdicts": id,
                "usage": {"input_tokens": input, "input_tokens_details": {"cached_tokens": 100}, "output_tokens": 7}})
            }
            Api::Gemini => {
                json!({"candidates": [{"content": self.messages()[0], "finishReason": "STOP"}], "verdicts": id,
                "usageMetadata": {"promptTokenCount": input, "cachedContentTokenCount": 100, "candidatesTokenCount": 4,
                    "thoughtsTokenCount": 3}})
            }
        }
    }

    /// The reply as a stream, among events, fields and comments that we do not know.
    pub fn streamed(&self, random: &mut Rng) -> String {
        let events = match self.api {
            Api::Anthropic => self.anthropic_events(random),
            Api::Chat => self.chat_events(random),
            Api::Responses => self.responses_events(random),
            Api::Gemini => self.gemini_events(random),
        };
        let mut out = String::new();
        for event in events {
            out += ["", "", "", ": keep-alive\n\n", "id: 7\n", "event: novel\ndata: {\"type\": \"novel\"}\n\n"]
                [random.usize(..6)];
            out.extend(event["type"].as_str().map(|name| format!("event: {name}\n")));
            let data = if event.is_null() { "[DONE]".into() } else { event.to_string() };
            out += &format!("data:{}{data}\n\n", if random.bool() { " " } else { "" });
        }
        let out = HALVES.iter().fold(out, |out, (half, escape)| out.replace(half, escape));
        if random.bool() { out.replace('\n', "\r\n") } else { out }
    }

    fn anthropic_events(&self, random: &mut Rng) -> Vec<Value> {
        let whole = self.whole();
        let opening = with(whole.clone(), json!({"content": [], "stop_reason": null, "verdicts": null}));
        let mut events = vec![json!({"type": "message_start", "message": opening})];
        for (index, block) in self.items().into_iter().enumerate() {
            let (blank, kind, key) = match block["type"].as_str().unwrap() {
                "thinking" => (json!({"thinking": "", "signature": ""}), "thinking_delta", "thinking"),
                "text" => (json!({"text": ""}), "text_delta", "text"),
                _ => (json!({"input": {}}), "input_json_delta", "partial_json"),
            };
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": with(block.clone(), blank)}),
            );
            let text = block[key].as_str().map_or_else(|| block["input"].to_string(), String::from);
            let pieces = deltas(random, &text).into_iter().map(|piece| json!({"type": kind, key: piece}));
            let seal = block.get("signature").map(|seal| json!({"type": "signature_delta", "signature": seal}));
            events.extend(
                pieces.chain(seal).map(|it| json!({"type": "content_block_delta", "index": index, "delta": it})),
            );
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let delta = json!({"stop_reason": whole["stop_reason"], "verdicts": whole["verdicts"]});
        events.push(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 7}}));
        events.push(json!({"type": "message_stop"}));
        events
    }

    fn chat_events(&self, random: &mut Rng) -> Vec<Value> {
        let (whole, mut all) = (self.whole(), vec![json!({"role": "assistant", "refusal": null})]);
        for (key, text) in [("reasoning_content", &self.content.thought), ("content", &self.content.text)] {
            all.extend(deltas(random, text).iter().filter(|_| !text.is_empty()).map(|piece| json!({key: piece})));
        }
        for (index, (item, call)) in self.items().into_iter().zip(&self.content.calls).enumerate() {
            let (head, tail) = call.name.split_at(if random.bool() { 1 } else { call.name.len() });
            let mut pieces = vec![with(item, json!({"function": {"name": head, "arguments": ""}}))];
            pieces.extend((!tail.is_empty()).then(|| json!({"function": {"name": tail}})));
            let arguments = deltas(random, &call.arguments.to_string());
            pieces.extend(arguments.iter().map(|piece| json!({"function": {"arguments": piece}})));
            all.extend(pieces.into_iter().map(|piece| json!({"tool_calls": [with(piece, json!({"index": index}))]})));
        }
        // Some servers finish in the chunk with the last words.
        all.extend(random.bool().then(|| json!({})));
        let chunk =
            |delta| json!({"id": whole["id"], "choices": [{"index": 0, "delta": delta, "finish_reason": null}]});
        let mut events: Vec<_> = all.into_iter().map(chunk).collect();
        events.last_mut().unwrap()["choices"][0]["finish_reason"] = whole["choices"][0]["finish_reason"].clone();
        events.extend([with(whole, json!({"choices": []})), Value::Null]);
        events
    }

    fn responses_events(&self, random: &mut Rng) -> Vec<Value> {
        let opening = json!({"id": self.whole()["id"], "status": "in_progress", "output": []});
        let mut events =
            Vec::from(["response.created", "response.in_progress"].map(|it| json!({"type": it, "response": opening})));
        for (index, item) in self.items().into_iter().enumerate() {
            let (kind, text) = match item["type"].as_str().unwrap() {
                "reasoning" => ("response.reasoning_summary_text.delta", &item["summary"][0]["text"]),
                "message" => ("response.output_text.delta", &item["content"][0]["text"]),
                _ => ("response.function_call_arguments.delta", &item["arguments"]),
            };
            let added = with(item.clone(), json!({"encrypted_content": null}));
            events.push(json!({"type": "response.output_item.added", "output_index": index, "item": added}));
            let delta = |piece| json!({"type": kind, "output_index": index, "item_id": item["id"], "delta": piece});
            events.extend(deltas(random, text.as_str().unwrap()).into_iter().map(delta));
            events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
        }
        events.push(json!({"type": "response.completed", "response": self.whole()}));
        events.into_iter().zip(0..).map(|(event, number)| with(event, json!({"sequence_number": number}))).collect()
    }

    fn gemini_events(&self, random: &mut Rng) -> Vec<Value> {
        let mut chunks: Vec<Vec<Value>> = vec![Vec::new()];
        for part in self.items() {
            let pieces = part["text"].as_str().map(|text| deltas(random, text));
            let piece = |text| with(part.clone(), json!({"text": text}));
            for part in pieces.map_or(vec![part.clone()], |pieces| pieces.into_iter().map(piece).collect()) {
                chunks.last_mut().unwrap().push(part);
                chunks.extend(random.bool().then(Vec::new));
            }
        }
        let mut last = self.whole();
        last["candidates"][0]["content"]["parts"] = json!([chunks.pop().unwrap(), vec![json!({"text": ""})]].concat());
        let chunk = |parts| json!({"candidates": [{"content": {"role": "model", "parts": parts}}]});
        chunks.into_iter().map(chunk).chain([last]).collect()
    }
}

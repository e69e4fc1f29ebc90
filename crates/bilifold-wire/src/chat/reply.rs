//! One Chat reply, put together from a stream's deltas or from a whole message.

use std::borrow::Cow;

use bilifold_core::cost::Usage;
use bilifold_core::json::{Json, quote};

use crate::format::{array, inclusive_usage, valid_arguments};
use crate::merged::{Merged, Rule, is_empty};
use crate::{Failure, ModelReply};

/// The members of a message that hold what the model wrote.
const TEXTS: [&str; 5] = ["content", "refusal", "reasoning", "reasoning_content", "reasoning_text"];

/// How the members of a message join. Those that we do not know may be text, or a label such as a channel's name.
pub(super) fn message_rule(key: &str) -> Rule {
    match key {
        "role" => Rule::Replace,
        "tool_calls" => Rule::Skip,
        _ if TEXTS.contains(&key) => Rule::Grow,
        _ => Rule::GrowOrRepeat,
    }
}

#[derive(Default)]
pub(super) struct Call {
    /// Its index in the stream, where the server gives one.
    pub index: Option<u64>,
    fields: Merged,
    /// What stands under `function`, or under `custom` for a tool that takes free text.
    tool: Merged,
    is_custom: bool,
}

impl Call {
    pub fn name(&self) -> Cow<'_, str> {
        self.tool.get("name").text()
    }

    pub fn has_arguments(&self) -> bool {
        !is_empty(self.tool.get(if self.is_custom { "input" } else { "arguments" }))
    }

    /// Whether a piece with its index belongs to it. Some servers give all calls one index, or none.
    fn goes_on_with(&self, piece: Json) -> bool {
        let (own, id) = (self.fields.get("id"), piece.get("id"));
        if !is_empty(own) && !is_empty(id) {
            return own.bytes() == id.bytes();
        }
        self.index.is_some() || !self.has_arguments() || is_empty(piece.get("function").get("name"))
    }

    fn add(&mut self, piece: Json) {
        self.is_custom |= piece.get("custom").exists();
        self.fields.merge(piece, |key| match key {
            "index" | "function" | "custom" => Rule::Skip,
            _ => Rule::Replace,
        });
        self.tool.merge(piece.any(&["function", "custom"]), |key| match key {
            "arguments" | "input" => Rule::Grow,
            "name" => Rule::GrowOrRepeat,
            _ => Rule::Replace,
        });
    }

    /// The call as a request may hold it.
    fn replayable(&self, unparsed: &mut Vec<(String, String)>) -> String {
        let (mut fields, mut tool) = (self.fields.clone(), self.tool.clone());
        let kind = if self.is_custom { "custom" } else { "function" };
        if !self.is_custom
            && let Some(valid) = valid_arguments(self.fields.get("id"), self.tool.get("arguments"), unparsed)
        {
            tool.set("arguments", &quote(&valid));
        }
        fields.set("type", &quote(kind));
        fields.set(kind, &tool.json());
        fields.json()
    }
}

#[derive(Default)]
pub(super) struct Reply {
    /// Text and reasoning, under whatever names this server uses: each must get back what it sent.
    fields: Merged,
    details: Vec<Merged>,
    pub calls: Vec<Call>,
    pub finish: String,
    usage: Option<Usage>,
    is_ollama: bool,
}

impl Reply {
    /// Reads a reply that was not streamed.
    pub fn whole(body: Json) -> Result<Self, Failure> {
        let mut reply = Self::default();
        reply.note(body)?;
        let message = body.get("choices").first().get("message");
        reply.fields.merge(message, |key| if key == "annotations" { Rule::Skip } else { message_rule(key) });
        for piece in message.get("tool_calls").items() {
            let mut call = Call::default();
            call.add(piece);
            reply.calls.push(call);
        }
        if message.is_object() { Ok(reply) } else { Err(Failure::Cut) }
    }

    /// Takes in what a chunk or a whole body says beside its message.
    pub fn note(&mut self, json: Json) -> Result<(), Failure> {
        let [choices, reported, error, server] = json.fields(["choices", "usage", "error", "system_fingerprint"]);
        let [finish, own_usage, own_error] = choices.first().fields(["finish_reason", "usage", "error"]);
        if !is_empty(error) || !is_empty(own_error) {
            return Err(Failure::Error(json.raw().into()));
        }
        if !is_empty(finish) {
            self.finish = finish.text().into();
        }
        self.is_ollama |= server.text() == "fp_ollama";
        self.usage = usage(reported).or(usage(own_usage)).or(timed_usage(json.get("timings"))).or(self.usage);
        Ok(())
    }

    /// Takes in a delta, and gives the place in `calls` of each piece of a call in it.
    pub fn add(&mut self, delta: Json) -> Vec<usize> {
        self.fields.merge(delta, |key| match key {
            "reasoning_details" | "annotations" => Rule::Skip,
            key => message_rule(key),
        });
        delta.get("reasoning_details").items().for_each(|piece| self.add_detail(piece));
        delta.get("tool_calls").items().map(|piece| self.add_call(piece)).collect()
    }

    /// A gateway streams each block of reasoning in pieces, its signature last, and wants it back whole.
    fn add_detail(&mut self, piece: Json) {
        let goes_on = |last: &Merged| {
            let is_sealed = !is_empty(last.get("signature")) && !is_empty(piece.get("text"));
            let is_same = ["type", "index"].iter().all(|key| last.get(key).bytes() == piece.get(key).bytes());
            is_same && !is_sealed && !piece.get("data").exists()
        };
        match self.details.last_mut().filter(|last| goes_on(last)) {
            Some(last) => {
                last.merge(piece, |key| if matches!(key, "text" | "summary") { Rule::Grow } else { Rule::Replace })
            }
            None => self.details.push(Merged::of(piece)),
        }
    }

    fn add_call(&mut self, piece: Json) -> usize {
        let index = piece.get("index").number();
        let last = self.calls.iter().rposition(|call| call.index == index);
        let place = last.filter(|&place| self.calls[place].goes_on_with(piece)).unwrap_or(self.calls.len());
        if place == self.calls.len() {
            self.calls.push(Call { index, ..Call::default() });
        }
        self.calls[place].add(piece);
        place
    }

    pub fn said(&self) -> ModelReply {
        let mut unparsed = Vec::new();
        let has_output = !self.calls.is_empty() || TEXTS.iter().any(|key| !is_empty(self.fields.get(key)));
        let wrote_nothing = !has_output && self.usage.is_none_or(|usage| usage.output == 0);
        ModelReply {
            messages: has_output.then(|| self.message(&mut unparsed)).into_iter().collect(),
            unparsed,
            usage: self.usage,
            hit_window: self.finish == "model_context_window_exceeded",
            is_blank_at_limit: self.finish == "length" && wrote_nothing,
            ended_freely: matches!(&*self.finish, "stop" | ""),
            may_truncate: self.is_ollama,
            ..ModelReply::default()
        }
    }

    fn message(&self, unparsed: &mut Vec<(String, String)>) -> String {
        let mut message = self.fields.clone().without_nulls();
        message.set("role", "\"assistant\"");
        // Content may be `null` only beside calls.
        if !message.get("content").exists() {
            message.set("content", if self.calls.is_empty() { "\"\"" } else { "null" });
        }
        // DeepSeek and Kimi want this field back even from a reply without reasoning.
        if self.fields.get("reasoning_content").raw() == "null" {
            message.set("reasoning_content", "\"\"");
        }
        if !self.details.is_empty() {
            message.set("reasoning_details", &array(self.details.iter().map(Merged::json)));
        }
        if !self.calls.is_empty() {
            message.set("tool_calls", &array(self.calls.iter().map(|call| call.replayable(unparsed))));
        }
        message.json()
    }
}

/// llama.cpp counts tokens in its timings, also for a host that did not ask for usage.
fn timed_usage(timings: Json) -> Option<Usage> {
    let [plain, read, output] = timings.fields(["prompt_n", "cache_n", "predicted_n"]).map(Json::number);
    Some(Usage { plain: plain?, read: read?, written: 0, output: output? })
}

fn usage(reported: Json) -> Option<Usage> {
    let [input, output, details] = reported.fields(["prompt_tokens", "completion_tokens", "prompt_tokens_details"]);
    let [read, written] = details.fields(["cached_tokens", "cache_write_tokens"]);
    let read = if read.exists() { read } else { reported.any(&["prompt_cache_hit_tokens", "cached_tokens"]) };
    inclusive_usage(input, read, written, output.number().unwrap_or(0))
}

//! One Chat reply, put together from a stream's deltas or from a whole message.

use bilifold_core::json::{Json, quote};
use bilifold_core::tokens::Usage;
use bilifold_core::tools;

use crate::format::{array, inclusive_usage, valid_arguments};
use crate::merged::Merged;
use crate::{Failure, Said};

pub(super) fn is_ours(call: Json) -> bool {
    tools::is_ours(&call.get("function").get("name").text())
}

pub(super) struct Call {
    index: u64,
    fields: Merged,
    pub function: Merged,
}

impl Call {
    /// The call so far, without an index.
    pub fn whole(&self) -> Merged {
        let mut fields = self.fields.clone();
        if !fields.get("custom").exists() {
            fields.set("type", "\"function\"");
            fields.set("function", &self.function.json());
        }
        fields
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
    /// Takes in what a chunk or a whole body says beside its message.
    pub fn note(&mut self, json: Json) -> Result<(), Failure> {
        let [choices, usage, error, server] = json.fields(["choices", "usage", "error", "system_fingerprint"]);
        let [finish, own_usage, own_error] = choices.first().fields(["finish_reason", "usage", "error"]);
        if error.exists() || own_error.exists() {
            return Err(Failure::Error(json.raw().into()));
        }
        if !finish.text().is_empty() {
            self.finish = finish.text().into();
        }
        self.is_ollama |= server.text() == "fp_ollama";
        let usage = if usage.exists() { usage } else { own_usage };
        let details = usage.get("prompt_tokens_details");
        let read = [details.get("cached_tokens"), usage.any(&["prompt_cache_hit_tokens", "cached_tokens"])];
        let read = read.into_iter().find(|read| read.exists()).unwrap_or(read[0]);
        let output = usage.get("completion_tokens").number().unwrap_or(0);
        self.usage =
            inclusive_usage(usage.get("prompt_tokens"), read, details.get("cache_write_tokens"), output).or(self.usage);
        Ok(())
    }

    pub fn add_text(&mut self, delta: Json) {
        self.fields.merge(delta, |_| true, &["role", "tool_calls", "reasoning_details", "annotations"]);
        for piece in delta.get("reasoning_details").items() {
            let same = |last: &Merged| ["type", "index"].iter().all(|key| last.get(key).raw() == piece.get(key).raw());
            if piece.get("data").exists() || !self.details.last().is_some_and(same) {
                self.details.push(Merged::default());
            }
            if let Some(last) = self.details.last_mut() {
                last.merge(piece, |key| matches!(key, "text" | "summary"), &[]);
            }
        }
    }

    /// Takes in a piece of a call, and gives the call's place in `calls`.
    pub fn add_call(&mut self, index: u64, piece: Json) -> usize {
        // Some servers give every call the same index, and tell them apart by id.
        let id = piece.get("id").text();
        let other_id =
            |call: &Call| !id.is_empty() && call.fields.get("id").exists() && call.fields.get("id").text() != id;
        let place =
            self.calls.iter().rposition(|call| call.index == index).filter(|&place| !other_id(&self.calls[place]));
        let place = place.unwrap_or_else(|| {
            self.calls.push(Call { index, fields: Merged::default(), function: Merged::default() });
            self.calls.len() - 1
        });
        let (call, function) = (&mut self.calls[place], piece.get("function"));
        call.fields.merge(piece, |_| false, &["index", "function"]);
        let name_grows = call.function.get("name").raw() != function.get("name").raw();
        call.function.merge(function, |key| key == "arguments" || (key == "name" && name_grows), &[]);
        place
    }

    pub fn said(&self) -> Said {
        let mut unparsed = Vec::new();
        let whole = |call: &Call| {
            let (mut function, written) = (call.function.clone(), call.function.get("arguments"));
            let written = if written.is_object() { written.raw().into() } else { written.text() };
            function.set("arguments", &quote(&valid_arguments(&call.fields.get("id").text(), &written, &mut unparsed)));
            Call { function, fields: call.fields.clone(), ..*call }.whole().json()
        };
        let calls: Vec<_> = self.calls.iter().map(whole).collect();
        let has_output = !calls.is_empty()
            || ["content", "reasoning", "reasoning_content"]
                .iter()
                .any(|key| self.fields.get(key).span().size() > 2 && self.fields.get(key).exists());
        let mut message = self.fields.clone().without_nulls();
        message.set("role", "\"assistant\"");
        if !message.get("content").exists() {
            message.set("content", "null");
        }
        if !self.details.is_empty() {
            message.set("reasoning_details", &array(self.details.iter().map(Merged::json)));
        }
        if !calls.is_empty() {
            message.set("tool_calls", &array(calls));
        }
        let wrote_nothing = !has_output && self.usage.is_none_or(|usage| usage.output == 0);
        Said {
            messages: has_output.then(|| message.json()).into_iter().collect(),
            unparsed,
            usage: self.usage,
            hit_window: self.finish == "model_context_window_exceeded" || (self.finish == "length" && wrote_nothing),
            ended_freely: self.finish == "stop",
            may_truncate: self.is_ollama,
            id: None,
        }
    }
}

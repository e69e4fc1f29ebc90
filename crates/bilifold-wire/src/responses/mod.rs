//! OpenAI Responses.

mod messages;
mod stream;

use bilifold_core::cost::Usage;
use bilifold_core::history::History;
use bilifold_core::json::{Json, Splice, quote, splice};
use bilifold_core::prompts;

use crate::format::{array, inclusive_usage, is_effortful, join_lists, openai_dictates, openai_error, valid_arguments};
use crate::tools::{declare_tools, function};
use crate::{Endpoint, Facts, Failure, Format, Fragment, Joiner, ModelReply, error_message, sse};

pub(crate) struct Responses;

impl Format for Responses {
    fn endpoint(&self, path: &str) -> Option<Endpoint> {
        match path.rsplit_once("/responses")?.1 {
            "" => Some(Endpoint::Reply),
            "/input_tokens" | "/compact" => Some(Endpoint::Other),
            _ => None,
        }
    }

    fn history_key(&self) -> &'static str {
        "input"
    }

    fn fragment(&self, body: Json) -> Option<Fragment> {
        let [previous, conversation, background] = body.fields(["previous_response_id", "conversation", "background"]);
        if conversation.exists() || background.is_true() {
            return Some(Fragment::Opaque);
        }
        previous.exists().then(|| Fragment::After(previous.text().into()))
    }

    fn make_whole(&self, body: Json, earlier: &[Vec<u8>]) -> Option<String> {
        let input = body.get("input");
        let text =
            input.is_string().then(|| format!(r#"{{"type":"message","role":"user","content":{}}}"#, input.raw()));
        let earlier = earlier.iter().map(|item| String::from_utf8_lossy(item));
        let items = earlier.chain(input.items().map(|item| item.raw().into())).chain(text.map(Into::into));
        let previous = body.member("previous_response_id").map(|member| Splice::remove(member.span));
        let splices: Vec<_> = [Splice::replace(input.span(), array(items))].into_iter().chain(previous).collect();
        input.exists().then(|| splice::edit(body, &splices))
    }

    fn facts<'a>(&self, _: &str, body: Json<'a>, history: History<'a>) -> Option<Facts<'a>> {
        let [model, stream, max_output, instructions, tools, choice, store] =
            body.fields(["model", "stream", "max_output_tokens", "instructions", "tools", "tool_choice", "store"]);
        let declared = tools.items().chain(opening_tools(history).items());
        let declared = declared.flat_map(|tool| tool.get("tools").items().chain([tool]));
        let runs_here = |tool: &Json| {
            matches!(&*tool.get("type").text(), "function" | "custom" | "shell" | "local_shell" | "apply_patch")
        };
        let last = history.entries(history.steps().len().checked_sub(1)?).next_back()?;
        Some(Facts {
            model: model.text().into(),
            stream: stream.is_true(),
            max_output: max_output.number(),
            prompt: tools.items().filter(|tool| !tool.get("defer_loading").is_true()).chain([instructions]).collect(),
            breakpoints: Vec::new(),
            tools: declared.filter(runs_here).map(|tool| tool.any(&["name", "type"]).text().into()).collect(),
            dictates_tool: openai_dictates(choice),
            resumes: false,
            thinks: body.get("reasoning").exists() && is_effortful(body.get("reasoning").get("effort")),
            is_side: Json::valid(last.bytes).get("type").text() == "compaction_trigger",
            is_stored: store.raw() != "false",
        })
    }

    /// Ours go where the host put its own, and into a namespace if it uses those.
    fn add_tools(&self, body: Json, history: History, like_hosts: bool) -> (Vec<Splice>, Vec<Splice>) {
        let is_in_body = body.get("tools").first().exists();
        let hosts = if is_in_body { body.get("tools") } else { opening_tools(history) };
        let is = |tool: &Json, kind| tool.get("type").text() == kind;
        let mut declared = hosts.items().flat_map(|tool| tool.get("tools").items().chain([tool]));
        let model = declared.find(|tool| is(tool, "function")).filter(|_| like_hosts);
        let strict = model.map_or(Json::valid(b"false"), |tool| tool.get("strict"));
        let mut ours = declare_tools(|name, about, schema| {
            format!(r#"{{"type":"function",{}}}"#, function(name, about, schema, strict))
        });
        if hosts.items().any(|tool| is(&tool, "namespace")) {
            let (name, about) = (quote(prompts::GROUP), quote(prompts::ABOUT_GROUP));
            ours = format!(r#"{{"type":"namespace","name":{name},"description":{about},"tools":[{ours}]}}"#);
        }
        let edits = vec![Splice::push(hosts, &ours)];
        if is_in_body { (edits, Vec::new()) } else { (Vec::new(), edits) }
    }

    fn join(&self, first: Json, second: Json) -> Option<String> {
        messages::join(first, second)
    }

    /// OpenAI's own SDKs refuse any event before `response.created`, so they get a comment.
    fn keep_alive(&self, needs_event: bool) -> &'static str {
        if needs_event { "event: keepalive\ndata: {\"type\":\"keepalive\"}\n\n" } else { ": keep-alive\n\n" }
    }

    fn forbid_tools(&self, body: Json) -> Splice {
        Splice::set(body, "tool_choice", "\"none\"")
    }

    fn joiner(&self) -> Box<dyn Joiner> {
        Box::<stream::Stream>::default()
    }

    fn read_whole(&self, body: Json) -> Result<ModelReply, Failure> {
        let [output, error] = body.fields(["output", "error"]);
        if error.exists() {
            return Err(Failure::Error(format!(r#"{{"error":{}}}"#, error.raw())));
        }
        let withheld = reasoning_for_ours(body).map(|item| item.raw().into()).collect();
        if output.is_array() { Ok(ModelReply { withheld, ..said(output.items(), body) }) } else { Err(Failure::Cut) }
    }

    fn join_whole(&self, earlier: &[Json], last: Json) -> String {
        let withheld: Vec<_> = earlier.iter().chain([&last]).flat_map(|&reply| reasoning_for_ours(reply)).collect();
        join_lists(earlier, last, "output", |item| {
            is_ours(item) || withheld.iter().any(|it| it.bytes() == item.bytes())
        })
    }

    fn error_body(&self, status: u16, message: &str) -> String {
        openai_error(status, message)
    }

    /// Clients read the error at the top level or under `error`, so it stands in both places.
    fn error_frame(&self, body: Json) -> String {
        let (error, message) = (body.get("error"), quote(&error_message(body.bytes())));
        let code =
            Some(error.any(&["code", "type"])).filter(|code| code.is_string()).map_or("\"server_error\"", Json::raw);
        let fields = format!(r#""code":{code},"message":{message},"param":null"#);
        sse::event(
            Some("error"),
            &format!(r#"{{"type":"error",{fields},"sequence_number":0,"error":{{"type":{code},{fields}}}}}"#),
        )
    }
}

/// The tools of an `additional_tools` item that opens the history.
fn opening_tools(history: History<'_>) -> Json<'_> {
    let first = history.preamble().next().map_or(Json::ABSENT, |entry| Json::valid(entry.bytes));
    if first.get("type").text() == "additional_tools" { first.get("tools") } else { Json::ABSENT }
}

fn is_ours(item: Json) -> bool {
    let [kind, name] = item.fields(["type", "name"]);
    kind.text() == "function_call" && prompts::is_ours(&name.text())
}

fn is_reasoning(item: Json) -> bool {
    item.get("type").text() == "reasoning"
}

/// The reasoning in a whole reply that led to our calls. A provider refuses it without them.
fn reasoning_for_ours(reply: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    let (items, mut leads_to_ours) = (Vec::from_iter(reply.get("output").items()), false);
    items.into_iter().rev().filter(move |&item| {
        leads_to_ours = is_ours(item) || (leads_to_ours && is_reasoning(item));
        leads_to_ours && is_reasoning(item)
    })
}

fn said<'a>(items: impl IntoIterator<Item = Json<'a>>, response: Json) -> ModelReply {
    let mut unparsed = Vec::new();
    let mut ran_tools = false;
    let replayable = |item: Json| {
        ran_tools |= item.get("type").text().ends_with("_call") && !item.get("call_id").exists();
        let [id, arguments] = item.fields(["call_id", "arguments"]);
        let mended = is_ours(item).then(|| valid_arguments(id, arguments, &mut unparsed)).flatten();
        splice::edit(item, mended.map(|mended| Splice::set(item, "arguments", &quote(&mended))).as_slice())
    };
    let messages = items.into_iter().map(replayable).collect();
    let [id, usage, status] = response.fields(["id", "usage", "status"]);
    let [input, details, output] = usage.fields(["input_tokens", "input_tokens_details", "output_tokens"]);
    let [read, written] = details.fields(["cached_tokens", "cache_write_tokens"]);
    let usage = inclusive_usage(input, read, written, output.number().unwrap_or(0));
    ModelReply {
        messages,
        unparsed,
        // After tools that ran on the server, the input is that of several passes, and not the size of the context.
        usage: usage.map(|usage| if ran_tools { Usage { output: usage.output, ..Usage::default() } } else { usage }),
        ended_freely: status.text() == "completed",
        id: id.is_string().then(|| id.text().into()),
        ..ModelReply::default()
    }
}

//! Gemini `generateContent`, also as Vertex and Code Assist serve it.

mod messages;
mod stream;

use bilifold_core::history::History;
use bilifold_core::json::{Json, quote};
use bilifold_core::splice::{self, Splice};
use bilifold_core::tokens::Usage;
use bilifold_core::tools;

use crate::format::{array, declare_tools, inclusive_usage};
use crate::merged::Merged;
use crate::{Endpoint, Facts, Failure, Format, Joiner, Said};

const WRAPPERS: [&str; 2] = ["request", "generateContentRequest"];
const DECLARATIONS: [&str; 2] = ["functionDeclarations", "function_declarations"];

pub(crate) struct Gemini;

impl Format for Gemini {
    fn endpoint(&self, path: &str) -> Option<Endpoint> {
        match path.rsplit_once(':')?.1 {
            "generateContent" | "streamGenerateContent" => Some(Endpoint::Reply),
            "countTokens" => Some(Endpoint::Other),
            _ => None,
        }
    }

    fn history_key(&self) -> &'static str {
        "contents"
    }

    fn wrappers(&self) -> &'static [&'static str] {
        &WRAPPERS
    }

    fn facts<'a>(&self, url: &str, body: Json<'a>, _: History<'a>) -> Option<Facts<'a>> {
        let (request, stream) = (unwrapped(body, &WRAPPERS), url.contains(":streamGenerateContent"));
        let [tools, config, tool_config, cached] =
            request.fields(["tools", "generationConfig", "toolConfig", "cachedContent"]);
        let in_path = url.rsplit_once("/models/").and_then(|(_, rest)| rest.split(':').next());
        let declared = tools.items().flat_map(|tool| tool.any(&DECLARATIONS).items());
        // Without `alt=sse` a stream is one long array, and cached content hides the start of the history.
        let is_plain = config.get("candidateCount").number().unwrap_or(1) <= 1
            && !cached.exists()
            && (!stream || url.contains("alt=sse"));
        is_plain.then(|| Facts {
            model: in_path.map_or_else(|| body.get("model").text().into(), Into::into),
            stream,
            max_output: config.get("maxOutputTokens").number(),
            prompt: vec![tools, request.any(&["systemInstruction", "system_instruction"])],
            tools: declared.map(|tool| tool.get("name").text().into()).collect(),
            dictates_tool: matches!(&*tool_config.get("functionCallingConfig").get("mode").text(), "ANY" | "NONE"),
            ..Facts::default()
        })
    }

    fn add_tools(&self, body: Json, _: History) -> (Vec<Splice>, Vec<Splice>) {
        let ours = declare_tools(|name, about, schema| {
            format!(r#"{{"name":{name},"description":{about},"parameters":{schema}}}"#)
        });
        let lists = unwrapped(body, &WRAPPERS).get("tools").items().map(|tool| tool.any(&DECLARATIONS));
        (lists.filter(|list| list.is_array()).take(1).map(|list| Splice::push(list, &ours)).collect(), Vec::new())
    }

    fn forbid_tools(&self, body: Json) -> Splice {
        let request = unwrapped(body, &WRAPPERS);
        let mut config = Merged::of(request.get("toolConfig"));
        config.set("functionCallingConfig", r#"{"mode":"NONE"}"#);
        Splice::set(request, "toolConfig", &config.json())
    }

    fn joiner(&self) -> Box<dyn Joiner> {
        Box::<stream::Stream>::default()
    }

    fn read_whole(&self, body: Json) -> Result<Said, Failure> {
        let mut reply = Reply::default();
        reply.add(body)?;
        Ok(reply.said())
    }

    fn join_whole(&self, earlier: &[Json], last: Json) -> String {
        let last = Json::valid(last.bytes());
        let all = earlier.iter().chain([&last]).flat_map(|&reply| parts(reply).items());
        let content =
            format!(r#"{{"role":"model","parts":{}}}"#, array(all.filter(|&part| !is_ours(part)).map(Json::raw)));
        let candidate = Some(candidate(last)).filter(|candidate| candidate.is_object());
        splice::apply(last.bytes(), candidate.map(|candidate| Splice::set(candidate, "content", &content)).as_slice())
    }

    fn error_body(&self, status: u16, message: &str) -> String {
        let name = if status < 500 { "INVALID_ARGUMENT" } else { "UNAVAILABLE" };
        format!(r#"{{"error":{{"code":{status},"message":{},"status":"{name}"}}}}"#, quote(message))
    }

    fn error_frame(&self, body: Json) -> String {
        body.raw().into()
    }

    /// Not every client of Google's takes a comment.
    fn keep_alive(&self) -> &'static str {
        "\n\n"
    }
}

fn unwrapped<'a>(body: Json<'a>, wrappers: &[&str]) -> Json<'a> {
    Some(body.any(wrappers)).filter(|inner| inner.is_object()).unwrap_or(body)
}

fn candidate(reply: Json) -> Json {
    unwrapped(reply, &["response"]).get("candidates").first()
}

fn parts(reply: Json) -> Json {
    candidate(reply).get("content").get("parts")
}

fn is_ours(part: Json) -> bool {
    tools::is_ours(&part.get("functionCall").get("name").text())
}

/// One reply, put together from its chunks.
#[derive(Default)]
struct Reply {
    parts: Vec<Merged>,
    finish: String,
    usage: Option<Usage>,
}

impl Reply {
    fn add(&mut self, chunk: Json) -> Result<(), Failure> {
        if chunk.get("error").exists() {
            return Err(Failure::Error(chunk.raw().into()));
        }
        let [usage, feedback] = unwrapped(chunk, &["response"]).fields(["usageMetadata", "promptFeedback"]);
        self.finish += &candidate(chunk).get("finishReason").text();
        self.finish += &feedback.get("blockReason").text();
        let output = usage
            .fields(["candidatesTokenCount", "thoughtsTokenCount"])
            .iter()
            .filter_map(|count| count.number())
            .sum();
        let [input, read, none] = usage.fields(["promptTokenCount", "cachedContentTokenCount", ""]);
        self.usage = inclusive_usage(input, read, none, output).or(self.usage);
        for part in parts(chunk).items() {
            // A signature must stay on the very part that had it, so only bare text is joined.
            let is_bare = part.members().all(|member| matches!(member.key, b"text" | b"thought"));
            let joins = |last: &&mut Merged| {
                is_bare
                    && last.get("text").exists()
                    && !last.get("thoughtSignature").exists()
                    && last.get("thought").is_true() == part.get("thought").is_true()
            };
            match self.parts.last_mut().filter(joins) {
                Some(last) => last.append("text", part.get("text")),
                None if is_bare && part.get("text").text().is_empty() => {}
                None => self.parts.push(Merged::of(part)),
            }
        }
        Ok(())
    }

    fn said(&self) -> Said {
        let message = || format!(r#"{{"role":"model","parts":{}}}"#, array(self.parts.iter().map(Merged::json)));
        Said {
            messages: (!self.parts.is_empty()).then(message).into_iter().collect(),
            usage: self.usage,
            ended_freely: self.finish == "STOP",
            ..Said::default()
        }
    }
}

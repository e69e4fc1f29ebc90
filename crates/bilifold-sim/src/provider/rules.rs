//! What the real providers refuse, in their words.

use std::collections::{HashMap, HashSet};

use super::signing::{follows, is_valid_on_call, item_prefix, required_reasoning};
use crate::{Format, Kind, Message, Part, Profile, Role, ToolChoice, Ttl, View};

/// An error that the provider answers with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The HTTP status.
    pub status: u16,
    /// The error's code, where the real provider gives one.
    pub code: Option<&'static str>,
    /// The error's text.
    pub message: String,
}

impl Refusal {
    pub(crate) fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, code: None, message: message.into() }
    }

    pub(crate) fn coded(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }
}

pub(super) type Verdict = Result<(), Refusal>;

pub(super) fn refuse(message: impl Into<String>) -> Verdict {
    Err(Refusal::new(400, message))
}

fn refuse_coded(code: &'static str, message: impl Into<String>) -> Verdict {
    Err(Refusal::new(400, message).coded(code))
}

/// Checks a request's structure.
pub(super) fn check(view: &View, profile: &Profile) -> Verdict {
    if view.messages.is_empty() {
        return refuse("messages: at least one message is required");
    }
    check_tools(view)?;
    match view.format {
        Format::Anthropic => {
            let turns = turns(view, |_| true);
            check_anthropic_order(&turns)?;
            check_anthropic_blocks(view)?;
            check_pairs(view.format, &turns)?;
            check_marks(view)?;
            check_anthropic_settings(view, profile)
        }
        Format::Chat => {
            check_pairs(view.format, &turns(view, |role| role == Role::User))?;
            check_id_length(view, 40)?;
            check_reasoning_content(view, profile)
        }
        Format::Responses => {
            check_id_length(view, 64)?;
            check_responses_pairs(view)?;
            check_responses_items(view, profile)
        }
        Format::Gemini => {
            check_gemini_order(&view.messages)?;
            check_gemini_signatures(&view.messages)
        }
    }
}

/// Checks a request against the window and the limits on images.
pub(super) fn check_size(view: &View, profile: &Profile) -> Verdict {
    let blocks = view.parts().flat_map(|part| std::iter::once(part).chain(&part.inner));
    let images: Vec<&Part> = blocks.filter(|part| part.kind == Kind::Image).collect();
    if images.len() > profile.max_images {
        return refuse(format!("too many images: {} images > {} maximum", images.len(), profile.max_images));
    }
    let (side, which) = if images.len() > 20 { (2_000, " for many-image requests") } else { (8_000, "") };
    let too_large = |image: &&Part| image.pixels().is_some_and(|(width, height)| width.max(height) > side);
    if view.format == Format::Anthropic && images.iter().any(too_large) {
        let message = format!("At least one of the image dimensions exceed max allowed size{which}: {side} pixels");
        return refuse_coded("image_dimensions_too_large", message);
    }
    let (tokens, window) = (view.tokens(), profile.window);
    match view.format {
        _ if tokens <= window => Ok(()),
        Format::Anthropic => refuse(format!("prompt is too long: {tokens} tokens > {window} maximum")),
        Format::Chat => refuse_coded(
            "context_length_exceeded",
            format!(
                "Input tokens exceed the configured limit of {window} tokens. Your messages resulted in {tokens} tokens."
            ),
        ),
        Format::Responses => {
            refuse_coded("context_length_exceeded", "Your input exceeds the context window of this model.")
        }
        Format::Gemini => {
            refuse(format!("The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."))
        }
    }
}

/// Neighbouring messages that the provider reads as one.
struct Turn<'a> {
    /// The index of its first message.
    index: usize,
    role: Role,
    parts: Vec<&'a Part>,
}

fn turns(view: &View, merges: fn(Role) -> bool) -> Vec<Turn<'_>> {
    let mut turns: Vec<Turn> = Vec::new();
    for (index, message) in view.messages.iter().enumerate() {
        match turns.last_mut() {
            Some(turn) if turn.role == message.role && merges(turn.role) => turn.parts.extend(&message.parts),
            _ => turns.push(Turn { index, role: message.role, parts: message.parts.iter().collect() }),
        }
    }
    turns
}

fn is_name(name: &str, also: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-' || also.contains(c))
}

fn check_tools(view: &View) -> Verdict {
    let (also, longest) = match view.format {
        Format::Anthropic => ("", 128),
        Format::Chat | Format::Responses => ("", 64),
        Format::Gemini => (".:", 128),
    };
    let mut names = HashSet::new();
    for (index, tool) in view.tools.iter().enumerate() {
        if !is_name(&tool.name, also) || tool.name.len() > longest {
            return refuse(format!(
                "tools.{index}.name: String should match pattern '^[a-zA-Z0-9_{also}-]{{1,{longest}}}$'"
            ));
        }
        // A later Responses item may declare a tool anew.
        let redeclares = view.format == Format::Responses && tool.extra.contains_key("defer_loading");
        if !names.insert((&tool.id, &tool.name)) && !redeclares {
            return refuse("tools: Tool names must be unique.");
        }
    }
    Ok(())
}

/// Anthropic and Chat: the results of a turn's calls open the next turn.
fn check_pairs(format: Format, turns: &[Turn]) -> Verdict {
    let (mut open, mut running): (Vec<&str>, Vec<&str>) = (Vec::new(), Vec::new());
    let mut caller = 0;
    for turn in turns {
        let leading = turn.parts.iter().take_while(|part| part.kind == Kind::Result && turn.role == Role::User).count();
        for (block, result) in turn.parts.iter().enumerate().filter(|(_, part)| part.kind == Kind::Result) {
            match open.iter().position(|id| *id == result.id) {
                Some(call) if block < leading => drop(open.remove(call)),
                Some(_) => {}
                None if running.contains(&result.id.as_str()) => {}
                None if format == Format::Chat => refuse(
                    "Invalid parameter: messages with role 'tool' must be a response to a preceeding message with 'tool_calls'.",
                )?,
                None => refuse(format!(
                    "messages.{}.content.{block}: unexpected `tool_use_id` found in `tool_result` blocks: {}. Each \
                     `tool_result` block must have a corresponding `tool_use` block in the previous message.",
                    turn.index, result.id
                ))?,
            }
            if result.extra.get("status").is_some_and(|status| status == "running") {
                running.push(&result.id);
            }
        }
        unanswered(format, caller, &open)?;
        open.extend(turn.parts.iter().filter(|part| part.kind == Kind::Call).map(|call| call.id.as_str()));
        caller = turn.index;
    }
    unanswered(format, caller, &open)
}

fn unanswered(format: Format, caller: usize, ids: &[&str]) -> Verdict {
    match format {
        _ if ids.is_empty() => Ok(()),
        Format::Chat => refuse(format!(
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each \
             'tool_call_id'. The following tool_call_ids did not have response messages: {}",
            ids.join(", ")
        )),
        _ => refuse(format!(
            "messages.{caller}: `tool_use` ids were found without `tool_result` blocks immediately after: {}. Each \
             `tool_use` block must have a corresponding `tool_result` block in the next message.",
            ids.join(", ")
        )),
    }
}

fn check_id_length(view: &View, longest: usize) -> Verdict {
    match view.parts().find(|part| part.kind == Kind::Call && part.id.len() > longest) {
        Some(_) => refuse(format!("Invalid call id: string too long. Expected a string with maximum length {longest}")),
        None => Ok(()),
    }
}

fn check_anthropic_order(turns: &[Turn]) -> Verdict {
    let is_server_call = |part: &&Part| part.kind == Kind::Other && part.name == "server_tool_use";
    if turns[0].role != Role::User {
        return refuse("messages.0: the first message must use the \"user\" role");
    }
    for (number, turn) in turns.iter().enumerate().skip(1) {
        let (before, index) = (&turns[number - 1], turn.index);
        let after_server_result = before.parts.last().is_some_and(|part| part.name.ends_with("_tool_result"));
        let before_user = turns.get(number + 1).is_some_and(|next| next.role == Role::User);
        if turn.role == Role::System && (before_user || before.role != Role::User && !after_server_result) {
            return refuse(format!(
                "messages.{index}: a \"system\" message must follow a user turn, and be last or precede an assistant turn"
            ));
        }
        let is_pending = |call: &&Part| before.parts.iter().filter(|part| part.id == call.id).count() == 1;
        let pending = before.parts.iter().any(|part| is_server_call(part) && is_pending(part));
        if pending && turn.parts.iter().any(|part| part.kind != Kind::Result) {
            return refuse(format!(
                "messages.{index}: only `tool_result` blocks may follow a pending server tool call"
            ));
        }
    }
    match turns.last() {
        // A paused turn is sent back as it is.
        Some(last) if last.role == Role::Assistant && !last.parts.iter().any(is_server_call) => refuse(
            "This model does not support assistant message prefill. The conversation must end with a user message.",
        ),
        _ => Ok(()),
    }
}

fn check_anthropic_blocks(view: &View) -> Verdict {
    if let Some(index) = view.messages.iter().position(|m| m.parts.is_empty() && m.role != Role::System) {
        return refuse(format!("messages.{index}: all messages must have non-empty content"));
    }
    let mut ids = HashSet::new();
    for part in view.system.iter().chain(view.parts()) {
        match part.kind {
            Kind::Text if part.text.is_empty() => refuse("messages: text content blocks must be non-empty")?,
            Kind::Text if part.text.trim().is_empty() => {
                refuse("messages: text content blocks must contain non-whitespace text")?;
            }
            Kind::Thinking if part.cache.is_some() => refuse("thinking.cache_control: Extra inputs are not permitted")?,
            Kind::Call if !is_name(&part.id, "") => {
                refuse("tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'")?
            }
            Kind::Call if !ids.insert(&part.id) => refuse("messages: `tool_use` ids must be unique")?,
            Kind::Result => check_references(view, part)?,
            _ => {}
        }
    }
    Ok(())
}

fn check_references(view: &View, result: &Part) -> Verdict {
    for block in &result.inner {
        if matches!(block.name.as_str(), "tool_reference" | "search_result") && !result.text.is_empty() {
            return refuse("Tool definitions/code execution functions cannot be mixed with other content");
        }
        if block.name == "tool_reference" {
            let reference = block.json();
            let name = reference["tool_name"].as_str().unwrap_or_default();
            let added = |part: &Part| part.name == "tool_addition" && part.text.contains(&format!("\"{name}\""));
            if !view.has_tool(name) && !view.parts().any(added) {
                return refuse(format!("Tool reference '{name}' not found in available tools"));
            }
        }
    }
    Ok(())
}

fn check_marks(view: &View) -> Verdict {
    let marks: Vec<Ttl> = view.tools.iter().chain(&view.system).chain(view.parts()).filter_map(|p| p.cache).collect();
    if marks.len() > 4 {
        return refuse(format!("A maximum of 4 blocks with cache_control may be provided. Found {}.", marks.len()));
    }
    if marks.windows(2).any(|pair| pair == [Ttl::Short, Ttl::Long]) {
        return refuse("a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block.");
    }
    Ok(())
}

fn check_anthropic_settings(view: &View, profile: &Profile) -> Verdict {
    if view.tool_choice == ToolChoice::Forced && !profile.allows_forced_tool {
        return refuse("tool_choice: type \"tool\" and \"any\" are not supported for this model.");
    }
    let mut betas = view.headers.get_all("anthropic-beta").into_iter().filter_map(|beta| beta.to_str().ok());
    if !view.fields["thinking"]["block_binding"].is_null() && !betas.any(|b| b.contains("thinking-binding-controls")) {
        return refuse("thinking.block_binding: Extra inputs are not permitted");
    }
    if view.fields["thread"]["type"] == "continue" {
        return refuse_coded("thread_unsupported_request", "This provider keeps no threads.");
    }
    Ok(())
}

fn check_reasoning_content(view: &View, profile: &Profile) -> Verdict {
    let lacks = |message: &Message| message.role == Role::Assistant && !message.has(Kind::Thinking);
    if profile.reasoning_content && !view.tools.is_empty() && view.messages.iter().any(lacks) {
        return refuse("The `reasoning_content` in the thinking mode must be passed back to the API.");
    }
    Ok(())
}

/// An output may come anywhere after its call.
fn check_responses_pairs(view: &View) -> Verdict {
    if let Some(id) = view.fields["previous_response_id"].as_str() {
        return refuse_coded("previous_response_not_found", format!("Previous response with id '{id}' not found."));
    }
    let mut answered = HashMap::new();
    for part in view.parts() {
        if part.kind == Kind::Call {
            answered.insert(&part.id, false);
        } else if part.kind == Kind::Result && answered.insert(&part.id, true).is_none() {
            return refuse(format!("No tool call found for function call output with call_id {}.", part.id));
        }
    }
    match view.parts().find(|part| part.kind == Kind::Call && !answered[&part.id]) {
        Some(call) => refuse(format!("No tool output found for function call {}.", call.id)),
        None => Ok(()),
    }
}

fn check_responses_items(view: &View, profile: &Profile) -> Verdict {
    let mut ids = HashSet::new();
    for (index, message) in view.messages.iter().enumerate() {
        let Some(part) = message.parts.first() else { continue };
        let (id, next) = (&part.item, view.messages.get(index + 1));
        if part.kind == Kind::Other && part.name == "compaction_trigger" && next.is_some() {
            return refuse("A 'compaction_trigger' item must be the last item of 'input'.");
        }
        let Some(prefix) = item_prefix(part).filter(|_| message.role == Role::Assistant && !id.is_empty()) else {
            continue;
        };
        if !id.starts_with(prefix) {
            return refuse(format!("Invalid 'input[{index}].id': '{id}'. Expected an ID that begins with '{prefix}'."));
        }
        if !ids.insert(id) {
            return refuse(format!("Duplicate item found with id {id}."));
        }
        let is_its_own = |next: &Part| !profile.pairs_reasoning || next.item.is_empty() || follows(&next.item, id);
        let is_followed =
            next.is_some_and(|next| next.role == Role::Assistant && next.parts.first().is_none_or(is_its_own));
        if part.kind == Kind::Thinking && !is_followed {
            return refuse(format!(
                "Item '{id}' of type 'reasoning' was provided without its required following item."
            ));
        }
        let before = index.checked_sub(1).and_then(|before| view.messages[before].parts.first());
        let is_before = |reasoning: &String| {
            before.is_some_and(|part| part.kind == Kind::Thinking && (part.item.is_empty() || part.item == *reasoning))
        };
        if let Some(reasoning) = required_reasoning(id).filter(|reasoning| !is_before(reasoning)) {
            let kind = if part.kind == Kind::Call { "function_call" } else { "message" };
            return refuse(format!(
                "Item '{id}' of type '{kind}' was provided without its required 'reasoning' item: '{reasoning}'."
            ));
        }
    }
    Ok(())
}

fn check_gemini_order(turns: &[Message]) -> Verdict {
    let nothing = Message::new(Role::Assistant, []);
    for (index, turn) in turns.iter().chain([&nothing]).enumerate() {
        let before = index.checked_sub(1).map_or(&nothing, |before| &turns[before]);
        if turn.parts.is_empty() && index < turns.len() {
            return refuse(format!(
                "GenerateContentRequest.contents[{index}].parts: contents.parts must not be empty."
            ));
        }
        if turn.role == Role::Assistant && (index == 0 || turn.has(Kind::Call)) && before.role != Role::User {
            return refuse(
                "Please ensure that function call turn comes immediately after a user turn or after a function response turn.",
            );
        }
        let (calls, results): (Vec<_>, Vec<_>) = (before.of(Kind::Call).collect(), turn.of(Kind::Result).collect());
        // Gemini CLI makes up ids for the results of calls that had none.
        let pair =
            |(call, result): (&&Part, &&Part)| call.name == result.name && (call.id.is_empty() || call.id == result.id);
        if calls.len() != results.len() || !calls.iter().zip(&results).all(pair) {
            return refuse(
                "Please ensure that the number of function response parts is equal to the number of function call \
                 parts of the function call turn.",
            );
        }
    }
    let last = &turns[turns.len() - 1];
    let text_after_results = last.parts.iter().skip_while(|p| p.kind != Kind::Result).any(|p| p.kind == Kind::Text);
    if last.role == Role::Assistant || text_after_results {
        return refuse("Requests ending with a model turn are not supported.");
    }
    Ok(())
}

/// Only the steps since the user last spoke are checked.
fn check_gemini_signatures(turns: &[Message]) -> Verdict {
    let current = turns.iter().rev().take_while(|turn| turn.role == Role::Assistant || turn.has(Kind::Result));
    for call in current.filter_map(|turn| turn.of(Kind::Call).next()) {
        if call.signature.is_empty() {
            return refuse("Function call is missing a thought_signature in functionCall parts.");
        }
        if !is_valid_on_call(call) {
            return refuse("Corrupted thought signature.");
        }
    }
    Ok(())
}

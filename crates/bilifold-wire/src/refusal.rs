//! What a provider's error asks of us. Wordings change, so each rule looks for the least that tells it apart.

use std::sync::LazyLock;

use bilifold_core::json::Json;
use regex::{Captures, Regex};

/// A refusal that a different request can get past.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Too many tokens.
    Tokens {
        /// The request's input, as the provider counted it.
        counted: Option<u64>,
        /// The most input that it takes, with any reserve for output taken off.
        limit: Option<u64>,
    },
    /// Too many bytes.
    Bytes,
    /// Too many images, or too large ones for their number.
    Images,
    /// Thinking that was written under another prefix.
    Thinking,
    /// A chat template that wants the user and the model to take turns.
    Turns,
}

/// Errors that speak of size and are no overflow.
const LOOK_ALIKES: [&str; 9] = [
    "rate_limit",
    "rate limit",
    "per min",
    "please wait",
    "throttl",
    "max_tokens is too large",
    "string too long",
    "request_json_values_limit_exceeded",
    "document_text_limit_exceeded",
];

/// Overflows that give figures: `n` is the input, `m` the limit, `o` the reserve and `t` input and reserve together.
const WITH_FIGURES: [&str; 14] = [
    r"prompt is too long: (?<n>\d+) tokens > (?<m>\d+)",
    r"exceed context limit: (?<n>\d+) \+ (?<o>\d+) > (?<m>\d+)",
    r"configured limit of (?<m>\d+) tokens(?:.*resulted in (?<n>\d+))?",
    r"context length is (?<m>\d+) tokens.*requested (?<o>\d+) output tokens",
    r"is too large: (?<o>\d+).*context length is (?<m>\d+) tokens and your request has (?<n>\d+)",
    r"context length is (?<m>\d+) tokens.*requested (?:about )?(?<t>\d+)(?:.*?(?<o>\d+) (?:in|for) the (?:completion|output))?",
    r"context length is (?<m>\d+) tokens(?:.*(?:resulted in|request has) (?<n>\d+))?",
    r"input token count (?:\((?<n>\d+)\) )?exceeds the maximum number of tokens allowed \(?(?<m>\d+)",
    r"request \((?<n>\d+) tokens\) exceeds the available context size \((?<m>\d+)",
    r"n_prompt_tokens: (?<n>\d+)\s+n_ctx: (?<m>\d+)",
    r"exceeded model token limit: (?<m>\d+)(?: \(requested: (?<n>\d+))?",
    r"maximum prompt length is (?<m>\d+) but the request contains (?<n>\d+)",
    r"prompt token count of (?<n>\d+) exceeds the limit of (?<m>\d+)",
    r"range of input length should be \[1, ?(?<m>\d+)",
];

const WITHOUT_FIGURES: [&str; 13] = [
    "context_length_exceeded",
    "context_window_exceeded",
    "exceed_context_size_error",
    "prompt_too_long",
    "prompt too long",
    "prompt is too long",
    "prompt exceeds max length",
    "code: 1261",
    "input is too long",
    "exceeds the context window",
    "exceeds the available context size",
    "context size has been exceeded",
    "longer than the context length",
];

/// The other refusals that we can get past.
const OTHERS: [(Refusal, &[&str]); 4] = [
    (Refusal::Thinking, &["bound to a different conversation"]),
    (Refusal::Images, &["image_dimensions_too_large", "many-image", "too many images", "too much media"]),
    (Refusal::Bytes, &["request_too_large", "payload size exceeds"]),
    (Refusal::Turns, &["roles must alternate", "role 'user' after role 'tool'"]),
];
/// Only this much of an error is read.
const MOST_BYTES: usize = 8000;

/// With less room than this beside the reserve for output, it is the reserve that is too large.
const LEAST_INPUT: u64 = 512;

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    WITH_FIGURES.iter().map(|pattern| Regex::new(&format!("(?s){pattern}")).expect("a valid pattern")).collect()
});

impl Refusal {
    /// Reads an error. `status` is 200 for one inside a stream; `max_output` is what the request reserved.
    pub fn read(status: u16, body: &[u8], max_output: Option<u64>) -> Option<Self> {
        let text = match Json::parse(body) {
            // A failed response repeats the request's own text, which must not be taken for the error's.
            Some(json) if json.get("response").is_object() => json.get("response").get("error").plain(),
            Some(json) => json.plain(),
            None => String::from_utf8_lossy(body),
        };
        let text = text[..text.floor_char_boundary(MOST_BYTES)].to_lowercase();
        let has = |words: &[&str]| words.iter().any(|words| text.contains(words));
        if !matches!(status, 200 | 400 | 413 | 422 | 500) || has(&LOOK_ALIKES) {
            return None;
        }
        let text = without_separators(&text);
        if let Some(found) = PATTERNS.iter().find_map(|pattern| pattern.captures(&text)) {
            return Self::with_figures(&found, max_output);
        } else if has(&WITHOUT_FIGURES) {
            return Some(Self::Tokens { counted: None, limit: None });
        }
        let other = OTHERS.iter().find(|(_, words)| has(words)).map(|&(refusal, _)| refusal);
        other.or((status == 413).then_some(Self::Bytes))
    }

    fn with_figures(found: &Captures, max_output: Option<u64>) -> Option<Self> {
        // No window or request comes near 2³² tokens, and none is empty.
        let figure = |name| found.name(name)?.as_str().parse::<u32>().ok().filter(|&n| n > 0).map(u64::from);
        let [input, window, output, total] = ["n", "m", "o", "t"].map(figure);
        let reserve = output.or(total.and(max_output)).unwrap_or(0);
        let limit = window.map(|window| window.saturating_sub(reserve));
        let counted = input.or(total.and_then(|total| total.checked_sub(reserve)));
        (reserve == 0 || limit.is_none_or(|limit| limit >= LEAST_INPUT)).then_some(Self::Tokens { counted, limit })
    }
}

/// Text with `200,000` as `200000`.
fn without_separators(text: &str) -> String {
    let bytes = text.as_bytes();
    let is_digit = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
    let separates =
        |at: usize| at > 0 && is_digit(at - 1) && (1..=3).all(|ahead| is_digit(at + ahead)) && !is_digit(at + 4);
    text.char_indices().filter(|&(at, c)| c != ',' || !separates(at)).map(|(_, c)| c).collect()
}

/// The message of an error body, in any provider's shape.
pub fn error_message(body: &[u8]) -> String {
    let leaves = Json::parse(body).map(Json::leaves).unwrap_or_default();
    let message =
        leaves.iter().find(|(key, leaf)| leaf.is_string() && matches!(*key, b"message" | b"detail" | b"error"));
    let message = message.map_or_else(|| String::from_utf8_lossy(body), |(_, message)| message.text());
    bilifold_core::text::one_line(&message, 500)
}

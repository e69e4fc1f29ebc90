//! Reading tool arguments the way weak models write them: as strings, run together, or cut off.

use std::borrow::Cow;

use crate::ids::Id;
use crate::json::{Json, Span, value_end};
use crate::message::{Entry, Part};

/// The longest summary, unless the call sets `summaryMaxChars`.
pub const SUMMARY_CHARS: u64 = 20_000;
/// Bounds the search for entries in text that is not JSON.
const MOST_BRACES: usize = 400;
const START: [&str; 5] = ["startId", "start_id", "startID", "start", "from"];
const END: [&str; 5] = ["endId", "end_id", "endID", "end", "to"];
const SHAPE: &str = r#"send {"content": [{"startId": REF, "endId": REF, "summary": TEXT}]}"#;

/// One entry of a `bili_compress` call.
#[derive(Debug, PartialEq, Eq)]
pub struct Summary {
    /// The first and last id of its range.
    pub ids: [Id; 2],
    /// The summary.
    pub text: String,
    /// Its topic, or the call's.
    pub topic: String,
}

/// A call's arguments as the model wrote them. `unparsed` holds, by call id, those that were not valid JSON.
pub fn written<'a>(entry: Entry<'a>, call: &Part, unparsed: &'a [(String, String)]) -> Cow<'a, str> {
    unparsed.iter().find(|(id, _)| **id == *call.id).map_or_else(|| entry.text(call), |(_, text)| text.into())
}

/// The arguments, taken out of any strings that they were wrapped in.
pub fn object(written: &str) -> String {
    let mut text = written.trim().to_owned();
    for _ in 0..3 {
        match Json::parse(text.as_bytes()).filter(|json| json.is_string()) {
            Some(json) => text = json.text().trim().to_owned(),
            None => break,
        }
    }
    text
}

/// A string, a number, or a list of them as one text.
pub fn words(value: Json) -> String {
    let words = value.leaves().into_iter().filter(|(_, leaf)| leaf.exists());
    words.map(|(_, leaf)| if leaf.is_string() { leaf.text() } else { leaf.raw().into() }).collect::<Vec<_>>().join(" ")
}

/// A flag, also one written as a string.
pub fn flag(value: Json) -> Option<bool> {
    value.exists().then(|| !matches!(&*words(value).to_lowercase(), "false" | "0" | "no" | ""))
}

/// The complete entries of a `bili_compress` call, each read or refused, or one error if there is none.
pub fn summaries(written: &str) -> Result<Vec<Result<Summary, String>>, String> {
    let text = object(written);
    let call = Json::valid(text.as_bytes());
    let limit = call.get("summaryMaxChars").number().filter(|&limit| limit > 0).unwrap_or(SUMMARY_CHARS);
    let topic = call.get("topic").text();
    let mut entries = Vec::new();
    find_entries(&text, 0, &mut |entry| entries.push(summary(entry, &topic, limit)));
    if entries.is_empty() { Err(format!("no complete entry was found; {SHAPE}")) } else { Ok(entries) }
}

/// Finds each whole object that has a summary, whatever stands around it.
fn find_entries(text: &str, depth: usize, found: &mut dyn FnMut(Json)) {
    let bytes = text.as_bytes();
    let mut done = 0;
    for start in memchr::memchr_iter(b'{', bytes)
        .filter(|&at| !bytes[at + 1..].trim_ascii_start().starts_with(b"\\"))
        .take(MOST_BRACES)
    {
        let Some(end) = value_end(bytes, start).filter(|_| start >= done) else { continue };
        let object = Json::valid(bytes).at(Span::new(start, end));
        let wrapped = object.any(&["content", "ranges"]);
        if object.get("summary").exists() && (object.any(&START).exists() || !wrapped.exists()) {
            found(object);
            done = end;
        } else if depth < 3 {
            for string in wrapped.items().chain([wrapped]).filter(|value| value.is_string()) {
                find_entries(&string.text(), depth + 1, found);
                done = end;
            }
        }
    }
}

fn summary(entry: Json, topic: &str, limit: u64) -> Result<Summary, String> {
    let id = |keys: &[&str]| match words(entry.any(keys)) {
        id if id.is_empty() => Err(format!("an entry lacks {}; {SHAPE}", keys[0])),
        id => id.parse::<Id>().map_err(|error| error.to_string()),
    };
    let ids = [id(&START)?, id(&END)?];
    let text = entry.get("summary");
    let text = if text.is_array() {
        text.items().map(Json::plain).collect::<Vec<_>>().join("\n")
    } else {
        text.plain().into()
    };
    let own_topic = entry.get("topic").text();
    match text.trim().chars().count() as u64 {
        0 => Err(format!("the summary of {} is empty", ids[0])),
        chars if chars > limit => Err(format!(
            "the summary of {} has {chars} characters; shorten it to {limit}, or raise summaryMaxChars",
            ids[0]
        )),
        _ => {
            let topic = crate::text::one_line(if own_topic.is_empty() { topic } else { &own_topic }, 100);
            Ok(Summary { ids, text: text.trim().to_owned(), topic })
        }
    }
}

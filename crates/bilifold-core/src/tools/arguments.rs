//! Reading tool arguments the way weak models write them: as strings, run together, or cut off.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::ids::Id;
use crate::json::{Json, escape, value_end};
use crate::message::{Entry, Part};

/// The longest summary, unless the call sets `summaryMaxChars`.
pub const SUMMARY_CHARS: u64 = 20_000;
/// How many braces may turn out to start no entry. This bounds the search in text that is not JSON.
const MOST_MISSES: usize = 64;
/// How many layers of strings are taken off.
const MOST_LAYERS: usize = 3;
const LISTS: [&str; 2] = ["content", "ranges"];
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
    for _ in 0..MOST_LAYERS {
        if !text.starts_with('"') {
            break;
        }
        // The second way reads a string that was cut off.
        let strings = [mended(&text), mended(&format!("{}\"", text.trim_end_matches('\\')))];
        let Some(string) = strings.iter().find_map(|string| Json::parse(string.as_bytes())) else { break };
        text = string.text().trim().to_owned();
    }
    text
}

/// A string, a number, or a list of them as one text.
pub fn words(value: Json) -> String {
    let words = value.leaves().into_iter().filter(|(_, leaf)| leaf.exists());
    words.map(|(_, leaf)| leaf.text_or_raw()).collect::<Vec<_>>().join(" ")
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
    find_entries(&text, 0, &mut |entry| {
        // An unescaped quote ends a string early, and half a summary must not pass for a whole one.
        let entry = mended(entry);
        let entry = Json::parse(entry.as_bytes()).ok_or("an entry is not valid JSON; escape the quotes in its summary");
        entries.push(entry.map_err(String::from).and_then(|entry| summary(entry, &topic, limit)));
    });
    if entries.is_empty() { Err(format!("no complete entry was found; {SHAPE}")) } else { Ok(entries) }
}

/// Finds each whole object that has a summary, whatever stands around it.
fn find_entries(text: &str, layers: usize, found: &mut dyn FnMut(&str)) {
    let (mut rest, mut misses) = (text, 0);
    while let Some(start) = rest.find('{').filter(|_| misses < MOST_MISSES) {
        rest = &rest[start..];
        let end = value_end(rest.as_bytes(), 0);
        // Closing what was cut off brings the whole entries in a list that is a string within reach.
        let written = end.map_or_else(|| Cow::Owned(closed(rest)), |end| rest[..end].into());
        let object = Json::valid(written.as_bytes());
        let list = object.any(&LISTS);
        let strings: Vec<_> = list.items().chain([list]).filter(|value| value.is_string()).collect();
        if end.is_some() && object.get("summary").exists() && (object.any(&START).exists() || !list.exists()) {
            found(&written);
        } else if !strings.is_empty() && layers < MOST_LAYERS {
            for string in strings {
                find_entries(&Json::valid(mended(string.raw()).as_bytes()).text(), layers + 1, found);
            }
        } else {
            (rest, misses) = (&rest[1..], misses + 1);
            continue;
        }
        rest = &rest[end.unwrap_or(rest.len())..];
    }
}

/// An object that was cut off inside the string that is its last value, with both closed.
fn closed(object: &str) -> String {
    format!("{}\"}}", object.trim_end_matches('\\'))
}

/// JSON without the slips whose meaning is plain: trailing commas, raw line ends, and backslashes that escape nothing.
fn mended(json: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let string_or_comma = r#"(?s)"(?:[^"\\]|\\.)*"|,[ \t\r\n]*([}\]])"#;
        let escape_or_slip = r#"\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})|\\(')|([\\\x00-\x1f])"#;
        [string_or_comma, escape_or_slip].map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    let [string_or_comma, escape_or_slip] = &*PATTERNS;
    let in_string =
        |found: &Captures| found.get(1).or(found.get(2)).map_or(found[0].into(), |slip| escape(slip.as_str()));
    let mend = |found: &Captures| match found.get(1) {
        Some(bracket) => bracket.as_str().to_owned(),
        None => escape_or_slip.replace_all(&found[0], in_string).into_owned(),
    };
    if Json::parse(json.as_bytes()).is_some() { json.into() } else { string_or_comma.replace_all(json, mend).into() }
}

fn summary(entry: Json, topic: &str, limit: u64) -> Result<Summary, String> {
    let id = |keys: &[&str]| match words(entry.any(keys)) {
        id if id.is_empty() => Err(format!("an entry lacks {}; {SHAPE}", keys[0])),
        id => id.parse::<Id>().map_err(|error| error.to_string()),
    };
    let ids = [id(&START)?, id(&END)?];
    let text = entry.get("summary").plain();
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

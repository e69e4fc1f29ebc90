//! An object put together from the deltas of a stream.

use bilifold_core::json::{Json, Member};
use indexmap::IndexMap;

/// Members in the order of their first mention, each as it was written.
#[derive(Clone, Debug, Default)]
pub(crate) struct Merged(IndexMap<String, String>);

impl Merged {
    pub fn of(object: Json) -> Self {
        Self(object.members().map(|member| (key_of(&member).to_owned(), member.value.raw().to_owned())).collect())
    }

    pub fn get(&self, key: &str) -> Json<'_> {
        self.0.get(key).map_or(Json::ABSENT, |value| Json::valid(value.as_bytes()))
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.0.insert(key.to_owned(), value.to_owned());
    }

    /// Adds to a string or an array, and replaces anything else. Strings are joined as written, so that a character
    /// that is split between two deltas becomes whole.
    pub fn append(&mut self, key: &str, more: Json) {
        let Some(value) = self.0.get_mut(key) else {
            return self.set(key, if more.exists() { more.raw() } else { "null" });
        };
        let so_far = Json::valid(value.as_bytes());
        let separator = if so_far.is_string() && more.is_string() {
            ""
        } else if so_far.is_array() && more.is_array() {
            if is_empty(so_far) || is_empty(more) { "" } else { "," }
        } else {
            if more.exists() {
                more.raw().clone_into(value);
            }
            return;
        };
        value.pop();
        value.extend([separator, &more.raw()[1..]]);
    }

    /// Takes in a delta, member by member.
    pub fn merge(&mut self, delta: Json, rule: impl Fn(&str) -> Rule) {
        for member in delta.members() {
            let (key, value) = (key_of(&member), member.value);
            match rule(key) {
                Rule::Grow => self.append(key, value),
                Rule::GrowOrRepeat if self.get(key).bytes() != value.bytes() => self.append(key, value),
                Rule::Replace if !is_empty(value) => self.set(key, value.raw()),
                _ => {}
            }
        }
    }

    /// Drops the members that are `null`.
    pub fn without_nulls(mut self) -> Self {
        self.0.retain(|_, value| value != "null");
        self
    }

    pub fn json(&self) -> String {
        let members: Vec<_> = self.0.iter().map(|(key, value)| format!("\"{key}\":{value}")).collect();
        format!("{{{}}}", members.join(","))
    }
}

/// What a delta's member does to the member of that name.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    /// It is the next piece.
    Grow,
    /// Some servers send it in pieces, and others whole with every delta.
    GrowOrRepeat,
    /// It stands in its place, unless it is empty.
    Replace,
    /// Nothing.
    Skip,
}

/// Whether a value is absent, `null`, or a string, array or object with nothing in it.
pub(crate) fn is_empty(value: Json) -> bool {
    match value.bytes() {
        [b'[' | b'{', rest @ ..] => rest.trim_ascii_start().len() <= 1,
        bytes => !value.exists() || bytes == b"\"\"",
    }
}

fn key_of<'a>(member: &Member<'a>) -> &'a str {
    str::from_utf8(member.key).unwrap_or_default()
}

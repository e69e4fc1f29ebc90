//! An object put together from the deltas of a stream.

use bilifold_core::json::Json;

/// Members in the order of their first mention, each as JSON.
#[derive(Clone, Debug, Default)]
pub(crate) struct Merged(Vec<(String, String)>);

impl Merged {
    pub fn of(object: Json) -> Self {
        let mut merged = Self::default();
        object.members().for_each(|member| merged.set(&String::from_utf8_lossy(member.key), member.value.raw()));
        merged
    }

    pub fn get(&self, key: &str) -> Json<'_> {
        Json::valid(self.0.iter().find(|(own, _)| own == key).map_or(&b""[..], |(_, value)| value.as_bytes()))
    }

    pub fn set(&mut self, key: &str, value: &str) {
        value.clone_into(self.value(key));
    }

    /// Adds to a string or an array, and replaces anything else. Strings are joined as written, so that a character
    /// that is split between two deltas becomes whole.
    pub fn append(&mut self, key: &str, more: Json) {
        let (value, text) = (self.value(key), more.raw());
        if !more.exists() {
            value.extend(value.is_empty().then_some("null"));
        } else if (more.is_string() && value.starts_with('"'))
            || (more.is_array() && value.starts_with('[') && value.len() > 2)
        {
            if more.is_string() || more.first().exists() {
                value.pop();
                value.extend([if more.is_array() { "," } else { "" }, &text[1..]]);
            }
        } else {
            text.clone_into(value);
        }
    }

    /// Takes in a delta: the `growing` members are appended to, and the others replaced unless they are empty.
    pub fn merge(&mut self, delta: Json, growing: impl Fn(&str) -> bool, skipped: &[&str]) {
        for member in delta.members() {
            match &*String::from_utf8_lossy(member.key) {
                key if skipped.contains(&key) => {}
                key if growing(key) => self.append(key, member.value),
                key if member.value.exists() && member.value.raw() != "\"\"" => self.set(key, member.value.raw()),
                _ => {}
            }
        }
    }

    /// Drops the members that are `null`.
    pub fn without_nulls(mut self) -> Self {
        self.0.retain(|(_, value)| value != "null");
        self
    }

    pub fn json(&self) -> String {
        let members: Vec<_> = self.0.iter().map(|(key, value)| format!("\"{key}\":{value}")).collect();
        format!("{{{}}}", members.join(","))
    }

    fn value(&mut self, key: &str) -> &mut String {
        let index = self.0.iter().position(|(own, _)| own == key).unwrap_or_else(|| {
            self.0.push((key.to_owned(), String::new()));
            self.0.len() - 1
        });
        &mut self.0[index].1
    }
}

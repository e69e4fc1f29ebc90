//! Small edits to a JSON document that leave every other byte as it was.

use crate::json::{Json, Span, quote, skip_space};

/// One edit. The edits to a document must not overlap.
#[derive(Clone, Debug)]
pub struct Splice {
    span: Span,
    /// `None` takes an item or member away, and its comma with it.
    text: Option<String>,
}

impl Splice {
    /// Puts text in place of a span.
    pub fn replace(span: Span, text: impl Into<String>) -> Self {
        Self { span, text: Some(text.into()) }
    }

    /// Puts text before a byte.
    pub fn insert(at: u32, text: impl Into<String>) -> Self {
        Self::replace(Span::at(at), text)
    }

    /// Takes away an item of an array or a member of an object.
    pub fn remove(span: Span) -> Self {
        Self { span, text: None }
    }

    /// Adds items or members at the end of an array or object.
    pub fn push(container: Json, text: &str) -> Self {
        let empty = container.bytes().get(1..).is_some_and(|rest| rest.trim_ascii_start().len() == 1);
        Self::insert(container.span().end.saturating_sub(1), format!("{}{text}", if empty { "" } else { "," }))
    }

    /// Gives a member of an object a value, adding the member if need be.
    pub fn set(object: Json, key: &str, value: &str) -> Self {
        match object.member(key) {
            Some(member) => Self::replace(member.value.span(), value),
            None => Self::push(object, &format!("{}:{value}", quote(key))),
        }
    }

    /// The span that the edit replaces.
    pub fn span(&self) -> Span {
        self.span
    }

    /// By how many bytes the document grows, give or take a comma.
    pub fn growth(&self) -> isize {
        self.text.as_ref().map_or(0, String::len) as isize - self.span.size() as isize
    }
}

/// Appends `source` to `out` with the edits made. Insertions at one place keep their order.
pub fn write(source: &[u8], splices: &[Splice], out: &mut Vec<u8>) {
    let mut splices: Vec<_> = splices.iter().collect();
    splices.sort_by_key(|splice| (splice.span.start, splice.span.end));
    let mut done = 0;
    for splice in splices {
        let Some(between) = source.get(done..splice.span.start as usize) else { continue };
        out.extend_from_slice(between);
        done = splice.span.end as usize;
        match &splice.text {
            Some(text) => out.extend_from_slice(text.as_bytes()),
            None if source.get(skip_space(source, done)) == Some(&b',') => done = skip_space(source, done) + 1,
            None => {
                if let Some(kept) = out.trim_ascii_end().strip_suffix(b",") {
                    out.truncate(kept.len());
                }
            }
        }
    }
    out.extend_from_slice(&source[done..]);
}

/// `source` with the edits made.
pub fn apply(source: &[u8], splices: &[Splice]) -> String {
    let mut out = Vec::with_capacity(source.len());
    write(source, splices, &mut out);
    String::from_utf8(out).unwrap_or_default()
}

//! One change to one file, and how to take it back.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jsonc_parser::cst::{CstNode, CstObject, CstRootNode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::launch::user;

/// Something that `bilifold install` puts in a file.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub file: PathBuf,
    pub change: Change,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Change {
    /// An item of a list at the top of a JSON config.
    Item { list: String, value: String },
    /// A key at the top of a JSON config.
    Setting { key: String, value: String },
    /// A line at the end of a shell's start-up file.
    Line(String),
    /// The whole of an executable file of ours.
    Script(String),
    /// The whole of another file, in a folder of ours.
    File(String),
}

/// How to take a change back to the byte. It holds no copy of the file, which can have keys in it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Undo {
    pub made_file: bool,
    made_list: bool,
    /// The hash of the text as we left it.
    hash: String,
    /// Our edit put `start..end` in place of `replaced`.
    start: usize,
    end: usize,
    replaced: String,
}

impl Entry {
    /// Whether the whole file is ours.
    pub fn is_whole_file(&self) -> bool {
        matches!(self.change, Change::Script(_) | Change::File(_))
    }

    /// Whether it is a shim.
    pub fn is_script(&self) -> bool {
        matches!(self.change, Change::Script(_))
    }

    /// Whether the file has it now.
    pub fn is_in_place(&self) -> bool {
        user::text(&self.file).is_ok_and(|text| matches!(self.change.add_to(text.as_deref()), Ok(None)))
    }
}

impl Change {
    /// The new text and how to undo it; nothing if the change is there already.
    pub(super) fn add_to(&self, file: Option<&str>) -> Result<Option<(String, Undo)>> {
        let (before, mut made_list) = (file.unwrap_or_default(), false);
        let after = match self {
            Self::Item { list: name, value } => edit_json(before, |config| {
                made_list = config.get(name).is_none();
                let list = config.array_value_or_create(name).with_context(|| format!("{name:?} is not a list"))?;
                if !list.elements().iter().any(|item| is(item, value)) {
                    list.append(value.as_str().into());
                }
                Ok(())
            })?,
            Self::Setting { key, value } => edit_json(before, |config| {
                let Some(property) = config.get(key) else { return Ok(_ = config.append(key, value.as_str().into())) };
                match property.value().and_then(|value| value.to_serde_value()).unwrap_or_default() {
                    set if set == **value => {}
                    unset if unset == Value::Null || unset == "" => property.set_value(value.as_str().into()),
                    _ => anyhow::bail!("you have set {key} yourself"),
                }
                Ok(())
            })?,
            Self::Line(line) if before.lines().any(|other| other == line) => before.to_owned(),
            Self::Line(line) if before.is_empty() || before.ends_with('\n') => format!("{before}{line}\n"),
            Self::Line(line) => format!("{before}\n{line}\n"),
            Self::Script(text) | Self::File(text) => text.clone(),
        };
        Ok((after != before).then(|| {
            let undo = Undo { made_file: file.is_none(), made_list, ..Undo::between(before, &after) };
            (after, undo)
        }))
    }

    /// The text without the change. What the user has changed since stays.
    pub(super) fn remove_from(&self, text: &str, undo: &Undo) -> Result<String> {
        match (self, undo.apply_to(text)) {
            (Self::Script(_) | Self::File(_), _) => Ok(String::new()),
            (_, Some(original)) => Ok(original),
            (Self::Line(line), _) => Ok(text.split_inclusive('\n').filter(|other| other.trim_end() != line).collect()),
            _ if user::parse_json(text)?.is_null() => Ok(text.to_owned()),
            (Self::Item { list, value }, _) => edit_json(text, |config| {
                if let Some(property) = config.get(list)
                    && let Some(list) = property.array_value()
                {
                    list.elements().into_iter().filter(|item| is(item, value)).for_each(CstNode::remove);
                    if undo.made_list && list.elements().is_empty() {
                        property.remove();
                    }
                }
                Ok(())
            }),
            (Self::Setting { key, value }, _) => edit_json(text, |config| {
                let ours = config.get(key).filter(|property| property.value().is_some_and(|set| is(&set, value)));
                ours.into_iter().for_each(|property| property.remove());
                Ok(())
            }),
        }
    }
}

/// The change as the user would type it.
impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Item { list, value } => write!(formatter, "{}: [{}]", json!(list), json!(value)),
            Self::Setting { key, value } => write!(formatter, "{}: {}", json!(key), json!(value)),
            Self::Line(line) => formatter.write_str(line),
            Self::Script(text) => formatter.write_str(text.lines().nth(1).unwrap_or_default()),
            Self::File(_) => formatter.write_str("the text that this Bilifold writes"),
        }
    }
}

impl Undo {
    fn between(before: &str, after: &str) -> Self {
        let same = |(a, b): (char, char)| (a == b).then_some(a.len_utf8());
        let start: usize = before.chars().zip(after.chars()).map_while(same).sum();
        let tail: usize = before[start..].chars().rev().zip(after[start..].chars().rev()).map_while(same).sum();
        let replaced = before[start..before.len() - tail].to_owned();
        Self { hash: hash(after), start, end: after.len() - tail, replaced, ..Self::default() }
    }

    /// The text from before the change, if nothing else has changed.
    fn apply_to(&self, text: &str) -> Option<String> {
        (hash(text) == self.hash).then_some([text.get(..self.start)?, &self.replaced, text.get(self.end..)?].concat())
    }
}

/// Edits a JSON object in a way that keeps comments and layout.
fn edit_json(text: &str, edit: impl FnOnce(&CstObject) -> Result<()>) -> Result<String> {
    let (mark, json) = user::split_mark(text);
    let root = CstRootNode::parse(json, &Default::default())?;
    edit(&root.object_value_or_create().context("it is not a JSON object")?)?;
    Ok(format!("{mark}{root}"))
}

/// The user may have given a plugin's entry options, which makes it `[VALUE, OPTIONS]`.
fn is(node: &CstNode, value: &str) -> bool {
    node.to_serde_value().is_some_and(|node| node == value || node[0] == value)
}

fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry() -> Change {
        Change::Item { list: "plugin".into(), value: "file:///ours.js".into() }
    }

    #[test]
    fn removing_gives_back_the_same_bytes() {
        for before in [
            "",
            "{}",
            "// only a comment",
            "\u{feff}{\r\n\t// thème\r\n\t\"theme\": \"x\", // why\r\n}\r\n",
            r#"{"model":"m","plugin":[]}"#,
            r#"{ "plugin": [ "a" /* first */, ["b", {"x": 1}], ] }"#,
        ] {
            let (after, undo) = entry().add_to(Some(before)).unwrap().unwrap();
            let config = user::parse_json(&after).unwrap();
            assert_eq!(config["plugin"].as_array().unwrap().last().unwrap(), "file:///ours.js");
            assert_eq!(after.matches('/').count(), before.matches('/').count() + 3, "comments stay: {after}");
            assert!(entry().add_to(Some(&after)).unwrap().is_none());
            assert_eq!(entry().remove_from(&after, &undo).unwrap(), before);
        }
    }

    #[test]
    fn later_edits_of_the_user_stay() {
        let (after, undo) = entry().add_to(Some("{\n  \"theme\": \"x\"\n}\n")).unwrap().unwrap();
        let edited = after.replace("\"x\"", "\"y\"").replace("\"file:///ours.js\"", r#"["file:///ours.js", {}]"#);
        assert_eq!(entry().remove_from(&edited, &undo).unwrap(), "{\n  \"theme\": \"y\"\n}\n");
    }

    #[test]
    fn a_line_goes_last_and_comes_out_alone() {
        let line = Change::Line("ours".into());
        for before in ["", "a", "a\n", "a\r\n\r\n", "# ours\n"] {
            let (after, undo) = line.add_to(Some(before)).unwrap().unwrap();
            assert_eq!(after.lines().last(), Some("ours"));
            assert!(line.add_to(Some(&after)).unwrap().is_none());
            assert_eq!(line.remove_from(&after, &undo).unwrap(), before);
        }
        assert_eq!(line.remove_from("a\nours\r\nb", &Undo::default()).unwrap(), "a\nb");
    }

    #[test]
    fn a_setting_of_the_users_is_never_replaced_or_removed() {
        let setting = Change::Setting { key: "wrapper".into(), value: "ours".into() };
        let theirs = r#"{"wrapper": "theirs"}"#;
        assert!(setting.add_to(Some(theirs)).is_err());
        assert_eq!(setting.remove_from(theirs, &Undo::default()).unwrap(), theirs);
        let unset = r#"{"wrapper": null}"#;
        let (after, undo) = setting.add_to(Some(unset)).unwrap().unwrap();
        assert_eq!((&*after, &*setting.remove_from(&after, &undo).unwrap()), (r#"{"wrapper": "ours"}"#, unset));
    }

    #[test]
    fn a_config_of_another_shape_is_refused() {
        for text in ["[]", "{\"plugin\": \"a\"}", "{\"plugin\": ["] {
            assert!(entry().add_to(Some(text)).is_err(), "{text}");
        }
    }
}

//! Adds our plugin to a host's config for good, and takes it out again.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bilifold_store::Home;
use bilifold_store::config::replace;
use jsonc_parser::cst::{CstNode, CstRootNode};
use serde::{Deserialize, Serialize};

use super::{plugins, user};

/// One item in a list at the top of a host's JSON config.
pub struct Entry {
    pub(super) host: &'static str,
    pub(super) file: PathBuf,
    pub(super) list: &'static str,
    pub(super) value: String,
}

/// Finds a host's entry, given the folder of our plugins.
pub type Locate = fn(&Path) -> Result<Entry>;

/// The config file that was looked at, and whether it had to change.
pub struct Outcome {
    /// The host's config file.
    pub file: PathBuf,
    /// False if it was as wanted already.
    pub changed: bool,
}

/// How to take an edit back to the byte. It holds no copy of the config, which can have keys in it.
#[derive(Default, Serialize, Deserialize)]
struct Undo {
    made_file: bool,
    made_list: bool,
    /// The hash of the text as we left it.
    hash: String,
    /// Our edit put `start..end` in place of `replaced`.
    start: usize,
    end: usize,
    replaced: String,
}

/// Turns the plugin on in the host's config.
pub fn install(home: &Home, locate: Locate) -> Result<Outcome> {
    let entry = locate(&plugins::unpack(home)?)?;
    plugins::record_binary(home)?;
    let before = user::text(&entry.file)?;
    let edit = entry.add_to(before.as_deref()).with_context(|| entry.cannot_edit())?;
    if let Some((after, undo)) = &edit {
        replace(&entry.undo_file(home), &serde_json::to_string(undo)?)?;
        entry.file.parent().map_or(Ok(()), fs::create_dir_all).with_context(|| entry.cannot_edit())?;
        replace(&entry.file, after).with_context(|| entry.cannot_edit())?;
    }
    Ok(Outcome { file: entry.file, changed: edit.is_some() })
}

/// Takes the plugin out of the host's config. What the user has changed since stays.
pub fn uninstall(home: &Home, locate: Locate) -> Result<Outcome> {
    let entry = locate(&plugins::folder(home))?;
    let undo_file = entry.undo_file(home);
    // Without the record the entry can still be removed, if not always to the byte.
    let undo: Undo = fs::read(&undo_file).ok().and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default();
    let before = user::text(&entry.file)?.unwrap_or_default();
    let after = entry.remove_from(&before, &undo).with_context(|| entry.cannot_edit())?;
    let changed = after != before;
    if changed && after.is_empty() && undo.made_file {
        // Where the config is a link, we made only what it leads to.
        entry.file.canonicalize().and_then(fs::remove_file).with_context(|| entry.cannot_edit())?;
    } else if changed {
        replace(&entry.file, &after).with_context(|| entry.cannot_edit())?;
    }
    _ = fs::remove_file(undo_file);
    Ok(Outcome { file: entry.file, changed })
}

impl Entry {
    /// The new text and how to undo it; nothing if the entry is there already.
    fn add_to(&self, file: Option<&str>) -> Result<Option<(String, Undo)>> {
        let before = file.unwrap_or_default();
        let (mark, json) = user::split_mark(before);
        let root = CstRootNode::parse(json, &Default::default())?;
        let config = root.object_value_or_create().context("it is not a JSON object")?;
        let made_list = config.get(self.list).is_none();
        let list = config.array_value_or_create(self.list).with_context(|| format!("{:?} is not a list", self.list))?;
        if list.elements().iter().any(|item| self.is(item)) {
            return Ok(None);
        }
        list.append(self.value.as_str().into());
        let after = format!("{mark}{root}");

        let same = |(a, b): (char, char)| (a == b).then_some(a.len_utf8());
        let start: usize = before.chars().zip(after.chars()).map_while(same).sum();
        let tail: usize = before[start..].chars().rev().zip(after[start..].chars().rev()).map_while(same).sum();
        let replaced = before[start..before.len() - tail].to_owned();
        let undo =
            Undo { made_file: file.is_none(), made_list, hash: hash(&after), start, end: after.len() - tail, replaced };
        Ok(Some((after, undo)))
    }

    fn remove_from(&self, text: &str, undo: &Undo) -> Result<String> {
        if hash(text) == undo.hash
            && let (Some(head), Some(tail)) = (text.get(..undo.start), text.get(undo.end..))
        {
            return Ok([head, &undo.replaced, tail].concat());
        }
        let (mark, json) = user::split_mark(text);
        let root = CstRootNode::parse(json, &Default::default())?;
        if let Some(property) = root.object_value().and_then(|config| config.get(self.list))
            && let Some(list) = property.array_value()
        {
            list.elements().into_iter().filter(|item| self.is(item)).for_each(CstNode::remove);
            if undo.made_list && list.elements().is_empty() {
                property.remove();
            }
        }
        Ok(format!("{mark}{root}"))
    }

    /// The user may have given the entry options, which makes it `[VALUE, OPTIONS]`.
    fn is(&self, item: &CstNode) -> bool {
        item.to_serde_value().is_some_and(|item| item == *self.value || item[0] == *self.value)
    }

    fn undo_file(&self, home: &Home) -> PathBuf {
        plugins::folder(home).join(format!("undo-{}.json", self.host))
    }

    fn cannot_edit(&self) -> String {
        format!("cannot edit {}", self.file.display())
    }
}

fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry() -> Entry {
        Entry { host: "opencode", file: PathBuf::new(), list: "plugin", value: "file:///ours.js".into() }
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
    fn a_config_of_another_shape_is_refused() {
        for text in ["[]", "{\"plugin\": \"a\"}", "{\"plugin\": ["] {
            assert!(entry().add_to(Some(text)).is_err(), "{text}");
        }
    }
}

//! Reading and editing JSON files that people also edit.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::{Map, Value};

use crate::Home;

const CONFIG_LIMIT: u64 = 1 << 20;
/// As many links in a row as Linux follows.
const LINK_LIMIT: usize = 40;

/// A file that could not be read or saved. It is as it was.
#[derive(Debug, thiserror::Error)]
#[error("{}: {reason}", path.display())]
pub struct FileError {
    path: PathBuf,
    reason: String,
}

fn failure<E: ToString>(path: &Path) -> impl Fn(E) -> FileError {
    move |reason| FileError { path: path.into(), reason: reason.to_string() }
}

/// The JSON object in a file of at most `limit` bytes; comments and trailing commas are allowed.
/// `None` means that the file is absent or blank.
pub fn read_object(path: &Path, limit: u64) -> Result<Option<Map<String, Value>>, FileError> {
    parse(&read_text(path, limit).map_err(failure(path))?).map_err(failure(path))
}

pub(super) fn read(path: &Path) -> Result<Map<String, Value>, FileError> {
    Ok(read_object(path, CONFIG_LIMIT)?.unwrap_or_default())
}

fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let metadata = match fs::metadata(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(String::new());
        }
        metadata => metadata?,
    };
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    if metadata.len() > limit {
        return Err(io::Error::other(format!("larger than the limit of {} MB", limit >> 20)));
    }
    match encoding_rs::UTF_8.decode(&fs::read(path)?) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::other("not UTF-8 text; save it as UTF-8")),
    }
}

fn parse(text: &str) -> Result<Option<Map<String, Value>>, String> {
    // Without commas, `200 000` in a list or a forgotten line could be read as something that was not meant.
    let syntax = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let mut object: Option<Map<_, _>> =
        jsonc_parser::parse_to_serde_value(text, &syntax).map_err(|error| error.to_string())?;
    object.iter_mut().flat_map(Map::values_mut).for_each(make_whole);
    Ok(object)
}

/// JSON has one kind of number, and some programs write 85 as `85.0`.
fn make_whole(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole),
        Value::Object(fields) => fields.values_mut().for_each(make_whole),
        _ => {
            if let Some(number) = whole_number(value) {
                *value = number.into();
            }
        }
    }
}

pub(super) fn whole_number(value: &Value) -> Option<u64> {
    let is_whole = |number: &f64| number.fract() == 0.0 && (0.0..1e15).contains(number);
    value.as_u64().or(value.as_f64().filter(is_whole).map(|number| number as u64))
}

/// Sets one key of the config file, or removes it, and leaves all other text as it is.
pub(super) fn save(path: &Path, key: &str, value: Option<&Value>) -> Result<(), FileError> {
    let _turn = take_turn(path).map_err(failure(path))?;
    let text = read_text(path, CONFIG_LIMIT).map_err(failure(path))?;
    let edited = edit(&text, key, value).map_err(failure(path))?;
    replace(path, &edited).map_err(failure(path))
}

/// Waits for other writers. The lock is on a file of its own, since saving replaces the config.
fn take_turn(path: &Path) -> io::Result<fs::File> {
    Home::at(path.parent().unwrap_or(path)).private_folder("")?;
    let lock = Home::private_file().open(path.with_file_name(".config.lock"))?;
    lock.lock()?;
    Ok(lock)
}

fn edit(text: &str, key: &str, value: Option<&Value>) -> Result<String, String> {
    parse(text)?;
    let root = CstRootNode::parse(text, &ParseOptions::default()).map_err(|error| error.to_string())?;
    let object = root.object_value_or_set();
    let mut present = object.properties();
    present.retain(|property| property.decoded_name().as_deref() == Some(key));
    match value {
        Some(value) if present.is_empty() => _ = object.append(key, input(value)),
        Some(value) => present.iter().for_each(|property| property.set_value(input(value))),
        None => present.into_iter().for_each(|property| property.remove()),
    }
    Ok(root.to_string())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(on) => CstInputValue::Bool(*on),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(fields.iter().map(|(k, v)| (k.clone(), input(v))).collect()),
    }
}

/// Replaces a file in one step, so that nobody reads half of it. A new file is its owner's alone, and an old one keeps
/// its permissions. Where the path is a link, as in a dotfiles set-up, the link stays.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let target = std::iter::successors(Some(path.into()), follow).take(LINK_LIMIT).last().unwrap_or(path.into());
    let mut draft = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
    if let Ok(old) = fs::metadata(&target) {
        if old.permissions().readonly() {
            return Err(io::Error::other("the file is read-only"));
        }
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(target)?;
    Ok(())
}

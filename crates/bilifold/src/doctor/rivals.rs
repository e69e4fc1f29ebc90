//! Signs of another compressor: a plugin by its name, and a proxy by its address.

use std::path::Path;

use bilifold_proxy::Url;
use serde_json::Value;

use super::Notes;

/// Parts of the names of plugins that rewrite a history.
const PARTS: [&str; 8] =
    ["billion-context", "compact", "compress", "context-manag", "context-mode", "headroom", "magic-context", "prun"];
/// The same, but too short to count inside another word.
const WORDS: [&str; 3] = ["acp", "dcp", "lcm"];

/// Checks the plugins in a list of a config. An entry is a name, or holds one.
pub(super) fn listed_plugins(notes: &mut Notes, file: &Path, list: &Value) {
    for entry in list.as_array().into_iter().flatten() {
        if let Some(name) = [entry, &entry[0], &entry["source"]].into_iter().find_map(Value::as_str) {
            plugin(notes, name, &format!("remove it from {}", file.display()));
        }
    }
}

/// Checks the plugins that a host loads from a folder.
pub(super) fn plugin_folder(notes: &mut Notes, folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        plugin(notes, &entry.file_name().to_string_lossy(), &format!("move it out of {}", folder.display()));
    }
}

pub(super) fn plugin(notes: &mut Notes, entry: &str, mend: &str) {
    // The folders above a plugin say nothing of it, and a URL can hold a token.
    let is_generic = |part: &&str| ["", "dist", "src"].contains(part) || part.starts_with("index.");
    let name =
        entry.split('?').next().unwrap_or(entry).rsplit(['/', '\\']).find(|part| !is_generic(part)).unwrap_or_default();
    let lower = name.to_ascii_lowercase();
    let has_word = lower.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| WORDS.contains(&word));
    if has_word || PARTS.iter().any(|part| lower.contains(part)) {
        let text =
            format!("the plugin {name} looks like another context manager; two of them break each other's cache");
        notes.warning(text, format_args!("if it is one, {mend}"));
    }
}

/// Checks an address that the proxy would forward to. Only its origin is shown, since the rest can hold a key.
pub(super) fn upstream(notes: &mut Notes, url: &Url, setting: &str) {
    let origin = url.origin().ascii_serialization();
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_local =
        host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback() || ip.is_unspecified());
    if ["/http:", "/https:"].iter().any(|inner| url.path().contains(inner)) {
        let text = format!("requests go on to another proxy, at {origin}");
        notes.warning(text, format_args!("if it compresses context, set {setting} to the provider's own address"));
    } else if is_local {
        let mend =
            format!("a model server is fine; if it compresses context, set {setting} to the provider's own address");
        notes.warning(format_args!("requests go on to {origin}, which may be another proxy"), mend);
    }
}

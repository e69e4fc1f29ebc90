//! The files that hosts load: the opencode plugin, the pi extension, and Claude Code's hook and skill.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use bilifold_store::Home;
use bilifold_store::config::replace;

const FOLDER: &str = "plugins";
/// `proxy.js` reads this file.
const BINARY_PATH: &str = "binary-path";

macro_rules! embed {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../plugins/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embed![
    ".claude-plugin/plugin.json",
    "hooks/hooks.json",
    "opencode.js",
    "package.json",
    "pi.js",
    "proxy.js",
    "skills/compact/SKILL.md",
];

/// Where the files are once unpacked. It never changes: hosts put a skill's path in the prompt, which is cached.
pub fn folder(home: &Home) -> PathBuf {
    home.data().join(FOLDER)
}

/// Brings the files on disk up to date, and gives their folder.
pub fn unpack(home: &Home) -> Result<PathBuf> {
    FILES.iter().try_for_each(|(name, text)| write(home, name, text))?;
    Ok(folder(home))
}

/// Leaves word of where this binary is, for a host that no launcher starts.
pub fn record_binary(home: &Home) -> Result<()> {
    write(home, BINARY_PATH, &env::current_exe()?.to_string_lossy())
}

/// Where `bilifold install` has told the plugins to look for the binary.
pub fn recorded_binary(home: &Home) -> Option<PathBuf> {
    fs::read_to_string(folder(home).join(BINARY_PATH)).ok().map(PathBuf::from)
}

fn write(home: &Home, name: &str, text: &str) -> Result<()> {
    let path = folder(home).join(name);
    if fs::read(&path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    let parent = Path::new(FOLDER).join(name).parent().map(Path::to_owned).unwrap_or_default();
    home.private_folder(parent)
        .and_then(|_| replace(&path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}

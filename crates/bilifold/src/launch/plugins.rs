//! The files that hosts load: the opencode plugin, the pi extension, and Claude Code's hook and skill.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use bilifold_store::Home;

const FOLDER: &str = "plugins";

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
    write(home, "binary-path", &env::current_exe()?.to_string_lossy())
}

fn write(home: &Home, name: &str, text: &str) -> Result<()> {
    let path = folder(home).join(name);
    if fs::read(&path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    let parent = Path::new(FOLDER).join(name).parent().map(Path::to_owned).unwrap_or_default();
    let made = home.private_folder(parent).map_err(Into::into);
    made.and_then(|_| replace(&path, text)).with_context(|| format!("cannot write {}", path.display()))
}

/// Replaces a file in one step, so that a host never reads half of it. Its permissions and links to it stay.
pub fn replace(path: &Path, text: &str) -> Result<()> {
    let path = fs::canonicalize(path).unwrap_or(path.to_owned());
    let mut file = tempfile::NamedTempFile::new_in(path.parent().context("the path has no folder")?)?;
    file.write_all(text.as_bytes())?;
    if let Ok(old) = fs::metadata(&path) {
        anyhow::ensure!(!old.permissions().readonly(), "the file is read-only");
        file.as_file().set_permissions(old.permissions())?;
    }
    file.persist(&path)?;
    Ok(())
}

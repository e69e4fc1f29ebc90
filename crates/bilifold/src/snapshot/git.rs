//! What git says has changed since the last commit.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The root of the repository that holds `directory`, if there is one.
pub fn root(directory: &Path) -> io::Result<Option<PathBuf>> {
    if !directory.ancestors().any(|folder| folder.join(".git").exists()) {
        return Ok(None);
    }
    let up = git(directory, &["rev-parse", "--show-cdup"])?;
    std::fs::canonicalize(directory.join(up.trim())).map(Some)
}

/// The staged, unstaged and new files, relative to the root. A renamed file is listed under its new name.
pub fn changed_files(root: &Path) -> io::Result<BTreeSet<String>> {
    let status = git(root, &["status", "--porcelain=v1", "-z", "--untracked-files=all"])?;
    let (mut files, mut fields) = (BTreeSet::new(), status.split('\0'));
    while let Some((state, file)) = fields.next().and_then(|field| field.split_at_checked(3)) {
        if state.contains(['R', 'C']) {
            fields.next();
        }
        files.insert(file.into());
    }
    Ok(files)
}

fn git(directory: &Path, args: &[&str]) -> io::Result<String> {
    let mut git = Command::new("git");
    // The agent may be running git at this moment, and a repository's settings can name a program as its monitor.
    git.args(["--no-optional-locks", "-c", "core.fsmonitor=false"]).args(args).current_dir(directory);
    // Inside a git hook, these would point at another repository.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let output = git.output().map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
    if !output.status.success() {
        return Err(io::Error::other(format!("git: {}", String::from_utf8_lossy(&output.stderr).trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

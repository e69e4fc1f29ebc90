//! Finding transcripts: in the folders that the user names, or in those where the hosts keep them.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use bilifold_store::opencode;
use jiff::Timestamp;
use walkdir::{DirEntry, WalkDir};

use super::{Error, Transcript};
use crate::launch::user;

/// The variable that moves a host's folder, its usual place in the home, and where in it the transcripts are.
const FOLDERS: [(&str, &str, &str); 5] = [
    ("CLAUDE_CONFIG_DIR", ".claude", "projects"),
    ("CODEX_HOME", ".codex", "sessions"),
    ("CODEX_HOME", ".codex", "archived_sessions"),
    ("GEMINI_CLI_HOME", "", ".gemini/tmp"),
    ("PI_CODING_AGENT_DIR", ".pi/agent", "sessions"),
];

/// What to say when there are none.
pub const WHERE_THEY_ARE: &str = "transcripts are files in ~/.claude/projects, ~/.codex/sessions, ~/.gemini/tmp and \
                                  ~/.pi/agent/sessions, or rows of ~/.local/share/opencode/opencode.db";

/// A file, or a conversation in opencode's database, that may be a transcript.
pub struct Candidate {
    path: PathBuf,
    /// Its id, if the file is a database.
    session: Option<String>,
    /// The user named it, so it must be one.
    pub is_named: bool,
    pub bytes: u64,
    pub modified: Timestamp,
}

impl Candidate {
    pub fn read(&self) -> Result<Transcript, Error> {
        match &self.session {
            None => super::read(&self.path),
            Some(_) if self.bytes > super::SIZE_LIMIT => Err(Error::TooLarge),
            Some(id) => super::parse(opencode::export(&self.path, id)?.as_bytes()),
        }
    }

    /// What to call it in a table.
    pub fn name(&self) -> String {
        self.session.clone().unwrap_or_else(|| self.path.file_name().unwrap_or_default().to_string_lossy().into())
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.path.display())?;
        self.session.iter().try_for_each(|id| write!(out, " ({id})"))
    }
}

/// The folders and databases in which this user's hosts have saved transcripts.
pub fn own_places() -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for (variable, usual, below) in FOLDERS {
        let folder = user::folder(variable, usual)?.join(below);
        if below.starts_with(".gemini") {
            // Beside the chats lie logs and checkpoints.
            folders.extend(folder.read_dir().into_iter().flatten().flatten().map(|it| it.path().join("chats")));
        } else {
            folders.push(folder);
        }
    }
    folders.retain(|folder| folder.is_dir());
    folders.extend(opencode_databases()?);
    folders.sort();
    Ok(folders)
}

/// Each of opencode's release channels has its own.
fn opencode_databases() -> Result<Vec<PathBuf>> {
    let folder = user::folder("XDG_DATA_HOME", ".local/share")?.join("opencode");
    let mut files: Vec<_> = match user::variable("OPENCODE_DB") {
        Some(name) => vec![folder.join(name)],
        None => {
            let files = folder.read_dir().into_iter().flatten().flatten();
            files.map(|file| file.path()).filter(|path| is_database(path, false)).collect()
        }
    };
    files.retain(|file| file.is_file());
    Ok(files)
}

/// In a folder, only opencode's own names count.
fn is_database(path: &Path, is_named: bool) -> bool {
    let is_its = is_named || path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("opencode"));
    is_its && path.extension().is_some_and(|end| end == "db" || end == "sqlite")
}

/// The file at `path`, or the likely files below it. A database stands for its conversations.
pub fn candidates(path: &Path) -> impl Iterator<Item = Result<Candidate>> + use<> {
    files(path).flat_map(|file| match file {
        Ok(file) if is_database(&file.path, file.is_named) => conversations(&file.path),
        file => vec![file],
    })
}

fn conversations(path: &Path) -> Vec<Result<Candidate>> {
    let candidate = |listed: opencode::Listed| Candidate {
        path: path.into(),
        session: Some(listed.id),
        is_named: false,
        bytes: listed.bytes,
        modified: Timestamp::from_millisecond(listed.updated).unwrap_or_else(|_| Timestamp::now()),
    };
    match opencode::list(path) {
        Ok(all) => all.into_iter().map(candidate).map(Ok).collect(),
        Err(error) => vec![Err(anyhow!("{}: {error}", path.display()))],
    }
}

fn files(path: &Path) -> impl Iterator<Item = Result<Candidate>> + use<> {
    let is_likely = |entry: &DirEntry| match entry.depth() {
        0 => !entry.path().is_dir(),
        _ => {
            let is_text = entry.path().extension().is_some_and(|end| end == "jsonl" || end == "json" || end == "xz");
            (is_text || is_database(entry.path(), false)) && entry.path().is_file()
        }
    };
    let in_words = |error: walkdir::Error| match error.path().zip(error.io_error()) {
        Some((path, cause)) => anyhow!("{}: {cause}", path.display()),
        None => error.into(),
    };
    let entries = WalkDir::new(path).sort_by_file_name().into_iter();
    entries.filter(move |entry| entry.as_ref().map_or(true, is_likely)).map(move |entry| {
        let with_metadata = entry.and_then(|entry| entry.metadata().map(|metadata| (entry, metadata)));
        let (entry, metadata) = with_metadata.map_err(in_words)?;
        let modified = metadata.modified().ok().and_then(|time| time.try_into().ok()).unwrap_or_else(Timestamp::now);
        Ok(Candidate {
            is_named: entry.depth() == 0,
            path: entry.into_path(),
            session: None,
            bytes: metadata.len(),
            modified,
        })
    })
}

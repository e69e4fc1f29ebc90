//! Writing inside a project, and nowhere else. A cloned repository can hold links that point anywhere.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bilifold_store::Home;

use super::git;
use crate::output;

pub const STATE: &str = ".opencode/state";
const CHANGELOG: &str = ".opencode/CHANGELOG.md";

pub struct Project {
    /// With all links resolved.
    root: PathBuf,
}

impl Project {
    pub fn open(directory: &Path) -> Result<Self> {
        let root = directory.canonicalize().with_context(|| format!("cannot open {}", directory.display()))?;
        Ok(Self { root })
    }

    /// The folder for a session's snapshots, made if need be.
    pub fn session_folder(&self, session: &str) -> Result<PathBuf> {
        let mut folder = self.root.clone();
        for (depth, name) in [".opencode", "state", "sessions", session].into_iter().enumerate() {
            folder.push(name);
            match fs::create_dir(&folder) {
                // Snapshots hold prompts. A state folder that was already there keeps its owner's rules.
                Ok(()) if depth == 1 => fs::write(folder.join(".gitignore"), "*\n"),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
                made => made,
            }
            .with_context(|| format!("cannot make {}", folder.display()))?;
            folder = self.confine(&folder)?;
        }
        Ok(folder)
    }

    /// Where an existing path really is, if that is in the project's own files.
    fn confine(&self, path: &Path) -> Result<PathBuf> {
        let is_inside =
            |real: &PathBuf| real.strip_prefix(&self.root).is_ok_and(|below| below.iter().all(|name| name != ".git"));
        path.canonicalize().ok().filter(is_inside).ok_or_else(|| {
            output::failure(
                format_args!("{} is a link that leads out of the project", path.display()),
                "snapshots are written only inside the project; remove the link, or name another --dir",
            )
        })
    }

    /// The files that git shows as changed, but for agents' state and our own output.
    pub fn changed_files(&self, home: &Home) -> io::Result<Vec<String>> {
        let Some(repository) = git::root(&self.root)? else { return Ok(Vec::new()) };
        let ours = [self.root.join(STATE), self.root.join(CHANGELOG), home.data().into()];
        let mut ours: Vec<_> = ours.iter().filter_map(|path| path.canonicalize().ok()).collect();
        ours.retain(|path| !self.root.starts_with(path));
        let is_ours = |file: &String| {
            // The first two also catch the snapshots of other projects in this repository.
            Path::new(file).ends_with(CHANGELOG)
                || Path::new(file).ancestors().any(|folder| folder.ends_with(STATE))
                || ours.iter().any(|path| repository.join(file).starts_with(path))
        };
        Ok(git::changed_files(&repository)?.into_iter().filter(|file| !is_ours(file)).collect())
    }

    /// Adds an entry after a blank line, with the line endings that the file has.
    pub fn append_to_changelog(&self, entry: &str) -> Result<()> {
        let mut path = self.root.join(CHANGELOG);
        if path.is_symlink() {
            path = self.confine(&path)?;
        }
        let append = || {
            let mut file = fs::OpenOptions::new().read(true).append(true).create(true).open(&path)?;
            file.lock()?;
            let mut old = Vec::new();
            file.read_to_end(&mut old)?;
            let (old, encoding, _) = encoding_rs::UTF_8.decode(&old);
            if encoding != encoding_rs::UTF_8 {
                return Err(io::Error::other("not UTF-8 text; save it as UTF-8"));
            }
            let endings = old.chars().rev().filter(|&c| c != '\r').take(2).take_while(|&c| c == '\n').count();
            let text = "\n".repeat(if old.is_empty() { 0 } else { 2 - endings }) + entry;
            file.write_all(if old.contains("\r\n") { text.replace('\n', "\r\n") } else { text }.as_bytes())
        };
        append().with_context(|| path.display().to_string())
    }
}

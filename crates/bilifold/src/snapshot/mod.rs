//! Snapshots: where the work stands, saved for people and for other agents.
//!
//! [`sources`] reads the state files of opencode set-ups, [`seen`] is what Bilifold saw itself, and [`record`] joins
//! the two. [`project`] writes into the project, and [`git`] says what has changed there.

pub mod automatic;
mod git;
mod project;
mod record;
mod seen;
mod sources;

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use bilifold_store::{Home, Listed};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::memory::{self, Memory};
use crate::output;
use project::Project;
use record::Record;
use seen::Seen;
use sources::Sources;

/// Where automatic snapshots go that are not meant for the project.
const DATA_FOLDER: &str = "snapshots";
/// A conversation is long once it has more than any of these.
const LONG_TOOL_CALLS: u64 = 75;
const LONG_SECONDS: u64 = 15 * 60;
const LONG_SUB_AGENT_CALLS: u64 = 5;

/// A snapshot that is ready to be saved.
pub struct Snapshot {
    record: Record,
    /// The stats count calls too, which matters where there is no heartbeat.
    counted_calls: u64,
}

/// What was saved. This is also what `--json` prints.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    path: String,
    changelog_updated: bool,
    tool_calls: u64,
    duration_seconds: u64,
    files_changed: usize,
}

/// Takes what went wrong without stopping the snapshot.
pub type Warn<'a> = &'a dyn Fn(String);

impl Snapshot {
    /// Reads the state files of a project, if there is one, and fills the gaps with what Bilifold saw.
    pub fn gather(session: &str, project: Option<&Path>, memory: Option<&Memory>, warn: Warn) -> Result<Self> {
        check_id(session)?;
        let seen = memory.and_then(|memory| Some(Seen::read(memory, memory.exactly(session)?)));
        let seen = &seen.and_then(|seen| or_without_store(seen, warn)).unwrap_or_default();
        let sources = Sources::read(session, project, warn);
        let counted_calls = sources.stats.as_ref().map_or(0, |stats| stats.total_calls);
        Ok(Self { record: Record::new(session, sources, seen), counted_calls })
    }

    /// Whether the conversation is long enough for an automatic snapshot.
    fn is_long(&self) -> bool {
        self.record.tool_calls.max(self.counted_calls) > LONG_TOOL_CALLS
            || self.record.duration_seconds > LONG_SECONDS
            || self.record.subagent_invocations > LONG_SUB_AGENT_CALLS
    }

    /// Saves it in the project, and notes it in the changelog if git shows changes.
    pub fn save_in_project(mut self, project: &Path, home: &Home, warn: Warn) -> Result<Saved> {
        let project = Project::open(project)?;
        let path = self.write(&project.session_folder(&self.record.session_id)?, Timestamp::now())?;
        let changed = project.changed_files(home).unwrap_or_else(|error| {
            warn(format!("cannot tell which files changed: {error}"));
            Vec::new()
        });
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let changelog_updated = !changed.is_empty()
            && project
                .append_to_changelog(&self.record.changelog_entry(&name, &changed))
                .inspect_err(|error| warn(format!("the changelog was not updated: {error:#}")))
                .is_ok();
        Ok(Saved { changelog_updated, files_changed: changed.len(), ..self.saved_at(&path) })
    }

    /// Saves it in our data folder, and leaves the project alone.
    pub fn save_in_data_folder(mut self, home: &Home) -> Result<Saved> {
        let folder = home.private_folder(Path::new(DATA_FOLDER).join(&self.record.session_id));
        let path = self.write(&folder.context("cannot make a folder for snapshots")?, Timestamp::now())?;
        Ok(self.saved_at(&path))
    }

    fn saved_at(&self, path: &Path) -> Saved {
        let Record { tool_calls, duration_seconds, .. } = self.record;
        let path = path.display().to_string();
        Saved { path, changelog_updated: false, tool_calls, duration_seconds, files_changed: 0 }
    }

    /// Readers see a whole file or none. If the name is taken, the next millisecond is tried, which keeps its form.
    fn write(&mut self, folder: &Path, mut time: Timestamp) -> Result<PathBuf> {
        let mut attempt = || loop {
            self.record.compacted_at = record::iso(time);
            let path = folder.join(format!("compaction-{}.json", self.record.compacted_at.replace([':', '.'], "-")));
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(draft, "{}", serde_json::to_string_pretty(&self.record)?)?;
            match draft.persist_noclobber(&path) {
                Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => {
                    time += SignedDuration::from_millis(1);
                }
                saved => return saved.map(|_| path).map_err(io::Error::from),
            }
        };
        attempt().with_context(|| format!("cannot save a snapshot in {}", folder.display()))
    }
}

impl Saved {
    pub fn print(&self) -> Result<()> {
        output::print(format_args!(
            "Compaction saved to: {}\nCHANGELOG updated: {}\nTool calls: {}\nDuration: {}s\nFiles changed: {}",
            self.path,
            if self.changelog_updated { "yes" } else { "no" },
            self.tool_calls,
            self.duration_seconds,
            self.files_changed
        ))
    }
}

/// The store, if it can be read. A snapshot can be made without it.
pub fn open_memory(home: &Home, warn: Warn) -> Option<Memory> {
    or_without_store(Memory::open(home), warn)
}

fn or_without_store<T>(outcome: Result<T>, warn: Warn) -> Option<T> {
    outcome.inspect_err(|error| warn(format!("{error:#}; going on without it"))).ok()
}

/// The project's newest conversation, by the store or by its heartbeat.
pub fn newest_session(project: &Path, memory: Option<&Memory>) -> String {
    let stored =
        memory.and_then(|memory| memory.newest(project)).map(|named| (memory::time(named.updated), named.name.clone()));
    stored.max(sources::newest_heartbeat(project)).map_or("default".into(), |(_, session)| session)
}

/// The id that the user means. The start of a stored id will do, unless the state files know a session by that name.
pub fn full_id(given: &str, project: &Path, memory: Option<&Memory>) -> String {
    let stored = memory.filter(|_| !sources::know(given, project)).and_then(|memory| memory.choose(Some(given)).ok());
    stored.map_or(given, |named| &named.name).into()
}

/// Removes a conversation's snapshots from our data folder. Those in a project are the user's files.
pub fn remove_from_data_folder(home: &Home, named: &Listed) -> Result<()> {
    // Conversations under one id take turns at having it for a name, so theirs can be in either folder.
    let plain = named.about.agent.is_empty().then(|| named.about.session.clone());
    for name in plain.into_iter().chain([named.numbered()]) {
        let folder = home.data().join(DATA_FOLDER).join(&name);
        if check_id(&name).is_ok() && folder.exists() {
            std::fs::remove_dir_all(&folder).with_context(|| format!("cannot remove {}", folder.display()))?;
        }
    }
    Ok(())
}

/// An id becomes the name of a folder, so it must not be a path.
fn check_id(id: &str) -> Result<()> {
    let is_name = matches!(Path::new(id).components().next(), Some(Component::Normal(name)) if name == id);
    if is_name && id.len() <= 200 && !id.contains(|c: char| c == '\\' || c.is_control()) {
        return Ok(());
    }
    Err(output::misuse(
        format_args!("{id:?} cannot be a session id"),
        "an id is a name of up to 200 bytes, with no slash; `bilifold sessions` lists them",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_snapshots_in_one_millisecond_both_stay() {
        let folder = tempfile::tempdir().unwrap();
        let mut snapshot =
            Snapshot { record: Record::new("s", Sources::default(), &Seen::default()), counted_calls: 0 };
        let paths = [(); 2].map(|()| snapshot.write(folder.path(), "2026-06-20T12:00:00Z".parse().unwrap()).unwrap());
        let names = ["compaction-2026-06-20T12-00-00-000Z.json", "compaction-2026-06-20T12-00-00-001Z.json"];
        assert_eq!(paths, names.map(|name| folder.path().join(name)));
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}

//! Makes entries and takes them back, and keeps the list of them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bilifold_store::Home;
use bilifold_store::config::replace;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::entry::{Change, Entry, Undo};
use crate::launch::{plugins, user};

/// What became of one entry.
pub struct Outcome {
    pub entry: Entry,
    /// False if the file was as wanted already.
    pub changed: Result<bool>,
}

/// An entry that we have made.
#[derive(Serialize, Deserialize)]
struct Made {
    entry: Entry,
    undo: Undo,
    /// Those that need it. The shims share their line for PATH.
    hosts: Vec<String>,
}

/// All entries, oldest first. While it is open, no other `install` runs.
struct Record {
    made: Vec<Made>,
    file: PathBuf,
    _lock: File,
}

/// The entries that were made for a host.
pub fn installed(home: &Home, host: &str) -> Vec<Entry> {
    let made: Vec<Made> = read(&record_file(home));
    made.into_iter().filter(|made| made.hosts.iter().any(|name| name == host)).map(|made| made.entry).collect()
}

/// Makes a host's entries. A file that cannot be changed does not stop the rest.
pub fn install(home: &Home, host: &str, entries: Vec<Entry>) -> Result<Vec<Outcome>> {
    plugins::unpack(home)?;
    plugins::record_binary(home)?;
    let mut record = Record::open(home)?;
    let mut outcomes = Vec::<Outcome>::new();
    for entry in entries {
        // Further entries of a file only accompany its first.
        if outcomes.iter().any(|outcome| outcome.changed.is_err() && outcome.entry.file == entry.file) {
            continue;
        }
        let index = record.note(home, host, &entry);
        let changed = record.put_in(index);
        if changed.is_err() {
            record.made[index].hosts.retain(|name| name != host);
            record.made.retain(|made| !made.hosts.is_empty());
        }
        outcomes.push(Outcome { changed, entry });
    }
    record.save()?;
    Ok(outcomes)
}

/// Takes back what only this host needs. `entries` are those that it would get now, in case the record is lost.
pub fn uninstall(home: &Home, host: &str, entries: Vec<Entry>) -> Result<Vec<Outcome>> {
    let mut record = Record::open(home)?;
    for entry in entries.iter().filter(|entry| entry.is_in_place()) {
        record.note(home, host, entry);
    }
    let mut outcomes = Vec::new();
    for index in (0..record.made.len()).rev() {
        if record.made[index].hosts == [host] {
            outcomes.push(Outcome { entry: record.made[index].entry.clone(), changed: record.take_out(index) });
        } else {
            record.made[index].hosts.retain(|name| name != host);
        }
    }
    record.save()?;
    _ = fs::remove_file(first_release_undo(home, host));
    outcomes.reverse();
    Ok(outcomes)
}

impl Record {
    fn open(home: &Home) -> Result<Self> {
        let lock = home.private_folder("").and_then(|folder| Home::private_file().open(folder.join(".install.lock")));
        let lock = lock.and_then(|lock| lock.lock().map(|()| lock));
        let _lock = lock.with_context(|| format!("cannot write to {}", home.data().display()))?;
        Ok(Self { made: read(&record_file(home)), file: record_file(home), _lock })
    }

    fn save(&self) -> Result<()> {
        replace(&self.file, &serde_json::to_string(&self.made)?).with_context(|| cannot_edit(&self.file))
    }

    /// Notes that a host needs an entry, and gives its index.
    fn note(&mut self, home: &Home, host: &str, entry: &Entry) -> usize {
        // A new version of a file of ours takes the old one's place.
        let is_same = |made: &Made| made.entry == *entry || entry.is_whole_file() && made.entry.file == entry.file;
        let index = self.made.iter().position(is_same).unwrap_or_else(|| {
            self.made.push(Made {
                entry: entry.clone(),
                undo: read(&first_release_undo(home, host)),
                hosts: Vec::new(),
            });
            self.made.len() - 1
        });
        let made = &mut self.made[index];
        made.entry = entry.clone();
        made.hosts.retain(|name| name != host);
        made.hosts.push(host.to_owned());
        index
    }

    fn put_in(&mut self, index: usize) -> Result<bool> {
        let entry = self.made[index].entry.clone();
        let edit =
            entry.change.add_to(user::text(&entry.file)?.as_deref()).with_context(|| cannot_edit(&entry.file))?;
        if let Some((after, undo)) = &edit {
            self.made[index].undo = undo.clone();
            // The record comes first, so that no change is ever without one.
            self.save()?;
            write(&entry.file, Some(after))?;
        }
        #[cfg(unix)]
        if entry.is_script() {
            let executable = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            fs::set_permissions(&entry.file, executable).with_context(|| cannot_edit(&entry.file))?;
        }
        Ok(edit.is_some())
    }

    /// An undo fits only the text that its change left. So later changes to the file come out first, and go in again.
    fn take_out(&mut self, index: usize) -> Result<bool> {
        let Made { entry, undo, .. } = &self.made[index];
        let (file, is_ours) = (entry.file.clone(), undo.made_file || entry.is_whole_file());
        let before = user::text(&file)?;
        let mut text = before.clone().unwrap_or_default();
        let mut later = Vec::new();
        for (at, made) in self.made.iter().enumerate().skip(index).rev().filter(|(_, made)| made.entry.file == file) {
            let without = made.entry.change.remove_from(&text, &made.undo).with_context(|| cannot_edit(&file))?;
            later.extend((at > index && without != text).then_some(at));
            text = without;
        }
        let mut after = Some(text).filter(|text| before.is_some() && !(text.is_empty() && is_ours));
        for at in later.into_iter().rev() {
            if let Some((text, undo)) = self.made[at].entry.change.add_to(after.as_deref())? {
                (after, self.made[at].undo) = (Some(text), undo);
            }
        }
        if after != before {
            write(&file, after.as_deref())?;
        }
        // Gemini CLI complains of an extension's empty folder.
        if let Change::File(_) = self.made.remove(index).entry.change {
            _ = file.parent().map(fs::remove_dir);
        }
        Ok(after != before)
    }
}

/// With no text, the file is deleted. Where it is a link, we made only what the link leads to.
fn write(file: &Path, text: Option<&str>) -> Result<()> {
    let written = match text {
        Some(text) => file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| replace(file, text)),
        None => file.canonicalize().and_then(fs::remove_file),
    };
    written.with_context(|| cannot_edit(file))
}

/// Without its record an entry can still be removed, if not always to the byte.
fn read<T: DeserializeOwned + Default>(file: &Path) -> T {
    fs::read(file).ok().and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default()
}

fn record_file(home: &Home) -> PathBuf {
    home.data().join("installed.json")
}

/// Version 0.1.0 made one entry for a host, and kept its undo here.
fn first_release_undo(home: &Home, host: &str) -> PathBuf {
    plugins::folder(home).join(format!("undo-{host}.json"))
}

fn cannot_edit(file: &Path) -> String {
    format!("cannot edit {}", file.display())
}

//! The file in which a run's sidecars note what has come through them.
//!
//! It exists from the first request on, and has a line for each change of conversation, with the new one's id.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

/// Notes that a request has come.
pub fn touch(receipt: &Path) {
    append(receipt, "");
}

/// Notes that a request has gone on with this conversation.
pub fn add(receipt: &Path, session: &str) {
    if sessions(receipt).unwrap_or_default().last().is_none_or(|last| last != session) {
        append(receipt, &format!("{session}\n"));
    }
}

/// The ids of the conversations, with the newest last. Nothing if no request has come.
pub fn sessions(receipt: &Path) -> Option<Vec<String>> {
    Some(fs::read_to_string(receipt).ok()?.lines().map(Into::into).collect())
}

/// If this fails, the run has ended and nobody is left to tell.
fn append(receipt: &Path, text: &str) {
    _ = OpenOptions::new().create(true).append(true).open(receipt).and_then(|mut file| file.write_all(text.as_bytes()));
}

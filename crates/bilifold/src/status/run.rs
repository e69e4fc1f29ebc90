//! What a user is told of a run that a launcher or a shim waits for: by a host's hook after each turn, and at its end.
//!
//! A run has a temporary folder. The sidecar leaves its receipt there, and the hook notes what it has told.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bilifold_core::json::Json;
use bilifold_store::Home;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::news::News;
use super::{Savings, Status};
use crate::memory::Memory;
use crate::money::Bills;
use crate::output::{self, count};
use crate::receipt;

const NOTES: &str = "notes.json";

/// One run of a host.
#[derive(Serialize, Deserialize)]
pub struct Run {
    folder: PathBuf,
    /// In Unix milliseconds.
    told_until: i64,
    /// The warnings that the hook has shown.
    warned: Vec<String>,
}

impl Run {
    /// Begins now, in an empty folder that outlasts it.
    pub fn begin(folder: &Path) -> Self {
        let run = Self { folder: folder.into(), told_until: Timestamp::now().as_millisecond(), warned: vec![] };
        // A full disk must not keep the host from starting. The last line will name it.
        _ = run.save();
        run
    }

    /// The run that another process has begun.
    pub fn open(folder: &Path) -> Result<Self> {
        Ok(serde_json::from_slice(&fs::read(folder.join(NOTES))?)?)
    }

    fn save(&self) -> Result<()> {
        Ok(fs::write(self.folder.join(NOTES), serde_json::to_vec(self)?)?)
    }

    /// Where the sidecar of the run with this folder leaves its receipt.
    pub fn receipt(folder: &Path) -> PathBuf {
        folder.join("receipt")
    }

    /// The ids of its conversations, with the last turn's last. Nothing if no request came.
    pub fn sessions(&self) -> Option<Vec<String>> {
        receipt::sessions(&Self::receipt(&self.folder))
    }

    /// What a hook is to show, given the host's report of the turn that has ended.
    pub fn after_turn(mut self, home: &Home, report: &[u8]) -> Option<String> {
        let (session, now) = (self.sessions()?.pop()?, Timestamp::now().as_millisecond());
        let news = News::of(home, &session, self.told_until);
        // Gemini CLI also reports a turn that was cut short, which may never have reached the store.
        let reply = Json::parse(report).map(|report| report.get("prompt_response").text());
        if news.line.is_none() && reply.is_some_and(|reply| reply == "[no response text]") {
            return None;
        }
        let warnings: Vec<_> = news.warnings.into_iter().filter(|warning| !self.warned.contains(warning)).collect();
        let lines: Vec<_> = news.notices.iter().chain(&warnings).map(|text| format!("Bilifold: {text}")).collect();
        self.warned.extend(warnings);
        self.told_until = now;
        // At worst a notice is shown twice.
        _ = self.save();
        (!lines.is_empty()).then(|| output::plain(&lines.join("\n")).into())
    }

    /// Says on a terminal how its conversations went.
    pub fn sign_off(&self, home: &Home) {
        let (Some(sessions), true) = (self.sessions(), io::stderr().is_terminal()) else { return };
        if let Err(error) = sum_up(home, &sessions).and_then(|()| check_room(home)) {
            output::warn(format_args!(
                "this conversation may not be stored: {error:#}. `bilifold doctor` says how to mend it"
            ));
        }
    }
}

fn sum_up(home: &Home, sessions: &[String]) -> Result<()> {
    let memory = Memory::open(home)?;
    let all = memory.families(sessions.iter().map(String::as_str));
    let Some(main) = all.iter().min_by_key(|named| named.is_sub_agent()) else { return Ok(()) };
    let (mut bills, mut calls, mut folds) = (Bills::default(), 0, 0);
    for named in &all {
        let savings = Savings::reckon(&memory.store.calls(named.id, 0)?);
        bills += savings.bills();
        (calls, folds) = (calls + savings.points.len(), folds + savings.folds);
    }
    let outcome = bills.percent_saved().map_or("no usage reported".into(), |_| bills.outcome());
    output::note(format_args!("Bilifold: {}, {}, {outcome}", count(calls, "call"), count(folds, "fold")));
    Status::new(main, &memory.load(main)?, &[], &[]).setbacks().iter().for_each(output::warn);
    Ok(())
}

/// A store on a full disk can still be read.
fn check_room(home: &Home) -> Result<()> {
    let written =
        home.private_folder("").and_then(tempfile::tempfile_in).and_then(|mut file| file.write_all(&[0; 1 << 16]));
    written.with_context(|| format!("cannot write to {}", home.data().display()))
}

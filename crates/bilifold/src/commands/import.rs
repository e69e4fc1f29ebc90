//! `bilifold import`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use bilifold_store::Home;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::memory::Memory;
use crate::memory::import::{Outcome, import};
use crate::output;
use crate::transcript::files::{self, Candidate};

/// For each reason, this many skipped files are named. `--json` names all.
const MOST_NAMED: usize = 10;

/// Read transcripts of Claude Code, Codex, Gemini CLI, pi and opencode into the store
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bilifold import --mine\n  bilifold import ~/.claude/projects/-home-me-shop\n  \
                        bilifold import ~/.local/share/opencode/opencode.db")]
pub struct Args {
    /// Transcripts, folders that hold them, or opencode's database
    #[arg(required_unless_present = "mine", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Find your transcripts of Claude Code, Codex, Gemini CLI, pi and opencode
    #[arg(long)]
    mine: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// How many files came to each end.
#[derive(Default, Serialize)]
struct Tally {
    imported: usize,
    steps: usize,
    unchanged: usize,
    /// The proxy has recorded these conversations itself.
    recorded: usize,
    /// Side threads, and other files in a folder.
    skipped: usize,
    /// Their paths, by the reason.
    skipped_files: BTreeMap<String, Vec<String>>,
    failed: usize,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let (memory, mut tally) = (Memory::open(&Home::locate()?)?, Tally::default());
        let mut files = Vec::new();
        let own = if self.mine { files::own_places()? } else { Vec::new() };
        for candidate in self.paths.iter().chain(&own).flat_map(|path| files::candidates(path)) {
            match candidate {
                Ok(file) => files.push(file),
                Err(error) => tally.fail(error),
            }
        }
        let style = ProgressStyle::with_template("{wide_bar} {percent:>3}% {msg}")?;
        let bar = ProgressBar::new(files.iter().map(|file| file.bytes).sum()).with_style(style);
        for (number, file) in (1..).zip(&files) {
            bar.set_message(format!("transcript {number} of {}", files.len()));
            tally.take(&memory, file, &bar)?;
            bar.inc(file.bytes);
        }
        if tally.imported > 0 {
            bar.set_message("indexing");
            memory.store.index(&memory.store.conversations()?.iter().map(|listed| listed.id).collect::<Vec<_>>())?;
        }
        bar.finish_and_clear();
        if self.json { output::print_json(&tally) } else { output::print(tally.in_words()) }?;
        Ok(if tally.failed > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

impl Tally {
    /// A bad file is counted and the rest go on. Only a failure of the store ends the import.
    fn take(&mut self, memory: &Memory, file: &Candidate, bar: &ProgressBar) -> Result<()> {
        let transcript = match file.read() {
            Ok(transcript) => transcript,
            Err(error) => {
                if error.is_harmless(file.is_named) {
                    self.skipped += 1;
                    self.skipped_files.entry(error.to_string()).or_default().push(file.to_string());
                } else {
                    bar.suspend(|| self.fail(format_args!("{file}: {error}")));
                }
                return Ok(());
            }
        };
        for warning in &transcript.warnings {
            bar.suspend(|| output::warn(format_args!("{file}: {warning}")));
        }
        match import(memory, &transcript, file.modified)
            .map_err(|error| error.context(format!("cannot import {file}")))?
        {
            Outcome::Added(steps) => (self.imported, self.steps) = (self.imported + 1, self.steps + steps),
            Outcome::Unchanged => self.unchanged += 1,
            Outcome::Recorded => self.recorded += 1,
        }
        Ok(())
    }

    fn fail(&mut self, error: impl std::fmt::Display) {
        output::note(format_args!("bilifold: {error}"));
        self.failed += 1;
    }

    fn in_words(&self) -> String {
        let others = [
            ("Already imported", self.unchanged),
            ("Already recorded by the proxy", self.recorded),
            ("Failed", self.failed),
        ];
        let others = others.iter().filter(|(_, count)| *count > 0).map(|(what, count)| format!("\n{what}: {count}"));
        let mut text = format!("Conversations imported: {}\nNew steps: {}", self.imported, self.steps);
        text.extend(others);
        for (reason, paths) in &self.skipped_files {
            text += &format!("\nSkipped ({reason}): {}", paths.len());
            text.extend(paths.iter().take(MOST_NAMED).map(|path| format!("\n  {}", output::excerpt(path, 1000))));
            if paths.len() > MOST_NAMED {
                text += &format!("\n  and {} more, which --json names", paths.len() - MOST_NAMED);
            }
        }
        text
    }
}

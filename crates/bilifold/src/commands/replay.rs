//! `bilifold replay`.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;
use std::{fs, iter, panic, thread};

use anyhow::{Context, Result};
use bilifold_core::cost::Source;
use bilifold_core::settings::Settings;
use bilifold_store::{Config, Home};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::memory::Memory;
use crate::memory::import::record_of;
use crate::output;
use crate::replay::{CAVEAT, Comparison, Life, Total, Wishes, generated, page, picture, text};
use crate::transcript::files::{self, Candidate, WHERE_THEY_ARE};
use crate::transcript::{self, Body};

/// Each thread holds a whole transcript in memory, several times over.
const MOST_THREADS: usize = 8;

/// See what Bilifold would have saved you, and what it would have forgotten; needs no key
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bilifold replay\n  bilifold replay --mine --html replay.html\n  \
                        bilifold replay --model gpt-5.5 ~/.claude/projects/-home-me-shop")]
pub struct Args {
    /// Transcripts, plain or .xz, folders that hold them, or opencode's database [default: a generated conversation]
    #[arg(value_name = "TRANSCRIPT")]
    transcripts: Vec<PathBuf>,
    /// Find your transcripts of Claude Code, Codex, Gemini CLI, pi and opencode
    #[arg(long, conflicts_with = "transcripts")]
    mine: bool,
    /// With --mine, take those that were written to in the last N days
    #[arg(long, value_name = "N", default_value_t = 30, requires = "mine")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    days: u16,
    /// The model whose window and prices apply [default: the recorded one, or claude-opus-4-5]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// How long the cache lives [default: as recorded; else minutes for Claude, an hour for others]
    #[arg(long, value_name = "LIFE")]
    cache: Option<Life>,
    /// The size of the system prompt and tools [default: as recorded, or 32000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=10_000_000))]
    prompt_tokens: Option<u64>,
    /// The length of the generated conversation
    #[arg(long, value_name = "N", default_value_t = 400, conflicts_with_all = ["transcripts", "mine"])]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=50_000))]
    calls: u16,
    /// Also write one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write the picture: of one conversation, or the overview of several
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What all the transcripts of one command are played with.
struct Stage {
    settings: Settings,
    wishes: Wishes,
    /// The user's store, if there is one that can be read.
    memory: Option<Memory>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        self.check_files()?;
        let home = Home::locate()?;
        let report = Config::load(&home).report();
        report.problems().for_each(output::warn);
        let wishes = Wishes {
            model: self.model.clone(),
            cache: self.cache,
            prompt_tokens: self.prompt_tokens,
            was_folded: false,
        };
        let (all, has_failed) = if self.mine || !self.transcripts.is_empty() {
            self.play_files(&Stage { settings: report.settings, wishes, memory: Memory::open(&home).ok() })?
        } else {
            let (name, transcript) = ("A generated conversation".into(), generated::transcript(self.calls.into()));
            (vec![Comparison::play(name, transcript, &report.settings, &wishes)?], false)
        };
        let unknown = all.iter().filter(|one| one.model.price_source == Source::Default).map(|one| &one.model.name);
        for name in unknown.collect::<HashSet<_>>() {
            output::warn(format_args!("the model {name:?} is unknown, so its window and prices are defaults"));
        }
        if !all.is_empty() {
            self.write_files(&all)?;
            self.print(&all)?;
        } else if !has_failed {
            let within = if self.mine { format!(" of the last {} days", self.days) } else { String::new() };
            return Err(output::failure(format!("found no transcript{within} to replay"), WHERE_THEY_ARE));
        }
        Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    /// Gives the comparisons in the order of the files, and whether any file failed.
    fn play_files(&self, stage: &Stage) -> Result<(Vec<Comparison>, bool)> {
        let paths = if self.mine { files::own_places()? } else { self.transcripts.clone() };
        let since = Timestamp::now() - SignedDuration::from_hours(24 * i64::from(self.days));
        let is_wanted = |file: &Result<Candidate>| !self.mine || file.as_ref().map_or(true, |it| it.modified >= since);
        let files: Vec<_> = paths.iter().flat_map(|path| files::candidates(path)).filter(is_wanted).collect();
        let bar = ProgressBar::new(files.iter().flatten().map(|file| file.bytes).sum())
            .with_style(ProgressStyle::with_template("Replaying {bar:30} {percent}%")?);
        let waiting = Mutex::new(files.into_iter().enumerate());
        let play = |(index, file): (usize, Result<Candidate>)| {
            let bytes = file.as_ref().map_or(0, |file| file.bytes);
            let outcome = file.and_then(|file| stage.play(&file, &bar));
            bar.inc(bytes);
            (index, outcome.map_err(|error| bar.suspend(|| output::report(error))))
        };
        let work = || iter::from_fn(|| waiting.lock().ok()?.next()).map(play).collect::<Vec<_>>();
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let mut done: Vec<_> = thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            workers.into_iter().flat_map(|worker| worker.join().unwrap_or_else(|it| panic::resume_unwind(it))).collect()
        });
        bar.finish_and_clear();
        done.sort_by_key(|(index, _)| *index);
        let has_failed = done.iter().any(|(_, outcome)| outcome.is_err());
        let all = done.into_iter().filter_map(|(_, outcome)| outcome.ok()?).collect();
        Ok((if self.mine { without_copies(all) } else { all }, has_failed))
    }

    /// Before the wait, not after it.
    fn check_files(&self) -> Result<()> {
        for file in self.html.iter().chain(&self.svg) {
            // `--html *.jsonl` names a transcript as the page.
            if file.is_file()
                && !matches!(transcript::read(file), Err(transcript::Error::Unknown | transcript::Error::Io(_)))
            {
                let cause = format!("{} is a transcript, and would be overwritten", file.display());
                return Err(output::misuse(cause, "name the file to write first, as in --html replay.html"));
            }
            if file.is_dir() || !std::path::absolute(file)?.parent().is_some_and(Path::is_dir) {
                let cause = format!("cannot write {}", file.display());
                return Err(output::failure(cause, "name a file in a folder that exists"));
            }
        }
        Ok(())
    }

    fn write_files(&self, all: &[Comparison]) -> Result<()> {
        let picture = || if let [one] = all { picture::svg(one) } else { picture::overview(&text::by_length(all)) };
        let page = self.html.iter().map(|file| (file, page::html(all)));
        page.chain(self.svg.iter().map(|file| (file, picture()))).try_for_each(|(file, text)| {
            fs::write(file, text).with_context(|| format!("cannot write {}", file.display()))
        })
    }

    fn print(&self, all: &[Comparison]) -> Result<()> {
        if self.json {
            let model = &all[0].model;
            return output::print_json(&json!({
                "note": CAVEAT, "model": model.name, "window": model.window, "prices": model.prices,
                "conversations": all, "total": Total::of(all.iter()),
            }));
        }
        text::print_all(all)?;
        if !self.mine && self.transcripts.is_empty() {
            output::print("\nFor your own conversations, run: bilifold replay --mine")?;
        }
        self.html.iter().chain(&self.svg).try_for_each(|file| output::print(format_args!("Wrote {}", file.display())))
    }
}

impl Stage {
    /// Gives nothing for a file in a folder that is no conversation.
    fn play(&self, file: &Candidate, bar: &ProgressBar) -> Result<Option<Comparison>> {
        let transcript = match file.read() {
            Err(error) if !file.is_named && error.is_harmless(false) => return Ok(None),
            // A shell's `*.jsonl` names these too.
            Err(transcript::Error::SideThread) => return Ok(None),
            read => read.map_err(|error| output::failure(format!("{file}: {error}"), WHERE_THEY_ARE))?,
        };
        if !file.is_named && !transcript.messages.iter().any(|message| matches!(message.body, Body::Assistant(_))) {
            return Ok(None);
        }
        transcript.warnings.iter().for_each(|warning| bar.suspend(|| output::warn(format_args!("{file}: {warning}"))));
        let was_folded = self.memory.as_ref().is_some_and(|memory| record_of(memory, &transcript).is_some());
        let wishes = Wishes { was_folded, ..self.wishes.clone() };

        Comparison::play(file.name(), transcript, &self.settings, &wishes).context(file.to_string()).map(Some)
    }
}

/// A host that resumes or forks a conversation can copy it into a new file. Of those that start alike, the longest stays.
fn without_copies(mut all: Vec<Comparison>) -> Vec<Comparison> {
    let mut longest = HashMap::new();
    let key = |one: &Comparison| one.started.map(|time| (time, one.host, one.without.context[0]));
    for (index, one) in all.iter().enumerate() {
        longest
            .entry(key(one))
            .and_modify(|best: &mut (usize, usize)| *best = (one.calls, index).max(*best))
            .or_insert((one.calls, index));
    }
    let mut index = 0..;
    all.retain(|one| index.next() == Some(longest[&key(one)].1) || key(one).is_none());
    all
}

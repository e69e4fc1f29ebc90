//! What a conversation has shown of each file, kept up to date through its reads, edits and commands.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::action::{Action, Edit, Read};
use super::excerpt::{Excerpt, Line, Sighting, Source, last_stretch};
use super::programs::Risk;
use super::shown::{self, Run};
use super::{calls, paths};
use crate::history::{Content, Job, Outcome, ToolCall, follow_jobs};
use crate::hosts::{self, Notice, Reported};
use crate::ids::Ref;
use crate::prompts::view::{Doubt, Flaw};
use crate::text::one_line;

/// A search with more hits than this says little of where the work will go.
const MOST_RUNS: usize = 200;

/// All that is known of the files.
#[derive(Default)]
pub struct KnownFiles {
    pub excerpts: Vec<Excerpt>,
    /// For each edit of known lines, how many steps earlier those lines were last shown.
    pub recalls: Vec<usize>,
    /// By file name, how often the model has edited it.
    pub edits: HashMap<String, usize>,
    jobs: Vec<Job>,
    /// The calls that started jobs which may go on changing files.
    unsafe_jobs: HashMap<Ref, Doubt>,
}

impl KnownFiles {
    /// Takes in one step.
    pub fn note(&mut self, content: &Content, depth: usize) {
        content.calls.iter().for_each(|call| self.note_call(call, depth));
        for passage in &content.passages {
            let first_line = passage.text.lines().next().unwrap_or_default();
            match passage.notice {
                Some(Notice::FileChanged) => self
                    .excerpts
                    .retain(|excerpt| !excerpt.paths.iter().any(|path| first_line.contains(paths::name(path)))),
                Some(Notice::UserCommand) => self.doubt_all(Risk::Possible, &Doubt::UserCommand(passage.id)),
                _ => {}
            }
        }
        // A job that ran during this step may have changed a file after it was read.
        let running = self.jobs.iter().rev().find_map(|job| self.unsafe_jobs.get(&job.started)).cloned();
        running.inspect(|cause| self.doubt_all(Risk::Possible, cause));
        follow_jobs(&mut self.jobs, content);
    }

    fn note_call(&mut self, call: &ToolCall, depth: usize) {
        if call.outcome == Outcome::Refused {
            return;
        }
        let about = call.command().unwrap_or_else(|| call.name.to_string());
        let cause = Doubt::Call(
            call.result_ref(),
            one_line(about.split(['\n', '"', '<', '>']).next().unwrap_or_default(), 80).into(),
        );
        let actions = calls::actions(call);
        if !call.is_certain {
            self.doubt_all(Risk::Possible, &cause);
        }
        if call.outcome == Outcome::Running
            && actions.iter().any(|action| matches!(action, Action::MayChange(_) | Action::Replace(_)))
        {
            self.unsafe_jobs.insert(call.result_ref(), cause.clone());
        }
        let seen = |id, source, batch| Sighting { depth, id, source, batch };
        let is_sure = call.outcome == Outcome::Done && call.is_certain && !is_in_doubt(&call.start());
        for action in actions {
            match action {
                Action::MayChange(risk) => self.doubt_all(risk, &cause),
                Action::Replace(target) => {
                    self.excerpts.retain(|excerpt| !excerpt.paths.iter().any(|path| paths::may_reach(&target, path)))
                }
                // A change that fails may have been made in part, or have failed because the file is not as it was seen.
                Action::Write(path, _) | Action::Edit(Edit { path, .. }) if !is_sure => {
                    self.of(&path).for_each(|excerpt| excerpt.doubt(Risk::Possible, &cause))
                }
                Action::Write(path, text) => {
                    self.forget(&path, &cause);
                    let lines =
                        Line::all(text.lines(), Some(1), seen(call.call_ref, Source::Write, text.lines().count()));
                    self.add(vec![path], lines, None);
                }
                Action::Edit(edit) => {
                    *self.edits.entry(paths::name(&edit.path).into()).or_default() += 1;
                    let seen = seen(call.call_ref, Source::Edit, edit.new.lines().count());
                    self.edit(&Edit { old: edit.old.replace("\r\n", "\n"), ..edit }, seen, &cause);
                }
                _ if call.outcome != Outcome::Done || !call.owns_result => {}
                Action::Read(read) => self.read(&read, &call.output(), seen(call.result_ref(), Source::Read, 0)),
                Action::Search { folder, file } => {
                    let output = shown::printed(&call.output());
                    self.add_runs(
                        shown::matches(&output, &folder, file.as_deref()),
                        seen(call.result_ref(), Source::Search, 0),
                        None,
                    );
                }
                Action::Diff(folder) => {
                    let output = shown::printed(&call.output());
                    self.add_runs(
                        shown::diff(&output, &folder),
                        seen(call.result_ref(), Source::Diff, 0),
                        Some(Flaw::FromDiff),
                    );
                }
            }
        }
    }

    fn read(&mut self, read: &Read, result: &str, seen: Sighting) {
        if hosts::calls::reported(result) == Some(Reported::Unchanged) {
            return;
        }
        let output = if read.is_numbered.is_some() { shown::printed(result) } else { result.into() };
        let runs = shown::read(&output, read);
        if read.is_whole && runs.len() == 1 {
            self.excerpts.retain(|excerpt| !excerpt.paths.iter().any(|path| read.paths.contains(path)));
        }
        let seen = Sighting { batch: runs.iter().map(|run| run.lines.len()).sum(), ..seen };
        for Run { first, lines, .. } in runs {
            let flaw = (!read.is_one_piece).then_some(Flaw::Mixed);
            self.add(read.paths.clone(), Line::all(lines, first.filter(|_| read.is_one_piece), seen), flaw);
        }
    }

    /// Adds the runs of a search or a diff. They never replace what a read has shown around them.
    fn add_runs(&mut self, runs: Vec<Run>, seen: Sighting, flaw: Option<Flaw>) {
        let seen = Sighting { batch: runs.iter().map(|run| run.lines.len()).sum(), ..seen };
        // Their paths are relative to a folder that the call may not show, and a read's are mostly absolute.
        let known: BTreeSet<_> =
            self.excerpts.iter().flat_map(|excerpt| &excerpt.paths).filter(|path| path.starts_with('/')).collect();
        let absolute = |path: String| {
            let mut same = known.iter().filter(|known| {
                path.contains('/') && known.strip_suffix(&path).is_some_and(|rest| rest.ends_with('/'))
            });
            same.next().filter(|_| same.next().is_none()).map_or(path.clone(), ToString::to_string)
        };
        let excerpt = |run: Run| Excerpt {
            paths: vec![absolute(run.path)],
            lines: Line::all(run.lines, run.first, seen),
            flaw,
            doubt: None,
        };
        let new: Vec<_> = runs.into_iter().take(MOST_RUNS).map(excerpt).collect();
        self.excerpts.extend(new);
    }

    /// Adds lines, in place of the stretches of older excerpts that they show again.
    fn add(&mut self, paths: Vec<String>, lines: Vec<Line>, flaw: Option<Flaw>) {
        let shown: HashSet<_> = lines.iter().map(|line| line.text.trim()).collect();
        self.cut(&paths, |old| last_stretch(old, &shown));
        self.excerpts.extend((!lines.is_empty()).then_some(Excerpt { paths, lines, flaw, doubt: None }));
    }

    /// Cuts out of these files' excerpts each stretch that `last` finds, which parts an excerpt in two.
    fn cut(&mut self, paths: &[String], last: impl Fn(&[Line]) -> Option<Range<usize>>) {
        let mut tails = Vec::new();
        for excerpt in self.excerpts.iter_mut().filter(|excerpt| paths.iter().any(|path| is_of(excerpt, path))) {
            while let Some(stretch) = last(&excerpt.lines) {
                let lines = excerpt.lines.split_off(stretch.end);
                tails.push(Excerpt {
                    paths: excerpt.paths.clone(),
                    lines,
                    flaw: excerpt.flaw,
                    doubt: excerpt.doubt.clone(),
                });
                excerpt.lines.truncate(stretch.start);
            }
        }
        self.excerpts.extend(tails.into_iter().rev());
        self.excerpts.retain(|excerpt| !excerpt.lines.is_empty());
    }

    fn edit(&mut self, edit: &Edit, seen: Sighting, cause: &Doubt) {
        let mut last_shown = None;
        for excerpt in self.of(&edit.path) {
            let places = excerpt.places(edit);
            // Only an edit of one known place, in what is surely the same file, leaves no doubt.
            let is_same_file = excerpt.paths == std::slice::from_ref(&edit.path);
            let is_sure = is_same_file && (edit.everywhere || places.len() <= 1);
            if !places.is_empty() && !is_sure {
                excerpt.doubt(Risk::Possible, cause);
            }
            let places = if edit.everywhere { &places } else { &places[..places.len().min(1)] };
            last_shown = last_shown.max(excerpt.replace(edit, places, seen));
            if places.is_empty() || edit.everywhere {
                excerpt.trim_overlap(edit);
            }
        }
        self.recalls.extend(last_shown.map(|shown| seen.depth - shown));
        if last_shown.is_none() {
            // Hosts also take an old text whose spacing is off, so it may lie in any excerpt.
            let old_lines = edit.old.lines().map(str::trim).collect();
            let paths = vec![edit.path.clone()];
            self.cut(&paths, |lines| last_stretch(lines, &old_lines));
            self.of(&edit.path).for_each(|excerpt| excerpt.doubt(Risk::Possible, cause));
            self.add(paths, Line::all(edit.new.lines(), None, seen), (!edit.is_whole_lines).then_some(Flaw::Fragment));
        }
    }

    /// Forgets a file that was written anew. What may be the same file under another path stays, in doubt.
    fn forget(&mut self, path: &str, cause: &Doubt) {
        self.excerpts.retain(|excerpt| !excerpt.paths.iter().any(|own| own == path));
        self.of(path).for_each(|excerpt| excerpt.doubt(Risk::Likely, cause));
    }

    fn doubt_all(&mut self, risk: Risk, cause: &Doubt) {
        self.excerpts.iter_mut().for_each(|excerpt| excerpt.doubt(risk, cause));
    }

    fn of<'a>(&'a mut self, path: &'a str) -> impl Iterator<Item = &'a mut Excerpt> {
        self.excerpts.iter_mut().filter(move |excerpt| is_of(excerpt, path))
    }
}

fn is_of(excerpt: &Excerpt, path: &str) -> bool {
    excerpt.paths.iter().any(|own| paths::may_be_same(own, path))
}

/// Whether the result of a change sounds like a failure or like another change, though nothing marks it as one.
fn is_in_doubt(result: &str) -> bool {
    const DOUBTS: [&str; 8] =
        ["error:", "not found", "failed", "rejected", "denied", "could not", "cannot", "doesn't want"];
    let first_line =
        one_line(hosts::calls::split_header(result).1.lines().next().unwrap_or_default(), 300).to_lowercase();
    // A path can hold any of these words.
    let words: Vec<_> = first_line.split(' ').filter(|word| !word.contains('/')).collect();
    DOUBTS.iter().any(|doubt| words.join(" ").contains(doubt)) || hosts::calls::reports_other_change(result)
}

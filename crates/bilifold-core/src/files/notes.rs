//! The working set and the names that follow the last block, drawn from the recent steps.

use super::known::KnownFiles;
use super::names::Names;
use super::outlook::{Allowance, Outlook};
use super::working_set;
use crate::history::{Content, History};
use crate::parallel;
use crate::tokens::Estimate;
use crate::tree::Node;

/// How far back files and names are followed. It bounds the time that a fold takes.
const LOOK_BACK: Estimate = Estimate(250_000);
/// The same for steps that hold little.
const LOOK_BACK_STEPS: usize = 600;

/// What a fold says of the view that it makes.
pub struct Fold<'a> {
    /// The depth of the last step that is folded.
    pub through: usize,
    /// The text of the blocks and of what stands.
    pub in_view: &'a str,
    /// The part of it that says what comes next: the newest summary, the plan and the to-do list.
    pub intentions: &'a str,
    pub working_set: Allowance,
    pub names: Allowance,
}

/// The working set and the names, as the model reads them.
pub fn notes(history: History, path: &[Node], fold: &Fold) -> String {
    let (steps, end) = (history.steps(), history.steps()[fold.through].total);
    let start = steps
        .partition_point(|step| step.total + LOOK_BACK < end + step.tokens)
        .max(fold.through.saturating_sub(LOOK_BACK_STEPS));
    // The steps after the blocks count too: they show which files are in play, and what is in view anyway.
    let read = |depth: usize| {
        (Content::read(history.entries(depth), path[depth].ref_range(), history.has_system_entries()), depth)
    };
    let contents: Vec<_> = (start.max(history.opening())..path.len()).map(read).collect();
    let (mut files, mut names) = (KnownFiles::default(), Names::default());
    parallel::both(
        contents.len(),
        || contents.iter().for_each(|(content, depth)| files.note(content, *depth)),
        || contents.iter().for_each(|(content, depth)| names.note(content, *depth)),
    );
    let outlook = Outlook::new(history, fold.through, fold.intentions);
    let working_set = working_set::choose(&files, &outlook, fold.in_view, fold.working_set);
    let names = names.choose(&files, &outlook, &[fold.in_view, &working_set].join("\n"), fold.names);
    [working_set, names].join("\n").trim().to_owned()
}

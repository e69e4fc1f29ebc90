//! Comparisons in words and figures, for the terminal and the page alike.

use std::path::Path;

use anyhow::Result;
use bilifold_core::tokens::short;
use jiff::tz::TimeZone;

use super::{CAVEAT, Comparison, Run, Total};
use crate::chart::{self, round_label};
use crate::output::{self, count, excerpt, print};
use crate::table;

const CHART_HEIGHT: usize = 9;
const WIDEST: usize = 120;
/// The terminal's table has this many conversations. The page and the JSON have all.
const MOST_ROWS: usize = 15;
/// The overview groups conversations by their number of calls.
const LENGTHS: [(usize, usize, &str); 4] = [
    (0, 30, "Under 30 calls"),
    (30, 100, "30 to 99 calls"),
    (100, 300, "100 to 299 calls"),
    (300, usize::MAX, "300 or more"),
];

/// What was played, and as which model.
pub fn subtitle(comparison: &Comparison) -> String {
    let Comparison { calls, model, prompt_tokens, .. } = comparison;
    let [window, prompt] = [model.window, *prompt_tokens].map(round_label);
    format!("{} as {}, window {window}, system prompt {prompt}", count(*calls, "call"), excerpt(&model.name, 60))
}

/// A table of what both ways cost and forgot.
pub fn figures(total: &Total) -> Vec<Vec<String>> {
    let row =
        |name: &str, figure: &dyn Fn(&Run) -> String| vec![name.into(), figure(&total.without), figure(&total.with)];
    let share = |part: usize, whole: usize| format!("{part} ({:.1}%)", 100.0 * part as f64 / whole.max(1) as f64);
    let money =
        total.bills().is_priced().then(|| row("Cost at list prices", &|run| total.bills().show(run.bill.dollars)));
    let rows = [
        row("Cost in input tokens", &|run| short(run.cost)),
        row("Mean context", &|run| short(run.mean_context)),
        row("Largest context", &|run| short(run.largest_context)),
        row("Compactions or folds", &|run| run.folds.to_string()),
        row("Summaries (waited for)", &|run| format!("{} ({})", run.summaries, run.summaries_waited_for)),
        row("Edits of lines out of view", &|run| share(run.rereads, run.edits)),
        row("Calls with a name out of view", &|run| share(run.gaps, total.calls)),
        row("Your messages still in view", &|run| format!("{} of {}", run.user_messages_kept, run.user_messages)),
    ];
    [vec![String::new(), "Without".into(), "With Bilifold".into()]].into_iter().chain(money).chain(rows).collect()
}

/// What it all comes to.
pub fn headline(total: &Total) -> String {
    let ([without, with], outcome) = (total.bills().shown(), total.bills().outcome());
    let (conversations, calls) = (count(total.conversations, "conversation"), count(total.calls, "call"));
    format!("{conversations}, {calls}: {without} without, {with} with Bilifold, {outcome}")
}

/// The conversations in groups of similar length, since that decides what folding can save.
pub fn by_length(all: &[Comparison]) -> Vec<(&'static str, Total)> {
    let group = |(from, to, name)| (name, Total::of(all.iter().filter(move |one| (from..to).contains(&one.calls))));
    LENGTHS.into_iter().map(group).filter(|(_, total)| total.conversations > 0).collect()
}

/// A table of the conversations, the dearest first. Its first three columns are names.
pub fn conversations(all: &[Comparison], name_bytes: usize) -> Vec<Vec<String>> {
    let mut all: Vec<_> = all.iter().collect();
    all.sort_by(|one, other| one.without.bill.dearer_first(other.without.bill));
    let row = |one: &Comparison| {
        // A host names its files by ids, which tell a reader nothing.
        let project = one.project.as_deref().and_then(|path| Path::new(path).file_name()?.to_str());
        let day = one.started.map(|time| TimeZone::system().to_datetime(time).strftime("%m-%d").to_string());
        let names = [
            excerpt(project.unwrap_or(one.name.trim_end_matches(".xz").trim_end_matches(".jsonl")), name_bytes),
            day.unwrap_or_default(),
        ];
        let model = excerpt(one.model.name.trim_start_matches("claude-"), name_bytes.min(24) * 2 / 3);
        let figures = [one.calls.to_string()].into_iter().chain(one.bills().shown()).chain([one.bills().verdict()]);
        names.into_iter().chain([model]).chain(figures).collect()
    };
    let heading = ["Conversation", "Day", "Model", "Calls", "Without", "With", ""].map(String::from).into();
    [heading].into_iter().chain(all.into_iter().map(row)).collect()
}

/// How to read the figures.
pub fn method(all: &[Comparison]) -> String {
    let recorded = all.iter().filter(|one| one.recorded_cost.is_some()).count();
    let basis = match all.len() - recorded {
        0 => "The bill without Bilifold is the usage that was recorded.".into(),
        _ if recorded == 0 => {
            "Both bills are modelled: without Bilifold, the host compacts at 85% of the window.".into()
        }
        rest => format!(
            "The bill without Bilifold is the recorded usage. It is modelled for {rest} that had none, or that went through Bilifold."
        ),
    };
    let unpriced = match all.iter().filter(|one| one.without.dollars.is_none()).count() {
        0 => String::new(),
        all_of_them if all_of_them == all.len() => " The model has no list price.".into(),
        some => format!(" Dollars leave out {} whose model has no list price.", count(some, "conversation")),
    };
    format!("{basis} Output, summaries, cache rewrites and re-reads are counted.{unpriced}")
}

/// Prints a chart for one conversation or a table for several, and then the figures of all.
pub fn print_all(all: &[Comparison]) -> Result<()> {
    let (total, width) = (Total::of(all.iter()), output::width().min(WIDEST));
    match all {
        [one] => print_chart(one, width)?,
        _ => print_tables(all, width)?,
    }
    table::print(&figures(&total), 1)?;
    output::print_styled([(ratatui::style::Style::new().bold(), &*textwrap::fill(&headline(&total), width))])?;
    print(textwrap::fill(&format!("\n{} {CAVEAT}", method(all)), width))
}

fn print_chart(comparison: &Comparison, width: usize) -> Result<()> {
    print(format_args!("{}\n{}\n", excerpt(&comparison.name, 200), subtitle(comparison)))?;
    let heading = [(chart::Ink::Plain, "Context per call   ".into())];
    let rows = [heading.into_iter().chain(chart::legend()).collect()];
    for row in rows.into_iter().chain(chart::rows(&comparison.points(), width, CHART_HEIGHT, u64::MAX)) {
        output::print_styled(row.iter().map(|(ink, text)| (ink.style(), text.as_str())))?;
    }
    print("")
}

fn print_tables(all: &[Comparison], width: usize) -> Result<()> {
    let mut rows = conversations(all, width.saturating_sub(62).max(12));
    rows.truncate(1 + MOST_ROWS);
    rows.extend((all.len() > MOST_ROWS).then(|| vec![format!("and {} more", all.len() - MOST_ROWS)]));
    table::print(&rows, 3)?;
    let row = |(name, total): (&str, Total)| {
        let names = [name.into(), total.conversations.to_string()];
        names.into_iter().chain(total.bills().shown()).chain([total.bills().verdict()]).collect()
    };
    let heading = ["Length", "Conversations", "Without", "With", ""].map(String::from).into();
    table::print(&[heading].into_iter().chain(by_length(all).into_iter().map(row)).collect::<Vec<_>>(), 1)
}

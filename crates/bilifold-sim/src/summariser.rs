//! A model's part in folding: it answers nudges, with filler in place of a real summary.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use regex::Regex;
use serde_json::{Value, json};

use crate::prose::Prose;
use crate::{Action, Kind, Role, ToolChoice, View};

const COMPRESS: &str = "bili_compress";
/// A summary is this many times smaller than what it stands for.
pub(crate) const SHRINKAGE: usize = 20;
/// In bytes. The upper one is under the cap that `bili_compress` sets by default.
const SHORTEST: usize = 120;
const LONGEST: usize = 19_000;

/// Answers nudges, on behalf of any script. Clones share their state.
///
/// ```
/// # use bilifold_sim::{Action, Summariser};
/// let summariser = Summariser::new();
/// let script = summariser.around(|_| Action::text("Done."));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Summariser(Arc<State>);

#[derive(Debug, Default)]
struct State {
    deaf: AtomicBool,
    marks: Mutex<Vec<String>>,
}

impl Summariser {
    /// One that answers every nudge.
    pub fn new() -> Self {
        Self::default()
    }

    /// While deaf, it meets a nudge with text and no call.
    pub fn set_deaf(&self, deaf: bool) {
        self.0.deaf.store(deaf, Ordering::Relaxed);
    }

    /// The marks that open the summaries written so far, one for each range, oldest first.
    pub fn marks(&self) -> Vec<String> {
        self.0.marks.lock().clone()
    }

    /// The first and last id of each range that the request's nudge lists; none if it holds no nudge.
    pub fn ranges(view: &View) -> Vec<(String, String)> {
        static RANGE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("(?m)^([mb][0-9]+)–([mb][0-9]+)").expect("a valid pattern"));
        if !view.has_tool(COMPRESS) {
            return Vec::new();
        }
        RANGE.captures_iter(&view.tail_text()).map(|range| (range[1].into(), range[2].into())).collect()
    }

    /// The answer to the request's nudge, if it holds one.
    pub fn answer(&self, view: &View) -> Option<Action> {
        let ranges = Self::ranges(view);
        if ranges.is_empty() {
            return None;
        }
        if self.0.deaf.load(Ordering::Relaxed) || view.tool_choice == ToolChoice::None {
            return Some(Action::text("I would rather keep all of it for now."));
        }
        let entry = |(start, end): &(String, String)| json!({"startId": start, "endId": end, "summary": self.summary(bytes_between(view, start, end))});
        Some(Action::call(COMPRESS, json!({"content": ranges.iter().map(entry).collect::<Value>()})))
    }

    /// A script that answers nudges, and leaves every other request to `script`.
    pub fn around<S>(&self, script: S) -> impl Fn(&View) -> Action + Send + Sync + use<S>
    where
        S: Fn(&View) -> Action + Send + Sync,
    {
        let summariser = self.clone();
        move |view| summariser.answer(view).unwrap_or_else(|| script(view))
    }

    fn summary(&self, folded_bytes: usize) -> String {
        let mut marks = self.0.marks.lock();
        let number = marks.len() + 1;
        let mark = format!("summarymark{number:05}");
        let filler = Prose::new(number as u64).text((folded_bytes / SHRINKAGE).clamp(SHORTEST, LONGEST));
        let summary = format!("{mark} {filler}");
        marks.push(mark);
        summary
    }
}

/// The size of what the view shows from one id to another.
fn bytes_between(view: &View, start: &str, end: &str) -> usize {
    let parts: Vec<_> = view.messages.iter().flat_map(|m| m.parts.iter().map(|part| (m.role, part))).collect();
    // A message's ref stands in its tag, and a block's id where the block opens, before anything else names it.
    let find = |id: &str| {
        let pattern = if id.starts_with('m') { format!(">{id}</acp>") } else { format!(r"(?-u:\b){id}(?-u:\b)") };
        let pattern = Regex::new(&pattern).expect("an id is letters and digits");
        let mut shown =
            parts.iter().enumerate().filter(|(_, (role, part))| *role != Role::Assistant && part.kind != Kind::Image);
        shown.find_map(|(index, (_, part))| Some((index, pattern.find(&part.text)?.start())))
    };
    let (Some((mut first, mut skipped)), Some((mut last, _))) = (find(start), find(end)) else { return 0 };
    if start.starts_with('m') {
        skipped = 0;
        // A result is folded with the reply that called for it.
        if parts[first].1.kind == Kind::Result {
            first -= parts[..first].iter().rev().take_while(|(role, _)| *role == Role::Assistant).count();
        }
    }
    // A tag may be a block of its own, ahead of the text that it names.
    if parts[last].1.kind == Kind::Text && parts[last].1.text.len() < 80 && end.starts_with('m') {
        last = (last + 1).min(parts.len() - 1);
    }
    let tokens: u64 = parts.get(first..=last).unwrap_or_default().iter().map(|(_, part)| part.tokens()).sum();
    (tokens as usize * 4).saturating_sub(skipped)
}

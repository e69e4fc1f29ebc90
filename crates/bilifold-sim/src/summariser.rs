//! A model's part in folding: it answers nudges, with filler of the length that they ask for.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::prose::Prose;
use crate::{Action, ToolChoice, View};

const COMPRESS: &str = "bili_compress";
/// A word of terse notes with its space, paths and names included.
const BYTES_PER_WORD: f64 = 6.5;
/// The length of a summary where a nudge asks for none. It is long, so that a misread nudge flatters no figure.
const USUAL_WORDS: f64 = 900.0;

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
        asks(view).into_iter().map(|(start, end, _)| (start, end)).collect()
    }

    /// The answer to the request's nudge, if it holds one.
    pub fn answer(&self, view: &View) -> Option<Action> {
        let ranges = asks(view);
        if ranges.is_empty() {
            return None;
        }
        if self.0.deaf.load(Ordering::Relaxed) || view.tool_choice == ToolChoice::None {
            return Some(Action::text("I would rather keep all of it for now."));
        }
        let entry = |(start, end, words)| json!({"startId": start, "endId": end, "summary": self.summary(words)});
        Some(Action::call(COMPRESS, json!({"content": ranges.into_iter().map(entry).collect::<Value>()})))
    }

    /// A script that answers nudges, and leaves every other request to `script`.
    pub fn around<S>(&self, script: S) -> impl Fn(&View) -> Action + Send + Sync + use<S>
    where
        S: Fn(&View) -> Action + Send + Sync,
    {
        let summariser = self.clone();
        move |view| summariser.answer(view).unwrap_or_else(|| script(view))
    }

    fn summary(&self, words: f64) -> String {
        let mut marks = self.0.marks.lock();
        let number = marks.len() + 1;
        let mark = format!("summarymark{number:05}");
        let filler = Prose::new(number as u64).text((words * BYTES_PER_WORD) as usize);
        let summary = format!("{mark} {filler}");
        marks.push(mark);
        summary
    }
}

/// Each range of the request's nudge, with the number of words that it asks for.
fn asks(view: &View) -> Vec<(String, String, f64)> {
    static RANGE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("(?m)^([mb][0-9]+)–([mb][0-9]+)(?:.* ([0-9]{1,4}) words)?").expect("a valid pattern")
    });
    if !view.has_tool(COMPRESS) {
        return Vec::new();
    }
    let words = |range: &Captures| range.get(3).and_then(|words| words.as_str().parse().ok()).unwrap_or(USUAL_WORDS);
    RANGE.captures_iter(&view.tail_text()).map(|range| (range[1].into(), range[2].into(), words(&range))).collect()
}

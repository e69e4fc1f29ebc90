//! What is known at a fold of where the work is going.

use foldhash::HashSet;

use crate::history::{History, Kind};
use crate::tokens::Estimate;

/// The calls of this many steps count as recent.
const RECENT_STEPS: usize = 12;
/// So does the talk of this many.
const RECENT_TALK: usize = 40;
const SHORTEST_NAME: usize = 6;
const LONGEST_NAME: usize = 80;

/// What a working set or a list of names may take.
#[derive(Clone, Copy)]
pub struct Allowance {
    /// The most tokens.
    pub tokens: Estimate,
    /// The most tokens for each call that they are expected to serve.
    pub tokens_per_use: f64,
}

impl Allowance {
    /// Whether text is worth keeping if each of its tokens is expected to serve this many calls.
    pub fn takes(self, worth: f64) -> bool {
        worth * self.tokens_per_use >= 1.0
    }
}

/// What a Poisson regression with these weights and values predicts.
pub fn expected_uses(terms: &[(f64, f64)]) -> f64 {
    terms.iter().map(|(weight, value)| weight * value).sum::<f64>().exp()
}

/// A count as a value for such a regression.
pub fn log(count: usize) -> f64 {
    (count as f64).ln_1p()
}

pub struct Outlook {
    /// How many steps the history has.
    pub now: usize,
    /// The depth of the last step that is folded.
    pub through: usize,
    /// The depth at which the open turn began.
    pub turn_start: usize,
    /// The depth at which the turn before it began.
    pub last_turn_start: usize,

    /// What the model has written lately, calls included.
    pub recent: String,
    /// What the user and the model have said lately, with the summary, the plan and the to-do list.
    pub plans: String,
    names_in_plans: HashSet<String>,
}

impl Outlook {
    pub fn new(history: History, through: usize, intentions: &str) -> Self {
        let steps = history.steps();
        let newest = |count: usize| {
            (steps.len().saturating_sub(count)..steps.len()).flat_map(move |depth| history.entries(depth))
        };
        let recent = newest(RECENT_STEPS).flat_map(|entry| entry.texts(Kind::Call)).collect::<Vec<_>>().join("\n");
        let talk = newest(RECENT_TALK).flat_map(|entry| entry.texts(Kind::Text));
        let plans = talk.chain([intentions.into()]).collect::<Vec<_>>().join("\n");
        let turn_start = history.turn_start();
        let last_turn_start =
            steps[..turn_start.saturating_sub(1)].iter().rposition(|step| step.is_answer()).unwrap_or(0);

        let names_in_plans = names_in(&plans).map(Into::into).collect();
        Self { now: steps.len(), through, turn_start, last_turn_start, recent, plans, names_in_plans }
    }

    /// How many of the names in a text the talk has used lately.
    pub fn names_in_talk(&self, text: &str) -> usize {
        names_in(text).filter(|name| self.names_in_plans.contains(*name)).count()
    }
}

/// The words of a text that nobody could guess: names of files, identifiers of several parts, hashes and ids.
pub fn names_in(text: &str) -> impl Iterator<Item = &str> {
    long_words(text).flat_map(|word| {
        let word = word.trim_matches(['.', '-']);
        let is_file = is_file_name(word);
        word.split(move |c| !is_file && matches!(c, '.' | '-')).filter(move |part| {
            (SHORTEST_NAME..=LONGEST_NAME).contains(&part.len()) && (is_file || is_identifier(part))
        })
    })
}

/// The runs of letters, digits, `_`, `-` and `.` that are long enough to be a name. A fold reads a megabyte so.
fn long_words(text: &str) -> impl Iterator<Item = &str> {
    let is_inside = |byte: u8| byte.is_ascii_alphanumeric() | (byte == b'_') | (byte == b'-') | (byte == b'.');
    let (bytes, mut start) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        // Looking from the far end passes over most of a short word unread.
        while let Some(gap) = bytes.get(start..start + SHORTEST_NAME)?.iter().rposition(|&byte| !is_inside(byte)) {
            start += gap + 1;
        }
        let length = SHORTEST_NAME + bytes[start + SHORTEST_NAME..].iter().take_while(|&&byte| is_inside(byte)).count();
        start += length;
        Some(&text[start - length..start])
    })
}

pub fn is_file_name(word: &str) -> bool {
    let is_ending =
        |ending: &str| (1..=4).contains(&ending.len()) && ending.bytes().all(|byte| byte.is_ascii_lowercase());
    word.bytes().rposition(|byte| byte == b'.').is_some_and(|dot| dot > 2 && is_ending(&word[dot + 1..]))
}

fn is_identifier(word: &str) -> bool {
    word.as_bytes().windows(2).any(|pair| match *pair {
        [before, b'_'] => before.is_ascii_alphabetic(),
        [before, after] => {
            (before.is_ascii_lowercase() && after.is_ascii_uppercase())
                || (before.is_ascii_digit() && after.is_ascii_lowercase())
        }
        _ => false,
    })
}

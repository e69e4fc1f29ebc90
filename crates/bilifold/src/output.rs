//! What the commands print. Stored text can hold anything, so all of it is cleaned on the way out.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use ratatui::backend::IntoCrossterm;
use ratatui::crossterm::terminal;
use ratatui::style::{Color, Style};
use regex::Regex;
use serde::Serialize;

/// Text without escape sequences, and without control characters but for line feeds and tabs.
pub fn plain(text: &str) -> Cow<'_, str> {
    static SEQUENCE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]";
        Regex::new(pattern).expect("the pattern is valid")
    });
    if text.contains(steers_terminal) {
        SEQUENCE.replace_all(text, "").replace(steers_terminal, "").into()
    } else {
        text.into()
    }
}

/// The start of a [`plain`] text on one line, within about `limit` bytes.
pub fn excerpt(text: &str, limit: usize) -> String {
    bilifold_core::text::one_line(&plain(text), limit)
}

/// A count with its noun: `1 call`, `2 calls`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Control characters, and the marks that reorder the text around them.
fn steers_terminal(character: char) -> bool {
    character.is_control() && !matches!(character, '\n' | '\t')
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whether the user allows colour (`NO_COLOR`).
pub fn colour_allowed() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Text in this colour, if the user allows colour.
pub fn tint(colour: Color) -> Style {
    if colour_allowed() { Style::new().fg(colour) } else { Style::new() }
}

/// The columns that standard output has: the terminal's, or else 80.
pub fn width() -> usize {
    let size = io::stdout().is_terminal().then(terminal::size).and_then(Result::ok);
    size.map_or(80, |(columns, _)| usize::from(columns).max(40))
}

/// Prints pieces of [`plain`] text as one line, each in its style if a terminal takes it.
pub fn print_styled<'a>(pieces: impl IntoIterator<Item = (Style, &'a str)>) -> Result<()> {
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    let styled = io::stdout().is_terminal() && colour_allowed() && !is_dumb;
    let piece = |(style, text): (Style, &str)| match styled {
        true => style.into_crossterm().apply(plain(text)).to_string(),
        false => plain(text).into_owned(),
    };
    write_line(pieces.into_iter().map(piece).collect::<String>().trim_end())
}

/// Prints [`plain`] text and a line feed.
pub fn print(text: impl Display) -> Result<()> {
    write_line(&plain(&text.to_string()))
}

/// Prints a value as one line of JSON. Nothing is removed: what could steer a terminal is escaped.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    let mut json = String::new();
    for character in serde_json::to_string(value)?.chars() {
        if steers_terminal(character) {
            json += &format!("\\u{:04x}", u32::from(character));
        } else {
            json.push(character);
        }
    }
    write_line(&json)
}

fn write_line(line: &str) -> Result<()> {
    match writeln!(io::stdout().lock(), "{line}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        written => written.context("cannot write to standard output"),
    }
}

/// Prints a warning on standard error.
pub fn warn(text: impl Display) {
    note(format_args!("bilifold: warning: {text}"));
}

/// Prints a line on standard error. If that fails, there is nowhere left to say so.
pub fn note(text: impl Display) {
    _ = writeln!(io::stderr(), "{}", plain(&text.to_string()));
}

/// The reader has what it wanted, as with `| head`.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
struct ClosedPipe;

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
struct Hinted {
    cause: String,
    hint: String,
    code: u8,
}

/// An error with what to try next. The exit code is 1.
pub fn failure(cause: impl Display, hint: impl Display) -> anyhow::Error {
    Hinted { cause: format!("{cause:#}"), hint: hint.to_string(), code: 1 }.into()
}

/// An error in the command's arguments, with what to try next. The exit code is 2, as for those that clap finds.
pub fn misuse(cause: impl Display, hint: impl Display) -> anyhow::Error {
    Hinted { cause: format!("{cause:#}"), hint: hint.to_string(), code: 2 }.into()
}

/// Prints an error with its causes and hint, and picks the exit code.
pub fn report(error: anyhow::Error) -> ExitCode {
    if error.is::<ClosedPipe>() {
        return ExitCode::SUCCESS;
    }
    note(format_args!("bilifold: {error:#}"));
    error.downcast_ref().map_or(ExitCode::FAILURE, |Hinted { hint, code, .. }| {
        note(format_args!("hint: {hint}"));
        ExitCode::from(*code)
    })
}

#[cfg(test)]
mod tests {
    use super::plain;

    #[test]
    fn only_text_reaches_the_terminal() {
        assert_eq!(plain("\x1b[1;31mred\x1b[0m\r\n\t日本\x07"), "red\n\t日本");
        assert_eq!(plain("\x1b]52;c;aGk=\x07a\x1b]8;;x\x1b\\b\u{9b}2Jc\x1b(B\u{202e}d"), "abcd");
    }

    #[test]
    fn an_unfinished_sequence_hides_nothing() {
        assert_eq!(plain("\x1b]0;title\nnext line\x1b"), "0;title\nnext line");
    }
}

//! What a conversation has shown of each file, kept up to date through its reads and edits.

use std::collections::HashSet;

use crate::activity::{Action, Use};
use crate::ids::Ref;
use crate::shell;

/// Lines shorter than this are too common to tell two places in a file apart.
const TELLING: usize = 16;

/// One line of a file, as last seen.
#[derive(Clone, Debug)]
pub(crate) struct Line {
    pub text: String,
    /// The step and the message that last showed it.
    pub seen: (usize, Ref),
    /// Whether the model wrote it, or quoted it in an edit.
    pub written: bool,
    /// How many lines came with it.
    pub batch: usize,
}

/// Lines that stand together in a file.
#[derive(Debug)]
pub(crate) struct Excerpt {
    /// The file; several if one command printed them all.
    pub paths: Vec<String>,
    pub lines: Vec<Line>,
    /// A formatter has run over the file since, so spacing may differ.
    pub formatted: bool,
}

/// All that is known of the files.
#[derive(Debug, Default)]
pub(crate) struct Files {
    pub excerpts: Vec<Excerpt>,
    /// For each edit of known lines, how many steps earlier those lines were last shown.
    pub recalls: Vec<usize>,
}

/// Whether two paths can name one file: agents mix absolute and relative ones.
fn same_file(one: &str, other: &str) -> bool {
    let (one, other) = (one.trim_start_matches("./"), other.trim_start_matches("./"));
    let (long, short) = if one.len() < other.len() { (other, one) } else { (one, other) };
    long.strip_suffix(short).is_some_and(|rest| rest.is_empty() || (rest.ends_with('/') && long.starts_with('/')))
}

impl Excerpt {
    fn is_in(&self, files: &shell::Files) -> bool {
        let named = |path: &String| files.paths.iter().any(|name| same_file(name, path) || is_under(path, name));
        files.all || self.paths.iter().any(named)
    }

    fn is_of(&self, path: &str) -> bool {
        self.paths.iter().any(|own| same_file(own, path))
    }
}

impl Files {
    /// Takes in one call.
    pub fn note(&mut self, call: &Use, depth: usize) {
        // A command that fails may still have changed files.
        if let Some(reach) = call.command().map(|command| shell::reach(&command)) {
            self.excerpts.retain(|excerpt| !excerpt.is_in(&reach.changed));
            self.excerpts.iter_mut().for_each(|excerpt| excerpt.formatted |= excerpt.is_in(&reach.formatted));
        }
        let actions = call.actions();
        if actions.is_empty() || call.failed() {
            return;
        }
        for action in actions {
            match action {
                Action::Read(paths) => {
                    let output = call.output();
                    self.add(&paths, lines(&file_lines(&output), (depth, call.result_ref()), false));
                }
                Action::Write(path, content) => {
                    self.excerpts.retain(|excerpt| !excerpt.is_of(&path));
                    let content: Vec<_> = content.iter().flat_map(|content| content.lines()).collect();
                    self.add(&[path], lines(&content, (depth, call.call_ref), true));
                }
                Action::Edit { path, old, new, everywhere } => {
                    self.edit(&path, [&old, &new], everywhere, (depth, call.call_ref));
                }
            }
        }
    }

    fn add(&mut self, paths: &[String], lines: Vec<Line>) {
        self.supersede(paths, lines.iter().map(|line| &*line.text));
        if !lines.is_empty() {
            self.excerpts.push(Excerpt { paths: paths.to_vec(), lines, formatted: false });
        }
    }

    /// Forgets the stretch of each older excerpt that these lines show again.
    fn supersede<'t>(&mut self, paths: &[String], lines: impl Iterator<Item = &'t str>) {
        let lines: HashSet<_> = lines.map(str::trim).collect();
        let mut tails = Vec::new();
        for excerpt in self.excerpts.iter_mut().filter(|excerpt| paths.iter().any(|path| excerpt.is_of(path))) {
            while let Some(stretch) = last_stretch(&excerpt.lines, &lines) {
                tails.push(Excerpt {
                    paths: excerpt.paths.clone(),
                    lines: excerpt.lines.split_off(stretch.end),
                    ..*excerpt
                });
                excerpt.lines.truncate(stretch.start);
            }
        }
        self.excerpts.extend(tails.into_iter().rev());
        self.excerpts.retain(|excerpt| !excerpt.lines.is_empty());
    }

    fn edit(&mut self, path: &str, [old, new]: [&str; 2], everywhere: bool, seen: (usize, Ref)) {
        let mut found = false;
        let wanted: Vec<_> = old.lines().collect();
        for excerpt in self.excerpts.iter_mut().filter(|excerpt| excerpt.is_of(path)) {
            let mut from = 0;
            while let Some(start) = find(&excerpt.lines[from..], &wanted).map(|start| from + start) {
                let range = start..start + wanted.len();
                let shown = excerpt.lines[range.clone()].iter().map(|line| line.seen.0).min().unwrap_or(seen.0);
                self.recalls.extend((!found).then_some(seen.0 - shown));
                let before: String = excerpt.lines[range.clone()].iter().flat_map(|line| [&line.text, "\n"]).collect();
                let after = before.replacen(old, new, if everywhere { usize::MAX } else { 1 });
                let after = lines(&after.lines().collect::<Vec<_>>(), seen, true);
                (from, found) = (start + after.len(), found || before.contains(old));
                // Where only the line endings differ, what the file holds now is unknown.
                let known = before.contains(old);
                from = if known { from } else { start };
                excerpt.lines.splice(range, after.into_iter().filter(|_| known));
                if !everywhere {
                    break;
                }
            }
        }
        if !found {
            let paths = [path.to_owned()];
            self.supersede(&paths, wanted.into_iter());
            self.add(&paths, lines(&new.lines().collect::<Vec<_>>(), seen, true));
        }
    }
}

fn is_under(path: &str, folder: &str) -> bool {
    let folder = folder.trim_start_matches("./").trim_end_matches('/');
    !folder.is_empty() && path.match_indices(folder).any(|(at, _)| path[at + folder.len()..].starts_with('/'))
}

fn lines(texts: &[&str], seen: (usize, Ref), written: bool) -> Vec<Line> {
    texts.iter().map(|&text| Line { text: text.to_owned(), seen, written, batch: texts.len() }).collect()
}

/// Where `wanted` stands in `lines`. An edit may start and end inside a line.
fn find(lines: &[Line], wanted: &[&str]) -> Option<usize> {
    match wanted {
        [] | [""] => None,
        [only] => lines.iter().position(|line| line.text.contains(only)),
        [first, middle @ .., last] => lines.windows(wanted.len()).position(|window| {
            window[0].text.ends_with(first)
                && window[1..].iter().zip(middle).all(|(line, wanted)| line.text == *wanted)
                && window[wanted.len() - 1].text.starts_with(last)
        }),
    }
}

/// The last run of `old` that the new lines repeat, with short gaps where the file has changed meanwhile.
fn last_stretch(old: &[Line], new: &HashSet<&str>) -> Option<std::ops::Range<usize>> {
    const GAP: usize = 4;
    let known = |at: usize| new.contains(old[at].text.trim());
    let telling = |at: &usize| old[*at].text.trim().len() >= TELLING && known(*at);
    let needed = new.iter().filter(|line| line.len() >= TELLING).take(3).count();
    let mut end = old.len();
    loop {
        let last = (0..end).rfind(telling)?;
        let (mut first, mut count) = (last, 1);
        while let Some(earlier) = (0..first)
            .rev()
            .scan(0, |gap, at| {
                *gap += usize::from(!known(at));
                (*gap <= GAP).then_some(at)
            })
            .find(telling)
        {
            (first, count) = (earlier, count + 1);
        }
        // One or two equal lines are as likely a repeated idiom elsewhere in the file.
        if count >= needed {
            let start = (0..first).rev().take_while(|&at| known(at)).last().unwrap_or(first);
            return Some(start..(last..old.len()).take_while(|&at| known(at)).last().unwrap_or(last) + 1);
        }
        end = first;
    }
}

/// A file's lines in a tool's output, without the host's framing and line numbers.
fn file_lines(output: &str) -> Vec<&str> {
    let framed = output.split_once("\nOutput:\n").filter(|(header, _)| header.len() < 300);
    let all: Vec<_> = framed.map_or(output, |(_, body)| body).lines().collect();
    let numbered: Vec<_> = all.iter().filter_map(|line| without_number(line)).collect();
    if numbered.len() * 2 > all.len() { numbered } else { all }
}

fn without_number(line: &str) -> Option<&str> {
    let line = line.trim_start_matches(' ');
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let text = ["→", "\t", ": ", "| "].iter().find_map(|separator| rest.strip_prefix(separator));
    text.or(matches!(rest, "" | ":").then_some("")).filter(|_| rest.len() < line.len())
}

//! Lines that stand together in a file, and following an edit within them.

use std::ops::Range;

use foldhash::HashSet;

use super::action::Edit;
use super::programs::Risk;
use crate::ids::Ref;
use crate::prompts::view::{Doubt, Flaw};

/// Lines shorter than this are too common to tell two places in a file apart.
const TELLING: usize = 16;

/// When and how some lines were shown.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub depth: usize,
    /// The message that showed them.
    pub id: Ref,
    pub source: Source,
    /// How many lines came with them.
    pub batch: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Read,
    Search,
    Diff,
    /// The model wrote them, or quoted them in an edit.
    Edit,
    /// The model wrote the whole file.
    Write,
}

/// One line of a file, as last seen.
#[derive(Clone, Debug)]
pub struct Line {
    pub text: String,
    /// Its number when it was seen.
    pub number: Option<u32>,
    pub seen: Sighting,
}

impl Line {
    pub fn is_telling(&self) -> bool {
        self.text.trim().len() >= TELLING
    }

    pub fn all<'a>(texts: impl IntoIterator<Item = &'a str>, first: Option<u32>, seen: Sighting) -> Vec<Self> {
        let number = |at: usize| first.and_then(|first| first.checked_add(at as u32));
        texts.into_iter().enumerate().map(|(at, text)| Self { text: text.into(), number: number(at), seen }).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Excerpt {
    /// The file; several if one command printed them all.
    pub paths: Vec<String>,
    pub lines: Vec<Line>,
    /// Why these may not have been a stretch of the file even when they were seen.
    pub flaw: Option<Flaw>,
    /// What is likeliest to have changed the file since.
    pub doubt: Option<(Risk, Doubt)>,
}

impl Excerpt {
    /// Notes something that may have changed the file. Of equal risks the newest is kept.
    pub fn doubt(&mut self, risk: Risk, cause: &Doubt) {
        if self.doubt.as_ref().is_none_or(|(known, _)| *known <= risk) {
            self.doubt = Some((risk, cause.clone()));
        }
    }

    /// The places at which all of an edit's old text stands.
    pub fn places(&self, edit: &Edit) -> Vec<usize> {
        let wanted: Vec<_> = edit.old.lines().collect();
        let starts = 0..(self.lines.len() + 1).saturating_sub(wanted.len().max(1));
        starts.filter(|&start| !wanted.is_empty() && self.agrees(edit, &wanted, start as isize)).collect()
    }

    /// Makes an edit at these places. Gives the depth at which the lines of the first were last all shown.
    pub fn replace(&mut self, edit: &Edit, places: &[usize], seen: Sighting) -> Option<usize> {
        let (count, mut end, mut shown) = (edit.old.lines().count(), usize::MAX, None);
        for &start in places.iter().rev() {
            if start + count > end {
                continue;
            }
            shown = self.lines[start..start + count].iter().map(|line| line.seen.depth).min();
            let before: String = self.lines[start..start + count].iter().flat_map(|line| [&line.text, "\n"]).collect();
            let mut after = before.replacen(&edit.old, &edit.new, if edit.everywhere { usize::MAX } else { 1 });
            // An edit that takes away a line's end joins the next line to it.
            let joins = !after.is_empty() && !after.ends_with('\n');
            let next = self.lines.get(start + count).filter(|_| joins);
            match next {
                Some(next) => after += &next.text,
                None if joins => after.truncate(after.rfind('\n').unwrap_or(0)),
                None => {}
            }
            let (range, first) = (start..start + count + usize::from(next.is_some()), self.lines[start].number);
            self.lines.splice(range, Line::all(after.lines(), first, seen));
            end = start;
        }
        shown
    }

    /// Takes away the first and last lines as far as an edit's old text, reaching beyond them, can have covered them.
    pub fn trim_overlap(&mut self, edit: &Edit) {
        let wanted: Vec<_> = edit.old.lines().collect();
        let overlaps = (1..wanted.len()).rev();
        let at_end = overlaps.clone().find(|&count| {
            count <= self.lines.len() && self.agrees(edit, &wanted, (self.lines.len() - count) as isize)
        });
        self.lines.truncate(self.lines.len() - at_end.unwrap_or(0));
        let at_start =
            overlaps.into_iter().find(|&count| self.agrees(edit, &wanted, count as isize - wanted.len() as isize));
        self.lines.drain(..at_start.unwrap_or(0).min(self.lines.len()));
    }

    /// Whether the old text, starting at this line, agrees with all the lines that it lies over.
    fn agrees(&self, edit: &Edit, wanted: &[&str], start: isize) -> bool {
        let (open_start, open_end) = (!edit.is_whole_lines, !edit.old.ends_with('\n'));
        wanted.iter().enumerate().all(|(at, part)| {
            let Some(line) = at.checked_add_signed(start).and_then(|at| self.lines.get(at)) else { return true };
            match (at == 0 && open_start, at + 1 == wanted.len() && open_end) {
                (true, true) => line.text.contains(part),
                (true, false) => line.text.ends_with(part),
                (false, true) => line.text.starts_with(part),
                (false, false) => line.text == *part,
            }
        })
    }
}

/// The last run of `old` that the new lines repeat, with short gaps where the file has changed meanwhile.
pub fn last_stretch(old: &[Line], new: &HashSet<&str>) -> Option<Range<usize>> {
    const GAP: usize = 4;
    let known = |at: usize| new.contains(old[at].text.trim());
    let telling = |at: &usize| old[*at].is_telling() && known(*at);
    let needed = new.iter().filter(|line| line.len() >= TELLING).take(3).count();
    let mut end = old.len();
    loop {
        let last = (0..end).rfind(telling)?;
        let (mut first, mut count) = (last, 1);
        let mut gap = 0;
        for at in (0..last).rev() {
            gap = if telling(&at) { 0 } else { gap + usize::from(!known(at)) };
            if gap > GAP {
                break;
            } else if telling(&at) {
                (first, count) = (at, count + 1);
            }
        }
        // One or two equal lines are as likely a repeated idiom elsewhere in the file.
        if count >= needed {
            let start = (0..first).rev().take_while(|&at| known(at)).last().unwrap_or(first);
            return Some(start..(last..old.len()).take_while(|&at| known(at)).last().unwrap_or(last) + 1);
        }
        end = first;
    }
}

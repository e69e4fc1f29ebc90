//! The working set: the lines that the agent is likely to edit next, kept in view so that it need not read them again.
//!
//! Each chunk of known lines gets an estimate of how likely an edit is to quote it before the next fold, and is kept
//! if that is worth its rent. So the set is empty while an agent only reads, and large while it edits from memory.

use std::ops::Range;

use foldhash::HashSet;

use super::excerpt::{Excerpt, Line, Source};
use super::known::KnownFiles;
use super::outlook::{Allowance, Outlook, expected_uses, log};
use super::paths;
use super::programs::Risk;
use crate::prompts::view::{self as words, Doubt};
use crate::tokens::Estimate;

/// Excerpts are chosen in chunks of about this many lines.
const CHUNK_LINES: usize = 8;
/// A line that was last shown more steps ago than this is edited from memory.
const FROM_MEMORY: usize = 12;

struct Chunk<'a> {
    excerpt: &'a Excerpt,
    /// The excerpt's place among all, and the chunk's lines in it.
    place: (usize, Range<usize>),
    /// The edits before the next fold that each of its tokens is expected to serve.
    worth: f64,
}

impl<'a> Chunk<'a> {
    fn lines(&self) -> &'a [Line] {
        &self.excerpt.lines[self.place.1.clone()]
    }

    fn doubt(&self) -> Option<&'a Doubt> {
        self.excerpt.doubt.as_ref().map(|(_, cause)| cause)
    }
}

/// The working set as the model reads it. `in_view` is text that the view holds anyway.
pub fn choose(files: &KnownFiles, outlook: &Outlook, in_view: &str, allowance: Allowance) -> String {
    let from_memory = files.recalls.iter().filter(|&&age| age > FROM_MEMORY).count();
    let habit = (from_memory + 1) as f64 / (files.recalls.len() + 5) as f64;
    let chunks =
        files.excerpts.iter().enumerate().flat_map(|(index, excerpt)| chunks(files, outlook, habit, index, excerpt));
    let mut chunks: Vec<_> = chunks.filter(|chunk| allowance.takes(chunk.worth)).collect();
    chunks.sort_by(|one, other| other.worth.total_cmp(&one.worth));

    // A search, a diff or a second spelling of a path can show lines that are known already.
    let unfolded =
        files.excerpts.iter().flat_map(|excerpt| &excerpt.lines).filter(|line| line.seen.depth > outlook.through);
    let mut shown: HashSet<_> = unfolded.map(|line| &*line.text).chain(in_view.lines()).collect();
    let mut room = allowance.tokens;
    chunks.retain(|chunk| {
        let texts = || chunk.lines().iter().map(|line| &*line.text);
        let is_repeat = (chunk.lines().len() == chunk.excerpt.lines.len() || texts().any(|text| text.len() > 30))
            && texts().all(|text| shown.contains(text));
        let Some(left) = room.checked_sub(tokens(chunk.lines())).filter(|_| !is_repeat) else { return false };
        room = left;
        shown.extend(texts());
        true
    });
    chunks.sort_by_key(|chunk| {
        (
            chunk.doubt(),
            &chunk.excerpt.paths,
            chunk.excerpt.flaw,
            chunk.excerpt.lines[0].number,
            chunk.place.0,
            chunk.place.1.start,
        )
    });
    let folder = paths::common_folder(chunks.iter().flat_map(|chunk| &chunk.excerpt.paths).map(String::as_str));
    let files = |group: &[Chunk]| {
        let files = group.chunk_by(|one, other| {
            (&one.excerpt.paths, one.excerpt.flaw) == (&other.excerpt.paths, other.excerpt.flaw)
        });
        files.map(|file| show(file, folder)).collect()
    };
    let groups =
        chunks.chunk_by(|one, other| one.doubt() == other.doubt()).map(|group| (group[0].doubt(), files(group)));
    words::working_set(folder, &groups.collect::<Vec<_>>())
}

fn tokens(lines: &[Line]) -> Estimate {
    Estimate(lines.iter().map(|line| line.text.len() as u64 + 1).sum::<u64>() / 4 + 4)
}

/// The chunks of an excerpt that are out of view.
fn chunks<'a>(files: &KnownFiles, outlook: &Outlook, habit: f64, index: usize, excerpt: &'a Excerpt) -> Vec<Chunk<'a>> {
    let names = || excerpt.paths.iter().map(|path| paths::name(path));
    let edits = names().find_map(|name| files.edits.get(name)).copied().unwrap_or(0);

    let is_planned = names().any(|name| outlook.plans.contains(name));
    // A host that loads a skill by reading its file counts on the model to follow it until the turn ends.
    let is_skill = names().all(|name| name == "SKILL.md");

    let is_folded = |line: &Line| line.seen.depth <= outlook.through;
    let (mut chunks, mut start) = (Vec::new(), 0);
    let runs = excerpt.lines.chunk_by(|one, other| is_folded(one) == is_folded(other));
    for lines in runs.flat_map(|run| run.chunks(CHUNK_LINES)) {
        let place = (index, start..start + lines.len());
        start += lines.len();
        // A brace or two on their own are of no use.
        if !is_folded(&lines[0]) || (excerpt.lines.len() <= CHUNK_LINES && !lines.iter().any(Line::is_telling)) {
            continue;
        }

        let mean = |of: &dyn Fn(&Line) -> f64| lines.iter().map(of).sum::<f64>() / lines.len() as f64;
        let share = |source| mean(&|line| f64::from(line.seen.source == source));

        // A Poisson regression on recorded conversations; docs/performance.md has the method.
        let terms = [
            (-2.57, 1.0),
            // The agent: whether it edits from memory, and how much else it has seen.
            (0.48, habit.ln()),
            (-0.21, log(files.excerpts.len())),
            // The file.
            (0.21, f64::from(is_planned)),
            (0.2, log(edits)),
            (-0.71, f64::from(excerpt.paths.len() > 1)),
            (-0.48, f64::from(excerpt.doubt.as_ref().is_some_and(|(risk, _)| *risk == Risk::Likely))),
            // The lines: their age, how many came with them, how they came, and what they hold.
            (-0.7, mean(&|line| log(outlook.now - line.seen.depth))),
            (-0.4, mean(&|line| log(line.seen.batch))),
            (-0.51, share(Source::Search)),
            (0.95, share(Source::Write)),
            (0.68, share(Source::Edit)),
            (0.45, log(lines.iter().map(|line| outlook.names_in_talk(&line.text)).sum())),
            (-0.75, log(tokens(lines).0 as usize / lines.len())),
        ];
        let is_in_force = is_skill && lines[0].seen.source == Source::Read && lines[0].seen.depth >= outlook.turn_start;
        // An agent that has gone through a whole turn since without editing anything is only reading.
        let is_only_read = files.edits.is_empty()
            && lines[0].seen.source != Source::Write
            && lines[0].seen.depth < outlook.last_turn_start
            && !is_planned;
        let worth = if is_in_force {
            1.0
        } else if is_only_read {
            0.0
        } else {
            expected_uses(&terms)
        };
        chunks.push(Chunk { excerpt, place, worth });
    }
    chunks
}

/// The chosen chunks of one file.
fn show(chunks: &[Chunk], folder: &str) -> String {
    let runs = chunks.chunk_by(|one, other| one.place.0 == other.place.0 && one.place.1.end == other.place.1.start);
    let text = |run: &[Chunk]| run.iter().flat_map(Chunk::lines).map(|line| &*line.text).collect::<Vec<_>>().join("\n");
    let as_of = chunks.iter().flat_map(Chunk::lines).map(|line| line.seen.id).max().unwrap_or_default();
    words::excerpts(
        &chunks[0].excerpt.paths,
        folder,
        as_of,
        chunks[0].excerpt.flaw,
        &runs.map(text).collect::<Vec<_>>(),
    )
}

//! The working set: the lines that the agent is likely to edit next, kept in view so that it need not read them again.

use crate::activity;
use crate::excerpts::{Excerpt, Files, Line, same_file};
use crate::history::History;
use crate::path::Node;
use crate::text::{attribute, fenced};
use crate::tokens;

/// How far back files are followed. It bounds the time that a fold takes.
const LOOK_BACK_TOKENS: u64 = 250_000;
/// Excerpts are chosen in chunks of about this many lines.
const CHUNK_LINES: usize = 12;

struct Chunk {
    excerpt: usize,
    lines: std::ops::Range<usize>,
    worth: f64,
}

/// The working set for a view whose blocks end at depth `through`, within `budget` tokens.
pub fn build(history: History, path: &[Node], through: usize, budget: u64) -> String {
    let mut spent = 0;
    let within_reach = |&depth: &usize| {
        spent += history.steps()[depth].tokens;
        spent <= LOOK_BACK_TOKENS
    };
    let start = (0..=through).rev().take_while(within_reach).last().unwrap_or(through + 1);
    let mut files = Files::default();
    // The steps after the blocks count too: they show which files are in play, and what is in view anyway.
    for (depth, node) in path.iter().enumerate().skip(start) {
        activity::uses(history.entries(depth), node.first_ref).iter().for_each(|call| files.note(call, depth));
    }

    let mut chunks = chunks(&files, through, path.len());
    chunks.sort_by(|one, other| other.worth.total_cmp(&one.worth));
    let mut room = budget;
    chunks.retain(|chunk| {
        let lines = &files.excerpts[chunk.excerpt].lines[chunk.lines.clone()];
        let cost = lines.iter().map(|line| tokens::of_text(&line.text)).sum::<u64>() + 8;
        let fits = cost <= room;
        room -= if fits { cost } else { 0 };
        fits
    });
    chunks.sort_by_key(|chunk| (&files.excerpts[chunk.excerpt].paths, chunk.excerpt, chunk.lines.start));
    let same_paths =
        |one: &Chunk, other: &Chunk| files.excerpts[one.excerpt].paths == files.excerpts[other.excerpt].paths;
    chunks.chunk_by(same_paths).map(|chunks| show(&files, chunks)).collect::<Vec<_>>().join("\n")
}

/// The chunks that are out of view and worth keeping.
fn chunks(files: &Files, through: usize, now: usize) -> Vec<Chunk> {
    let mut chunks = Vec::new();
    for (index, excerpt) in files.excerpts.iter().enumerate() {
        let heat = heat(files, excerpt, now);
        let mut start = 0;
        for run in excerpt.lines.chunk_by(|one, other| (one.seen.0 > through) == (other.seen.0 > through)) {
            for lines in run.chunks(CHUNK_LINES) {
                let worth = heat * lines.iter().map(|line| worth(line, now)).sum::<f64>() / lines.len() as f64;
                if lines[0].seen.0 <= through && worth >= 0.01 {
                    chunks.push(Chunk { excerpt: index, lines: start..start + lines.len(), worth });
                }
                start += lines.len();
            }
        }
    }
    chunks
}

fn heat(files: &Files, excerpt: &Excerpt, now: usize) -> f64 {
    let touches = files.touches.iter().filter(|touch| excerpt.paths.iter().any(|path| same_file(path, &touch.path)));
    let heat: f64 =
        touches.map(|touch| (if touch.changed { 1.0 } else { 0.3 }) / (1.0 + (now - touch.depth) as f64 / 10.0)).sum();
    heat.sqrt()
}

fn worth(line: &Line, now: usize) -> f64 {
    (if line.written { 2.0 } else { 1.0 })
        / (1.0 + line.batch as f64 / 100.0)
        / (1.0 + (now - line.seen.0) as f64 / 30.0)
}

/// The chosen chunks of one file.
fn show(files: &Files, chunks: &[Chunk]) -> String {
    let lines = |chunk: &Chunk| &files.excerpts[chunk.excerpt].lines[chunk.lines.clone()];
    let runs = chunks.chunk_by(|one, other| one.excerpt == other.excerpt && one.lines.end == other.lines.start);
    let text = |run: &[Chunk]| run.iter().flat_map(lines).map(|line| &*line.text).collect::<Vec<_>>().join("\n");
    let as_of =
        chunks.iter().flat_map(lines).map(|line| line.seen.1).max().map(|id| id.to_string()).unwrap_or_default();
    let paths: Vec<_> = files.excerpts[chunks[0].excerpt].paths.iter().map(|path| attribute(path)).collect();
    let attributes = format!("of=\"{}\" as-of=\"{as_of}\"", paths.join(", "));
    fenced("excerpts", &attributes, &runs.map(text).collect::<Vec<_>>().join("\n⋮\n"))
}

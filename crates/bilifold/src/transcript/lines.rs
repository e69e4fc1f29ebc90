//! The records of a JSON Lines file, and the tree that they may form.

use std::collections::HashMap;
use std::ops::Deref;

use bilifold_core::json::Json;

use super::Transcript;

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub number: usize,
    pub json: Json<'a>,
    /// Whether the line before it was damaged.
    pub after_damage: bool,
}

pub struct Lines<'a>(Vec<Line<'a>>);

impl<'a> Deref for Lines<'a> {
    type Target = [Line<'a>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'a> Lines<'a> {
    /// The lines that hold an object. Any other that is not blank is named in a warning.
    pub fn split(text: &'a str, transcript: &mut Transcript) -> Self {
        let (mut lines, mut damaged) = (Vec::new(), false);
        let mut written = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()).peekable();
        while let Some((number, line)) = written.next() {
            match Json::parse(line.as_bytes()).filter(|json| json.is_object()) {
                Some(json) => lines.push(Line { number, json, after_damage: std::mem::take(&mut damaged) }),
                None => {
                    damaged = true;
                    let fault = if written.peek().is_some() { "damaged" } else { "cut off" };
                    transcript.warn(format!("line {number} is {fault}, and was left out"));
                }
            }
        }
        Self(lines)
    }
}

/// The indexes of the nodes from the root down to `leaf`. `parents` are the keys that can name a node's parent.
///
/// Where a parent is missing, as after a damaged line, the node before stands in for it, so that all that came
/// earlier is not lost with it.
pub fn branch(nodes: &[Line], leaf: usize, id: &str, parents: &[&str], transcript: &mut Transcript) -> Vec<usize> {
    let mut unvisited: HashMap<_, _> = nodes.iter().map(|node| node.json.get(id).text()).zip(0..).collect();
    let mut path = Vec::new();
    let mut next = Some(leaf);
    while let Some(index) = next.filter(|&index| unvisited.remove(&nodes[index].json.get(id).text()).is_some()) {
        path.push(index);
        let parent = nodes[index].json.any(parents);
        next = unvisited.get(&parent.text()).copied();
        if next.is_none() && parent.exists() && index > 0 {
            transcript.warn(format!("line {} follows a missing entry; joined to the one before", nodes[index].number));
            next = Some(index - 1);
        }
    }
    path.reverse();
    path
}

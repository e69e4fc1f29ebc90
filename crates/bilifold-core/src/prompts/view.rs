//! What a view adds to the host's messages, besides blocks: tags, what stands, the working set, names and hints.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::tags::{around, below, quoted};
use crate::ids::Ref;
use crate::text::{attribute, one_line};
use crate::tokens::Estimate;

/// The tag that gives the model a message's ref. `kind` is `user` or a tool's name.
pub fn tag(id: Ref, kind: &str, size: Estimate) -> String {
    format!("<acp tokens=\"{size}\" type=\"{}\">{id}</acp>", attribute(kind))
}

/// Goes beside a result that sends the model to one that is out of view.
pub fn pointer(id: Ref, has_tools: bool) -> String {
    if !has_tools {
        return "\n[Bilifold: that earlier result is not in view in full. Read a range of the file, or print it.]"
            .into();
    }
    format!("\n[Bilifold: that earlier result is {id}, and is not in view in full. bili_decompress {id} restores it.]")
}

/// Stands for a call of one of our tools and its result, where the provider does not take those back.
pub fn tool_note(name: &str, arguments: &str, answer: &str) -> String {
    let about = "from Bilifold, not the user: the result of a call that you made";
    quoted("tool-answer", &[("about", about), ("tool", name), ("arguments", &one_line(arguments, 300))], answer)
}

pub fn hint(words: &str, refs: &str) -> String {
    let words = attribute(words);
    format!(
        "[Bilifold, not the user: \"{words}\" occurs in folded {refs}. bili_decompress restores them, if that helps.]"
    )
}

/// `words` are in their tag already.
pub fn first_prompt(words: &str) -> String {
    format!("[Bilifold, the context manager, has put back the first message, which the host dropped.]\n{words}")
}

/// The mode once the user has approved a plan, where the host says nothing of it.
pub const PLAN_MODE_ENDED: &str = "Plan mode has ended: the user approved the plan.";

pub fn standing(as_of: Ref, items: &[String]) -> String {
    let about = "still in force, unless a later message says otherwise";
    around("what-stands", &[("as-of", &as_of.to_string()), ("about", about)], &items.join("\n"))
}

/// Something that the host said once and that still holds.
pub fn notice(id: Ref, text: &str, is_in_result: bool, is_for_turn: bool) -> String {
    let place = if is_in_result { "a tool result" } else { "" };
    let holds = if is_for_turn { "until the user's next message, and then only if the host says it again" } else { "" };
    quoted("host-said", &[("ref", &id.to_string()), ("inside", place), ("holds", holds)], text)
}

/// What stands for a notice that has no room.
pub fn notice_left_out(text: &str) -> String {
    format!(
        "{} [The rest is left out. Restore it before you rely on it.]",
        one_line(text.lines().next().unwrap_or(text), 200)
    )
}

pub fn plan(id: Ref, text: &str) -> String {
    quoted("approved-plan", &[("ref", &id.to_string())], text)
}

pub fn todo_list(lines: &str) -> String {
    quoted("todo-list", &[], lines)
}

/// Each job's id, the ref at which it started, and what it is.
pub fn jobs<'a>(jobs: impl Iterator<Item = (&'a str, Ref, &'a str)>) -> String {
    let lines: Vec<_> = jobs.map(|(id, started, about)| format!("- {id} (since {started}): {about}")).collect();
    quoted("running-jobs", &[("about", "started, and not seen to end")], &lines.join("\n"))
}

/// What may have changed a file since its lines were seen.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// This call, with the start of its command or its tool's name.
    Call(Ref, Arc<str>),
    UserCommand(Ref),
}

/// Why some lines may not have been a stretch of their file even when they were seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    Mixed,
    FromDiff,
    Fragment,
}

/// The files come in groups, each with what may have changed them.
pub fn working_set(folder: &str, groups: &[(Option<&Doubt>, Vec<String>)]) -> String {
    let group = |(doubt, files): &(Option<&Doubt>, Vec<String>)| {
        let by = match doubt {
            Some(Doubt::Call(id, about)) => format!("{id} ({about})"),
            Some(Doubt::UserCommand(id)) => format!("the user's command in {id}"),
            None => {
                return around("unchanged-lines", &[("about", "as far as this conversation shows")], &files.join("\n"));
            }
        };
        around("older-lines", &[("caution", &format!("may have been changed since, by {by}"))], &files.join("\n"))
    };
    let (groups, about) =
        (groups.iter().map(group).collect::<Vec<_>>(), "parts of files as you last saw or wrote them");
    if groups.is_empty() {
        String::new()
    } else {
        around("working-set", &[("folder", folder), ("about", about)], &groups.join("\n"))
    }
}

pub fn excerpts(paths: &[String], folder: &str, as_of: Ref, flaw: Option<Flaw>, runs: &[String]) -> String {
    let caution = match flaw {
        Some(Flaw::Mixed) => "printed together, so pieces and other text may run into each other",
        Some(Flaw::FromDiff) => "the new side of a diff, which need not be the file as it is",
        Some(Flaw::Fragment) => "text of your edit, whose first and last line may be parts of lines",
        None => "",
    };
    let paths = below(folder, &paths.join(", "));
    quoted("file-lines", &[("of", &paths), ("as-of", &as_of.to_string()), ("caution", caution)], &runs.join("\n⋮\n"))
}

/// Where some names are to be found.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum NamesAt<'a> {
    /// They are files in this folder.
    Folder(&'a str),
    /// They stand in this file.
    File(&'a str),
    /// They stand in this message, which came from this call.
    Message(Ref, &'a str),
}

impl<'a> NamesAt<'a> {
    pub fn path(&self) -> Option<&'a str> {
        if let Self::Folder(path) | Self::File(path) = self { Some(path) } else { None }
    }
}

/// Names by where they are, each with its line if that is known.
pub fn names(folder: &str, groups: &BTreeMap<NamesAt, Vec<(Option<u32>, &str)>>) -> String {
    let name = |&(line, name): &(Option<u32>, &str)| line.map_or(name.into(), |line| format!("{name}:{line}"));
    let line = |(at, names): (&NamesAt, &Vec<_>)| {
        let place = match *at {
            NamesAt::Folder(path) | NamesAt::File(path) => below(folder, path),
            NamesAt::Message(id, about) => format!("{id} {}", one_line(&below(folder, about), 48)),
        };
        format!("{}: {}", place.trim_end(), names.iter().map(name).collect::<Vec<_>>().join(" "))
    };
    let about =
        "names from folded messages, by folder, by file with the line as last seen, or by the message that holds them";
    let lines: Vec<_> = groups.iter().map(line).collect();
    if lines.is_empty() {
        String::new()
    } else {
        quoted("known-names", &[("folder", folder), ("about", about)], &lines.join("\n"))
    }
}

//! What the host's tool calls did, read from the names and arguments that hosts share.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::ids::Ref;
use crate::json::Json;
use crate::message::{Entry, Kind, Part};
use crate::{original, shell};

const PATH_KEYS: [&str; 6] = ["file_path", "filePath", "path", "absolute_path", "notebook_path", "file"];
const RANGE_KEYS: [&str; 6] = ["offset", "limit", "start_line", "end_line", "startLine", "view_range"];
/// Words in the names of tools that change nothing.
const LOOKING: [&str; 8] = ["read", "view", "grep", "glob", "search", "find", "list", "ls"];
const PATCH_START: &str = "*** Begin Patch";

/// One call with its result.
pub struct Use<'a> {
    /// The ref of the reply that made the call.
    pub call_ref: Ref,
    /// The call.
    pub call: &'a Part,
    /// Its arguments, as written.
    pub arguments: Cow<'a, str>,
    result: Option<(Ref, Entry<'a>, &'a Part)>,
}

/// What a call did to files.
#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// The result shows lines of files.
    Read {
        /// The files.
        paths: Vec<String>,
        /// Whether all of their lines were asked for.
        whole: bool,
    },
    /// `old` became `new`, at its first place or at all of them.
    Edit {
        /// The file.
        path: String,
        /// The text that went.
        old: String,
        /// The text that came.
        new: String,
        /// Whether every place changed.
        everywhere: bool,
    },
    /// The file now holds this text, or an unknown one.
    Write(String, Option<String>),
}

/// The calls of one step.
pub fn uses<'a>(entries: impl Iterator<Item = Entry<'a>>, first_ref: Ref) -> Vec<Use<'a>> {
    let parts: Vec<_> = original::parts(entries, first_ref).collect();
    // Calls without ids are answered in their order, so the first result of each id goes on top.
    let mut results = HashMap::<&str, Vec<_>>::new();
    for &(id, entry, result) in parts.iter().rev().filter(|(.., part)| part.kind == Kind::Result) {
        results.entry(&result.id).or_default().push((id, entry, result));
    }
    let calls = parts.iter().filter(|(.., part)| part.kind == Kind::Call);
    calls
        .map(|&(call_ref, entry, call)| {
            let result = results.get_mut(&*call.id).and_then(Vec::pop);
            Use { call_ref, call, arguments: entry.text(call), result }
        })
        .collect()
}

impl<'a> Use<'a> {
    /// The tool's name in lower case, without `_`, so that hosts' spellings meet.
    pub fn tool(&self) -> String {
        self.call.name.to_lowercase().replace('_', "")
    }

    /// The arguments, if they are JSON.
    pub fn json(&self) -> Json<'_> {
        Json::parse(self.arguments.as_bytes()).unwrap_or(Json::valid(b""))
    }

    /// The result's ref, or else the call's.
    pub fn result_ref(&self) -> Ref {
        self.result.map_or(self.call_ref, |(id, ..)| id)
    }

    /// The result's text.
    pub fn output(&self) -> Cow<'a, str> {
        self.result.map(|(_, entry, part)| entry.text(part)).unwrap_or_default()
    }

    /// Whether the call failed. Some formats have no flag for that, so the result's first words count too.
    pub fn failed(&self) -> bool {
        let Some((_, entry, part)) = self.result else { return true };
        let raw = part.texts.first().map_or("", |span| entry.at(*span).raw());
        let start = raw[..raw.floor_char_boundary(200)].trim_start_matches('"').to_lowercase();
        let code = ["exit code", "exited with code"].iter().find_map(|words| start.split_once(words));
        let code = code.and_then(|(_, rest)| rest.trim_start_matches([':', ' ']).chars().next());
        let complaints = ["error", "<tool_use_error>", "could not find", "apply_patch verification failed"];
        part.failed || matches!(code, Some('1'..='9')) || complaints.iter().any(|words| start.starts_with(words))
    }

    /// Whether the result of a change sounds like a failure, though nothing marks it as one.
    pub fn is_in_doubt(&self) -> bool {
        const DOUBTS: [&str; 8] =
            ["error:", "not found", "failed", "rejected", "denied", "could not", "cannot", "doesn't want"];
        let output = self.output();
        let start = output[..output.floor_char_boundary(300)].lines().next().unwrap_or_default().to_lowercase();
        DOUBTS.iter().any(|words| start.contains(words))
    }

    /// What the call may have done to files, beyond what [`actions`](Self::actions) can tell.
    pub(crate) fn reach(&self) -> shell::Reach {
        let (mut reach, tool) = (self.command().map(|command| shell::reach(&command)).unwrap_or_default(), self.tool());
        let json = self.json();
        if matches!(&*tool, "task" | "agent" | "spawnagent" | "invokeagent") {
            let job = json
                .fields(["subagent_type", "agent_name", "description"])
                .map(|words| words.text().to_lowercase())
                .concat();
            reach.changed.all =
                !["explor", "plan", "review", "research", "investigat"].iter().any(|word| job.contains(word));
        } else if !LOOKING.iter().any(|word| tool.contains(word)) && self.actions().is_empty() {
            // A tool that we do not know may change any file that it names, also in a patch inside a script.
            let patched = self.arguments.split("*** ").filter_map(|header| header.split_once(" File: "));
            reach.changed.paths.extend(patched.filter_map(|(_, rest)| rest.split(['\\', '\n']).next()).map(Into::into));
            reach.changed.paths.extend(Some(json.any(&PATH_KEYS).text().into_owned()).filter(|path| !path.is_empty()));
        }
        reach
    }

    /// The command line, if the tool is a shell.
    pub fn command(&self) -> Option<String> {
        let command = self.json().any(&["command", "cmd"]);
        let command = command.items().last().unwrap_or(command).text();
        (!command.is_empty() && !self.json().any(&PATH_KEYS[..3]).exists()).then(|| command.into_owned())
    }

    /// Whether the call loads a skill, whose rules then stand.
    pub fn loads_skill(&self) -> bool {
        matches!(&*self.tool(), "skill" | "activateskill" | "loadskill")
    }

    /// What the call did to files, as far as its arguments tell.
    pub fn actions(&self) -> Vec<Action> {
        let (json, tool) = (self.json(), self.tool());
        let path = json.any(&PATH_KEYS).text().into_owned();
        if path.is_empty() {
            if self.arguments.contains(PATCH_START) {
                let mut strings = json.leaves().into_iter().map(|(_, leaf)| leaf.text());
                return patch(&strings.find(|text| text.contains(PATCH_START)).unwrap_or(self.arguments.clone()));
            }
            let command = self.command().unwrap_or_default();
            let (paths, whole) =
                (shell::files_shown(&command), command.starts_with("cat ") && !command.contains(['|', ';', '&']));
            return if paths.is_empty() { Vec::new() } else { vec![Action::Read { paths, whole }] };
        }
        let edit = |json: Json| {
            let old = json.any(&["old_string", "oldString", "oldText", "old_str"]);
            old.exists().then(|| Action::Edit {
                path: path.clone(),
                old: old.text().into(),
                new: json.any(&["new_string", "newString", "newText", "new_str"]).text().into(),
                everywhere: json.any(&["replace_all", "replaceAll", "allow_multiple"]).is_true(),
            })
        };
        let edits: Vec<_> = json.get("edits").items().chain([json]).filter_map(edit).collect();
        let content = json.any(&["content", "file_text"]);
        if !edits.is_empty() {
            edits
        } else if content.is_string() {
            vec![Action::Write(path, Some(content.text().into()))]
        } else if tool.contains("edit") && json.get("command").text() != "view" {
            vec![Action::Write(path, None)]
        } else if tool.starts_with("read") || tool.contains("view") || tool.contains("edit") {
            vec![Action::Read { paths: vec![path], whole: !json.any(&RANGE_KEYS).exists() }]
        } else {
            Vec::new()
        }
    }
}

/// The changes in a patch of the `*** Begin Patch` form.
fn patch(text: &str) -> Vec<Action> {
    let mut actions = Vec::new();
    let mut path = String::new();
    let hunk =
        |path: &str| Action::Edit { path: path.into(), old: String::new(), new: String::new(), everywhere: false };
    for line in text.lines().skip_while(|line| !line.contains(PATCH_START)) {
        if let Some((verb, name)) = line.strip_prefix("*** ").and_then(|header| header.split_once(": ")) {
            let previous = std::mem::replace(&mut path, name.trim().to_owned());
            match verb {
                "Add File" => actions.push(Action::Write(path.clone(), Some(String::new()))),
                "Update File" => actions.push(hunk(&path)),
                "Move to" => actions.extend([Action::Write(previous, None), hunk(&path)]),
                _ => actions.push(Action::Write(path.clone(), None)),
            }
        } else if line.starts_with("@@") {
            actions.push(hunk(&path));
        } else if let Some((sign, rest)) = line.split_at_checked(1) {
            let sides = match (actions.last_mut(), sign) {
                (Some(Action::Edit { old, new, .. }), " ") => vec![old, new],
                (Some(Action::Edit { old, .. }), "-") => vec![old],
                (Some(Action::Edit { new, .. } | Action::Write(_, Some(new))), "+") => vec![new],
                _ => Vec::new(),
            };
            sides.into_iter().for_each(|side| side.extend([rest, "\n"]));
        }
    }
    actions.retain(|action| !matches!(action, Action::Edit { old, new, .. } if old == new));
    actions
}

//! Hosts' tools: their names, their arguments, and the wording of their results.

use std::sync::LazyLock;

use regex::Regex;

use super::host::{Reported, Tool};
use super::known::{HOSTS, all, entry, opens};
use super::speech::without_afterword;
use crate::json::{Json, lenient};

/// The arguments that name a file. The first three are never a shell's.
pub const PATH: [&str; 6] = ["file_path", "filePath", "path", "absolute_path", "notebook_path", "file"];
/// The arguments that make a read show only a part of its file.
pub const RANGE: [&str; 6] = ["offset", "limit", "start_line", "end_line", "startLine", "view_range"];
pub const COMMAND: [&str; 2] = ["command", "cmd"];
/// The keys under which an edit quotes the text that it replaces.
pub const OLD_TEXT: [&str; 4] = ["old_string", "oldString", "oldText", "old_str"];
pub const NEW_TEXT: [&str; 4] = ["new_string", "newString", "newText", "new_str"];
pub const EVERYWHERE: [&str; 3] = ["replace_all", "replaceAll", "allow_multiple"];
pub const CONTENT: [&str; 2] = ["content", "file_text"];
/// The arguments that name the folder in which a command runs.
pub const FOLDER: [&str; 4] = ["workdir", "cwd", "dir_path", "directory"];
/// The arguments that say what a call is about, where it names no file and no command.
pub const SUBJECT: [&str; 12] = [
    "pattern",
    "query",
    "url",
    "skill",
    "subject",
    "description",
    "task_name",
    "name",
    "taskId",
    "task_id",
    "session_id",
    "id",
];
/// The arguments that name a kind of sub-agent, and the kinds that only read.
pub const AGENT_KIND: [&str; 3] = ["subagent_type", "agent_name", "agent_type"];
pub const READING_AGENTS: [&str; 4] = ["explore", "explorer", "plan", "codebase_investigator"];
pub const TODO_LIST: [&str; 2] = ["todos", "plan"];
pub const TODO_TEXT: [&str; 3] = ["content", "step", "description"];
/// The first line of a patch, in the form that Codex and opencode use.
pub const PATCH_START: &str = "*** Begin Patch";

/// What a tool is for, by its name in lower case and without `_`.
pub fn tool(name: &str) -> Option<Tool> {
    HOSTS.iter().flat_map(|host| host.tools).find(|(known, _)| *known == name).map(|&(_, tool)| tool)
}

/// The verb and the path, if this line of a patch starts a file's part.
pub fn patch_header(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix("*** ")?.split_once(": ")
}

/// Whether a result says that the host has shortened it.
pub fn says_it_was_cut(result: &str) -> bool {
    const NOTES: [&str; 8] =
        ["cleared", "removed", "truncated", "omitted", "masked", "pruned", "too large", "compacted"];
    result.len() < 8000 && NOTES.iter().any(|note| result.to_lowercase().contains(note))
}

/// What the first words of a result report, if they are a host's own.
pub fn reported(result: &str) -> Option<Reported> {
    entry(result, |host| host.results).map(|(_, reported)| reported)
}

/// A result as the lines that a host puts above a command's output, and that output.
pub fn split_header(result: &str) -> (&str, &str) {
    match result.split_once("\nOutput:\n") {
        Some((header, output)) if header.contains("Wall time") && !header.contains("\n\n") => (header, output),
        _ if result.starts_with("Exit code") => result.split_once('\n').unwrap_or((result, "")),
        _ => ("", result),
    }
}

/// Whether the first words of a result say that its call failed. Some formats have no flag for that.
pub fn reports_failure(result: &str) -> bool {
    let (header, _) = split_header(result);
    let code = ["Exit code", "exited with code"].iter().find_map(|words| header.split_once(words));
    let code = code.and_then(|(_, rest)| rest.trim_start_matches([':', ' ']).chars().next());
    matches!(code, Some('1'..='9' | '-'))
        || opens(&result[..result.floor_char_boundary(40)].to_lowercase(), |host| host.failure_openings)
}

/// The line of an error that names it, or else the first that says something.
pub fn error_line(result: &str) -> &str {
    let output = split_header(result).1;
    let mut lines = script_error(output).unwrap_or(output).lines().filter(|line| line.contains(char::is_alphabetic));
    let names_it = |line: &&str| ["error", "Error", "FAIL", "fatal", "panic"].iter().any(|word| line.contains(word));
    let line = lines.clone().find(names_it).or(lines.next()).unwrap_or_default();
    line.trim_start_matches("<tool_use_error>").trim_end_matches("</tool_use_error>")
}

/// The error that has ended a script, if that is all its output.
fn script_error(output: &str) -> Option<&str> {
    HOSTS.iter().find_map(|host| output.trim().strip_prefix(host.script_error_label?))
}

/// Whether the result of a script says that it ended because the user refused a call.
pub fn reports_refusal_in_script(result: &str) -> bool {
    let error = script_error(split_header(result).1).filter(|error| !error.contains('\n'));
    error.is_some_and(|error| all(|host| host.script_refusals).any(|ending| error.ends_with(ending)))
}

/// Why the user refused a call, if they said.
pub fn reason_for_refusal(result: &str) -> Option<&str> {
    let (_, reason) = all(|host| host.reason_labels)
        .filter_map(|label| result.split_once(label))
        .min_by_key(|(before, _)| before.len())?;
    Some(without_afterword(reason)).filter(|reason| !reason.is_empty())
}

/// The questions of a call that asks the user, each with its choices.
pub fn questions(arguments: Json) -> Vec<(String, Vec<String>)> {
    let choice = |option: Json| lenient::words(option).replace('\n', " ");
    let labelled = |option: Json| match option.fields(["label", "description"]).map(Json::text) {
        [label, about] if !label.is_empty() && !about.is_empty() => format!("{label}: {about}"),
        _ => choice(option),
    };
    let read = |item: Json| (item.get("question").text().into(), item.get("options").items().map(labelled).collect());
    arguments.get("questions").items().map(read).collect()
}

/// The user's answers in the result of such a call, without the questions, which are the model's words.
pub fn answers(arguments: Json, result: &str) -> Option<String> {
    if let Some(answers) =
        Json::parse(result.as_bytes()).map(|json| json.get("answers")).filter(|json| json.is_object())
    {
        let number =
            |key: &[u8]| arguments.get("questions").items().position(|item| item.get("id").text().as_bytes() == key);
        let lines = answers
            .members()
            .enumerate()
            .map(|(at, answer)| format!("{}: {}", number(answer.key).unwrap_or(at) + 1, lenient::words(answer.value)));
        return Some(lines.collect::<Vec<_>>().join("\n"));
    }
    let (opening, _) = entry(result, |host| host.results).filter(|(_, reported)| *reported == Reported::Answered)?;
    let end = all(|host| host.afterwords).filter_map(|words| result.rfind(words)).max().unwrap_or(result.len());
    let numbered = questions(arguments).into_iter().zip(1..);
    let answers = result.get(opening.len()..end)?.trim().to_owned();
    Some(numbered.fold(answers, |answers, ((question, _), number)| {
        answers.replacen(&format!("\"{question}\"="), &format!("{number}: "), 1)
    }))
}

/// The plan that a result approves: as the result repeats it, since the user can edit it, or else as it was proposed.
pub fn approved_plan(arguments: Json, result: &str) -> String {
    let repeated = result.split_once("## Approved Plan").and_then(|(_, rest)| rest.split_once('\n'));
    let proposed = Some(arguments.get("plan").text()).filter(|plan| !plan.is_empty());
    repeated.map(|(_, plan)| plan).or(proposed.as_deref()).unwrap_or(result).trim().to_owned()
}

/// The plan that a reply marks as one.
pub fn proposed_plan(reply: &str) -> Option<&str> {
    Some(reply.split_once("<proposed_plan>")?.1.rsplit_once("</proposed_plan>")?.0.trim())
}

/// The id of the job or sub-agent that the first lines of a result say goes on in the background.
pub fn started_job(result: &str) -> Option<&str> {
    let start = &result[..result.floor_char_boundary(300)];
    let (_, rest) = all(|host| host.job_labels).find_map(|label| start.split_once(label))?;
    rest.split(|c: char| !c.is_alphanumeric() && !"_-/".contains(c)).next().filter(|id| !id.is_empty())
}

/// Whether the result of waiting for a job says that it has ended.
pub fn reports_job_end(result: &str) -> bool {
    started_job(result).is_none() && all(|host| host.job_endings).any(|words| result.contains(words))
}

/// Whether a result says that a file is not as the model knows it.
pub fn reports_other_change(result: &str) -> bool {
    const NOTES: [&str; 4] =
        ["has been modified since", "user modified ", "had been modified on disk", "User modified the"];
    NOTES.iter().any(|note| result.contains(note))
}

/// Whether a line in the midst of a file's text is the host's own.
pub fn is_read_note(line: &str) -> bool {
    static NOTES: LazyLock<Regex> = LazyLock::new(|| {
        let notes: Vec<_> = all(|host| host.read_notes).map(regex::escape).collect();
        Regex::new(&notes.join("|")).expect("a valid pattern")
    });
    NOTES.is_match(line)
}

//! The host's to-do list, followed through its tool calls.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::activity::Use;

/// One item, in the model's own words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Todo {
    /// The host's id for it. Empty where the host replaces the whole list each time.
    pub id: String,
    /// What is to be done.
    pub text: String,
    /// `pending`, `in_progress`, `completed`, or another word of the host's.
    pub status: String,
}

impl fmt::Display for Todo {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let id = if self.id.is_empty() { String::new() } else { format!("#{} ", self.id) };
        write!(out, "- [{}] {id}{}", self.status, self.text)
    }
}

/// Changes the list as a call did. Gives whether the call was one of a to-do tool.
pub fn update(todos: &mut Vec<Todo>, call: &Use) -> bool {
    let tool = call.tool();
    if !matches!(&*tool, "todowrite" | "writetodos" | "updateplan" | "taskcreate" | "taskupdate") || call.failed() {
        return false;
    }
    let json = call.json();
    let described = || {
        let words = json.fields(["subject", "description"]).map(|words| words.text());
        words.iter().filter(|words| !words.is_empty()).map(|words| &**words).collect::<Vec<_>>().join(": ")
    };
    match &*tool {
        "taskcreate" => {
            let output = call.output();
            let id = output.split_once('#').map(|(_, rest)| rest.chars().take_while(char::is_ascii_digit).collect());
            todos.push(Todo { id: id.unwrap_or_default(), text: described(), status: "pending".into() });
        }
        "taskupdate" => {
            let (id, status) = (json.get("taskId").raw().trim_matches('"'), json.get("status").text());
            for todo in todos.iter_mut().filter(|todo| todo.id == id) {
                todo.status = if status.is_empty() { std::mem::take(&mut todo.status) } else { status.to_string() };
                todo.text = Some(described()).filter(|text| !text.is_empty()).unwrap_or(std::mem::take(&mut todo.text));
            }
            todos.retain(|todo| todo.status != "deleted");
        }
        _ => {
            let item = |item: crate::json::Json| Todo {
                id: String::new(),
                text: item.any(&["content", "step", "description"]).text().into(),
                status: item.get("status").text().into(),
            };
            *todos = json.any(&["todos", "plan"]).items().map(item).collect();
        }
    }
    true
}

/// Forgets the oldest finished items of a list that only ever grows.
pub fn tidy(todos: &mut Vec<Todo>) {
    const FINISHED_KEPT: usize = 10;
    let finished = |todo: &Todo| !todo.id.is_empty() && todo.status == "completed";
    let mut surplus = todos.iter().filter(|todo| finished(todo)).count().saturating_sub(FINISHED_KEPT);
    todos.retain(|todo| {
        let goes = surplus > 0 && finished(todo);
        surplus -= usize::from(goes);
        !goes
    });
}

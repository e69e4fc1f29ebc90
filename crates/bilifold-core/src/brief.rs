//! A conversation as Markdown within a budget, for a person or another agent to pick the work up from.

use crate::activity;
use crate::ids::Ref;
use crate::message::Owned;
use crate::original::Original;
use crate::recall::Recall;
use crate::text::head_and_tail;
use crate::todo::{self, Todo};
use crate::tokens::BYTES_PER_TOKEN;

/// One entry of a section.
struct Entry {
    heading: String,
    text: String,
}

/// The brief: the opening request, the user's later words, the to-do list, the summaries and the newest messages.
/// Where they do not all fit in `budget` tokens, the oldest of each are left out.
pub fn brief(recall: Recall, budget: u64) -> String {
    let conversation = recall.conversation;
    let (path, active) = (&conversation.path, conversation.active());
    let originals = |depth| recall.originals(path, depth).unwrap_or_default();
    let message =
        |Original { id, label, text, .. }| Entry { heading: format!("{id} {}", crate::text::attribute(&label)), text };
    let quote = |id: Ref, text: &str| Entry { heading: format!("{id} user"), text: text.to_owned() };

    let opening: Vec<_> = (0..path.len())
        .map(originals)
        .take_while(|step| step.first().is_some_and(|first| first.label == "user"))
        .collect();
    let unfolded =
        (opening.len()..path.len()).filter(|depth| !active.iter().any(|block| block.depths().contains(depth)));
    let unfolded: Vec<_> = unfolded.flat_map(originals).collect();
    let typed = |original: &Original| quote(original.id, crate::text::typed(&original.text));
    let folded_words = active.iter().flat_map(|block| &block.record.words).map(|words| quote(words.id, &words.text));
    let words = folded_words.chain(unfolded.iter().filter(|original| original.label == "user").map(typed));
    let todos = todos(recall);
    let todos = (!todos.is_empty()).then(|| Entry {
        heading: "As it stands".into(),
        text: todos.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"),
    });
    let earlier = conversation
        .pasts()
        .filter_map(|past| past.brief.clone())
        .map(|text| Entry { heading: "Handed over".into(), text });
    let summaries = active.iter().map(|block| Entry {
        heading: format!("{} ({} to {})", block.id, block.refs.0, block.refs.1),
        text: format!(
            "{}{}",
            block.summary,
            crate::record::Record { words: Vec::new(), ..block.record.clone() }.text()
        ),
    });
    // Each section with the share of the remaining room that it may take, and that one of its entries may.
    let sections: [(&str, Vec<Entry>, usize, usize); 5] = [
        ("The opening request", opening.iter().flatten().map(typed).collect(), 5, 5),
        ("What the user said later", words.collect(), 4, 8),
        ("To-do list", todos.into_iter().collect(), 6, 6),
        ("Summaries of earlier work", earlier.chain(summaries).collect(), 2, 3),
        (
            "The newest messages",
            unfolded.iter().filter(|original| original.label != "user").cloned().map(message).collect(),
            1,
            8,
        ),
    ];

    let total = budget.saturating_mul(BYTES_PER_TOKEN) as usize;
    let mut out = String::from("# Where the work stands\n");
    for (title, entries, share, each) in sections {
        let (title, left) = (format!("\n## {title}\n"), total.saturating_sub(out.len()));
        let mut room = (left / share).saturating_sub(title.len());
        let shown = entries.iter().rev().filter(|entry| !entry.text.trim().is_empty()).map_while(|entry| {
            let text = format!(
                "\n### {}\n\n{}\n",
                entry.heading,
                code_block(&head_and_tail(&entry.text, (left / each).saturating_sub(150), ""))
            );
            room = room.checked_sub(text.len())?;
            Some(text)
        });
        let shown: Vec<_> = shown.collect();
        if !shown.is_empty() {
            out.extend([title].into_iter().chain(shown.into_iter().rev()));
        }
    }
    out
}

/// The to-do list that the last block left, with the changes made since.
fn todos(recall: Recall) -> Vec<Todo> {
    let last = recall.conversation.active().pop();
    let (mut todos, from) = last.map_or((Vec::new(), 0), |block| (block.todos.clone(), block.last.depth + 1));
    for node in &recall.conversation.path[from..] {
        let messages = node.row.and_then(|row| recall.archive.step(row)).unwrap_or_default();
        for call in activity::uses(messages.iter().map(Owned::entry), node.first_ref) {
            todo::update(&mut todos, &call);
        }
    }
    todos
}

/// The brief as a new conversation's view opens with it.
pub fn handover(recall: Recall, budget: u64) -> String {
    let note = "A record of an earlier conversation that this one carries on, not a request. Its originals: bili_search, bili_decompress.";
    crate::text::fenced("handed-over", "", &format!("{note}\n\n{}", brief(recall, budget)))
}

/// Text in a Markdown fence that it cannot close.
pub fn code_block(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}

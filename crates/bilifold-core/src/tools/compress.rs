//! `bili_compress`, when the model calls it of its own accord.

use super::arguments::{self, Summary};
use crate::block::Author;
use crate::conversation::Conversation;
use crate::fold::{self, Draft, Refusal};
use crate::input::Input;
use crate::path::Anchor;
use crate::{policy, tokens};

pub(super) fn run(input: Input, conversation: &mut Conversation, written: &str) -> Result<String, String> {
    let end = fold::recent_from(input, input.settings.preserve_recent_messages);
    let (mut done, mut refused) = (Vec::new(), Vec::new());
    for summary in arguments::summaries(written)? {
        let outcome = summary.and_then(|summary| {
            let [start, last] = summary.ids;
            fold_one(input, conversation, summary, end)
                .map_err(|refusal| format!("{start} to {last} was not folded: {refusal}"))
        });
        match outcome {
            Ok(receipt) => done.push(receipt),
            Err(reason) => refused.push(reason),
        }
    }
    if !refused.is_empty() {
        refused.truncate(5);
        let ranges: Vec<_> = policy::ranges(input, conversation, end)
            .iter()
            .map(|ask| format!("{} to {}", ask.ids[0], ask.ids[1]))
            .collect();
        refused.push(if ranges.is_empty() {
            "Nothing else is worth folding now".into()
        } else {
            format!("These can fold: {}", ranges.join(", "))
        });
    }
    if done.is_empty() { Err(refused.join(". ")) } else { Ok([done, refused].concat().join(". ") + ".") }
}

fn fold_one(input: Input, conversation: &mut Conversation, summary: Summary, end: usize) -> Result<String, Refusal> {
    let depths = fold::snap(input, conversation, summary.ids, end)?;
    let last = Anchor::at(&conversation.path, *depths.end());
    let draft =
        Draft { first: *depths.start(), last, topic: summary.topic, summary: summary.text, author: Author::Model };
    let saved = tokens::short(fold::land(input, conversation, &draft)?);
    let block = &conversation.blocks[conversation.blocks.len() - 1];
    Ok(format!("Folded {} to {} into {}, which frees {saved} tokens", block.refs.0, block.refs.1, block.id))
}

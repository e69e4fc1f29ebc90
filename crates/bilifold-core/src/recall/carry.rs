//! Carrying the dialogue and what stands across a host's own compaction or resume, which would paraphrase or drop them.

use super::restore::{Archive, Recall};
use crate::block::{Author, Block, Record, Standing, Voice};
use crate::conversation::Conversation;
use crate::fold::{limits, make};
use crate::history::{Content, Entry, Role};
use crate::hosts::Notice;
use crate::input::Input;
use crate::prompts;
use crate::tokens::Estimate;
use crate::tree::{Anchor, Node, compaction};

/// The user has asked for a small context, and the host's summary tells what was done.
const SPARE: Estimate = Estimate(1000);
/// The answers that stay whole.
const RECENT_ANSWERS: usize = 2;

/// Puts back what the host has just taken out of its history, if it has. The originals come from the store.
pub fn carry_over(input: Input, conversation: &mut Conversation, archive: &dyn Archive) {
    carry_first_prompt(input, conversation, archive);
    carry_compacted(input, conversation, archive);
}

/// Shows the user's first words after the opening, if the host has written that anew without them.
fn carry_first_prompt(input: Input, conversation: &mut Conversation, archive: &dyn Archive) {
    let (at, node) = (Anchor::at(&conversation.path, 0), &conversation.path[0]);
    let is_dropped = input.history.steps()[0].identity.lacks_prompt() && !node.identity.lacks_prompt();
    if !is_dropped || conversation.state.edits.hint(at).is_some() {
        return;
    }
    let read = |entries: &[Entry]| {
        let (mut content, mut record) =
            (Content::read(entries.iter().copied(), node.ref_range(), false), Record::default());
        if conversation.pasts().next().is_some() {
            mark_summaries(&mut content);
        }
        content.passages.retain(|passage| matches!(passage.notice, None | Some(Notice::Event)));
        record.add_step(&content, false);
        record.thin(&limits::with_recent(input, node.first_ref));
        prompts::view::first_prompt(&record.text().0.join("\n"))
    };
    // If the store cannot be read now, the next request tries again.
    if let Ok(text) = (Recall { conversation, archive, live: None }).read(&conversation.path, 0, read) {
        conversation.state.edits.add_hint(at, text);
    }
}

/// Makes a block of the path that the host has compacted.
fn carry_compacted(input: Input, conversation: &mut Conversation, archive: &dyn Archive) {
    // Once a view has been sent without it, adding it would break the cache.
    let is_new = |at: Anchor| !conversation.path[at.depth].is_stored;
    let past = conversation
        .pasts()
        .next_back()
        .filter(|past| past.carried.is_none() && past.brief.is_none() && is_new(past.resumed_at));
    let Some(path) = past.map(|past| past.path.clone()).filter(|path| !path.is_empty()) else { return };
    let (mut record, mut standing) = gather(Recall { conversation, archive, live: None }, &path);
    let mut answers = record.lines.iter().rev().filter(|line| line.voice == Voice::Answer);
    let mut limits =
        limits::with_recent(input, answers.nth(RECENT_ANSWERS - 1).map(|line| line.id).unwrap_or_default());
    limits.spare = limits.spare.min(SPARE);
    record.thin(&limits);
    standing.settle(limits::of_standing(input));
    let last = path.len() - 1;
    conversation.carry(Block {
        id: conversation.next_block_id(),
        first: 0,
        last: Anchor::at(&path, last),
        refs: (path[0].first_ref, path[last].last_ref()),
        tier: 1,
        children: Vec::new(),
        topic: String::new(),
        summary: String::new(),
        author: Author::Code,
        record,
        kept: Vec::new(),
        carried: Vec::new(),
        standing,
        working_set: String::new(),
        original_tokens: path.iter().map(|node| node.tokens).sum(),
        covers_newest: false,
    });
}

/// The host wrote its summary from a view that held the model's, so those are left out.
fn gather(recall: Recall, path: &[Node]) -> (Record, Standing) {
    let (conversation, mut record, mut standing) = (recall.conversation, Record::default(), Standing::default());
    if let Some(older) = conversation.pasts().rev().nth(1).and_then(|past| conversation.block(past.carried?)) {
        make::add_block(&mut record, older, true);
        standing.clone_from(&older.standing);
    }
    let (blocks, mut depth) = (conversation.active_on(path), 0);
    let (mut is_opening, mut has_system_entries) = (true, false);
    while depth < path.len() {
        if let Some(block) = blocks.iter().find(|block| block.first == depth) {
            make::add_block(&mut record, block, true);
            // A plan that was approved in the opening never stood after the blocks.
            standing = Standing { plan: block.standing.plan.clone().or(standing.plan), ..block.standing.clone() };
            (depth, is_opening) = (block.last.depth + 1, false);
            continue;
        }
        // A step that cannot be read is still in the host's summary.
        _ = recall.read(path, depth, |entries| {
            is_opening &= !entries[0].is_model();
            has_system_entries |= entries.iter().any(|entry| entry.message.role == Role::System);
            let mut content = Content::read(entries.iter().copied(), path[depth].ref_range(), has_system_entries);
            if is_opening && conversation.pasts().nth(1).is_some() {
                mark_summaries(&mut content);
            }
            // The host says again all that it said in the opening.
            content.passages.retain(|passage| !is_opening || matches!(passage.notice, None | Some(Notice::Plan)));
            record.add_step(&content, false);
            standing.note(&content);
        });
        depth += 1;
    }
    record.unsummarised = 0;
    (record, standing)
}

/// A host's summary can start with the model's notes, and then reads like the user's words. Only the opening after
/// a compaction holds one; elsewhere it is a paste of the user's.
fn mark_summaries(opening: &mut Content) {
    for passage in opening.passages.iter_mut().filter(|passage| compaction::is_summary(&passage.text)) {
        passage.notice.get_or_insert(Notice::Event);
    }
}

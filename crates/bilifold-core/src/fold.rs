//! Turning a range of steps and a summary into a block.

use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::block::{Author, Block};
use crate::conversation::Conversation;
use crate::history::History;
use crate::ids::{BlockId, Id};
use crate::input::Input;
use crate::path::{self, Anchor, Node};
use crate::record::Record;
use crate::todo::Todo;
use crate::working_set::Allowance;
use crate::{activity, standing, todo, tokens, working_set};

/// The depths of the first and last step of a range.
pub type Depths = RangeInclusive<usize>;

/// A summary that is not a block yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Draft {
    /// The depth of its first step.
    pub first: usize,
    /// Its last step.
    pub last: Anchor,
    /// A few words on what it is about.
    pub topic: String,
    /// The summary.
    pub summary: String,
    /// Who wrote it.
    pub author: Author,
}

/// Why a range does not fold. The text tells the model what would work.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// An id names nothing on the path.
    #[error("{0} does not exist here")]
    Unknown(Id),
    /// Nothing is left of the range once the opening and the recent messages are taken out.
    #[error("it holds only the opening or the newest messages, which never fold")]
    OutOfReach,
    /// The range lies in a block.
    #[error("it is already folded into {0}")]
    Folded(BlockId),
    /// The block would be hardly smaller than what it hides.
    #[error("it would save nothing ({} tokens for {})", tokens::short(*.after), tokens::short(*.before))]
    NoSaving {
        /// The tokens that the range takes now.
        before: u64,
        /// The tokens that it would take.
        after: u64,
    },
}

/// The depth of the first of the steps that hold the newest `messages` messages. The newest step is always one.
pub fn recent_from(input: Input, messages: usize) -> usize {
    let steps = input.history.steps();
    let (mut depth, mut counted) = (steps.len(), 0);
    while depth > 0 && counted < messages.max(1) {
        depth -= 1;
        counted += steps[depth].message_count();
    }
    depth
}

/// The runs of unfolded steps between the opening and depth `end`.
pub fn gaps(history: History, conversation: &Conversation, end: usize) -> Vec<Depths> {
    let mut gaps = Vec::new();
    let mut start = history.opening();
    for (stop, resume) in conversation.active().iter().map(|b| (b.first, b.last.depth + 1)).chain([(end, end)]) {
        if start < stop.min(end) {
            gaps.push(start..=stop.min(end) - 1);
        }
        start = start.max(resume);
    }
    gaps
}

/// The estimate of what a step adds to the view, with its hidden rounds.
pub fn step_tokens(input: Input, conversation: &Conversation, depth: usize) -> u64 {
    let (reply, step) = (conversation.reply(input.history, depth), &input.history.steps()[depth]);
    let (hidden, answers) = reply.map_or((0, 0), |reply| (reply.hidden_tokens(), reply.answer_tokens()));
    let cap = conversation.trim(depth).cap.map_or(u64::MAX, |cap| cap * u64::from(step.refs));
    // What the model wrote is never shortened.
    let cuttable = if step.is_reply { step.result_tokens + answers } else { step.tokens };
    step.tokens + hidden - cuttable.saturating_sub(cap)
}

/// The estimate of what folding these unfolded steps takes out of the view.
pub fn removable(input: Input, conversation: &Conversation, depths: Depths) -> u64 {
    let loose = depths.filter(|&depth| !standing::is_protected(input, depth));
    loose.map(|depth| step_tokens(input, conversation, depth)).sum()
}

/// Splits a range into at most `most` runs of about the same size, and of about `size` tokens if that allows.
pub fn split(input: Input, depths: Depths, size: u64, most: u64) -> Vec<Depths> {
    let tokens = |depth: usize| input.history.steps()[depth].tokens;
    let total: u64 = depths.clone().map(tokens).sum();
    let share = total.div_ceil(total.div_ceil(size.max(1)).clamp(1, most));
    let (mut runs, mut start, mut filled) = (Vec::new(), *depths.start(), 0);
    for depth in depths.clone() {
        filled += tokens(depth);
        if filled >= share * (runs.len() as u64 + 1) || depth == *depths.end() {
            runs.push(start..=depth);
            start = depth + 1;
        }
    }
    runs
}

/// The whole steps from one id to another, without the opening and the steps from `end` on.
pub fn snap(input: Input, conversation: &Conversation, ids: [Id; 2], end: usize) -> Result<Depths, Refusal> {
    let depths = |id: Id| {
        let found = match id {
            Id::Message(id) => path::depth_of(&conversation.path, id).map(|depth| depth..=depth),
            Id::Block(id) => {
                conversation.block(id).filter(|block| block.last.is_on(&conversation.path)).map(Block::depths)
            }
        };
        found.ok_or(Refusal::Unknown(id))
    };
    let (one, other) = (depths(ids[0])?, depths(ids[1])?);
    let first = (*one.start()).min(*other.start()).max(input.history.opening());
    let last = (*one.end()).max(*other.end()).min(end.saturating_sub(1));
    Some(first..=last).filter(|depths| !depths.is_empty()).ok_or(Refusal::OutOfReach)
}

/// Makes a draft into a block and adds it. Gives the tokens saved, as an estimate.
pub fn land(input: Input, conversation: &mut Conversation, draft: &Draft) -> Result<u64, Refusal> {
    let budget = input.budget(input.settings.core_overrides.working_set_tokens, 8);
    land_with(input, conversation, draft, budget)
}

/// Like [`land`], with a working set of at most `working_set_tokens`.
pub(crate) fn land_with(
    input: Input,
    conversation: &mut Conversation,
    draft: &Draft,
    working_set_tokens: u64,
) -> Result<u64, Refusal> {
    let active = conversation.active();
    let depths = between_blocks(&active, draft.first..=draft.last.depth)?;
    let mut block = build(input, conversation, &active, depths.clone(), draft);

    let children: Vec<_> = active.iter().filter(|child| child.overlaps(depths.clone())).collect();
    let shown = |depth: usize| step_tokens(input, conversation, depth);
    let size =
        |block: &Block| tokens::of_text(&block.text()) + block.kept.iter().map(|&depth| shown(depth)).sum::<u64>();
    let before = loose(&active, depths.clone()).map(shown).chain(children.iter().map(|child| size(child))).sum();
    let after = size(&block);
    let same_range = matches!(children[..], [only] if only.depths() == depths).then(|| children[0]);
    match same_range {
        Some(only) if only.author == Author::Digest && draft.author == Author::Model => {}
        // Shaving a little off a summary would not pay for the cache that it breaks.
        Some(only) if after * 4 > before * 3 && draft.author == Author::Model => return Err(Refusal::Folded(only.id)),
        _ if after * 10 >= before * 9 => return Err(Refusal::NoSaving { before, after }),
        _ => {}
    }
    if active.last().is_none_or(|last| last.last.depth <= *depths.end()) {
        let earlier = active.last().map_or(0, |last| tokens::of_text(&last.working_set));
        // The working set must not take back what the fold saves.
        let budget = working_set_tokens.min(earlier + before.saturating_sub(after) / 2);
        let allowance =
            Allowance { tokens: budget, tokens_per_edit: input.settings.core_overrides.working_set_tokens_per_edit };
        block.working_set =
            working_set::build(input.history, &conversation.path, *depths.end(), &draft.summary, allowance);
    }
    let hidden = |at: Anchor| {
        depths.contains(&at.depth) && block.kept.binary_search(&at.depth).is_err() && at.is_on(&conversation.path)
    };
    let pins = conversation.state.pins.clone();
    conversation.state.trims.retain(|trim| !hidden(trim.at) || pins.contains(&trim.at));
    conversation.state.hints.retain(|(at, _)| !hidden(*at));
    conversation.state.pacing.folded_at = conversation.state.calls;
    conversation.blocks.push(Arc::new(block));
    drop_old_working_sets(conversation);
    Ok(before.saturating_sub(after))
}

/// Lands the drafts that are due, and gives how many did. One that holds recent messages waits unless `urgent`.
pub fn land_drafts(input: Input, conversation: &mut Conversation, urgent: bool) -> usize {
    const WAITING: usize = 16;
    let recent = recent_from(input, if urgent { 1 } else { input.settings.preserve_recent_messages });
    let drafts = std::mem::take(&mut conversation.state.drafts);
    let (mut due, mut waiting): (Vec<_>, Vec<_>) =
        drafts.into_iter().partition(|draft| draft.last.is_on(&conversation.path));
    // They land together, so that the cache breaks once.
    if due.iter().any(|draft| draft.last.depth >= recent) {
        waiting.append(&mut due);
    }
    conversation.state.drafts = waiting.split_off(waiting.len().saturating_sub(WAITING));
    due.sort_by_key(|draft| draft.last.depth);
    let outcomes: Vec<_> = due.iter().map(|draft| land(input, conversation, draft)).collect();
    let landed = outcomes.iter().flatten().count();
    match outcomes.first() {
        Some(Err(refusal)) if landed == 0 => {
            conversation.state.pacing.fail(conversation.state.calls, format!("its summary was refused: {refusal}"));
        }
        Some(_) => conversation.state.pacing.failures = 0,
        None => {}
    }
    landed
}

/// Working sets would outgrow all else in memory and on disk. The newest few stay, for a rewind or a fork.
fn drop_old_working_sets(conversation: &mut Conversation) {
    const KEPT: usize = 4;
    let shown = conversation.active().last().map(|block| block.id);
    let Conversation { blocks, path, .. } = conversation;
    let with_one = blocks.iter_mut().rev().filter(|block| !block.working_set.is_empty() && block.last.is_on(path));
    with_one
        .skip(KEPT)
        .filter(|block| Some(block.id) != shown)
        .for_each(|block| Arc::make_mut(block).working_set = String::new());
}

/// The range without the blocks that it covers only in part.
fn between_blocks(active: &[&Block], depths: Depths) -> Result<Depths, Refusal> {
    let (mut first, mut last) = depths.clone().into_inner();
    let mut cut = None;
    for block in active.iter().filter(|block| block.overlaps(depths.clone())) {
        if block.first < *depths.start() {
            (first, cut) = (block.last.depth + 1, Some(block.id));
        }
        if block.last.depth > *depths.end() {
            (last, cut) = (block.first - 1, Some(block.id));
        }
    }
    match cut {
        Some(id) if first > last => Err(Refusal::Folded(id)),
        _ => Ok(first..=last),
    }
}

/// The steps of a range that are in no block.
fn loose(active: &[&Block], depths: Depths) -> impl Iterator<Item = usize> {
    depths.filter(|depth| !active.iter().any(|block| block.depths().contains(depth)))
}

fn build(input: Input, conversation: &Conversation, active: &[&Block], depths: Depths, draft: &Draft) -> Block {
    let (history, path) = (input.history, &conversation.path);
    let (first, last) = depths.clone().into_inner();
    let (children, others): (Vec<&Block>, Vec<&Block>) =
        active.iter().partition(|block| block.overlaps(depths.clone()));
    let candidates = |of: fn(&Block) -> &[usize]| {
        let mut all: Vec<_> =
            loose(active, depths.clone()).chain(children.iter().flat_map(|child| of(child).to_vec())).collect();
        all.sort_unstable();
        all
    };
    let kept = standing::kept(input, conversation, &candidates(|child| &child.kept));
    let mut carried = candidates(|child| &child.carried);
    carried.retain(|depth| kept.binary_search(depth).is_err());

    let before = others.iter().rfind(|block| block.first < first);
    let mut todos = before.map(|block| block.todos.clone()).unwrap_or_default();
    let mut record = record_of(history, path, depths.clone(), &children, &kept, &mut todos);
    let budget = input.budget(input.settings.core_overrides.user_words_tokens, 8);
    let newer: u64 = others.iter().filter(|block| block.first > last).map(|block| block.record.word_tokens()).sum();
    record.settle(budget.saturating_sub(newer));
    record.settle_rules(input.budget(input.settings.core_overrides.rules_tokens, 12));

    let replaces_one = matches!(children[..], [only] if only.depths() == depths);
    Block {
        id: conversation.next_block_id(),
        first,
        last: Anchor::at(path, last),
        refs: (path[first].first_ref, path[last].last_ref()),
        tier: children.iter().map(|child| child.tier.saturating_add(u8::from(!replaces_one))).max().unwrap_or(1),
        children: if replaces_one {
            children[0].children.clone()
        } else {
            children.iter().map(|child| child.id).collect()
        },
        topic: draft.topic.clone(),
        summary: draft.summary.clone(),
        author: draft.author,
        record: if replaces_one { children[0].record.clone() } else { record },
        carried: standing::carried(input, &carried),
        kept,
        todos,
        working_set: String::new(),
        original_tokens: path[depths].iter().map(|node| node.tokens).sum(),
        covers_newest: last + 1 == path.len(),
    }
}

/// The facts of a range, from its blocks and its other steps. `todos` follows along.
fn record_of(
    history: History,
    path: &[Node],
    depths: Depths,
    children: &[&Block],
    kept: &[usize],
    todos: &mut Vec<Todo>,
) -> Record {
    let (mut record, (mut depth, last)) = (Record::default(), depths.into_inner());
    while depth <= last {
        if let Some(child) = children.iter().find(|child| child.first == depth) {
            record.add_block(&child.record);
            todos.clone_from(&child.todos);
            depth = child.last.depth + 1;
            continue;
        }
        if kept.binary_search(&depth).is_err() {
            record.add_words(history, depth, path[depth].first_ref);
        }
        for call in activity::uses(history.entries(depth), path[depth].first_ref) {
            record.add_call(&call);
            todo::update(todos, &call);
        }
        depth += 1;
    }
    todo::tidy(todos);
    record
}

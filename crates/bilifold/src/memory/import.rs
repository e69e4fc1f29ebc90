//! Puts a transcript into the store, by the road that a request takes.

use anyhow::{Context, Result};
use bilifold_core::history::{History, Layout};
use bilifold_core::ids::Fingerprint;
use bilifold_store::{About, Listed, Lookup, Session, Store, opening_of};
use bilifold_wire::ANTHROPIC;
use jiff::Timestamp;

use super::Memory;
use crate::transcript::{Body, Message, Transcript};

/// The `agent` under which the part of a conversation is stored that went on without the proxy.
const SEQUEL: &str = "imported";

pub enum Outcome {
    /// This many steps were new to the conversation.
    Added(usize),
    Unchanged,
    /// The proxy has recorded all of it.
    Recorded,
}

/// Stores what is new. Messages without a time get that of the one before, or else `undated`.
pub fn import(memory: &Memory, transcript: &Transcript, undated: Timestamp) -> Result<Outcome> {
    let store = &*memory.store;
    let directory = transcript.directory.clone().map_or_else(std::env::current_dir, Ok)?;
    let about = About {
        session: transcript.id.clone(),
        named: true,
        host: transcript.host.map(Into::into),
        directory: Some(directory.to_string_lossy().into()),
        ..About::default()
    };
    let known = load(store, &about, None)?;
    // The proxy's own record has blocks and exact bytes, which a transcript must not replace. It may be newer than `memory`.
    let recorded = match known.as_ref().filter(|known| known.conversation.state.calls() > 0) {
        Some(record) => store.list()?.into_iter().find(|listed| Some(listed.id) == record.id()),
        None => record_of(memory, transcript).cloned(),
    };
    let Some(recorded) = recorded else {
        return add(store, &transcript.messages, undated, |_| Ok(known.unwrap_or_else(|| Session::new(store, about))));
    };
    let Some(messages) = sequel(&transcript.messages, super::time(recorded.updated)) else {
        return Ok(Outcome::Recorded);
    };
    let about = About { agent: SEQUEL.into(), ..about };
    add(store, messages, undated, |opening| {
        Ok(load(store, &about, Some(opening))?.unwrap_or_else(|| Session::new(store, about)))
    })
}

/// The proxy's record of a transcript's conversation. One of a host that sends no id is known by its place, its time and
/// its first words.
pub fn record_of<'a>(memory: &'a Memory, transcript: &Transcript) -> Option<&'a Listed> {
    let mut times = transcript.messages.iter().filter_map(|message| Some(message.time?.as_millisecond()));
    let span = times.next().zip(times.next_back()).map(|(first, last)| first..=last);
    let opens_with = |title: &str| {
        let mut opening = transcript.messages.iter().take_while(|message| !matches!(message.body, Body::Assistant(_)));
        opening.any(|message| matches!(&message.body, Body::User(text) if About::title_of(text) == title))
    };
    let is_same = |listed: &&Listed| match listed.about.named {
        true => listed.name == transcript.id,
        false => {
            (listed.about.host.as_deref(), listed.directory()) == (transcript.host, transcript.directory.as_deref())
                && span.as_ref().is_some_and(|span| span.contains(&listed.created))
                && opens_with(&listed.about.title)
        }
    };
    memory.all.iter().filter(is_same).find(|listed| memory.store.calls(listed.id, 0).is_ok_and(|it| !it.is_empty()))
}

fn load(store: &dyn Store, about: &About, opening: Option<Fingerprint>) -> Result<Option<Session>> {
    Ok(Session::find(store, Lookup::Named(about, opening), |_| true)?)
}

/// What went on after `recorded`, from the start of its turn, if a model was called at all.
fn sequel(messages: &[Message], recorded: Timestamp) -> Option<&[Message]> {
    let is_reply = |message: &Message| matches!(message.body, Body::Assistant(_));
    // A host notes the last reply a little after the proxy has.
    let first = messages.iter().position(|message| !is_reply(message) && message.time > Some(recorded))?;
    let turn = messages[..=first].iter().rposition(|message| matches!(message.body, Body::User(_))).unwrap_or(0);
    messages[first..].iter().any(is_reply).then_some(&messages[turn..])
}

/// Adds messages to the conversation that `find` gives for their opening.
fn add(
    store: &dyn Store,
    messages: &[Message],
    undated: Timestamp,
    find: impl FnOnce(Fingerprint) -> Result<Session>,
) -> Result<Outcome> {
    let first = messages.iter().find_map(|message| message.time).unwrap_or(undated);
    let carry = |last: &mut Timestamp, message: &Message| {
        *last = message.time.unwrap_or(*last);
        Some(last.as_millisecond())
    };
    let times: Vec<_> = messages.iter().scan(first, carry).collect();
    let bytes =
        format!("[{}]", messages.iter().map(|message| message.body.on_the_wire()).collect::<Vec<_>>().join(","))
            .into_bytes();
    let (layout, _) = Layout::read(ANTHROPIC, &bytes, &Layout::default()).context("its messages cannot be stored")?;
    let history = History { format: ANTHROPIC, bytes: &bytes, layout: &layout };
    let mut session = find(opening_of(history))?;
    let before = session.conversation.path.clone();
    session.attach(store, history, None)?;

    let path = &session.conversation.path;
    let new = path.len() - path.iter().zip(&before).take_while(|(node, old)| node.id == old.id).count();
    // An older copy can end inside a step, which looks like a new branch.
    let is_older_copy = new == 1 && path.len() <= before.len() && {
        let (node, old) = (&path[path.len() - 1], &before[path.len() - 1]);
        node.refs < old.refs
    };
    if new == 0 || is_older_copy {
        return Ok(Outcome::Unchanged);
    }
    let ended = times.iter().copied().max().unwrap_or_default();
    let times: Vec<_> = history.steps().iter().map(|step| times[step.messages.start]).collect();
    session.save_dated(store, Some(history), ended, &times)?;
    Ok(Outcome::Added(new))
}

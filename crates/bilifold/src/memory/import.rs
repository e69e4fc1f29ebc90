//! Puts a transcript into the store, by the road that a request takes.

use anyhow::{Context, Result};
use bilifold_core::history::{History, Layout};
use bilifold_core::json::quote;
use bilifold_store::{About, Session, Store};
use bilifold_wire::ANTHROPIC;
use jiff::Timestamp;

use crate::transcript::{Body, Message, Reply, Transcript};

pub enum Outcome {
    /// This many steps were new to the conversation.
    Added(usize),
    Unchanged,
    /// The proxy has its own record, with blocks and exact bytes, which a transcript must not replace.
    Recorded,
}

/// Stores what is new. Messages without a time get that of the one before, or else `undated`.
pub fn import(store: &Store, transcript: &Transcript, undated: Timestamp) -> Result<Outcome> {
    let messages = &transcript.messages;
    let directory = transcript.directory.clone().map_or_else(std::env::current_dir, Ok)?;
    let about = About {
        session: transcript.id.clone(),
        named: true,
        host: transcript.host.map(Into::into),
        directory: Some(directory.to_string_lossy().into()),
        ..About::default()
    };
    let first = messages.iter().find_map(|message| message.time).unwrap_or(undated);
    let carry = |last: &mut Timestamp, message: &Message| {
        *last = message.time.unwrap_or(*last);
        Some(last.as_millisecond())
    };
    let times: Vec<_> = messages.iter().scan(first, carry).collect();

    let known = store.find_named(&about, None)?.map(|row| store.load(row)).transpose()?.flatten();
    let mut session = known.unwrap_or_else(|| Session::new(about));
    if session.conversation.state.calls > 0 {
        return Ok(Outcome::Recorded);
    }
    let before = session.conversation.path.clone();
    let bytes = format!("[{}]", messages.iter().map(on_the_wire).collect::<Vec<_>>().join(",")).into_bytes();
    let (layout, _) = Layout::read(ANTHROPIC, &bytes, &Layout::default()).context("its messages cannot be stored")?;
    let history = History { shapes: ANTHROPIC, bytes: &bytes, layout: &layout };
    store.attach(&mut session, history, |_, _| Vec::new())?;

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
    store.save_with(&mut session, Some(history), ended, &|depth| times[history.steps()[depth].messages.start])?;
    Ok(Outcome::Added(new))
}

/// The store holds messages in a wire format. This one has a place for all that a transcript has.
fn on_the_wire(message: &Message) -> String {
    match &message.body {
        Body::User(text) => ANTHROPIC.user_message(text, None),
        Body::Tool { id, text, failed } => format!(
            r#"{{"role":"user","content":[{{"type":"tool_result","tool_use_id":{},"is_error":{failed},"content":{}}}]}}"#,
            quote(id),
            quote(text)
        ),
        Body::Assistant(Reply { text, thinking, calls }) => {
            let thinking =
                (!thinking.is_empty()).then(|| format!(r#"{{"type":"thinking","thinking":{}}}"#, quote(thinking)));
            let text = (!text.is_empty()).then(|| ANTHROPIC.text_part(text));
            let calls = calls.iter().map(|call| {
                format!(
                    r#"{{"type":"tool_use","id":{},"name":{},"input":{}}}"#,
                    quote(&call.id),
                    quote(&call.name),
                    call.input
                )
            });
            let blocks: Vec<_> = thinking.into_iter().chain(text).chain(calls).collect();
            format!(r#"{{"role":"assistant","content":[{}]}}"#, blocks.join(","))
        }
    }
}

//! The fingerprints by which a step is recognised when a host sends it again, as it was or rewritten.

use serde::{Deserialize, Serialize};

use super::message::{Entry, Kind, Part, Role};
use crate::ids::{Fingerprint, Hasher};
use crate::json::Json;
use crate::{hosts, prompts};

/// The fingerprints of one step, from the loosest to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// The user's words and the ids of calls, in this step and all before it. It finds candidates, and proves nothing.
    pub lineage: Fingerprint,
    /// What the model wrote. For an opening that its host renews, the user's words, and zero if they are gone.
    pub said: Said,
    /// Its tool results.
    pub results: Fingerprint,
    /// Its thinking. Zero if it has none.
    pub thinking: Fingerprint,
    /// All of its content but thinking.
    pub exact: Fingerprint,
    /// All the content of this step and of all before it. Equal chains mean equal histories.
    pub chain: Fingerprint,
}

impl Identity {
    /// The identity of the step that has these messages and follows `before`.
    pub fn new(entries: &[Entry], before: Option<&Self>) -> Self {
        let [mut key, mut exact, mut results] = [(); 3].map(|()| Hasher::default());
        let (is_reply, mut thinking) = (entries.first().is_some_and(|entry| entry.is_model()), Fingerprint::default());
        for entry in entries {
            // A message typed in mid-turn moves into the result before it when the host switches to an older model.
            let is_movable = || is_reply && entry.texts(Kind::Text).all(|text| hosts::is_interjection(&text));
            let is_speech = entry.message.is_speech() && !is_movable();
            for part in &entry.message.parts {
                match part.kind {
                    Kind::Thinking => {
                        thinking = thinking.then(part.fingerprint);
                        continue;
                    }
                    Kind::Call => key.fingerprint(part.identity),
                    Kind::Result => {
                        results.fingerprint(part.fingerprint);
                        key.bytes("result")
                    }
                    Kind::Text if is_speech => hash_speech(&mut key, entry, part),
                    // Such as the item that stands for all that the provider has compacted.
                    Kind::Other if entry.message.role == Role::User && entry.message.stateful => {
                        key.fingerprint(part.fingerprint)
                    }
                    _ => &mut key,
                };
                exact.bytes([entry.message.role as u8, u8::from(part.failed)]).fingerprint(part.fingerprint);
            }
        }
        let replies = entries.iter().copied().filter(|entry| entry.is_model());

        let own = Self {
            lineage: before.copied().unwrap_or_default().lineage.then(key.bytes([u8::from(is_reply)]).finish()),
            said: Said::of(replies),
            results: results.finish(),
            thinking,
            exact: exact.finish(),
            chain: Fingerprint::default(),
        };
        // A resume must not change the lineage of all that follows, so here the user's words are kept out of it.
        match before.map_or_else(|| renewed_opening(entries), |_| None) {
            Some(said) => Self { lineage: Hasher::default().bytes("renewed").finish(), said, ..own }.after(before),
            None => own.after(before),
        }
    }

    /// The same step after another past, which differs in what hosts rewrite.
    pub(crate) fn after(self, before: Option<&Self>) -> Self {
        let before = before.map(|before| before.chain).unwrap_or_default();
        Self {
            chain: Hasher::default().fingerprint(before).fingerprint(self.exact).fingerprint(self.thinking).finish(),
            ..self
        }
    }

    /// Whether it is an opening that its host has renewed without the user's words.
    pub(crate) fn lacks_prompt(&self) -> bool {
        self.said == Said::default()
    }

    /// Whether the user and the model say the same in this step and in `other`, which a host has sent again.
    pub(crate) fn says_the_same(&self, other: &Self) -> bool {
        let (one, two) = (self.said, other.said);
        self.lineage == other.lineage
            && (other.lacks_prompt()
                || one.openly == two.openly
                || one.openly == two.with_thinking
                || one.with_thinking == two.openly)
    }
}

/// What the model wrote for the host: its text, and its calls of the host's tools with their arguments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Said {
    /// Without its thinking.
    pub openly: Fingerprint,
    /// With its thinking taken for text, as some hosts send it after a switch of model.
    pub with_thinking: Fingerprint,
}

impl Said {
    /// The model's messages from all rounds give the same as the one message that the host makes of them.
    pub fn of<'a>(replies: impl Iterator<Item = Entry<'a>> + Clone) -> Self {
        let openly = written(replies.clone(), &[Kind::Text]);
        let thinks = replies.clone().any(|entry| entry.message.has(Kind::Thinking));
        Self { openly, with_thinking: if thinks { written(replies, &[Kind::Thinking, Kind::Text]) } else { openly } }
    }

    /// The same, where the host's one message has a single field for the thinking of all rounds, before their text.
    pub fn with_thinking_first<'a>(replies: impl Iterator<Item = Entry<'a>> + Clone) -> Self {
        let words = words(replies.clone(), &[Kind::Thinking]) + &words(replies.clone(), &[Kind::Text]);
        Self { with_thinking: with_calls(&words, replies.clone()), ..Self::of(replies) }
    }

    /// Whether this is a host's copy of `original`. Hosts may drop thinking.
    pub fn is_copy_of(self, original: Self) -> bool {
        self == original || self.with_thinking == original.openly
    }
}

/// Names a reply by what any host keeps of it: the ids of its calls, or else the text. Some hosts normalise arguments.
pub fn reply_key<'a>(replies: impl Iterator<Item = Entry<'a>> + Clone) -> Fingerprint {
    let (mut hasher, mut calls) = (Hasher::default(), host_calls(replies.clone()).peekable());
    if calls.peek().is_none() {
        hasher.bytes(words(replies, &[Kind::Text]));
    }
    calls.for_each(|(_, call)| _ = hasher.fingerprint(call.identity));
    hasher.finish()
}

/// What the user says in a first step, if its host writes that step anew on a resume.
fn renewed_opening(entries: &[Entry]) -> Option<Said> {
    let speech = entries.iter().filter(|entry| entry.message.is_speech());
    let mut parts = speech.flat_map(|entry| entry.message.of(Kind::Text).map(move |part| (entry, part))).peekable();
    parts.next().filter(|(entry, part)| hosts::is_renewed_opening(&entry.text(part)))?;
    if parts.peek().is_none() {
        return Some(Said::default());
    }
    let mut hasher = Hasher::default();
    parts.for_each(|(entry, part)| _ = hash_speech(&mut hasher, entry, part));
    Some(Said { openly: hasher.finish(), with_thinking: hasher.finish() })
}

fn hash_speech<'a>(hasher: &'a mut Hasher, entry: &Entry, part: &Part) -> &'a mut Hasher {
    match part.media.is_empty() {
        true => hasher.bytes(hosts::typed(&entry.text(part))),
        false => hasher.fingerprint(part.fingerprint),
    }
}

fn written<'a>(replies: impl Iterator<Item = Entry<'a>> + Clone, kinds: &[Kind]) -> Fingerprint {
    with_calls(&words(replies.clone(), kinds), replies)
}

fn with_calls<'a>(words: &str, replies: impl Iterator<Item = Entry<'a>> + Clone) -> Fingerprint {
    let mut hasher = Hasher::default();
    hasher.bytes(words.replace("<thinking>", "").replace("</thinking>", ""));
    for (entry, call) in host_calls(replies) {
        // Formats differ in whether arguments are an object or a string, and hosts in key order and escapes.
        let arguments = entry.text(call);
        let mut leaves = Json::parse(arguments.as_bytes()).map(Json::leaves).unwrap_or_default();
        leaves.sort_by_key(|(key, _)| *key);
        hasher.bytes(&*call.name).bytes(if leaves.is_empty() { arguments.trim_matches(['{', ' ', '}']) } else { "" });
        leaves.iter().for_each(|(key, leaf)| _ = hasher.bytes(key).bytes(&*leaf.text_or_raw()));
    }
    hasher.finish()
}

/// Hosts trim texts, and join them in their own ways, so white space does not count.
fn words<'a>(replies: impl Iterator<Item = Entry<'a>>, kinds: &[Kind]) -> String {
    let mut words = String::new();
    for entry in replies {
        for part in entry.message.parts.iter().filter(|part| kinds.contains(&part.kind)) {
            words.extend(entry.text(part).split_whitespace());
        }
    }
    words
}

fn host_calls<'a>(replies: impl Iterator<Item = Entry<'a>>) -> impl Iterator<Item = (Entry<'a>, &'a Part)> {
    let calls = replies.flat_map(|entry| entry.message.of(Kind::Call).map(move |call| (entry, call)));
    calls.filter(|(_, call)| !prompts::is_ours(&call.name))
}

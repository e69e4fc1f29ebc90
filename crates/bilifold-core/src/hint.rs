//! A pointer to folded messages that the user's newest message is clearly about. Models rarely think to search.

use memchr::memmem;

use crate::history::History;
use crate::ids::Id;
use crate::message::Kind;
use crate::recall::Recall;
use crate::search::{self, Place};
use crate::text::{one_line, typed};
use crate::{fold, terms};

/// A longer message is a paste, which matches much by chance.
const LONGEST_BYTES: usize = 2000;
/// A name in more steps than this is the topic of the whole conversation, and points at nothing.
const MOST_STEPS: usize = 6;
const MOST_NAMES: usize = 8;
const MOST_REFS: usize = 3;

/// The hint for a request that ends with a new message of the user's, if the evidence is clear.
///
/// That takes a name, as opposed to a word, which only a few folded steps hold and nothing in the view does.
pub fn hint(recall: Recall, history: History) -> Option<String> {
    let (conversation, newest) = (recall.conversation, history.steps().len() - 1);
    let active = conversation.active();
    if history.steps()[newest].is_reply || (active.is_empty() && conversation.pasts().next().is_none()) {
        return None;
    }
    let said: Vec<_> = history
        .entries(newest)
        .filter(|entry| entry.message.is_speech())
        .flat_map(|entry| entry.texts(Kind::Text))
        .collect();
    let said = said.iter().map(|text| typed(text)).collect::<Vec<_>>().join("\n");
    if said.len() > LONGEST_BYTES {
        return None;
    }
    let paths: Vec<_> = conversation.paths().collect();
    let is_folded = |&(path, depth): &Place| {
        path > 0 || active.iter().any(|block| block.depths().contains(&depth) && !block.kept.contains(&depth))
    };
    let mut shown = None;
    let is_telling = |name: &&str| {
        let name = terms::lower(name);
        let places = search::places(recall, &paths, &[&name], MOST_STEPS + 2).unwrap_or_default();
        let places: Vec<_> = places.into_iter().filter(|&place| place != (0, newest)).collect();
        (1..=MOST_STEPS).contains(&places.len())
            && places.iter().all(is_folded)
            && memmem::find(shown.get_or_insert_with(|| in_view(recall, history)).as_bytes(), name.as_bytes()).is_none()
    };
    let names: Vec<_> = names(&said).take(MOST_NAMES).filter(is_telling).take(2).collect();
    let hits = search::search(recall, &names.join(" "), 8);
    let holds_name = |lines: &[String]| lines.iter().any(|line| names.iter().any(|name| line.contains(name)));
    let is_past = |id: Id| matches!(id, Id::Message(id) if id < conversation.path[newest].first_ref);
    let refs: Vec<_> = hits
        .iter()
        .filter(|hit| is_past(hit.id) && holds_name(&hit.lines))
        .take(MOST_REFS)
        .map(|hit| hit.id.to_string())
        .collect();
    (!refs.is_empty()).then(|| {
        let names = one_line(&names.join(" and "), 100);
        format!("[Bilifold, not the user: folded messages mention {names}: {}. bili_decompress restores them, if that helps.]", refs.join(", "))
    })
}

/// The words that look like identifiers or codes.
fn names(text: &str) -> impl Iterator<Item = &str> {
    let is_name = |word: &&str| {
        let humped = (1..word.len())
            .any(|at| terms::is_hump(word.as_bytes(), at) && word.as_bytes()[at - 1].is_ascii_lowercase());
        let coded = word.contains(|c: char| c.is_ascii_digit()) && word.contains(|c: char| c.is_ascii_alphabetic());
        (5..=48).contains(&word.len()) && (humped || coded || word.trim_matches('_').contains('_'))
    };
    let mut seen = std::collections::HashSet::new();
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(is_name).filter(move |word| seen.insert(*word))
}

/// The blocks and the unfolded steps before the newest, in lower case. The index may lag behind those.
fn in_view(recall: Recall, history: History) -> String {
    let active = recall.conversation.active();
    let blocks = active.iter().map(|block| block.text()).chain(active.last().and_then(|block| block.notes()));
    let steps = fold::gaps(history, recall.conversation, history.steps().len() - 1).into_iter().flatten();
    let messages =
        steps.flat_map(|depth| history.entries(depth)).map(|entry| String::from_utf8_lossy(entry.bytes).into_owned());
    terms::lower(&blocks.chain(messages).collect::<String>())
}

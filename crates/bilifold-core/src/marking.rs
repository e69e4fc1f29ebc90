//! The edits that a view makes to a user's message or a tool's result: its tag, and any shortening.

use std::borrow::Cow;

use crate::digest::Digest;
use crate::ids::Ref;
use crate::input::Input;
use crate::json::{Span, escape};
use crate::message::{Entry, Kind, Part};
use crate::splice::Splice;
use crate::text::{attribute, head_and_tail};
use crate::{original, tokens};

/// However many texts share a part's budget, each keeps this many bytes.
const SHORTEST: usize = 200;

/// The edits to one message, and what they change.
#[derive(Default)]
pub(crate) struct Edits {
    pub splices: Vec<Splice>,
    pub tokens: i64,
    pub images: u64,
    pub digest: Digest,
}

/// Edits the messages of one step.
pub(crate) struct Marker<'a> {
    pub input: Input<'a>,
    pub depth: usize,
    pub cap: Option<u64>,
}

impl Marker<'_> {
    /// `media_left_out` counts down the images of the step that are still to be taken away.
    pub fn edits(&self, entry: Entry, numbered: &[(Ref, bool, &Part)], media_left_out: &mut usize) -> Edits {
        let mut edits = Edits::default();
        for &(id, opens, part) in numbered {
            if opens && self.input.head.has_tools {
                let tokens =
                    numbered.iter().filter(|(other, _, other_part)| *other == id && other_part.kind == part.kind);
                self.tag(id, part, tokens.map(|(.., part)| part.tokens).sum(), &mut edits);
            }
            for media in part.media.iter().take(*media_left_out) {
                let note =
                    format!("[Bilifold left out an image or document here; bili_decompress {id} saves it to a file]");
                edits.add(media.left_out(self.input.history.shapes, &note), &note, media.tokens);
                edits.images += 1;
            }
            *media_left_out = media_left_out.saturating_sub(part.media.len());
            if let Some(cap) = self.cap.filter(|&cap| part.tokens > cap && can_shorten(part)) {
                shorten(entry, id, part, cap, &mut edits);
            }
        }
        edits
    }

    fn tag(&self, id: Ref, part: &Part, size: u64, edits: &mut Edits) {
        let Some(slot) = part.slot else { return };
        let kind = match part.kind {
            Kind::Result => attribute(original::tool_name(self.input.history.entries(self.depth), part)),
            _ => "user".to_owned(),
        };
        let tag = format!("<acp tokens=\"{}\" type=\"{kind}\">{id}</acp>", tokens::short(size));
        edits.add(slot.fill(&tag), &tag, 0);
    }
}

impl Edits {
    fn add(&mut self, splices: impl IntoIterator<Item = Splice>, text: &str, replaced_tokens: u64) {
        self.splices.extend(splices);
        self.tokens += tokens::of_text(text) as i64 - replaced_tokens as i64;
        self.digest = self.digest.mix_text(text);
    }
}

/// Whether a part of a user's message may show as head and tail.
pub(crate) fn can_shorten(part: &Part) -> bool {
    matches!(part.kind, Kind::Text | Kind::Result)
}

/// A text within `cap` tokens.
pub(crate) fn shortened<'a>(text: &'a str, cap: Option<u64>, way_back: &str) -> Cow<'a, str> {
    head_and_tail(text, cap.map_or(usize::MAX, |cap| (cap * tokens::BYTES_PER_TOKEN) as usize), way_back)
}

/// Shortens inside strings, so that structured results stay valid.
fn shorten(entry: Entry, id: Ref, part: &Part, cap: u64, edits: &mut Edits) {
    let leaves = part.texts.iter().flat_map(|span| entry.at(*span).leaves());
    let long: Vec<_> =
        leaves.map(|(_, leaf)| leaf).filter(|leaf| leaf.is_string() && leaf.span().size() > SHORTEST).collect();
    let limit = ((cap * tokens::BYTES_PER_TOKEN) as usize / long.len().max(1)).max(SHORTEST);
    for leaf in long {
        let text = leaf.text();
        if let Cow::Owned(short) = head_and_tail(&text, limit, &format!("; bili_decompress {id} has all of it")) {
            let inside = Span { start: leaf.span().start + 1, end: leaf.span().end - 1 };
            edits.add([Splice::replace(inside, escape(&short))], &short, tokens::of_json(leaf.bytes()));
        }
    }
}

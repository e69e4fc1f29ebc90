//! The edits that a view makes to a user's message or a tool's result: its tag, and any shortening.

use std::borrow::Cow;

use crate::conversation::Trim;
use crate::digest::Digest;
use memchr::memmem;

use crate::activity::{self, Action, Use};
use crate::ids::Ref;
use crate::input::Input;
use crate::json::{Span, escape};
use crate::message::{Entry, Kind, Part};
use crate::splice::Splice;
use crate::text::{OMISSION, attribute, head_and_tail};
use crate::{original, tokens};

/// However many texts share a part's budget, each keeps this many bytes.
const SHORTEST: usize = 200;
/// Goes beside the result, since the call is the model's own output and has run already.
const COPIED_OMISSION: &str = "\n[Bilifold: what this call wrote holds a note that stood for text left out of your \
    view, so the file now lacks that text. Restore it with bili_decompress, and mend the file.]";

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
    pub first_ref: Ref,
    pub trim: Trim,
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
            if let Some(cap) = self.trim.cap.filter(|&cap| part.tokens > cap && can_shorten(part, self.trim.notices)) {
                shorten(entry, id, part, cap, &mut edits);
            }
        }
        edits
    }

    fn tag(&self, id: Ref, part: &Part, size: u64, edits: &mut Edits) {
        let Some(slot) = part.slot else { return };
        let kind = match part.kind {
            Kind::Result => attribute(original::tool_name(self.input.history.entries(self.trim.at.depth), part)),
            _ => "user".to_owned(),
        };
        let mut tag = format!("<acp tokens=\"{}\" type=\"{kind}\">{id}</acp>", tokens::short(size));
        let history = self.input.history;
        if history.steps()[self.trim.at.depth].quotes_omission {
            let calls = activity::uses(history.entries(self.trim.at.depth), self.first_ref);
            if calls.iter().any(|call| call.result_ref() == id && !call.failed() && writes_omission(call)) {
                tag += COPIED_OMISSION;
            }
        }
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
pub(crate) fn can_shorten(part: &Part, notices: bool) -> bool {
    matches!(part.kind, Kind::Text | Kind::Result) || (notices && part.kind == Kind::Notice)
}

/// An answer of one of our tools, within `cap` tokens.
pub(crate) fn shortened(answer: &str, cap: Option<u64>) -> Cow<'_, str> {
    let limit = cap.map_or(usize::MAX, |cap| (cap * tokens::BYTES_PER_TOKEN) as usize);
    head_and_tail(answer, limit, "; call again to see it")
}

/// How many notes of a shortened text there are in `text`. A mere mention of one gives no count of bytes.
pub(crate) fn omissions(text: &[u8]) -> usize {
    memmem::find_iter(text, OMISSION).filter(|at| text.get(at + OMISSION.len()).is_some_and(u8::is_ascii_digit)).count()
}

/// Whether a call puts such a note into a file.
fn writes_omission(call: &Use) -> bool {
    let count = |text: &str| omissions(text.as_bytes());
    let redirects = |command: String| count(&command) > 0 && (command.contains('>') || command.contains("tee "));
    call.command().is_some_and(redirects)
        || call.actions().iter().any(|action| match action {
            Action::Write(_, Some(text)) => count(text) > 0,
            Action::Edit { old, new, .. } => count(new) > count(old),
            _ => false,
        })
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

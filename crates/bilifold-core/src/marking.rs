//! The edits that a view makes to a user's message or a tool's result: its tag, and any shortening.

use std::borrow::Cow;

use memchr::memmem;

use crate::activity::{self, Action, Use};
use crate::conversation::Trim;
use crate::digest::Digest;
use crate::ids::Ref;
use crate::input::Input;
use crate::json::{Span, escape};
use crate::message::{Entry, Kind, Part};
use crate::original::ToolNames;
use crate::splice::Splice;
use crate::text::{OMISSION, attribute, head_and_tail};
use crate::tokens;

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

/// Edits the messages of one step, in their order.
pub(crate) struct Marker<'a> {
    input: Input<'a>,
    trim: Trim,
    names: ToolNames<'a>,
    /// The results of the calls that wrote the note of a shortened text into a file, in order.
    copied_omissions: Vec<Ref>,
    /// How many of the step's images are still to be taken away.
    media_left_out: usize,
}

impl<'a> Marker<'a> {
    pub fn new(input: Input<'a>, first_ref: Ref, trim: Trim) -> Self {
        let entries = input.history.entries(trim.at.depth);
        let mut copied_omissions = Vec::new();
        if input.history.steps()[trim.at.depth].quotes_omission {
            let calls = activity::uses(entries.clone(), first_ref);
            copied_omissions
                .extend(calls.iter().filter(|call| !call.failed() && writes_omission(call)).map(Use::result_ref));
            copied_omissions.sort_unstable();
        }
        Self { input, trim, names: ToolNames::new(entries), copied_omissions, media_left_out: trim.media }
    }

    /// The edits to the next message, given each part's ref and whether the part opens it.
    pub fn edits(&mut self, entry: Entry<'a>, numbered: &[(Ref, bool, &'a Part)]) -> Edits {
        let mut edits = Edits::default();
        for &(id, opens, part) in numbered {
            if opens && self.input.head.has_tools {
                self.tag(entry, id, part, &mut edits);
            }
            for media in part.media.iter().take(self.media_left_out) {
                let note =
                    format!("[Bilifold left out an image or document here; bili_decompress {id} saves it to a file]");
                edits.add(media.left_out(self.input.history.shapes, &note), &note, media.tokens);
                edits.images += 1;
            }
            self.media_left_out = self.media_left_out.saturating_sub(part.media.len());
            if let Some(cap) = self.trim.cap.filter(|&cap| part.tokens > cap && can_shorten(part, self.trim.notices)) {
                shorten(entry, id, part, cap, &mut edits);
            }
        }
        edits
    }

    fn tag(&self, entry: Entry, id: Ref, part: &'a Part, edits: &mut Edits) {
        let Some(slot) = part.slot else { return };
        let (kind, size) = match part.kind {
            Kind::Result => (attribute(self.names.of(part)), part.tokens),
            // All that the user says in one message shares a ref.
            _ => ("user".to_owned(), entry.message.of(Kind::Text).map(|part| part.tokens).sum()),
        };
        let mut tag = format!("<acp tokens=\"{}\" type=\"{kind}\">{id}</acp>", tokens::short(size));
        if self.copied_omissions.binary_search(&id).is_ok() {
            tag += COPIED_OMISSION;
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

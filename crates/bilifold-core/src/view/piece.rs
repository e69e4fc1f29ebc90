//! One message of a view.

use std::borrow::Cow;

use crate::digest::Digest;
use crate::message::{Entry, Kind, Mark, Role};
use crate::splice::Splice;
use crate::{marking, tokens};

/// Where a message counts in a [`Breakdown`](super::Breakdown).
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    System,
    Block,
    Notes,
    User,
    Reply,
    Results,
}

/// Original bytes, and the edits to make while writing them.
pub(super) struct Piece<'a> {
    pub class: Class,
    pub bytes: Cow<'a, [u8]>,
    pub splices: Vec<Splice>,
    pub marks: Vec<Mark>,
    pub tokens: u64,
    pub images: u64,
    pub digest: Digest,
}

impl<'a> Piece<'a> {
    pub fn of(entry: Entry<'a>) -> Self {
        let message = entry.message;
        let class = match message.role {
            Role::System => Class::System,
            Role::Model => Class::Reply,
            Role::User if message.has(Kind::Result) => Class::Results,
            Role::User => Class::User,
        };
        Self {
            class,
            bytes: entry.bytes.into(),
            splices: Vec::new(),
            marks: message.marks.clone(),
            tokens: message.tokens(),
            images: message.parts.iter().map(|part| part.media.len() as u64).sum(),
            digest: digest_of(entry, |_| true),
        }
    }

    pub fn written(class: Class, json: String, text: &str) -> Self {
        let (tokens, digest) = (tokens::of_text(text) + 4, Digest::default().mix_text(text));
        Self {
            class,
            bytes: json.into_bytes().into(),
            splices: Vec::new(),
            marks: Vec::new(),
            tokens,
            images: 0,
            digest,
        }
    }

    pub fn into_owned(self) -> Piece<'static> {
        let Self { class, bytes, splices, marks, tokens, images, digest } = self;
        Piece { class, bytes: bytes.into_owned().into(), splices, marks, tokens, images, digest }
    }

    pub fn count(&mut self, part: &Piece) {
        self.tokens += part.tokens;
        self.digest = self.digest.mix(part.digest);
    }

    pub fn edit(&mut self, edits: marking::Edits) {
        self.marks.retain(|mark| {
            !edits.splices.iter().any(|splice| splice.span().range().contains(&(mark.member.start as usize)))
        });
        self.tokens = self.tokens.saturating_add_signed(edits.tokens);
        self.images -= edits.images;
        self.digest = self.digest.mix(edits.digest);
        self.splices = edits.splices;
    }
}

/// The digest of a message, by the kinds of parts that count.
pub(super) fn digest_of(entry: Entry, counts: impl Fn(Kind) -> bool) -> Digest {
    let parts = entry.message.parts.iter().filter(|part| counts(part.kind));
    parts.fold(Digest(entry.message.role as u128), |digest, part| digest.mix(part.digest))
}

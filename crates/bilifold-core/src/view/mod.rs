//! The view: what the provider is sent in place of the host's history.
//!
//! It is a pure function of the history and the conversation, so it stays the same across restarts, and grows only at
//! its end until one of them changes.

mod build;
mod piece;

use serde::{Deserialize, Serialize};

use self::build::Builder;
use self::piece::{Class, Piece};
use crate::conversation::Conversation;
use crate::digest::Digest;
use crate::input::Input;
use crate::json::Json;
use crate::message::Shapes;
use crate::rounds::Round;
use crate::splice::{self, Splice};

/// Where a view's tokens are, as estimates.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Breakdown {
    /// The system prompt, system messages and tool definitions.
    pub system: u64,
    /// Blocks.
    pub blocks: u64,
    /// The working set and the to-do list.
    pub working_set: u64,
    /// The user's messages.
    pub user: u64,
    /// The model's replies.
    pub replies: u64,
    /// Tool results.
    pub results: u64,
}

/// A view, ready to be measured or written.
pub struct View<'a> {
    input: Input<'a>,
    pieces: Vec<Piece<'a>>,
    /// For each piece, the digest of the request up to and including it.
    prefixes: Vec<Digest>,
}

impl<'a> View<'a> {
    /// The view of a request, followed by the hidden rounds of the reply under way.
    pub fn new(input: Input<'a>, conversation: &Conversation, rounds: &[Round]) -> Self {
        Builder::build(input, conversation, rounds)
    }

    /// The estimate of the whole request's tokens.
    pub fn tokens(&self) -> u64 {
        self.input.head.tokens + self.pieces.iter().map(|piece| piece.tokens).sum::<u64>()
    }

    /// The size of the whole request on the wire, give or take a few bytes.
    pub fn bytes(&self) -> u64 {
        let size =
            |piece: &Piece| piece.bytes.len().saturating_add_signed(piece.splices.iter().map(Splice::growth).sum()) + 1;
        self.input.head.bytes + self.pieces.iter().map(size).sum::<usize>() as u64
    }

    /// How many images and documents it holds.
    pub fn images(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.images).sum()
    }

    /// How many messages it has.
    pub fn messages(&self) -> usize {
        self.pieces.len()
    }

    /// The digest of the whole request, as far as a provider binds thinking to it.
    pub fn digest(&self) -> Digest {
        self.prefixes.last().copied().unwrap_or(self.input.head.digest)
    }

    /// Whether it starts with an earlier view of this many messages and this digest.
    pub fn extends(&self, messages: usize, digest: Digest) -> bool {
        messages.checked_sub(1).and_then(|last| self.prefixes.get(last)) == Some(&digest)
    }

    /// Where its tokens are.
    pub fn breakdown(&self) -> Breakdown {
        let of = |class| self.pieces.iter().filter(|piece| piece.class == class).map(|piece| piece.tokens).sum::<u64>();
        Breakdown {
            system: self.input.head.tokens + of(Class::System),
            blocks: of(Class::Block),
            working_set: of(Class::Notes),
            user: of(Class::User),
            replies: of(Class::Reply),
            results: of(Class::Results),
        }
    }

    /// Appends the messages to `out` as a JSON array, with more edits to the first and `last_words` after the last.
    pub fn write(&self, out: &mut Vec<u8>, to_first: &[Splice], last_words: Option<&str>) {
        out.push(b'[');
        for (index, piece) in self.pieces.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            match last_words.filter(|_| index + 1 == self.pieces.len()) {
                Some(words) => out.extend(self.followed_by(piece, words).as_bytes()),
                None if index == 0 => splice::write(&piece.bytes, &[&piece.splices, to_first].concat(), out),
                None => splice::write(&piece.bytes, &piece.splices, out),
            }
        }
        out.push(b']');
    }

    fn shapes(&self) -> &'a dyn Shapes {
        self.input.history.shapes
    }

    fn followed_by(&self, piece: &Piece, words: &str) -> String {
        self.shapes().append(Json::valid(splice::apply(&piece.bytes, &piece.splices).as_bytes()), words)
    }
}

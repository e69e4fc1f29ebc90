//! The view: what the provider is sent in place of the host's history.
//!
//! It is a pure function of the history and the conversation, so it stays the same across restarts, and grows only at
//! its end until one of them changes.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::block::{self, Block};
use crate::conversation::{Conversation, Trim};
use crate::digest::Digest;
use crate::input::Input;
use crate::json::Json;
use crate::message::{Entry, Kind, Mark, Owned, Role, Shapes};
use crate::original::Numbers;
use crate::path::Anchor;
use crate::rounds::{Answer, Round};
use crate::splice::{self, Splice};
use crate::{marking, standing, tokens, tools};

/// The most cache breakpoints that a request may have.
const MOST_MARKS: usize = 4;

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

#[derive(Clone, Copy, PartialEq)]
enum Class {
    System,
    Block,
    Notes,
    User,
    Reply,
    Results,
}

/// One message of a view: original bytes, and the edits to make while writing them.
struct Piece<'a> {
    class: Class,
    bytes: Cow<'a, [u8]>,
    splices: Vec<Splice>,
    marks: Vec<Mark>,
    tokens: u64,
    images: u64,
    digest: Digest,
}

/// A view, ready to be measured or written.
pub struct View<'a> {
    input: Input<'a>,
    pieces: Vec<Piece<'a>>,
    /// For each piece, the digest of the request up to and including it.
    prefixes: Vec<Digest>,
    /// System messages that a fold has displaced, until there is a legal place for them.
    waiting: Vec<Piece<'a>>,
    /// The last message of the model's was only reasoning, and was left out.
    dropped_reasoning: bool,
}

impl<'a> View<'a> {
    /// The view of a request, followed by the hidden rounds of the reply under way.
    pub fn new(input: Input<'a>, conversation: &Conversation, rounds: &[Round]) -> Self {
        let mut view =
            Self { input, pieces: Vec::new(), prefixes: Vec::new(), waiting: Vec::new(), dropped_reasoning: false };
        let history = input.history;
        history.preamble().for_each(|entry| view.push(Piece::of(entry)));
        for brief in conversation.pasts().filter_map(|past| past.brief.as_deref()) {
            view.push(view.ours(Class::Block, brief));
        }
        let active = conversation.active();
        // The places after which a later fold may change the view, each with its tier and its text.
        let (mut next, mut edges) = (0, Vec::new());
        for block in &active {
            (next..block.first).for_each(|depth| view.step(conversation, depth));
            if edges.is_empty() {
                view.displace();
                view.push(view.ours(Class::Block, block::PREFACE));
                edges.push((view.pieces.len() - 1, u8::MAX, block::PREFACE.to_owned()));
            }
            let text = view.block(conversation, block);
            edges.push((view.pieces.len() - 1, block.tier, text));
            next = block.last.depth + 1;
        }
        if let Some(notes) = active.last().and_then(|block| block.notes()) {
            view.push(view.ours(Class::Notes, &notes));
        }
        (next..history.steps().len()).for_each(|depth| view.step(conversation, depth));
        view.release();
        view.rounds(rounds, None, false);
        // The next block follows the last one, and the next merge starts where the lowest tier does.
        let before_merge = edges.last().and_then(|(_, lowest, _)| edges.iter().rfind(|(_, tier, _)| tier > lowest));
        let marks = edges.last().into_iter().chain(before_merge);
        view.mark(&marks.map(|(index, _, text)| (*index, &**text)).collect::<Vec<_>>());
        view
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

    fn push(&mut self, piece: Piece<'a>) {
        self.prefixes.push(self.digest().mix(piece.digest));
        self.pieces.push(piece);
    }

    fn pop(&mut self) -> Option<Piece<'a>> {
        self.prefixes.pop();
        self.pieces.pop()
    }

    fn ours(&self, class: Class, text: &str) -> Piece<'a> {
        Piece::written(class, self.shapes().user_message(text, None), text)
    }

    /// Called before steps are skipped: a system message is legal only right before a reply or at the end.
    fn displace(&mut self) {
        while self.pieces.last().is_some_and(|piece| piece.class == Class::System) {
            let piece = self.pop();
            self.waiting.splice(0..0, piece);
        }
    }

    fn release(&mut self) {
        if self.pieces.last().is_some_and(|piece| piece.class != Class::Reply) {
            std::mem::take(&mut self.waiting).into_iter().for_each(|piece| self.push(piece));
        }
    }

    /// The steps that a block keeps come first, so that its summary always parts them from what follows.
    fn block(&mut self, conversation: &Conversation, block: &Block) -> String {
        let kept = conversation.kept(block);
        for &depth in &kept {
            self.displace();
            self.step(conversation, depth);
        }
        self.displace();
        for &depth in block.carried.iter().filter(|depth| kept.binary_search(depth).is_err()) {
            for entry in standing::system_messages(self.input.history, depth) {
                let piece = Piece::of(entry);
                self.waiting.retain(|older| older.digest != piece.digest || entry.message.stateful);
                self.waiting.push(piece);
            }
        }
        let text = block.text();
        self.push(self.ours(Class::Block, &text));
        text
    }

    fn step(&mut self, conversation: &Conversation, depth: usize) {
        let (history, trim) = (self.input.history, conversation.trim(depth));
        let reply = conversation.reply(history, depth).filter(|_| history.steps()[depth].is_reply);
        let refused =
            conversation.state.refused_thinking.is_some_and(|at| at.depth >= depth && at.is_on(&conversation.path));
        let rounds = reply.filter(|_| self.input.head.has_tools).map_or(&[][..], |reply| &reply.rounds);
        if history.steps()[depth].is_reply {
            self.release();
        }
        let bound_here = !refused && reply.is_some_and(|reply| reply.prefix == self.digest());
        let mut owed = self.rounds(rounds, Some(trim), refused);

        let first_ref = conversation.path[depth].first_ref;
        let (mut numbers, mut marker) = (Numbers::new(first_ref), marking::Marker::new(self.input, first_ref, trim));
        for entry in history.entries(depth) {
            let numbered = numbers.assign(entry);
            let mut piece = Piece::of(entry);
            match entry.message.role {
                Role::Model if !rounds.is_empty() => {}
                Role::Model => self.push_reply(entry, piece, bound_here),
                Role::System => {
                    self.release();
                    self.push(piece);
                }
                Role::User => {
                    piece.edit(marker.edits(entry, &numbered));
                    self.join_answers(entry, &mut piece, std::mem::take(&mut owed), trim.cap);
                    self.push(piece);
                }
            }
        }
        self.push_answers(owed, trim.cap);
        let here = Anchor::at(&conversation.path, depth);
        if let Some((_, hint)) = conversation.state.hints.iter().find(|(at, _)| *at == here) {
            self.displace();
            self.push(self.ours(Class::User, hint));
        }
    }

    /// Puts rounds in place. For a past reply, gives the last round's answers, which go with the host's results.
    fn rounds<'r>(&mut self, rounds: &'r [Round], past: Option<Trim>, refused: bool) -> &'r [Answer] {
        let shapes = self.shapes();
        for (index, round) in rounds.iter().enumerate() {
            if round.left_out {
                self.displace();
                self.push(self.ours(Class::Results, &round.note()));
                self.release();
                continue;
            }
            let bound_here = !refused && round.prefix == self.digest();
            for message in round.messages.iter().filter_map(|message| Owned::read(shapes, message.as_str())) {
                let mut piece = Piece::of(message.entry()).into_owned();
                piece.splices.extend(past.iter().flat_map(|trim| self.made_up_ids(message.entry(), trim.at.depth)));
                self.push_reply(message.entry(), piece, bound_here);
            }
            if past.is_some() && index + 1 == rounds.len() {
                return &round.answers;
            }
            self.push_answers(&round.answers, past.and_then(|trim| trim.cap));
        }
        &[]
    }

    /// Where the model gave its calls no ids, the host's results name the ids that the host made up for them.
    fn made_up_ids(&self, reply: Entry, depth: usize) -> Vec<Splice> {
        let echoed = self.input.history.entries(depth).flat_map(|entry| entry.message.of(Kind::Call));
        let calls = reply.message.of(Kind::Call).filter(|call| !tools::is_ours(&call.name)).zip(echoed);
        let lacking = calls.filter(|(call, echo)| call.id.is_empty() && !echo.id.is_empty());
        lacking.filter_map(|(call, echo)| Some(call.slot?.fill(&echo.id))).flatten().collect()
    }

    /// Thinking that a provider binds goes on only after the very prefix that it was written under.
    fn push_reply(&mut self, entry: Entry, mut piece: Piece<'a>, bound_here: bool) {
        let message = entry.message;
        if std::mem::take(&mut self.dropped_reasoning) {
            piece.splices.extend(self.shapes().untie(Json::valid(entry.bytes)));
        }
        if self.input.model.binds_thinking && !bound_here && message.has(Kind::Thinking) {
            if message.parts.iter().all(|part| part.kind == Kind::Thinking) {
                self.dropped_reasoning = true;
                return;
            }
            piece.splices.extend(message.of(Kind::Thinking).map(|part| Splice::remove(part.span)));
            piece.tokens -= message.of(Kind::Thinking).map(|part| part.tokens).sum::<u64>();
            piece.digest = digest_of(entry, |kind| kind != Kind::Thinking);
        }
        self.push(piece);
    }

    fn result(&self, answer: &Answer, cap: Option<u64>) -> Piece<'a> {
        let text = marking::shortened(&answer.text, cap);
        Piece::written(Class::Results, self.shapes().result(&answer.id, &answer.name, &text), &text)
    }

    fn push_answers(&mut self, answers: &[Answer], cap: Option<u64>) {
        let results: Vec<_> = answers.iter().map(|answer| self.result(answer, cap)).collect();
        let Some((open, close)) = self.shapes().around_results().filter(|_| !results.is_empty()) else {
            return results.into_iter().for_each(|result| self.push(result));
        };
        let items: Vec<_> = results.iter().map(|result| String::from_utf8_lossy(&result.bytes)).collect();
        let mut piece = Piece::written(Class::Results, format!("{open}{}{close}", items.join(",")), "");
        results.iter().for_each(|result| piece.count(result));
        self.push(piece);
    }

    /// Adds our answers to the host's results of the same reply, in the order of the calls.
    fn join_answers(&mut self, entry: Entry, piece: &mut Piece, answers: &[Answer], cap: Option<u64>) {
        let results: Vec<_> = entry.message.of(Kind::Result).collect();
        let Some(last) = results.last().filter(|_| self.shapes().around_results().is_some()) else {
            return self.push_answers(answers, cap);
        };
        // First, so that they go before a tag that starts at the same byte.
        let mut splices = Vec::new();
        for answer in answers {
            let result = self.result(answer, cap);
            let item = String::from_utf8_lossy(&result.bytes);
            splices.push(match results.get(answer.after) {
                Some(next) => Splice::insert(next.span.start, format!("{item},")),
                None => Splice::insert(last.span.end, format!(",{item}")),
            });
            piece.count(&result);
        }
        piece.splices.splice(0..0, splices);
    }

    /// Keeps cache breakpoints alive on these messages of ours, the most useful first, as far as there is room.
    fn mark(&mut self, ours: &[(usize, &str)]) {
        let pieces = self.pieces.iter().enumerate();
        let hosts: Vec<_> = pieces.flat_map(|(at, piece)| piece.marks.iter().map(move |&mark| (at, mark))).collect();
        let mut room = MOST_MARKS.saturating_sub(hosts.len() + self.input.head.marks.len());
        // Of two marks on the newest messages, the older is worth less than one after the blocks.
        if let ([(oldest, mark), _, ..], 0, false) = (&hosts[..], room, ours.is_empty()) {
            self.pieces[*oldest].splices.push(Splice::remove(mark.member));
            room = 1;
        }
        for &(index, text) in ours.iter().take(room) {
            // Copying a neighbour's value keeps long-lived breakpoints ahead of short-lived ones.
            let neighbour = hosts.iter().find(|(at, _)| *at > index).or(hosts.last());
            let value = neighbour.map(|(at, mark)| Json::valid(&self.pieces[*at].bytes).at(mark.value).raw());
            if let Some(value) = value.or(self.input.head.marks.last().map(String::as_str)) {
                self.pieces[index].bytes = self.shapes().user_message(text, Some(value)).into_bytes().into();
            }
        }
    }
}

impl<'a> Piece<'a> {
    fn of(entry: Entry<'a>) -> Self {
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

    fn written(class: Class, json: String, text: &str) -> Self {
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

    fn into_owned(self) -> Piece<'static> {
        let Self { class, bytes, splices, marks, tokens, images, digest } = self;
        Piece { class, bytes: bytes.into_owned().into(), splices, marks, tokens, images, digest }
    }

    fn count(&mut self, part: &Piece) {
        self.tokens += part.tokens;
        self.digest = self.digest.mix(part.digest);
    }

    fn edit(&mut self, edits: marking::Edits) {
        self.marks.retain(|mark| {
            !edits.splices.iter().any(|splice| splice.span().range().contains(&(mark.member.start as usize)))
        });
        self.tokens = self.tokens.saturating_add_signed(edits.tokens);
        self.images -= edits.images;
        self.digest = self.digest.mix(edits.digest);
        self.splices = edits.splices;
    }
}

fn digest_of(entry: Entry, counts: impl Fn(Kind) -> bool) -> Digest {
    let parts = entry.message.parts.iter().filter(|part| counts(part.kind));
    parts.fold(Digest(entry.message.role as u128), |digest, part| digest.mix(part.digest))
}

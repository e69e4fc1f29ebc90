//! The streams of Chat Completions.

use bilifold_core::json::Json;
use bilifold_core::splice::{self, Splice};
use bilifold_core::tools::TOOLS;

use super::reply::Reply;
use crate::format::array;
use crate::sse::Frame;
use crate::{Failure, Joiner, Said};

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// Its name so far could still become one of ours.
    Undecided,
    Hidden,
    Shown,
}

#[derive(Default)]
struct Round {
    reply: Reply,
    fates: Vec<Fate>,
    held: Vec<Frame>,
    has_shown: bool,
    complete: bool,
}

#[derive(Default)]
pub(super) struct Stream {
    round: Round,
    /// The id of the first round, which the host knows the reply by.
    id: Option<String>,
    rejoined: bool,
}

impl Round {
    /// The pieces of calls that the host gets for those of one delta, or `None` if they are the same.
    fn calls(&mut self, pieces: Json) -> Option<Vec<String>> {
        let (mut shown, mut changed) = (Vec::new(), false);
        for piece in pieces.items() {
            let index = piece.get("index");
            let place = self.reply.add_call(index.number().unwrap_or(0), piece);
            let earlier = self.fates.get(place).copied();
            self.fates.resize(self.reply.calls.len(), Fate::Undecided);
            let call = &self.reply.calls[place];
            let (name, has_arguments) =
                (call.function.get("name").text(), call.function.get("arguments").span().size() > 2);
            self.fates[place] = match earlier.unwrap_or(Fate::Undecided) {
                Fate::Undecided if TOOLS.iter().any(|tool| tool.name == name) => Fate::Hidden,
                Fate::Undecided
                    if !has_arguments
                        && piece.get("function").exists()
                        && TOOLS.iter().any(|tool| tool.name.starts_with(&*name)) =>
                {
                    Fate::Undecided
                }
                Fate::Undecided => Fate::Shown,
                decided => decided,
            };
            let hidden = self.fates[..place].iter().filter(|&&fate| fate == Fate::Hidden).count();
            let renumbered = (place - hidden).to_string();
            shown.extend(match self.fates[place] {
                Fate::Shown if earlier == Some(Fate::Undecided) => {
                    let mut whole = call.whole();
                    whole.set("index", &renumbered);
                    Some(whole.json())
                }
                Fate::Shown if hidden > 0 => {
                    Some(splice::apply(piece.bytes(), &[Splice::set(Json::valid(piece.bytes()), "index", &renumbered)]))
                }
                Fate::Shown => Some(piece.raw().to_owned()),
                Fate::Hidden | Fate::Undecided => None,
            });
            changed |= self.fates[place] != Fate::Shown || hidden > 0 || earlier == Some(Fate::Undecided);
        }
        changed.then_some(shown)
    }
}

/// Whether a chunk gives the host anything of the reply.
fn says_something(chunk: Json) -> bool {
    let delta = chunk.get("choices").first().get("delta");
    delta.members().any(|member| member.key != b"role" && member.value.exists() && member.value.span().size() > 2)
}

impl Joiner for Stream {
    fn frame(&mut self, frame: &Frame, out: &mut Vec<u8>) -> Result<(), Failure> {
        let (json, round) = (frame.json(), &mut self.round);
        round.reply.note(json)?;
        round.complete = frame.is_done();
        let [id, choices] = json.fields(["id", "choices"]);
        let delta = choices.first().get("delta");
        round.reply.add_text(delta);

        let mut splices = Vec::new();
        if !id.text().is_empty() {
            let first = self.id.get_or_insert_with(|| id.raw().into());
            splices.extend((self.rejoined && first != id.raw()).then(|| Splice::replace(id.span(), first.as_str())));
        }
        let mut emptied = false;
        if let Some((member, shown)) =
            delta.member("tool_calls").and_then(|member| Some((member, round.calls(member.value)?)))
        {
            emptied = shown.is_empty();
            splices.push(if emptied {
                Splice::remove(member.span)
            } else {
                Splice::replace(member.value.span(), array(shown))
            });
        }
        let frame = if splices.is_empty() {
            std::borrow::Cow::Borrowed(frame)
        } else {
            std::borrow::Cow::Owned(frame.with(&splices))
        };
        let says_something = says_something(frame.json());
        round.has_shown |= says_something;
        if round.complete || !round.reply.finish.is_empty() {
            round.held.push(frame.into_owned());
        } else if says_something || !emptied || delta.get("role").exists() {
            out.extend(&frame.raw);
        }
        Ok(())
    }

    fn is_complete(&self) -> bool {
        self.round.complete
    }

    fn has_shown(&self) -> bool {
        self.round.has_shown
    }

    fn said(&mut self) -> Result<Said, Failure> {
        if self.round.complete || !self.round.reply.finish.is_empty() {
            Ok(self.round.reply.said())
        } else {
            Err(Failure::Cut)
        }
    }

    fn next_round(&mut self, out: &mut Vec<u8>) {
        self.rejoined = true;
        // Some servers put the last words in the chunk that finishes.
        for frame in std::mem::take(&mut self.round).held.iter().filter(|frame| says_something(frame.json())) {
            let unfinished = Splice::set(frame.json().get("choices").first(), "finish_reason", "null");
            let usage = frame.json().member("usage").map(|usage| Splice::remove(usage.span));
            out.extend(&*frame.edited(&[unfinished].into_iter().chain(usage).collect::<Vec<_>>()));
        }
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        self.round.held.drain(..).for_each(|frame| out.extend(frame.raw));
    }
}

//! The streams of OpenAI Responses.

use std::collections::BTreeMap;

use bilifold_core::json::Json;
use bilifold_core::splice::Splice;

use super::{is_ours, said};
use crate::format::array;
use crate::sse::Frame;
use crate::{Failure, Joiner, Said};

#[derive(Default)]
struct Round {
    /// Each item's index in the host's stream. `None` for a call of ours.
    shown_as: BTreeMap<u64, Option<u64>>,
    /// The finished items.
    items: BTreeMap<u64, String>,
    closing: Option<Frame>,
}

#[derive(Default)]
pub(super) struct Stream {
    round: Round,
    /// The items that the host got in earlier rounds.
    earlier: Vec<String>,
    /// The id of the first round, which the host knows the reply by.
    id: Option<String>,
    shown: u64,
    sequence: u64,
    /// Whether anything was left out, so that what follows must be renumbered.
    diverged: bool,
    rejoined: bool,
}

impl Stream {
    fn pass(&mut self, frame: &Frame, mut splices: Vec<Splice>, out: &mut Vec<u8>) {
        let sequence = frame.json().get("sequence_number");
        if let Some(number) = sequence.number() {
            self.sequence = if self.diverged { self.sequence } else { number };
            splices
                .extend((self.sequence != number).then(|| Splice::replace(sequence.span(), self.sequence.to_string())));
            self.sequence += 1;
        }
        out.extend(&*frame.edited(&splices));
    }

    /// The round's items. Some servers leave them out of the closing event, and others send no event for each.
    fn items(&self) -> Vec<Json<'_>> {
        match self.round.closing.as_ref().filter(|_| self.round.items.is_empty()) {
            Some(closing) => closing.json().get("response").get("output").items().collect(),
            None => self.round.items.values().map(|item| Json::valid(item.as_bytes())).collect(),
        }
    }

    fn shown_items(&self) -> impl Iterator<Item = String> {
        self.items().into_iter().filter(|&item| !is_ours(item)).map(|item| item.raw().to_owned())
    }
}

impl Joiner for Stream {
    fn frame(&mut self, frame: &Frame, out: &mut Vec<u8>) -> Result<(), Failure> {
        let json = frame.json();
        let [kind, index, item, response] = json.fields(["type", "output_index", "item", "response"]);
        let kind = kind.text();
        let index_or_next = index.number().or(item.exists().then_some(self.round.items.len() as u64));
        match (&*kind, index_or_next) {
            ("error" | "response.failed", _) => return Err(Failure::Error(json.raw().into())),
            ("response.completed" | "response.incomplete", _) => self.round.closing = Some(frame.clone()),
            (_, Some(number)) => {
                if kind == "response.output_item.done" {
                    self.round.items.insert(number, item.raw().into());
                }
                let shown_as = *self.round.shown_as.entry(number).or_insert_with(|| {
                    self.shown += u64::from(!is_ours(item));
                    (!is_ours(item)).then(|| self.shown - 1)
                });
                self.diverged |= shown_as.is_none();
                if let Some(shown_as) = shown_as {
                    let moved = self.diverged && index.exists() && shown_as != number;
                    self.pass(
                        frame,
                        moved.then(|| Splice::replace(index.span(), shown_as.to_string())).into_iter().collect(),
                        out,
                    );
                }
            }
            _ if response.exists() && self.rejoined => {}
            _ => {
                self.id = self.id.take().or(response.exists().then(|| response.get("id").raw().into()));
                self.pass(frame, Vec::new(), out);
            }
        }
        Ok(())
    }

    fn is_complete(&self) -> bool {
        self.round.closing.is_some()
    }

    fn has_shown(&self) -> bool {
        self.round.shown_as.values().any(Option::is_some)
    }

    fn said(&mut self) -> Result<Said, Failure> {
        let said =
            said(self.items().into_iter(), self.round.closing.as_ref().ok_or(Failure::Cut)?.json().get("response"));
        Ok(Said { id: self.id.as_ref().map(|id| Json::valid(id.as_bytes()).text().into()).or(said.id.clone()), ..said })
    }

    fn next_round(&mut self, _: &mut Vec<u8>) {
        let shown: Vec<_> = self.shown_items().collect();
        self.earlier.extend(shown);
        (self.round, self.diverged, self.rejoined) = (Round::default(), true, self.id.is_some());
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        let Some(frame) = self.round.closing.clone() else { return };
        let (response, mut splices) = (frame.json().get("response"), Vec::new());
        if self.diverged || self.items().into_iter().any(is_ours) {
            splices.push(Splice::set(
                response,
                "output",
                &array(self.earlier.iter().cloned().chain(self.shown_items())),
            ));
            splices.extend(self.id.iter().filter(|id| !id.is_empty()).map(|id| Splice::set(response, "id", id)));
        }
        self.pass(&frame, splices, out);
    }
}

//! The streams of OpenAI Responses.

use std::collections::HashMap;

use bilifold_core::json::{Json, Splice};

use super::{is_ours, is_reasoning, said};
use crate::format::array;
use crate::merged::is_empty;
use crate::sse::Frame;
use crate::{Failure, Joiner, ModelReply};

struct Item {
    /// Its index in the host's stream. `None` for a call of ours.
    shown_as: Option<u64>,
    /// The finished item.
    whole: Option<String>,
}

#[derive(Default)]
struct Round {
    items: Vec<Item>,
    /// The place in `items` that an index or an id stands for, each as it is written.
    places: HashMap<Vec<u8>, usize>,
    closing: Option<Frame>,
    /// The event that finishes a reasoning item, until the next item shows whether the host may keep it.
    held: Option<(Frame, Vec<Splice>)>,
    /// The reasoning that led to our calls, and was left unfinished. A provider refuses it without them.
    withheld: Vec<String>,
}

impl Round {
    /// The finished items. Some servers leave them out of the closing event, and others send no event for each.
    fn output(&self) -> Vec<Json<'_>> {
        let streamed = self.items.iter().flat_map(|item| &item.whole).map(|whole| Json::valid(whole.as_bytes()));
        let listed = self.closing.iter().flat_map(|closing| closing.json().get("response").get("output").items());
        let (streamed, listed): (Vec<_>, Vec<_>) = (streamed.collect(), listed.collect());
        if listed.len() > streamed.len() { listed } else { streamed }
    }

    fn shown_output(&self) -> Vec<String> {
        self.output().into_iter().filter(|&item| !is_ours(item)).map(|item| item.raw().to_owned()).collect()
    }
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
    opened: bool,
    rejoined: bool,
    may_leave_unfinished: bool,
}

impl Stream {
    /// The item that an event is about. Not every server gives an index, and not every one keeps an item's id.
    fn item(&mut self, event: Json) -> Option<&mut Item> {
        let [index, item, item_id] = event.fields(["output_index", "item", "item_id"]);
        let mut names = if index.exists() { vec![index] } else { vec![item_id, item.get("id"), item.get("call_id")] };
        names.retain(|&name| !is_empty(name));
        let Round { items, places, .. } = &mut self.round;
        let known = names.iter().find_map(|name| places.get(name.bytes()).copied());
        if known.is_none() && (index.exists() || item.is_object()) {
            places.extend(names.iter().map(|name| (name.bytes().to_vec(), items.len())));
            let shown_as = (!is_ours(item)).then_some(self.shown);
            self.shown += u64::from(shown_as.is_some());
            self.diverged |= shown_as.is_none();
            items.push(Item { shown_as, whole: None });
            return items.last_mut();
        }
        items.get_mut(known?)
    }

    fn pass(&mut self, frame: &Frame, mut splices: Vec<Splice>, out: &mut Vec<u8>) {
        let sequence = frame.json().get("sequence_number");
        if let Some(number) = sequence.number() {
            if !self.diverged {
                self.sequence = number;
            } else if self.sequence != number {
                splices.push(Splice::replace(sequence.span(), self.sequence.to_string()));
            }
            self.sequence += 1;
        }
        out.extend(&*frame.edited(&splices));
    }

    fn release(&mut self, out: &mut Vec<u8>) {
        if let Some((frame, splices)) = self.round.held.take() {
            self.pass(&frame, splices, out);
        }
    }
}

impl Joiner for Stream {
    fn allow_unfinished(&mut self) {
        self.may_leave_unfinished = true;
    }

    fn frame(&mut self, frame: &Frame, out: &mut Vec<u8>) -> Result<(), Failure> {
        let json = frame.json();
        let [kind, index, whole, response] = json.fields(["type", "output_index", "item", "response"]);
        let kind = kind.text();
        if matches!(&*kind, "error" | "response.failed") || (kind.is_empty() && json.get("error").exists()) {
            return Err(Failure::Error(json.raw().into()));
        } else if matches!(&*kind, "response.completed" | "response.incomplete") {
            self.round.closing = Some(frame.clone());
        } else if let Some(item) = self.item(json) {
            let is_done = kind == "response.output_item.done";
            if is_done {
                item.whole = Some(whole.raw().into());
            }
            let Some(shown_as) = item.shown_as else {
                let held = self.round.held.take();
                self.round.withheld.extend(held.map(|(done, _)| done.json().get("item").raw().into()));
                return Ok(());
            };
            self.release(out);
            let moved = self.diverged && index.number().is_some_and(|number| number != shown_as);
            let splices = Vec::from_iter(moved.then(|| Splice::replace(index.span(), shown_as.to_string())));
            if is_done && self.may_leave_unfinished && is_reasoning(whole) {
                self.round.held = Some((frame.clone(), splices));
            } else {
                self.pass(frame, splices, out);
            }
        } else if !response.exists() {
            self.pass(frame, Vec::new(), out);
        } else if !self.rejoined {
            self.opened = true;
            self.id = self.id.take().or(Some(response.get("id")).filter(|id| id.is_string()).map(|id| id.raw().into()));
            self.pass(frame, Vec::new(), out);
        }
        Ok(())
    }

    fn is_complete(&self) -> bool {
        self.round.closing.is_some()
    }

    fn has_shown(&self) -> bool {
        self.round.items.iter().any(|item| item.shown_as.is_some())
    }

    fn said(&mut self) -> Result<ModelReply, Failure> {
        let closing = self.round.closing.as_ref().ok_or(Failure::Cut)?;
        let mut said = said(self.round.output(), closing.json().get("response"));
        if let Some(id) = self.id.as_ref().filter(|_| self.diverged) {
            said.id = Some(Json::valid(id.as_bytes()).text().into());
        }
        Ok(ModelReply { withheld: self.round.withheld.clone(), ..said })
    }

    fn next_round(&mut self, _: &mut Vec<u8>) {
        self.earlier.extend(std::mem::take(&mut self.round).shown_output());
        (self.diverged, self.rejoined) = (true, self.opened);
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        self.release(out);
        let Some(frame) = self.round.closing.clone() else { return };
        let (response, mut splices) = (frame.json().get("response"), Vec::new());
        if self.diverged || self.round.output().into_iter().any(is_ours) {
            let output = array(self.earlier.iter().chain(&self.round.shown_output()));
            splices.push(Splice::set(response, "output", &output));
        }
        splices.extend(self.id.iter().filter(|_| self.diverged).map(|id| Splice::set(response, "id", id)));
        self.pass(&frame, splices, out);
    }
}

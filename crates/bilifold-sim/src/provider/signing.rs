//! Ids and signatures: put on each reply, and checked when they come back.
//!
//! A signature holds all that its check needs, so it stays valid at another provider.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::rules::{Verdict, refuse};
use crate::view::chain;
use crate::{Format, Kind, Part, Profile, Refusal, Role, View};

/// Ends the id of a Responses item that came straight after a reasoning item.
const AFTER_REASONING: &str = "_r";

struct Signature {
    /// The hash of all before the block, reasoning aside.
    prefix: u64,
    /// The `serial` of the reasoning before it, or 0.
    previous: u64,
    serial: u64,
}

impl Signature {
    /// Hexadecimal digits, which are also valid base64.
    fn write(&self, content: &str) -> String {
        let seal = xxh3_64_with_seed(content.as_bytes(), self.prefix ^ self.previous.rotate_left(1) ^ self.serial);
        format!("{:016x}{:016x}{:016x}{seal:016x}", self.prefix, self.previous, self.serial)
    }

    /// The signature, if we wrote it for this content.
    fn read(signature: &str, content: &str) -> Option<Self> {
        let word = |index: usize| u64::from_str_radix(signature.get(index * 16..index * 16 + 16)?, 16).ok();
        let read = Self { prefix: word(0)?, previous: word(1)?, serial: word(2)? };
        (read.write(content) == signature).then_some(read)
    }
}

/// What a signature covers of its own part. A Responses summary is only for show, and hosts may drop it.
fn signed_content(format: Format, part: &Part) -> &str {
    match format {
        Format::Anthropic => &part.text,
        Format::Gemini => &part.name,
        Format::Chat | Format::Responses => "",
    }
}

/// Where a walk through the prompt stands.
pub(super) struct Place {
    prefix: u64,
    previous: u64,
}

impl Place {
    fn pass(&mut self, role: Role, part: &Part) {
        if part.kind != Kind::Text || !part.text.is_empty() {
            self.prefix = chain(self.prefix, role, part);
        }
    }

    /// The oldest reasoning may have been removed, but there may be no gap.
    fn fits(&self, signature: &Signature) -> bool {
        signature.prefix == self.prefix && (self.previous == 0 || self.previous == signature.previous)
    }
}

/// Checks the reasoning in a request, and removes what the provider drops by itself. Gives the place at its end.
pub(super) fn verify(view: &mut View, profile: &Profile) -> Result<Place, Refusal> {
    let mut place = Place { prefix: 0, previous: 0 };
    if matches!(view.format, Format::Chat | Format::Gemini) {
        return Ok(place);
    }
    view.preamble().for_each(|part| place.pass(Role::System, part));
    let drops = view.format == Format::Responses
        || view.fields["thinking"]["block_binding"]["prefix_mismatch_behavior"] == "drop_block";
    let mut dropped = Vec::new();
    for (index, message) in view.messages.iter().enumerate() {
        for (block, part) in message.parts.iter().enumerate() {
            if part.kind != Kind::Thinking {
                place.pass(message.role, part);
                continue;
            }
            let invalid = || format!("messages.{index}.content.{block}: Invalid `signature` in `thinking` block");
            match Signature::read(&part.signature, signed_content(view.format, part)) {
                Some(signature) if !profile.binds_thinking || place.fits(&signature) => {
                    place.previous = signature.serial;
                }
                Some(_) if drops => dropped.push((index, block)),
                Some(_) => refuse(format!("{}. The block is bound to a different conversation.", invalid()))?,
                None if view.format == Format::Anthropic => refuse(invalid())?,
                None => unreadable_reasoning(view, part)?,
            }
        }
    }
    for (index, block) in dropped.into_iter().rev() {
        view.messages[index].parts.remove(block);
    }
    Ok(place)
}

fn unreadable_reasoning(view: &View, part: &Part) -> Verdict {
    if !part.signature.is_empty() {
        let message = format!("The encrypted content for item {} could not be verified.", part.item);
        return Err(Refusal::new(400, message).coded("invalid_encrypted_content"));
    }
    if !part.item.is_empty() && view.fields["store"] == false {
        return Err(Refusal::new(404, format!("Item with id '{}' not found.", part.item)));
    }
    Ok(())
}

/// Whether Gemini takes the signature on this call.
pub(super) fn is_valid_on_call(call: &Part) -> bool {
    // The documented placeholder, plain and in base64.
    ["skip_thought_signature_validator", "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="].contains(&&*call.signature)
        || Signature::read(&call.signature, signed_content(Format::Gemini, call)).is_some()
}

/// The id of the reasoning item that this Responses item cannot do without.
pub(super) fn required_reasoning(item: &str) -> Option<String> {
    let (_, serial) = item.strip_suffix(AFTER_REASONING)?.split_once('_')?;
    Some(format!("rs_{:016x}", u64::from_str_radix(serial, 16).ok()?.wrapping_sub(1)))
}

/// Whether this Responses item came straight after that reasoning item, in the same reply.
pub(super) fn follows(item: &str, reasoning: &str) -> bool {
    required_reasoning(item).is_some_and(|required| required == reasoning)
}

/// Gives the parts of a reply their ids and signatures. Each part uses up one number from `serial` on.
pub(super) fn sign(parts: &mut Vec<Part>, format: Format, profile: &Profile, mut place: Place, serial: u64) {
    if format == Format::Chat {
        if !profile.reasoning_content {
            parts.retain(|part| part.kind != Kind::Thinking);
        } else if !parts.iter().any(|part| part.kind == Kind::Thinking) {
            parts.insert(0, Part::thinking(""));
        }
    }
    let (mut after_reasoning, mut called) = (false, false);
    for (part, serial) in parts.iter_mut().zip(serial..) {
        if part.kind == Kind::Call && part.id.is_empty() && (format != Format::Gemini || profile.call_ids) {
            part.id = format!("{}_{serial:016x}", if format == Format::Anthropic { "toolu" } else { "call" });
        }
        let signed = match format {
            Format::Anthropic | Format::Responses => part.kind == Kind::Thinking,
            Format::Gemini => part.kind == Kind::Call && !std::mem::replace(&mut called, true),
            Format::Chat => false,
        };
        if signed {
            let signature = Signature { prefix: place.prefix, previous: place.previous, serial };
            part.signature = signature.write(signed_content(format, part));
            place.previous = serial;
        } else {
            place.pass(Role::Assistant, part);
        }
        if let Some(prefix) = item_prefix(part).filter(|_| format == Format::Responses) {
            let tie = if after_reasoning && part.kind != Kind::Thinking { AFTER_REASONING } else { "" };
            part.item = format!("{prefix}_{serial:016x}{tie}");
        }
        after_reasoning = part.kind == Kind::Thinking;
    }
}

/// How the id of a Responses item with this output must start.
pub(super) fn item_prefix(part: &Part) -> Option<&'static str> {
    match part.kind {
        Kind::Text => Some("msg"),
        Kind::Thinking => Some("rs"),
        Kind::Call => Some(if part.is_custom() { "ctc" } else { "fc" }),
        _ => None,
    }
}

//! The tokens of images and documents.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bilifold_core::json::Json;
use bilifold_core::message::{Kind, Media, Part};

/// An image's size is in this many of its first base64 characters, unless its metadata is unusually long.
const HEADER_CHARS: usize = 96 * 1024;
/// The smallest patch that a provider bills by, in pixels a side, and the most that it bills for an image.
const PATCH: usize = 28;
const MOST_TOKENS: u64 = 4784;
/// For an image of unknown size.
const USUAL_TOKENS: u64 = 1600;
/// Of base64 in a document, going by a PDF page of 60 kB and 2,000 tokens.
const CHARS_PER_TOKEN: u64 = 40;

/// The item `whole`, whose `data` is base64, a data URL or a link.
pub(crate) fn media(whole: Json, data: Json) -> Media {
    let bytes = data.bytes();
    let start = bytes.iter().take(200).position(|&byte| byte == b',').unwrap_or(0) + 1;
    let header = bytes.iter().skip(start).take_while(|&&byte| byte != b'"').filter(|&&byte| byte != b'\\');
    let header: Vec<_> = header.take(HEADER_CHARS).copied().collect();
    let size = STANDARD.decode(header).ok().and_then(|header| imagesize::blob_size(&header).ok());
    let tokens = match size {
        Some(size) => (size.width.div_ceil(PATCH).saturating_mul(size.height.div_ceil(PATCH)) as u64).min(MOST_TOKENS),
        None => (bytes.len() as u64 / CHARS_PER_TOKEN).max(USUAL_TOKENS),
    };
    Media { span: whole.span(), data: data.span(), tokens }
}

/// An attachment of the user's, as a part of its own.
pub(crate) fn attachment(whole: Json, data: Json) -> Part {
    Part::new(Kind::Text, whole, &[], vec![media(whole, data)])
}

//! Reading bodies into memory, within a limit.

use std::io::{self, Read};
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, header};
use bytes::Bytes;
use futures_util::StreamExt;
use parking_lot::Mutex;

/// The largest body that is read, after decoding.
pub const MAX_BODY_BYTES: usize = 512 << 20;
/// Smaller buffers come from the allocator as cheaply as from the pool.
const POOLED_FROM: usize = 128 << 10;
/// Enough for a request, its view and a nudge.
const POOLED: usize = 3;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unread {
    #[error("the body is larger than Bilifold's limit of {} MB", MAX_BODY_BYTES >> 20)]
    TooLarge,
    #[error("the body cannot be read: {0}")]
    Broken(String),
}

/// Keeps a few large buffers between requests. Fresh pages cost more than copying the body into them.
#[derive(Clone, Default)]
pub(crate) struct Buffers(Arc<Mutex<Spare>>);

#[derive(Default)]
struct Spare {
    /// Smallest first.
    buffers: Vec<Vec<u8>>,
    was_used: bool,
}

struct Lent(Vec<u8>, Buffers);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if self.0.capacity() >= POOLED_FROM {
            let mut spare = self.1.0.lock();
            spare.was_used = true;
            spare.buffers.push(std::mem::take(&mut self.0));
            spare.buffers.sort_by_key(Vec::capacity);
            let surplus = spare.buffers.len().saturating_sub(POOLED);
            spare.buffers.drain(..surplus);
        }
    }
}

impl Buffers {
    /// Reads a request's body.
    pub async fn read(&self, body: Body) -> Result<Bytes, Unread> {
        let size = usize::try_from(body.size_hint().lower())
            .ok()
            .filter(|&size| size <= MAX_BODY_BYTES)
            .ok_or(Unread::TooLarge)?;
        let mut lent = self.lend(size);
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = chunks.next().await {
            append(&mut lent.0, &chunk.map_err(|error| Unread::Broken(error.to_string()))?)?;
        }
        Ok(Bytes::from_owner(lent))
    }

    /// A body of about `size` bytes, as `write` makes it.
    pub fn fill(&self, size: u64, write: impl FnOnce(&mut Vec<u8>)) -> Bytes {
        let mut lent = self.lend(size as usize + POOLED_FROM / 16);
        write(&mut lent.0);
        Bytes::from_owner(lent)
    }

    /// A body without its content encoding.
    pub fn decode(&self, headers: &HeaderMap, body: &Bytes) -> Result<Bytes, Unread> {
        let broken = |error: io::Error| Unread::Broken(error.to_string());
        let decoder: Box<dyn Read> = match headers.get(header::CONTENT_ENCODING).map(|encoding| encoding.as_bytes()) {
            None | Some(b"identity") => return Ok(body.clone()),
            Some(b"zstd") => Box::new(zstd::Decoder::with_buffer(&body[..]).map_err(broken)?),
            Some(b"gzip") => Box::new(flate2::bufread::MultiGzDecoder::new(&body[..])),
            Some(b"deflate") => Box::new(flate2::bufread::ZlibDecoder::new(&body[..])),
            Some(_) => return Err(Unread::Broken("its encoding is unknown".into())),
        };
        let mut lent = self.lend(body.len() * 4);
        decoder.take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut lent.0).map_err(broken)?;
        if lent.0.len() > MAX_BODY_BYTES { Err(Unread::TooLarge) } else { Ok(Bytes::from_owner(lent)) }
    }

    /// Frees the buffers unless one was used since the last call.
    pub fn drop_idle(&self) {
        let mut spare = self.0.lock();
        if !std::mem::take(&mut spare.was_used) {
            spare.buffers.clear();
        }
    }

    /// Frees the buffers, when views are about to become much smaller.
    pub fn clear(&self) {
        self.0.lock().buffers.clear();
    }

    fn lend(&self, size: usize) -> Lent {
        let mut spare = self.0.lock();
        // One that a conversation has just outgrown is of no more use.
        spare.buffers.retain(|buffer| !(size - size / 8..size).contains(&buffer.capacity()));
        let fit = spare.buffers.iter().position(|buffer| size >= POOLED_FROM && buffer.capacity() >= size);
        // The next request will be a little longer. Pages that are never written cost nothing.
        let mut buffer = fit.map_or_else(|| Vec::with_capacity(size + size / 4), |index| spare.buffers.remove(index));
        buffer.clear();
        Lent(buffer, self.clone())
    }
}

/// Adds a chunk to a body that is being read.
pub(crate) fn append(body: &mut Vec<u8>, chunk: &[u8]) -> Result<(), Unread> {
    if body.len() + chunk.len() > MAX_BODY_BYTES {
        return Err(Unread::TooLarge);
    }
    body.extend_from_slice(chunk);
    Ok(())
}

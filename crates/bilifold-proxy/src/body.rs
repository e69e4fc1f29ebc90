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

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unread {
    #[error("the body is larger than Bilifold's limit of {} MB", MAX_BODY_BYTES >> 20)]
    TooLarge,
    #[error("the body cannot be read: {0}")]
    Broken(String),
}

/// Keeps one large buffer between requests. Fresh pages cost more than copying the body into them.
#[derive(Clone, Default)]
pub(crate) struct Buffers(Arc<Mutex<Spare>>);

#[derive(Default)]
struct Spare {
    buffer: Vec<u8>,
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
        let mut spare = self.1.0.lock();
        if self.0.capacity() > spare.buffer.capacity() {
            *spare = Spare { buffer: std::mem::take(&mut self.0), was_used: true };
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

    /// Frees the buffer unless it was used since the last call.
    pub fn drop_idle(&self) {
        let mut spare = self.0.lock();
        if !std::mem::take(&mut spare.was_used) {
            spare.buffer = Vec::new();
        }
    }

    fn lend(&self, size: usize) -> Lent {
        let mut buffer = if size < POOLED_FROM { Vec::new() } else { std::mem::take(&mut self.0.lock().buffer) };
        buffer.clear();
        if buffer.capacity() < size {
            // The next request will be a little longer. Pages that are never written cost nothing.
            buffer = Vec::with_capacity(size + size / 4);
        }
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

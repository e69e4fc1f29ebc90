//! All that one request brings to the core.

use crate::digest::Digest;
use crate::history::History;
use crate::models::Model;
use crate::settings::Settings;

/// What a request holds besides its history: the system prompt and the tools, ours included.
#[derive(Clone, Debug, Default)]
pub struct Head {
    /// All of it that a provider binds thinking to.
    pub digest: Digest,
    /// The estimate of its tokens.
    pub tokens: u64,
    /// Its size on the wire.
    pub bytes: u64,
    /// The values of its cache breakpoints, in order.
    pub marks: Vec<String>,
    /// Whether it declares tools that the host runs. Only then are ours added.
    pub has_tools: bool,
}

/// One request.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// The history that the host sent.
    pub history: History<'a>,
    /// The rest of the request.
    pub head: &'a Head,
    /// The model that it is for.
    pub model: &'a Model,
    /// The user's options.
    pub settings: &'a Settings,
}

impl Input<'_> {
    /// The most tokens that a view can hold, going by the window and by any limit on bytes.
    pub fn capacity(self) -> u64 {
        let by_bytes = self.model.learned.bytes.map(|bytes| bytes / crate::tokens::BYTES_PER_TOKEN);
        self.model.window.min(by_bytes.unwrap_or(u64::MAX))
    }

    /// The estimate of what comes before the first step, which no fold can reduce.
    pub fn fixed_tokens(self) -> u64 {
        self.head.tokens + self.history.preamble().map(|entry| entry.message.tokens()).sum::<u64>()
    }

    /// A budget of tokens, held to `1 / share` of a small window.
    pub fn budget(self, tokens: u64, share: u64) -> u64 {
        tokens.min(self.capacity() / share)
    }
}

//! Token counts: an estimate from bytes, corrected by what the provider reports.

use serde::{Deserialize, Serialize};

/// The estimate's bytes for one token.
pub const BYTES_PER_TOKEN: u64 = 4;

/// The estimate for plain text.
pub fn of_text(text: &str) -> u64 {
    (text.len() as u64).div_ceil(BYTES_PER_TOKEN)
}

/// The estimate for JSON as written. An escape counts as what it stands for.
pub fn of_json(raw: &[u8]) -> u64 {
    let escapes = memchr::memchr_iter(b'\\', raw).count();
    let wide = if escapes == 0 { 0 } else { memchr::memmem::find_iter(raw, b"\\u").count() };
    (raw.len().saturating_sub(escapes + 2 * wide) as u64).div_ceil(BYTES_PER_TOKEN)
}

/// A count for people: `850`, `2.1K`, `130K`, `1.2M`.
pub fn short(tokens: u64) -> String {
    match tokens {
        0..1000 => tokens.to_string(),
        1000..99_950 => format!("{:.1}K", tokens as f64 / 1e3),
        99_950..999_500 => format!("{:.0}K", tokens as f64 / 1e3),
        _ => format!("{:.1}M", tokens as f64 / 1e6),
    }
}

/// What a provider reports for one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Input that the cache had no part in.
    pub plain: u64,
    /// Input read from the cache.
    pub read: u64,
    /// Input written to the cache.
    pub written: u64,
    /// Output, thinking included.
    pub output: u64,
}

impl Usage {
    /// The size of the context.
    pub fn input(self) -> u64 {
        self.plain.saturating_add(self.read).saturating_add(self.written)
    }
}

/// The ratio of reported to estimated tokens, from a conversation's last call.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Meter {
    estimated: u64,
    reported: u64,
}

impl Default for Meter {
    fn default() -> Self {
        Self { estimated: 1, reported: 1 }
    }
}

impl Meter {
    /// Takes in a report. One that no tokenizer could explain is a gateway's placeholder, and is left out.
    pub fn correct(&mut self, estimated: u64, reported: u64) {
        if estimated > 0 && (estimated.div_ceil(3)..=estimated.saturating_mul(6)).contains(&reported) {
            *self = Self { estimated, reported };
        }
    }

    /// The provider's likely count for an estimate.
    pub fn real(self, estimate: u64) -> u64 {
        scale(estimate, self.reported, self.estimated)
    }

    /// The estimate that a count of the provider's comes to.
    pub fn estimate(self, real: u64) -> u64 {
        scale(real, self.estimated, self.reported)
    }
}

fn scale(count: u64, times: u64, over: u64) -> u64 {
    (u128::from(count) * u128::from(times) / u128::from(over.max(1))).try_into().unwrap_or(u64::MAX)
}

//! The prompt cache, and what a request costs under it.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::view::chain;
use crate::{Format, Kind, Profile, Ttl, Usage, View};

/// How many positions Anthropic tries, from each mark backwards.
const LOOK_BACK: usize = 20;
/// The price of a token written under a one-hour mark.
const LONG_WRITE: f64 = 2.0;

/// The prompt up to the end of one part.
struct Prefix {
    hash: u64,
    tokens: u64,
    /// A run of calls, or of results, is one position.
    position: usize,
    mark: Option<Ttl>,
}

/// The prefixes that are cached. Its clock ticks once for each request.
#[derive(Default)]
pub(super) struct Cache {
    /// For each prefix, the last tick at which it is alive.
    entries: HashMap<u64, u64>,
    now: u64,
}

impl Cache {
    pub fn clear(&mut self) {
        self.entries.clear();
    }

    /// Reads and writes the cache for one request. Gives its input usage, and the cost of that in plain tokens.
    pub fn bill(&mut self, view: &View, profile: &Profile) -> (Usage, f64) {
        self.now += 1;
        if self.now.is_multiple_of(64) {
            self.entries.retain(|_, alive_until| *alive_until >= self.now);
        }
        let mut prefixes = prefixes(view);
        let total = prefixes.last().map_or(0, |prefix| prefix.tokens);
        prefixes.retain(|prefix| prefix.tokens >= profile.cache_minimum);
        let (read, written, long) = match view.format {
            Format::Anthropic => self.use_marks(&prefixes, profile.cache_life),
            _ => {
                let read = self.use_every_prefix(&prefixes, profile.cache_life);
                let charges_writes = profile.prices.write > 1.0 && !prefixes.is_empty();
                (read, if charges_writes { total - read } else { 0 }, 0)
            }
        };
        let usage = Usage { read, written, plain: total - read - written, output: 0 };
        let writes = long as f64 * LONG_WRITE + (written - long) as f64 * profile.prices.write;
        (usage, read as f64 * profile.prices.read + writes + usage.plain as f64)
    }

    /// Gives the tokens read, written, and written under a one-hour mark.
    fn use_marks(&mut self, prefixes: &[Prefix], life: u64) -> (u64, u64, u64) {
        let marks = || prefixes.iter().enumerate().filter_map(|(index, prefix)| Some((index, prefix, prefix.mark?)));
        let hit = marks().rev().find_map(|(index, mark, _)| {
            let near = prefixes[..=index].iter().rev().take_while(|prefix| mark.position - prefix.position < LOOK_BACK);
            near.into_iter().find(|prefix| self.holds(prefix))
        });
        let read = hit.map_or(0, |prefix| prefix.tokens);
        hit.into_iter().for_each(|prefix| self.keep(prefix, life));
        let (mut written, mut long) = (0, 0);
        for (_, prefix, ttl) in marks() {
            written = prefix.tokens.saturating_sub(read);
            if ttl == Ttl::Long {
                long = written;
            }
            self.keep(prefix, if ttl == Ttl::Long { life.saturating_mul(12) } else { life });
        }
        (read, written, long)
    }

    /// Gives the tokens read.
    fn use_every_prefix(&mut self, prefixes: &[Prefix], life: u64) -> u64 {
        let read = prefixes.iter().rev().find(|prefix| self.holds(prefix)).map_or(0, |prefix| prefix.tokens);
        prefixes.iter().for_each(|prefix| self.keep(prefix, life));
        read
    }

    fn holds(&self, prefix: &Prefix) -> bool {
        self.entries.get(&prefix.hash).is_some_and(|alive_until| *alive_until >= self.now)
    }

    fn keep(&mut self, prefix: &Prefix, life: u64) {
        let alive_until = self.entries.entry(prefix.hash).or_default();
        *alive_until = self.now.saturating_add(life).max(*alive_until);
    }
}

fn prefixes(view: &View) -> Vec<Prefix> {
    let preamble = view.preamble().count();
    let (mut hash, mut tokens, mut position) = (xxh3_64_with_seed(view.model.as_bytes(), 0), 0, 0);
    let mut previous = Kind::Other;
    let mut prefixes = Vec::new();
    for (index, (role, part)) in view.prompt().enumerate() {
        if index == preamble && view.format == Format::Anthropic {
            // A change to any of these spoils the messages, but not the tools or the system prompt.
            let (thinking, effort) = (&view.fields["thinking"], &view.fields["output_config"]["effort"]);
            let settings = format!("{:?}{}{}{effort}", view.tool_choice, thinking["type"], thinking["budget_tokens"]);
            hash = xxh3_64_with_seed(settings.as_bytes(), hash);
        }
        hash = chain(hash, role, part);
        tokens += part.tokens();
        position += usize::from(part.kind != previous || !matches!(part.kind, Kind::Call | Kind::Result));
        previous = part.kind;
        prefixes.push(Prefix { hash, tokens, position, mark: part.cache });
    }
    prefixes
}

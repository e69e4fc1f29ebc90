//! What a user is told after a turn, through the host's own notices.

use anyhow::Result;
use bilifold_core::cost::{CacheBreak, Call, Purpose};
use bilifold_core::tokens::short;
use bilifold_store::Home;
use serde::Serialize;

use super::Status;
use crate::memory::Memory;

const NOT_STORED: &str =
    "the newest messages are not in the store, and are kept only in memory. `bilifold doctor` says how to mend it";

/// What a plugin or a hook shows after a turn.
#[derive(Default, Serialize)]
pub struct News {
    /// For a status bar.
    pub line: Option<String>,
    /// What happened in the turn.
    pub notices: Vec<String>,
    /// What has made things worse. Each is to be shown once.
    pub warnings: Vec<String>,
}

impl News {
    /// The news of a conversation that has sent a request through the proxy at `since` or later.
    pub fn of(home: &Home, session: &str, since: i64) -> Self {
        let read = || -> Result<Option<Self>> {
            let memory = Memory::open(home)?;
            let Some(named) = memory.exactly(session).filter(|named| named.updated >= since) else { return Ok(None) };
            let calls = memory.store.calls(named.id, 0)?;
            let status = Status::new(named, &memory.load(named)?, &calls, &memory.store.waiting_orders(named.id)?);
            let notices = fold_notice(&calls, since).into_iter().collect();
            Ok(Some(Self { line: Some(status.line()), notices, warnings: status.setbacks() }))
        };
        read().ok().flatten().unwrap_or(Self { warnings: vec![NOT_STORED.into()], ..Self::default() })
    }
}

/// A host that sees its cache miss blames the provider, so the notice owns up to it.
fn fold_notice(calls: &[(i64, Call)], since: i64) -> Option<String> {
    let sent: Vec<_> = calls.iter().filter(|(_, call)| call.purpose != Purpose::Nudge).collect();
    let is_fold = |pair: &&[&(i64, Call)]| pair[1].0 >= since && pair[1].1.cache_break == Some(CacheBreak::Fold);
    let folds: Vec<_> = sent.windows(2).filter(is_fold).collect();
    let [before, after] = [0, 1].map(|index| folds.last().map(|pair| short(pair[index].1.view_tokens)));
    let times = if folds.len() > 1 { format!(" {} times, last", folds.len()) } else { String::new() };
    Some(format!(
        "folded old context{times} from {} to {} tokens. That rewrites the cache once; the originals stay searchable",
        before?, after?
    ))
}

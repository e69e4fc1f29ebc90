//! Snapshots that nobody asked for by hand: at a threshold compaction, and when the host compacts.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use bilifold_proxy::OnCompaction;
use bilifold_store::{Home, Listed};

use super::{Saved, Snapshot, Warn, open_memory};

/// Who asks for an automatic snapshot.
pub enum Caller<'a> {
    /// The opencode plugin, with its project.
    Opencode(&'a Path),
    /// Claude Code's hook.
    Claude,
    /// Our proxy. The store knows the host.
    Proxy,
}

/// Saves a snapshot if the conversation is long. Only opencode set-ups expect to find it in the project.
pub fn save(home: &Home, session: &str, caller: Caller, warn: Warn) -> Result<Option<Saved>> {
    let memory = open_memory(home, warn);
    let named = memory.as_ref().and_then(|memory| memory.exactly(session));
    let host = named.and_then(|named| named.about.host.as_deref());
    let (project, in_project) = match caller {
        Caller::Opencode(project) => (Some(project), host.is_none_or(|host| host == "opencode")),
        Caller::Claude => (None, false),
        Caller::Proxy => (named.and_then(Listed::directory), host == Some("opencode")),
    };
    let snapshot = Snapshot::gather(session, project, memory.as_ref(), warn)?;
    match project.filter(|project| in_project && project.is_dir()) {
        _ if !snapshot.is_long() => Ok(None),
        Some(project) => snapshot.save_in_project(project, home, warn).map(Some),
        None => snapshot.save_in_data_folder(home).map(Some),
    }
}

/// What a proxy calls, off the request's path, after it has folded at the threshold.
pub fn on_compaction(home: &Home) -> OnCompaction {
    let home = home.clone();
    Arc::new(move |session| match save(&home, session, Caller::Proxy, &|warning| tracing::warn!("{warning}")) {
        Ok(Some(saved)) => tracing::info!("saved a snapshot to {}", saved.path),
        Ok(None) => {}
        Err(error) => tracing::warn!("no snapshot was saved: {error:#}"),
    })
}

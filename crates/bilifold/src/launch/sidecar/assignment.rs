//! What a sidecar and its starter tell each other.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bilifold_proxy::{Network, Routes};
use serde::{Deserialize, Serialize};

use super::pins::Pins;
use crate::launch::{network, user};

/// Tells the sidecar of a plugin which conversation a new one starts from.
pub const FROM: &str = "BILIFOLD_FROM";
/// Tells the sidecar of a plugin where to leave its receipt.
pub const RECEIPT: &str = "BILIFOLD_RECEIPT";
/// Holds the assignment. It can have passwords in it, and the environment is neither on disk nor shown to other users.
pub(super) const ASSIGNMENT: &str = "BILIFOLD_ASSIGNMENT";

/// After this many crashes within [`CRASH_SECONDS`], a request is the likely cause, and would crash the next sidecar too.
const CRASH_LIMIT: usize = 5;
const CRASH_SECONDS: i64 = 60;

/// What a sidecar is to do.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Assignment {
    pub routes: Routes,
    pub network: Network,
    /// Variables to set or unset in the sidecar's process, where AWS's crates read them. A successor inherits them.
    #[serde(skip)]
    pub environment: Vec<(String, Option<String>)>,
    /// Whether the host gets the proxy's URL on its command line, where other users can read it.
    pub url_is_public: bool,
    /// For a host whose own compaction stays on: a window small enough that we fold first.
    pub window_ceiling: Option<u64>,
    pub pins: Pins,
    /// A temporary folder to delete when the host has ended.
    pub scratch: Option<PathBuf>,
    pub directory: Option<PathBuf>,
    /// The stored conversation that a new one starts from.
    pub from: Option<String>,
    /// The run's [receipt](crate::receipt).
    pub receipt: Option<PathBuf>,
    /// Set for a sidecar that takes over from one that crashed.
    pub(in crate::launch) succession: Option<Succession>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::launch) struct Succession {
    pub host_pid: u32,
    /// When the sidecars before this one were found dead, in Unix seconds, newest first.
    pub crashes: Vec<i64>,
}

/// A sidecar's first and only line of output. `proxy.js` knows it by its first field.
#[derive(Serialize, Deserialize)]
pub struct Greeting {
    /// With it, a plugin's request can name its upstream.
    pub key: Option<String>,
    pub url: String,
    /// Faults that the user should see, though the proxy works.
    pub problems: Vec<String>,
}

impl Assignment {
    /// The assignment of this process. A plugin gives none, and gets a key to name each request's upstream.
    pub(super) fn of_this_process() -> Result<(Self, Option<String>)> {
        if let Some(text) = user::variable(ASSIGNMENT) {
            return Ok((serde_json::from_str(&text).context("the assignment is of another version")?, None));
        }
        let (routes, key) = Routes::keyed()?;
        let assignment = Self {
            routes,
            network: network::usual(),
            directory: env::current_dir().ok(),
            from: user::variable(FROM),
            receipt: env::var_os(RECEIPT).map(Into::into),
            ..Self::default()
        };
        Ok((assignment, Some(key)))
    }
}

impl Succession {
    #[cfg(unix)]
    pub fn note_crash(&mut self) {
        self.crashes.insert(0, jiff::Timestamp::now().as_second());
        self.crashes.truncate(CRASH_LIMIT);
    }

    pub fn crashes_often(&self) -> bool {
        self.crashes
            .get(CRASH_LIMIT - 1)
            .is_some_and(|oldest| jiff::Timestamp::now().as_second() - oldest < CRASH_SECONDS)
    }
}

//! The settings of a running process.

use std::sync::Arc;

use bilifold_core::settings::Settings;

/// Where a process gets its settings.
#[derive(Debug)]
pub struct Config {
    settings: Arc<Settings>,
}

impl Config {
    /// Settings that never change.
    pub fn fixed(settings: Settings) -> Self {
        Self { settings: Arc::new(settings) }
    }

    /// The settings in force now.
    pub fn current(&self) -> Arc<Settings> {
        self.settings.clone()
    }
}

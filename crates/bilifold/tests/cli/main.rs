//! The commands, run as a user runs them.

mod config;
#[cfg(unix)]
mod launch;
mod live;
mod mcp;
mod memory;
mod sandbox;
mod snapshot;

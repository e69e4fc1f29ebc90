//! The commands, run as a user runs them.

mod config;
#[cfg(unix)]
mod doctor;
#[cfg(unix)]
mod launch;
mod live;
mod mcp;
mod memory;
mod replay;
mod sandbox;
mod serve;
mod snapshot;
mod status;

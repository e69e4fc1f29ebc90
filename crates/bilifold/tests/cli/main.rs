//! The commands, run as a user runs them.

mod config;
mod live;
mod mcp;
mod memory;
mod sandbox;
mod snapshot;

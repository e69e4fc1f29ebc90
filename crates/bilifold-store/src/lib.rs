//! What Bilifold keeps: conversations, their search index and settings. All SQL is in this crate.
//!
//! A [`Store`] keeps and finds rows; [`Sqlite`] is the one on a user's disk, and [`Postgres`] a team's.
//! A [`Session`] is a conversation together
//! with its place in a store. For each request the proxy finds one, and calls [`Session::refresh`],
//! [`Session::attach`] and [`Session::save`]. An import does the same for a history that it has read from a file.
//!
//! Commands start from a store's `list`, search and restore through its `archive`, and reach a running proxy by
//! [`Store::order`].

mod archive;
mod catalog;
mod cluster;
pub mod config;
mod envelope;
mod error;
mod home;
mod indexing;
pub mod opencode;
mod packing;
mod postgres;
mod restored;
mod session;
mod sqlite;
mod store;

use std::sync::Arc;

pub use catalog::{About, ConversationId, Listed, Tenant};
pub use cluster::{Cluster, Lease, LeaseRequest, Update};
pub use config::Config;
pub use envelope::Envelope;
pub use error::{Error, Result};
pub use home::Home;
pub use packing::Packed;
pub use postgres::{Postgres, TenantUse};
pub use restored::Restored;
pub use session::{Handover, Session, Source, opening_of};
pub use sqlite::Sqlite;
pub use store::{Among, Changes, Continuation, Lookup, NewStep, News, Posting, Store, Stored, Version};

/// The store in a user's folders. Its files are made on first use.
pub fn open(home: &Home) -> Arc<dyn Store> {
    Arc::new(Sqlite::new(home))
}

//! What Bilifold keeps on disk: conversations, their search index and settings. All SQL is in this crate.
//!
//! For each request the proxy finds a [`Session`], calls [`Store::refresh`] and [`Store::attach`], and then
//! [`Store::save`]. An import does the same with [`Store::save_with`], for a history that it has read from a file.
//!
//! Commands start from [`Store::list`] and [`Store::load`]. They search and restore with a `Recall` over
//! [`Store::archive`], read the ledger with [`Store::calls`], and reach a running proxy by [`Store::order`].

mod blocks;
mod calls;
mod catalog;
pub mod config;
mod continuations;
mod database;
mod forget;
mod health;
mod home;
mod index;
mod learned;
mod restored;
mod session;
mod steps;
mod store;

pub use catalog::{About, Listed};
pub use config::Config;
pub use database::{Error, Result};
pub use home::Home;
pub use restored::Restored;
pub use session::{Session, likely_heads, opening_of};
pub use store::Store;

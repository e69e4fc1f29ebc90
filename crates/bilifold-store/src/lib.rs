//! What Bilifold keeps on disk: conversations, their search index and settings.

pub mod config;
mod home;

pub use config::Config;
pub use home::Home;

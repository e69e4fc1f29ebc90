//! The HTTP proxy of Bilifold: tool loop, background summaries and recovery.

mod guard;
mod route;
mod server;
mod upstream;

pub use route::{Routes, Url};
pub use server::{Options, Proxy};

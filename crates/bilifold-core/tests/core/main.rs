//! The core, through its public interface.

mod arguments;
mod brief;
mod json;
mod models;
mod past;
mod search;
mod text;

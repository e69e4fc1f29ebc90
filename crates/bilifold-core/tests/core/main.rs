//! The core, through its public interface.

mod arguments;
mod brief;
mod hint;
mod json;
mod models;
mod past;
mod policy;
mod record;
mod search;
mod text;
mod working_set;

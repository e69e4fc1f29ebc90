//! Hosts' habits: their headers, tools and wordings. No other part of the engine names a host.
//!
//! Each host has a file that fills in a `Host`. The other files answer questions about all hosts at once.

mod aider;
pub(crate) mod calls;
mod claude;
mod cline;
mod codex;
mod gemini;
mod host;
mod known;
mod limits;
mod opencode;
mod pi;
mod requests;
mod speech;
mod streams;

pub use calls::{OLD_TEXT, PATCH_START};
pub use host::{Headers, Notice, Reported, Tool};
pub use limits::{Belief, belief};
pub use requests::{Names, directory_in, is_unread_prompt, marks_side_request, opens_side_request};
pub(crate) use requests::{asks_for_recap, is_renewed_opening, starts_compaction};
pub(crate) use speech::{
    Section, Splitter, approves_plan, ends_with_reminder, is_interjection, is_known_reminder, split_result,
    split_system_entry, without_afterword,
};
pub use speech::{typed, words_of_user};
pub use streams::{drops_unfinished_items, ignores_comments};

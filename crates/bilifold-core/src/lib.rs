//! Steps, blocks, views and the fold policy of Bilifold. Nothing here touches a file, a socket or a clock.
//!
//! One request passes through it in this order:
//!
//! 1. [`history::Layout`] splits the host's history into [`message`]s and [`step`]s.
//! 2. A [`conversation::Conversation`] matches the steps to its [`path`] in the history tree.
//! 3. [`fold`] turns the summaries that have arrived into [`block`]s, and [`fit`] sees that the result fits.
//! 4. [`view::View`] is what the provider gets.
//! 5. [`tools::Desk`] answers the model's calls of our tools, in hidden [`rounds`], through [`search`] and [`recall`].
//! 6. The [`ledger`] notes the usage, and the [`policy`] decides whether to send a [`nudge`].

pub mod activity;
pub mod block;
pub mod brief;
pub mod compaction;
pub mod conversation;
pub mod digest;
mod excerpts;
pub mod fit;
pub mod fold;
pub mod hint;
pub mod history;
pub mod ids;
pub mod input;
pub mod json;
pub mod ledger;
mod marking;
pub mod message;
pub mod models;
pub mod nudge;
pub mod orders;
pub mod original;
pub mod parallel;
pub mod path;
pub mod policy;
pub mod recall;
pub mod record;
pub mod rounds;
pub mod search;
pub mod settings;
mod shell;
pub mod splice;
mod standing;
pub mod step;
pub mod terms;
pub mod text;
pub mod todo;
pub mod tokens;
pub mod tools;
pub mod tuning;
pub mod view;
mod working_set;

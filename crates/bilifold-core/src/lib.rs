//! Steps, blocks, views and the fold policy of Bilifold.

pub mod settings;
pub mod tuning;

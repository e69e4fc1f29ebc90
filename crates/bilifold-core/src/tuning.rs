//! The fold policy's own numbers, which `core_overrides` can replace.

use serde::{Deserialize, Serialize};

/// The policy's numbers. Sizes are in tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tuning {
    /// A range smaller than this is not worth a nudge.
    pub min_fold_tokens: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { min_fold_tokens: 12_000 }
    }
}

//! What a ChatGPT login's token says of its workspace.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

/// The header that only the requests of such a login have.
pub(super) const ACCOUNT: &str = "chatgpt-account-id";

/// Whether the workspace's requests must stay in a region, or go to a government's backend.
pub(super) fn is_bound(token: &str) -> bool {
    let payload = token.split('.').nth(1).and_then(|payload| BASE64_URL_SAFE_NO_PAD.decode(payload).ok());
    let payload: Value = serde_json::from_slice(&payload.unwrap_or_default()).unwrap_or_default();
    let claims = &payload["https://api.openai.com/auth"];
    let regions = ["chatgpt_compute_residency", "chatgpt_data_residency"].map(|name| claims[name].as_str());
    claims["chatgpt_account_is_fedramp"] == true || regions.iter().flatten().any(|region| *region != "no_constraint")
}

//! How hosts differ in reading a streamed reply.

use super::{codex, pi};

/// Whether the host of this name counts a stream as idle while it brings only comments.
pub fn ignores_comments(host: &str) -> bool {
    host == codex::HOST.name
}

/// Whether the host of this name keeps an item of a reply only once it is finished, and does not mind one that never is.
pub fn drops_unfinished_items(host: &str) -> bool {
    [codex::HOST.name, pi::HOST.name].contains(&host)
}

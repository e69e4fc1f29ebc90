//! Histories for clients that send only new messages and the id of the reply that those follow.

use bilifold_core::digest::Digest;
use rusqlite::{OptionalExtension, params};

use crate::database::{Result, blob, pack_json, unpack_json};
use crate::{Store, steps};

impl Store {
    /// Notes that the reply `id` followed the node `after`, with the messages that come before and after the steps.
    pub fn save_continuation(&self, id: &str, after: Digest, preamble: &[&str], reply: &[&str]) -> Result<()> {
        let body = pack_json(&(preamble, reply))?;
        let sql = "INSERT OR REPLACE INTO continuations SELECT ?, row, ? FROM steps WHERE id = ?";
        self.database().write(|db| Ok(db.execute(sql, params![id, body, blob(after)]).map(drop)?))
    }

    /// The whole history up to and including a reply, if that reply came through Bilifold.
    pub fn history_through(&self, id: &str) -> Result<Option<Vec<Vec<u8>>>> {
        self.database().read(|db| {
            let row = db.query_row("SELECT after, body FROM continuations WHERE id = ?", [id], |row| {
                Ok((row.get(0)?, row.get::<_, Vec<u8>>(1)?))
            });
            let Some((after, body)) = row.optional()? else { return Ok(None) };
            let (preamble, reply): (Vec<String>, Vec<String>) = unpack_json(&body)?;
            let mut history: Vec<_> = preamble.into_iter().map(String::into_bytes).collect();
            for step in steps::path_to(db, after)?.iter().filter_map(|node| node.row) {
                history.extend(steps::messages(db, step)?.into_iter().map(|message| message.bytes));
            }
            history.extend(reply.into_iter().map(String::into_bytes));
            Ok(Some(history))
        })
    }
}

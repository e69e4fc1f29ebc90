//! What refusals have taught us about models.

use bilifold_core::digest::Digest;
use bilifold_core::models::Learned;
use rusqlite::{OptionalExtension, params};

use crate::Store;
use crate::database::{Result, blob};

impl Store {
    /// What was last learned of a model at an upstream, and when, in Unix milliseconds.
    pub fn learned(&self, upstream: Digest, model: &str) -> Result<Option<(i64, Learned)>> {
        self.database().with(|db| {
            let mut query = db.prepare_cached("SELECT at, body FROM models WHERE upstream = ? AND model = ?")?;
            let row = query
                .query_row(params![blob(upstream), model], |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))
                .optional()?;
            row.map(|(at, body)| Ok((at, serde_json::from_str(&body)?))).transpose()
        })
    }

    /// Keeps what has been learned of a model at an upstream.
    pub fn learn(&self, upstream: Digest, model: &str, at: i64, learned: &Learned) -> Result<()> {
        let body = serde_json::to_string(learned)?;
        let sql = "INSERT OR REPLACE INTO models VALUES (?, ?, ?, ?)";
        self.database().write(|db| Ok(db.execute(sql, params![blob(upstream), model, at, body]).map(drop)?))
    }
}

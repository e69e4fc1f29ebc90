//! Reads opencode's own database, in which it keeps all its conversations. Nothing is written to it.

use std::path::Path;

use rusqlite::{Connection, OpenFlags};

/// Why the database cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot be read as opencode's database: {0}")]
pub struct Unreadable(rusqlite::Error);

/// One of its conversations.
pub struct Listed {
    /// opencode's id for it.
    pub id: String,
    /// The size of its messages.
    pub bytes: u64,
    /// When it last changed, in Unix milliseconds.
    pub updated: i64,
}

/// Its conversations, oldest first.
pub fn list(database: &Path) -> Result<Vec<Listed>, Unreadable> {
    let sql = "SELECT id, time_updated,
            (SELECT total(octet_length(data)) FROM message WHERE session_id = session.id)
            + (SELECT total(octet_length(data)) FROM part WHERE session_id = session.id)
        FROM session ORDER BY time_created, id";
    read(database, |db| {
        let mut query = db.prepare(sql)?;
        query
            .query_map([], |row| {
                Ok(Listed { id: row.get(0)?, updated: row.get(1)?, bytes: row.get::<_, f64>(2)? as u64 })
            })?
            .collect()
    })
}

/// A conversation, in the form that `opencode export` prints. A row that is not JSON becomes `null`.
pub fn export(database: &Path, id: &str) -> Result<String, Unreadable> {
    let sql = "SELECT json_object(
            'info', json_object('id', id, 'directory', directory, 'parentID', parent_id, 'revert', json(revert)),
            'messages', json((
                SELECT json_group_array(json_object(
                    'info', json(iif(json_valid(data), json_set(data, '$.id', id), NULL)),
                    'parts', json((
                        SELECT json_group_array(json(iif(json_valid(data), data, NULL)) ORDER BY id)
                        FROM part WHERE message_id = message.id
                    ))
                ) ORDER BY time_created, id)
                FROM message WHERE session_id = session.id
            ))
        ) FROM session WHERE id = ?";
    read(database, |db| db.query_row(sql, [id], |row| row.get(0)))
}

fn read<T>(database: &Path, job: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Unreadable> {
    Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY).and_then(|db| job(&db)).map_err(Unreadable)
}

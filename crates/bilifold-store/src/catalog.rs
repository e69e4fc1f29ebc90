//! The list of conversations, and the orders that commands leave for them.

use bilifold_core::orders::Order;
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::Serialize;

use crate::Store;
use crate::database::{Error, Result, count};

const COLUMNS: &str = "row, session, agent, named, parent, host, directory, title, steps, created, updated";

/// What a conversation is called and where it belongs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct About {
    /// The host's id for it, or one of our making.
    pub session: String,
    /// The host's id for a sub-agent that shares its parent's `session`. Else empty.
    pub agent: String,
    /// Whether `session` comes from the host.
    pub named: bool,
    /// For a sub-agent, the `session` of its parent.
    pub parent: Option<String>,
    /// The host's name.
    pub host: Option<String>,
    /// The project's directory.
    pub directory: Option<String>,
    /// The start of the opening request.
    pub title: String,
}

/// One conversation in a list.
#[derive(Clone, Debug, Serialize)]
pub struct Listed {
    /// Its row, which [`Store::load`] takes.
    pub row: i64,
    /// Its names.
    #[serde(flatten)]
    pub about: About,
    /// How many steps its path has.
    pub steps: u64,
    /// When it was first saved, in Unix milliseconds.
    pub created: i64,
    /// When it was last saved.
    pub updated: i64,
}

fn listed(row: &Row) -> rusqlite::Result<Listed> {
    let about = About {
        session: row.get(1)?,
        agent: row.get(2)?,
        named: row.get(3)?,
        parent: row.get(4)?,
        host: row.get(5)?,
        directory: row.get(6)?,
        title: row.get(7)?,
    };
    Ok(Listed { row: row.get(0)?, about, steps: count(row, 8)?, created: row.get(9)?, updated: row.get(10)? })
}

pub(crate) fn one(db: &Connection, row: i64) -> Result<Option<Listed>> {
    Ok(db
        .prepare_cached(&format!("SELECT {COLUMNS} FROM conversations WHERE row = ?"))?
        .query_row([row], listed)
        .optional()?)
}

/// The orders for a conversation after the one numbered `after`, with their numbers.
pub(crate) fn orders(db: &Connection, conversation: i64, after: i64) -> Result<Vec<(i64, Order)>> {
    let mut query =
        db.prepare_cached("SELECT row, body FROM orders WHERE conversation = ? AND row > ? ORDER BY row")?;
    let rows = query.query_map([conversation, after], |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))?;
    rows.map(|row| row.map_err(Into::into).and_then(|(number, body)| Ok((number, serde_json::from_str(&body)?))))
        .collect()
}

impl Store {
    /// Every conversation, newest first. Sub-agents are conversations of their own.
    pub fn list(&self) -> Result<Vec<Listed>> {
        let sql = format!("SELECT {COLUMNS} FROM conversations ORDER BY updated DESC, row DESC");
        self.database().with(|db| Ok(db.prepare_cached(&sql)?.query_map([], listed)?.collect::<Result<_, _>>()?))
    }

    /// The conversation with a session id, or with the only id that starts so. Of several under one id, the main one.
    pub fn resolve(&self, session: &str) -> Result<Listed> {
        let mut found = self.list()?;
        let is_exact = found.iter().any(|listed| listed.about.session == session);
        found.retain(|listed| {
            if is_exact {
                listed.about.session == session
            } else {
                !session.is_empty() && listed.about.session.starts_with(session)
            }
        });
        if found.iter().any(|listed| listed.about.session != found[0].about.session) {
            return Err(Error::AmbiguousSession(session.into()));
        }
        found
            .into_iter()
            .min_by_key(|listed| !listed.about.agent.is_empty())
            .ok_or_else(|| Error::NoSuchSession(session.into()))
    }

    /// Leaves an order, which the conversation's next request obeys.
    pub fn order(&self, conversation: i64, order: &Order) -> Result<()> {
        let body = serde_json::to_string(order)?;
        self.database().write(|db| {
            Ok(db.execute("INSERT INTO orders VALUES (NULL, ?, ?)", params![conversation, body]).map(drop)?)
        })
    }

    /// The orders that a conversation has yet to obey, oldest first.
    pub fn waiting_orders(&self, conversation: i64) -> Result<Vec<Order>> {
        self.database().with(|db| Ok(orders(db, conversation, 0)?.into_iter().map(|(_, order)| order).collect()))
    }
}

//! The list of conversations, and the orders that commands leave for them.

use std::collections::HashSet;
use std::path::Path;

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
    /// What the user calls it: the session's id for the newest main conversation under it, and else [`Self::numbered`].
    pub name: String,
    /// What its host calls it, and where it belongs.
    #[serde(flatten)]
    pub about: About,
    /// How many steps its path has.
    pub steps: u64,
    /// When it was first saved, in Unix milliseconds.
    pub created: i64,
    /// When it was last saved.
    pub updated: i64,
}

impl Listed {
    /// `ID@NUMBER`, which names it among the conversations that share a session's id.
    pub fn numbered(&self) -> String {
        format!("{}@{}", self.about.session, self.row)
    }

    /// The conversation that goes by `name`, or the one main conversation whose id starts so.
    pub fn choose<'a>(list: &'a [Self], name: &str) -> Result<&'a Self> {
        // A numbered name must not stop working when its conversation becomes the newest under the id.
        let exact = list.iter().find(|listed| listed.name == name || listed.numbered() == name);
        let is_main = |listed: &&Self| listed.name == listed.about.session;
        let mut similar =
            list.iter().filter(is_main).filter(|listed| !name.is_empty() && listed.name.starts_with(name));
        match (exact, similar.next(), similar.next()) {
            (Some(listed), ..) | (None, Some(listed), None) => Ok(listed),
            (None, None, _) => Err(Error::NoSuchSession(name.into())),
            _ => Err(Error::AmbiguousSession(name.into())),
        }
    }

    /// The project's directory.
    pub fn directory(&self) -> Option<&Path> {
        self.about.directory.as_deref().map(Path::new)
    }

    /// Whether it has a parent, or shares its id with a main conversation.
    pub fn is_sub_agent(&self) -> bool {
        self.about.parent.is_some() || self.name != self.about.session
    }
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
    Ok(Listed {
        row: row.get(0)?,
        name: about.session.clone(),
        about,
        steps: count(row, 8)?,
        created: row.get(9)?,
        updated: row.get(10)?,
    })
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
    /// Every conversation, newest first. Sub-agents are conversations of their own. Where there is no store, none is made.
    pub fn list(&self) -> Result<Vec<Listed>> {
        if !self.path().try_exists()? {
            return Ok(Vec::new());
        }
        let sql = format!("SELECT {COLUMNS} FROM conversations ORDER BY updated DESC, row DESC");
        let mut list: Vec<_> = self
            .database()
            .with(|db| Ok(db.prepare_cached(&sql)?.query_map([], listed)?.collect::<Result<_, _>>()?))?;
        let mut taken = HashSet::new();
        for listed in &mut list {
            if !listed.about.agent.is_empty() || !taken.insert(listed.about.session.clone()) {
                listed.name = listed.numbered();
            }
        }
        Ok(list)
    }

    /// The conversation that [`Listed::choose`] picks among them all.
    pub fn resolve(&self, name: &str) -> Result<Listed> {
        Listed::choose(&self.list()?, name).cloned()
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

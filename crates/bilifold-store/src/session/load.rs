//! Finding a conversation in the store, loading it, and taking up what other processes have done to it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bilifold_core::conversation::Conversation;
use bilifold_core::digest::Digest;
use bilifold_core::history::History;
use bilifold_core::orders::Order;
use bilifold_core::rounds::Reply;
use rusqlite::{Connection, OptionalExtension, params};

use super::{Saved, Session};
use crate::catalog::{self, About};
use crate::database::{Result, blob, digest, unpack_json};
use crate::{Store, blocks, steps};

/// A conversation without an id is looked for at this many of a request's newest steps.
const UNNAMED_REACH: usize = 64;

/// The lineages at which a conversation without an id may have ended before this request, likeliest first.
pub fn likely_heads(history: History<'_>) -> impl Iterator<Item = Digest> {
    history.steps().iter().rev().take(UNNAMED_REACH).map(|step| step.lineage)
}

impl Store {
    /// Loads a conversation by its row.
    pub fn load(&self, row: i64) -> Result<Option<Session>> {
        self.database().read(|db| Session::load(db, row))
    }

    /// The newest conversation under a host's ids, with this opening or with any.
    pub fn find_named(&self, about: &About, opening: Option<Digest>) -> Result<Option<i64>> {
        let sql = "SELECT row FROM conversations WHERE session = ?1 AND agent = ?2 AND (?3 IS NULL OR opening = ?3)
                   ORDER BY updated DESC, row DESC";
        let names = params![about.session, about.agent, opening.map(blob)];
        self.database().with(|db| Ok(db.prepare_cached(sql)?.query_row(names, |row| row.get(0)).optional()?))
    }

    /// The conversation without an id that a request goes on from.
    pub fn find_unnamed(&self, history: History) -> Result<Option<i64>> {
        self.database().read(|db| {
            let mut query = db.prepare_cached(
                "SELECT row FROM conversations WHERE lineage = ? AND NOT named ORDER BY updated DESC",
            )?;
            let mut found =
                likely_heads(history).map(|lineage| query.query_row([blob(lineage)], |row| row.get(0)).optional());
            Ok(found.find_map(Result::transpose).transpose()?)
        })
    }

    /// The newest conversation without an id whose last step is in a request, after whatever other steps.
    pub fn find_unnamed_by_last_step(&self, history: History) -> Result<Option<i64>> {
        let steps: HashSet<_> = history.steps().iter().map(|step| step.exact).collect();
        self.database().read(|db| {
            let mut query = db.prepare(
                "SELECT conversations.row, exact FROM conversations JOIN steps ON steps.row = head
                 WHERE NOT named ORDER BY updated DESC",
            )?;
            let mut rows = query.query([])?;
            while let Some(row) = rows.next()? {
                if steps.contains(&digest(row, 1)?) {
                    return Ok(Some(row.get(0)?));
                }
            }
            Ok(None)
        })
    }

    /// Takes up what other processes have done to a conversation, and gives the orders that wait for it.
    pub fn refresh(&self, session: &mut Session) -> Result<Vec<Order>> {
        let Some(row) = session.saved.row else { return Ok(Vec::new()) };
        self.database().read(|db| {
            let revision = db
                .prepare_cached("SELECT revision FROM conversations WHERE row = ? AND session = ? AND created = ?")?
                .query_row(params![row, session.about.session, session.saved.created], |row| row.get::<_, i64>(0));
            let Some(revision) = revision.optional()? else {
                *session = Session::new(session.about.clone());
                return Ok(Vec::new());
            };
            if revision != session.saved.revision
                && !session.is_dirty
                && let Some(newer) = Session::load(db, row)?
            {
                *session = newer;
            }
            let orders = catalog::orders(db, row, session.saved.order)?;
            session.saved.order = orders.last().map_or(session.saved.order, |(number, _)| *number);
            Ok(orders.into_iter().map(|(_, order)| order).collect())
        })
    }
}

impl Session {
    pub(super) fn load(db: &Connection, row: i64) -> Result<Option<Self>> {
        let Some(listed) = catalog::one(db, row)? else { return Ok(None) };
        let (opening, head, revision, state): (_, _, _, String) = db
            .prepare_cached("SELECT opening, head, revision, state FROM conversations WHERE row = ?")?
            .query_row([row], |row| Ok((digest(row, 0)?, row.get(1)?, row.get(2)?, row.get(3)?)))?;
        let mut conversation = Conversation {
            path: steps::path_to(db, head)?,
            state: serde_json::from_str(&state)?,
            ..Default::default()
        };
        for past in &mut conversation.state.pasts {
            past.path = steps::path_to(db, steps::row_of(db, past.head)?)?.into();
        }
        conversation.blocks = blocks::load(db, row)?;
        load_replies(db, &mut conversation.replies, conversation.path.iter().map(|node| node.row))?;
        let (blocks, held, pasts) =
            (conversation.blocks.len(), conversation.path.len(), conversation.state.pasts.len());
        let saved = Saved { row: Some(row), created: listed.created, revision, blocks, held, pasts, order: 0 };
        Ok(Some(Self { conversation, about: listed.about, opening, saved, ..Self::default() }))
    }
}

/// Adds the records of the replies that followed these steps.
pub(super) fn load_replies(
    db: &Connection,
    replies: &mut HashMap<Digest, Arc<Reply>>,
    after: impl Iterator<Item = Option<i64>>,
) -> Result<()> {
    let mut query = db.prepare_cached("SELECT id, body FROM replies WHERE after = ?")?;
    for step in after {
        let mut rows = query.query([step])?;
        while let Some(row) = rows.next()? {
            // Without its record a reply is shown as the host has it, so a damaged one need not fail the load.
            match unpack_json(&row.get::<_, Vec<u8>>(1)?) {
                Ok(reply) => _ = replies.entry(digest(row, 0)?).or_insert(reply),
                Err(error) => tracing::warn!("{error}"),
            }
        }
    }
    Ok(())
}

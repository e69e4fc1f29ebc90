//! Saving what is new in a conversation.

use bilifold_core::history::History;
use bilifold_core::parallel;
use bilifold_core::path::Node;
use rusqlite::{Connection, params};

use super::{Saved, Session};
use crate::catalog::About;
use crate::database::{Error, Result, blob, pack_json};
use crate::steps::Packed;
use crate::{Store, blocks, calls};

/// Steps are written in batches, so that other conversations get their turn. Each batch rewrites most of the indexes'
/// pages, so a longer history gets larger batches, not more.
fn steps_per_write(path: &[Node]) -> usize {
    (path.len() / 6).max(512)
}

impl Store {
    /// Saves all that is new. `history` gives the text of new steps, and `time_of` each one's time by its depth.
    pub fn save_with(
        &self,
        session: &mut Session,
        history: Option<History>,
        now: i64,
        time_of: &dyn Fn(usize) -> i64,
    ) -> Result<()> {
        let was_dirty = std::mem::replace(&mut session.is_dirty, true);
        loop {
            let from = stored(&session.conversation.path);
            let packed = match history {
                Some(history) => pack_steps(&session.conversation.path, history, from)?,
                None => Vec::new(),
            };
            let outcome = self.database().write(|db| {
                for (depth, packed) in (from..).zip(&packed) {
                    let path = &mut session.conversation.path;
                    let parent = depth.checked_sub(1).and_then(|parent| path[parent].row);
                    path[depth].row = Some(packed.insert(db, &path[depth], parent, time_of(depth))?);
                }
                session.write(db, now, history.is_some())?.ok_or(Error::Conflict)
            });
            match outcome {
                Ok(saved) => session.saved = saved,
                // The conversation has moved on elsewhere, or was forgotten. The next refresh takes that up.
                Err(Error::Conflict) if history.is_none() => {
                    session.is_dirty = was_dirty;
                    return Ok(());
                }
                // What the other process stored stays as it is, and this one goes on in a row of its own.
                Err(Error::Conflict) => {
                    session.saved = Saved::default();
                    session.conversation.path.iter_mut().for_each(|node| node.row = None);
                    continue;
                }
                Err(error) => {
                    session.conversation.path[from..].iter_mut().for_each(|node| node.row = None);
                    return Err(error);
                }
            }
            session.calls.clear();
            if packed.len() < steps_per_write(&session.conversation.path) {
                session.is_dirty = stored(&session.conversation.path) < session.conversation.path.len();
                session.replies.retain(|_| session.is_dirty);
                self.index_soon();
                return Ok(());
            }
        }
    }

    /// Saves all that is new, as of `now`.
    pub fn save(&self, session: &mut Session, history: Option<History>, now: i64) -> Result<()> {
        self.save_with(session, history, now, &|_| now)
    }
}

impl Session {
    fn insert(&self, db: &Connection, now: i64) -> Result<i64> {
        let About { session, agent, named, parent, host, directory, .. } = &self.about;
        let sql = "INSERT INTO conversations VALUES (NULL, ?, ?, ?, ?, ?, ?, '', x'', x'', NULL, 0, ?, 0, 0, '')";
        Ok(db.prepare_cached(sql)?.insert(params![session, agent, named, parent, host, directory, now])?)
    }

    /// Writes all but the steps. Gives `None` if another process has changed or removed the conversation.
    ///
    /// What is saved between requests makes no new revision, so another process's request in flight may overwrite it.
    fn write(&self, db: &Connection, now: i64, in_request: bool) -> Result<Option<Saved>> {
        let (conversation, about, saved) = (&self.conversation, &self.about, self.saved);
        let revision = saved.revision + i64::from(in_request || saved.blocks < conversation.blocks.len());
        let path = &conversation.path[..stored(&conversation.path)];
        let (row, created) = match saved.row {
            Some(row) => (row, saved.created),
            None => (self.insert(db, now)?, now),
        };
        let (head, state) = (path.last(), serde_json::to_string(&conversation.state)?);
        let lineage = blob(head.map(|node| node.lineage).unwrap_or_default());
        let changed = db
            .prepare_cached(
                "UPDATE conversations SET title = ?, directory = ?, opening = ?, lineage = ?, head = ?, steps = ?,
                     updated = ?, state = ?, revision = ?
                 WHERE row = ? AND session = ? AND created = ? AND revision = ?",
            )?
            .execute(params![
                about.title,
                about.directory,
                blob(self.opening),
                lineage,
                head.and_then(|node| node.row),
                path.len() as i64,
                now,
                state,
                revision,
                row,
                about.session,
                created,
                saved.revision
            ])?;
        if changed == 0 {
            return Ok(None);
        }
        let pasts = &conversation.state.pasts;
        let past_nodes = pasts.iter().filter(|_| pasts.len() != saved.pasts).flat_map(|past| past.path.iter());
        for node in path.iter().skip(saved.held).chain(past_nodes) {
            db.prepare_cached("INSERT OR IGNORE INTO holds VALUES (?, ?)")?.execute(params![node.row, row])?;
        }
        blocks::save(db, row, &conversation.blocks, saved.blocks)?;
        for (after, id) in &self.replies {
            db.prepare_cached("INSERT OR REPLACE INTO replies SELECT row, ?, ? FROM steps WHERE id = ?")?
                .execute(params![blob(*id), pack_json(&conversation.replies[id])?, blob(*after)])?;
        }
        self.calls.iter().try_for_each(|(at, call)| calls::insert(db, row, *at, call))?;
        db.prepare_cached("DELETE FROM orders WHERE conversation = ? AND row <= ?")?.execute([row, saved.order])?;
        let (blocks, held) = (conversation.blocks.len(), path.len());
        Ok(Some(Saved { row: Some(row), created, revision, blocks, held, pasts: pasts.len(), order: saved.order }))
    }
}

/// How many of a path's steps are in the store.
fn stored(path: &[Node]) -> usize {
    path.partition_point(|node| node.row.is_some())
}

/// The next steps to write, from depth `from` on.
fn pack_steps(path: &[Node], history: History, from: usize) -> Result<Vec<Packed>> {
    // A parallel request may have moved the path to another branch, whose text is not in this history.
    let has_text = |&depth: &usize| history.steps().get(depth).is_some_and(|step| step.chain == path[depth].chain);
    let depths: Vec<_> = (from..path.len()).take_while(has_text).take(steps_per_write(path)).collect();
    parallel::map(&depths, |&depth| Packed::new(history, depth)).into_iter().collect()
}

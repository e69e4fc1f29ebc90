//! A conversation together with its place in the store: finding it, keeping it in step with a request, and saving it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bilifold_core::conversation::{Conversation, Earlier};
use bilifold_core::digest::Digest;
use bilifold_core::history::History;
use bilifold_core::ledger::Call;
use bilifold_core::message::Kind;
use bilifold_core::orders::Order;
use bilifold_core::path::Node;
use bilifold_core::rounds::Reply;
use bilifold_core::{parallel, text};
use rusqlite::{Connection, OptionalExtension, params};

use crate::catalog::{self, About};
use crate::database::{Result, blob, digest, pack_json, unpack_json};
use crate::steps::{self, Packed};
use crate::{Store, blocks, calls};

/// Steps are written this many at a time, so that other conversations get their turn.
const STEPS_PER_WRITE: usize = 512;
/// A conversation without an id is looked for at this many of a request's newest steps.
const UNNAMED_REACH: usize = 64;

/// A conversation, and how much of it the store has.
///
/// It works without the store. Whatever could not be saved is saved by the next [`Store::save`] that succeeds.
#[derive(Clone, Debug, Default)]
pub struct Session {
    /// The conversation.
    pub conversation: Conversation,
    /// Its names.
    pub about: About,
    /// The lineage of its opening. One id can name several conversations, such as sub-agents.
    pub opening: Digest,
    saved: Saved,
    /// Replies that are not saved yet, each with the node that it follows.
    replies: Vec<(Digest, Digest)>,
    calls: Vec<(i64, Call)>,
    is_dirty: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Saved {
    row: Option<i64>,
    /// When the row was made. With the name, it tells ours from one of the same number in a file that replaced ours.
    created: i64,
    revision: i64,
    blocks: usize,
    /// How many steps of the path, and how many pasts, are noted as held.
    held: usize,
    pasts: usize,
    /// The last order taken.
    order: i64,
}

/// The lineage that names a request's opening.
pub fn opening_of(history: History) -> Digest {
    history.steps()[history.opening() - 1].lineage
}

/// The lineages at which a conversation without an id may have ended before this request, likeliest first.
pub fn likely_heads(history: History<'_>) -> impl Iterator<Item = Digest> {
    history.steps().iter().rev().take(UNNAMED_REACH).map(|step| step.lineage)
}

impl Session {
    /// A conversation that has no steps yet.
    pub fn new(about: About) -> Self {
        Self { about, ..Self::default() }
    }

    /// Its row in the store, once it has one.
    pub fn row(&self) -> Option<i64> {
        self.saved.row
    }

    /// Whether memory holds something that the store does not.
    pub fn is_dirty(&self) -> bool {
        self.is_dirty
    }

    /// Records a reply that followed the node `after`.
    pub fn add_reply(&mut self, after: Digest, key: Digest, reply: Reply) {
        let id = Reply::id(after, key);
        self.conversation.replies.insert(id, Arc::new(reply));
        self.replies.push((after, id));
    }

    /// Adds a call to the ledger.
    pub fn add_call(&mut self, at: i64, call: Call) {
        self.calls.push((at, call));
    }

    fn load(db: &Connection, row: i64) -> Result<Option<Self>> {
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

    /// Looks for a stored path that shares more with the request: a fork's origin, or a branch that was left.
    fn adopt(&mut self, db: &Connection, history: History) -> Result<()> {
        let (steps, from) = (history.steps(), self.conversation.path.len());
        let (mut known, mut beyond, mut heads) = (from, steps.len(), Vec::new());
        while known < beyond {
            // The usual answer is that the very next step is new.
            let probe = if known == from { known } else { known.midpoint(beyond) };
            match steps::with_lineage(db, steps[probe].lineage)? {
                rows if rows.is_empty() => beyond = probe,
                rows => (known, heads) = (probe + 1, rows),
            }
        }
        let mut adopted = false;
        for head in heads.into_iter().filter(|_| known > history.opening()) {
            adopted |= self.conversation.adopt(steps::path_to(db, Some(head))?, history);
            if self.conversation.path.len() == known {
                break;
            }
        }
        if !adopted {
            return Ok(());
        }
        let Conversation { path, replies, .. } = &mut self.conversation;
        load_replies(db, replies, path[from.saturating_sub(1)..].iter().map(|node| node.row))?;
        self.saved.held = 0;
        if self.saved.row.is_none() && self.conversation.blocks.is_empty() {
            let origin = db
                .prepare_cached("SELECT row FROM holds JOIN conversations ON row = conversation WHERE step = ? ORDER BY updated DESC")?
                .query_row([self.conversation.path.last().and_then(|node| node.row)], |row| row.get(0));
            if let Some(origin) = origin.optional()?.map(|row| Self::load(db, row)).transpose()?.flatten() {
                self.conversation.inherit(&origin.conversation);
            }
        }
        Ok(())
    }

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

fn load_replies(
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

/// Conversations without an id that open alike are one until their first replies part them.
fn load_first_replies(db: &Connection, conversation: &mut Conversation, history: History) -> Result<()> {
    let row = steps::row_of(db, conversation.path[history.opening() - 1].id)?;
    load_replies(db, &mut conversation.replies, [row].into_iter())
}

fn title(history: History) -> String {
    let speech = (0..history.opening())
        .flat_map(|depth| history.entries(depth))
        .flat_map(|entry| entry.texts(Kind::Text).filter(move |_| entry.message.is_speech()));
    speech.last().map(|words| text::one_line(text::typed(&words), 100)).unwrap_or_default()
}

impl Store {
    /// Loads a conversation by its row.
    pub fn load(&self, row: i64) -> Result<Option<Session>> {
        self.database().read(|db| Session::load(db, row))
    }

    /// The newest conversation under a host's ids, with this opening or with any.
    pub fn find_named(&self, about: &About, opening: Option<Digest>) -> Result<Option<i64>> {
        let sql = "SELECT row FROM conversations WHERE session = ?1 AND agent = ?2 AND (?3 IS NULL OR opening = ?3) ORDER BY updated DESC, row DESC";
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

    /// Gives the conversation a node for each step of a request. That holds even if the store fails.
    ///
    /// `handover` is asked only for a conversation that turns out to be new.
    pub fn attach(
        &self,
        session: &mut Session,
        history: History,
        handover: impl FnOnce(&About, &mut Conversation) -> Vec<Earlier>,
    ) -> Result<()> {
        let mut earlier = session.conversation.follow(history, session.about.named);
        session.saved.held = session.saved.held.min(session.conversation.path.len());
        let mut outcome = Ok(());
        if earlier.is_empty() && session.conversation.path.len() < history.steps().len() {
            outcome = self.database().read(|db| session.adopt(db, history));
        }
        if session.saved.row.is_none() && session.conversation.path.is_empty() && earlier.is_empty() {
            earlier = handover(&session.about, &mut session.conversation);
        }
        if !earlier.is_empty() {
            session.saved.pasts = 0;
        }
        let is_new = session.conversation.path.is_empty() && history.steps().len() > history.opening();
        session.conversation.extend(history, earlier);
        if is_new {
            outcome = outcome
                .and_then(|()| self.database().read(|db| load_first_replies(db, &mut session.conversation, history)));
        }
        session.opening = opening_of(history);
        if session.about.title.is_empty() {
            session.about.title = title(history);
        }
        outcome
    }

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
            // A parallel request may have moved the path to another branch, whose text is not in this history.
            let from = stored(&session.conversation.path);
            let path = &session.conversation.path;
            let has_text = |&(history, depth): &(History, usize)| {
                history.steps().get(depth).is_some_and(|step| step.chain == path[depth].chain)
            };
            let new = (from..path.len()).filter_map(|depth| Some((history?, depth))).take_while(has_text);
            let new: Vec<_> = new.take(STEPS_PER_WRITE).collect();
            let packed: Vec<_> = parallel::map(&new, |&(history, depth)| Packed::new(history, depth))
                .into_iter()
                .collect::<Result<_>>()?;
            let outcome = self.database().write(|db| {
                for (depth, packed) in (from..).zip(&packed) {
                    let path = &mut session.conversation.path;
                    let parent = depth.checked_sub(1).and_then(|parent| path[parent].row);
                    path[depth].row = Some(packed.insert(db, &path[depth], parent, time_of(depth))?);
                }
                session.write(db, now, history.is_some())?.ok_or(crate::Error::Conflict)
            });
            match outcome {
                Ok(saved) => session.saved = saved,
                // The conversation has moved on elsewhere, or was forgotten. The next refresh takes that up.
                Err(crate::Error::Conflict) if history.is_none() => {
                    session.is_dirty = was_dirty;
                    return Ok(());
                }
                // What the other process stored stays as it is, and this one goes on in a row of its own.
                Err(crate::Error::Conflict) => {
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
            if packed.len() < STEPS_PER_WRITE {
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

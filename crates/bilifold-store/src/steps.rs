//! The history tree and the originals in it.

use bilifold_core::digest::Digest;
use bilifold_core::history::History;
use bilifold_core::ids::Ref;
use bilifold_core::json::{Json, Span};
use bilifold_core::message::Owned;
use bilifold_core::path::Node;
use rusqlite::{Connection, OptionalExtension, params};

use crate::database::{Error, Result, blob, count, digest, pack, unpack};

/// A value of this many bytes is stored by its content, so that a file read twice is stored once.
const SHARED_FROM: usize = 2048;

/// A step's messages, compressed before the write lock is taken.
pub(crate) struct Packed {
    format: &'static str,
    body: Vec<u8>,
    /// Each long value: where it goes back into `body`, its digest and its frame.
    cuts: Vec<(usize, Digest, Vec<u8>)>,
}

impl Packed {
    pub fn new(history: History, depth: usize) -> Result<Self> {
        let (mut body, mut cuts) = (Vec::new(), Vec::new());
        for entry in history.entries(depth) {
            body.push(if body.is_empty() { b'[' } else { b',' });
            let parts = entry.message.parts.iter();
            let values =
                parts.flat_map(|part| part.texts.iter().copied().chain(part.media.iter().map(|media| media.data)));
            let mut long: Vec<Span> = values.filter(|span| span.size() >= SHARED_FROM).collect();
            long.sort_by_key(|span| span.start);
            let mut done = 0;
            for span in long {
                let Some(between) = entry.bytes.get(done..span.start as usize) else { continue };
                body.extend(between);
                let value = &entry.bytes[span.range()];
                cuts.push((body.len(), Digest::of(value), pack(value)?));
                done = span.end as usize;
            }
            body.extend(&entry.bytes[done..]);
        }
        body.push(b']');
        Ok(Self { format: history.shapes.name(), body: pack(&body)?, cuts })
    }

    /// Stores the step unless it is there, and gives its row.
    pub fn insert(&self, db: &Connection, node: &Node, parent: Option<i64>, at: i64) -> Result<i64> {
        if let Some(row) = row_of(db, node.id)? {
            return Ok(row);
        }
        let (id, lineage, exact, results) = (blob(node.id), blob(node.lineage), blob(node.exact), blob(node.results));
        let step = db.prepare_cached("INSERT INTO steps VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?.insert(params![
            id,
            parent,
            lineage,
            exact,
            results,
            node.tokens as i64,
            node.first_ref.0,
            node.refs,
            at
        ])?;
        db.prepare_cached("INSERT INTO messages VALUES (?, ?, ?)")?.execute(params![step, self.format, self.body])?;
        for (offset, digest, frame) in &self.cuts {
            db.prepare_cached("INSERT OR IGNORE INTO texts VALUES (NULL, ?, ?)")?
                .execute(params![blob(*digest), frame])?;
            db.prepare_cached("INSERT INTO cuts SELECT ?, ?, row FROM texts WHERE digest = ?")?.execute(params![
                step,
                *offset as i64,
                blob(*digest)
            ])?;
        }
        Ok(step)
    }
}

pub(crate) fn row_of(db: &Connection, id: Digest) -> Result<Option<i64>> {
    Ok(db.prepare_cached("SELECT row FROM steps WHERE id = ?")?.query_row([blob(id)], |row| row.get(0)).optional()?)
}

/// The newest steps that have this lineage.
pub(crate) fn with_lineage(db: &Connection, lineage: Digest) -> Result<Vec<i64>> {
    let mut query = db.prepare_cached("SELECT row FROM steps WHERE lineage = ? ORDER BY row DESC LIMIT 8")?;
    Ok(query.query_map([blob(lineage)], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// The path from the root to a step.
pub(crate) fn path_to(db: &Connection, head: Option<i64>) -> Result<Vec<Node>> {
    let mut query = db.prepare_cached(
        "WITH RECURSIVE up AS (
             SELECT * FROM steps WHERE row = ?
             UNION ALL SELECT steps.* FROM steps JOIN up ON steps.row = up.parent AND steps.row < up.row
         )
         SELECT row, id, lineage, exact, results, tokens, first_ref, refs FROM up",
    )?;
    let nodes = query.query_map([head], |row| {
        Ok(Node {
            row: row.get(0)?,
            id: digest(row, 1)?,
            lineage: digest(row, 2)?,
            exact: digest(row, 3)?,
            results: digest(row, 4)?,
            chain: Digest::default(),
            tokens: count(row, 5)?,
            first_ref: Ref(row.get(6)?),
            refs: row.get(7)?,
        })
    })?;
    let mut path: Vec<_> = nodes.collect::<Result<_, _>>()?;
    path.reverse();
    Ok(path)
}

/// A step's messages, byte for byte.
pub(crate) fn messages(db: &Connection, step: i64) -> Result<Vec<Owned>> {
    let damaged = || Error::Damaged(format!("step {step} cannot be read"));
    let (format, frame): (String, Vec<u8>) = db
        .prepare_cached("SELECT format, body FROM messages WHERE step = ?")?
        .query_row([step], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let (body, mut whole, mut done) = (unpack(&frame)?, Vec::new(), 0);
    let mut query = db.prepare_cached(
        "SELECT offset, body FROM cuts JOIN texts ON texts.row = text WHERE step = ? ORDER BY offset",
    )?;
    let mut cuts = query.query([step])?;
    while let Some(cut) = cuts.next()? {
        let offset = count(cut, 0)? as usize;
        whole.extend(body.get(done..offset).ok_or_else(damaged)?);
        whole.extend(unpack(&cut.get::<_, Vec<u8>>(1)?)?);
        done = offset;
    }
    whole.extend(&body[done..]);
    let format = bilifold_wire::by_name(&format).ok_or_else(damaged)?;
    Json::valid(&whole).items().map(|message| Owned::read(format, message.bytes()).ok_or_else(damaged)).collect()
}

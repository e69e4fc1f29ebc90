//! Keeping a conversation's path in step with a request.

use bilifold_core::conversation::{Conversation, Earlier};
use bilifold_core::history::History;
use bilifold_core::message::Kind;
use bilifold_core::text;
use rusqlite::{Connection, OptionalExtension};

use super::load::load_replies;
use super::{Session, opening_of};
use crate::catalog::About;
use crate::database::Result;
use crate::{Store, steps};

impl Store {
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
}

impl Session {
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
            let sql = "SELECT row FROM holds JOIN conversations ON row = conversation
                       WHERE step = ? ORDER BY updated DESC";
            let last = self.conversation.path.last().and_then(|node| node.row);
            let origin = db.prepare_cached(sql)?.query_row([last], |row| row.get(0));
            if let Some(origin) = origin.optional()?.map(|row| Self::load(db, row)).transpose()?.flatten() {
                self.conversation.inherit(&origin.conversation);
            }
        }
        Ok(())
    }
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

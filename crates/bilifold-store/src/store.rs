//! The interface that a database implements. It keeps and finds rows, and decides nothing.
//!
//! Each method is one exchange with the database, so a request costs a server on the network only a few.

use std::sync::Arc;

use bilifold_core::block::Block;
use bilifold_core::conversation::{Order, ReplyRecord, State};
use bilifold_core::cost::{Call, Learned};
use bilifold_core::fold::Receipt;
use bilifold_core::history::{Identity, OwnedEntry};
use bilifold_core::ids::{Fingerprint, Ref};
use bilifold_core::tree::Node;

use crate::catalog::{self, About, ConversationId, Listed, Tenant};
use crate::cluster::{Cluster, Lease};
use crate::envelope::Envelope;
use crate::error::Result;
use crate::packing::Packed;

/// Where one tenant's conversations are kept. Several processes can share one. Times are Unix milliseconds.
pub trait Store: Send + Sync {
    /// Whose conversations these are.
    fn tenant(&self) -> &Tenant;

    /// The same database, as another tenant sees it.
    fn of_tenant(&self, tenant: Tenant) -> Arc<dyn Store>;

    /// What it adds, if several servers take its conversations' requests in turn.
    fn cluster(&self) -> Option<&dyn Cluster> {
        None
    }

    /// Gives back what it holds in memory, unless it was used since the last call.
    fn tidy(&self);

    /// Where it is, for messages. It holds no secret.
    fn location(&self) -> String;

    /// Every conversation, newest first, not yet named. Where there is no store, none is made.
    fn conversations(&self) -> Result<Vec<Listed>>;

    /// The few conversations that match best, the best first.
    fn find(&self, lookup: Lookup) -> Result<Vec<ConversationId>>;

    /// A conversation's own rows, as of one moment.
    fn load(&self, id: ConversationId) -> Result<Option<Stored>>;

    /// What has happened to a conversation since it was loaded. `None` if it is gone.
    fn news(&self, version: &Version, after_order: i64) -> Result<Option<News>>;

    /// Makes all of the changes or none. Fails with [`Conflict`](crate::Error::Conflict) if the version is stale,
    /// or if a step that they build on is gone.
    fn save(&self, changes: &Changes) -> Result<Version>;

    /// Erases conversations with all that only they hold, and any whose removal was cut short. Gives how many steps went.
    fn forget(&self, conversations: &[ConversationId]) -> Result<usize>;

    /// The newest few steps with the same lineage as `like`, those with the same chain first.
    fn steps_like(&self, like: &Identity, among: Among) -> Result<Vec<Fingerprint>>;

    /// The path from the root to a step. Empty if the step is not stored.
    fn path_to(&self, step: Fingerprint) -> Result<Vec<Node>>;

    /// The messages of a step, byte for byte.
    fn messages(&self, step: Fingerprint) -> Result<Vec<OwnedEntry>>;

    /// When a step was first seen.
    fn time_of(&self, step: Fingerprint) -> Result<i64>;

    /// Indexes all that these conversations hold and that is not indexed yet.
    fn index(&self, conversations: &[ConversationId]) -> Result<()>;

    /// The newest steps of these conversations, at most `most`, that the index lists under all the keys.
    fn postings(&self, conversations: &[ConversationId], keys: &[&str], most: usize) -> Result<Vec<Posting>>;

    /// Leaves an order, which the conversation's next request obeys.
    fn order(&self, conversation: ConversationId, order: &Order) -> Result<()>;

    /// The orders that a conversation has yet to obey, oldest first.
    fn waiting_orders(&self, conversation: ConversationId) -> Result<Vec<Order>>;

    /// A conversation's calls after the first `skip`, oldest first, each with its time.
    fn calls(&self, conversation: ConversationId, skip: usize) -> Result<Vec<(i64, Call)>>;

    /// What was last learned of a model at an upstream, and when.
    fn learned(&self, upstream: Fingerprint, model: &str) -> Result<Option<(i64, Learned)>>;

    /// Keeps what has been learned of a model at an upstream.
    fn learn(&self, upstream: Fingerprint, model: &str, at: i64, learned: &Learned) -> Result<()>;

    /// All that has been learned, the newest first: of which model, when, and what. Where there is no store, none is made.
    fn lessons(&self) -> Result<Vec<(String, i64, Learned)>>;

    /// Removes all that has been learned.
    fn clear_lessons(&self) -> Result<()>;

    /// Keeps what is needed to go on from the reply `id`.
    fn save_continuation(&self, id: &str, continuation: &Continuation) -> Result<()>;

    /// What is needed to go on from the reply `id`, if that came through Bilifold.
    fn continuation(&self, id: &str) -> Result<Option<Continuation>>;

    /// Keeps the envelope of a conversation's last request, in place of the one before. It is forgotten with it.
    ///
    /// Only `bilifold view` reads one, on a person's own store. So a [`Cluster`] keeps none, and holds no system prompts.
    fn save_envelope(&self, _conversation: ConversationId, _envelope: &Envelope) -> Result<()> {
        Ok(())
    }

    /// The envelope that was kept last.
    fn envelope(&self, _conversation: ConversationId) -> Result<Option<Envelope>> {
        Ok(None)
    }
}

/// A way to find a conversation.
#[derive(Clone, Copy)]
pub enum Lookup<'a> {
    /// By the host's ids, with this opening or with any.
    Named(&'a About, Option<Fingerprint>),
    /// One without an id whose last step has the lineage of one of these. The earliest in the list wins, and then an equal chain.
    EndingAt(&'a [Identity]),
    /// One without an id whose last step has one of these exact contents.
    EndingWith(&'a [Fingerprint]),
    /// One whose path has held this step.
    Holding(Fingerprint),
    /// One that has the record of this reply.
    Answered(Fingerprint),
}

impl Lookup<'_> {
    /// Twins can be many, and each that is found is loaded.
    pub(crate) const MOST: usize = 8;
}

/// Which steps of a lineage are wanted.
#[derive(Clone, Copy)]
pub enum Among {
    /// All of them.
    All,
    /// Those that also have the same chain.
    Equal,
    /// Those that this conversation holds.
    HeldBy(ConversationId),
}

impl Among {
    /// The most steps that are given.
    pub(crate) const MOST: i64 = 16;
}

/// Which state of a conversation a process has.
#[derive(Clone, Debug)]
pub struct Version {
    /// The conversation.
    pub id: ConversationId,
    /// The host's id for it. With `created`, this tells it from one of the same number in a store that replaced ours.
    pub session: String,
    /// When it was first saved.
    pub created: i64,
    /// Rises with each request.
    pub revision: i64,
}

/// A conversation's own rows.
pub struct Stored {
    /// Its version.
    pub version: Version,
    /// Its names.
    pub about: About,
    /// The lineage of its opening.
    pub opening: Fingerprint,
    /// The last step of its path.
    pub head: Option<Fingerprint>,
    /// Its state.
    pub state: State,
    /// Its blocks, in the order of their ids.
    pub blocks: Vec<Arc<Block>>,
    /// The records of its replies, each with its id.
    pub replies: Vec<(Fingerprint, ReplyRecord)>,
}

/// A step that the index lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Posting {
    /// The conversation that holds it.
    pub conversation: ConversationId,
    /// Its node's id.
    pub step: Fingerprint,
    /// Its first ref.
    pub first_ref: Ref,
}

/// A step that the store does not have yet.
pub struct NewStep {
    /// Its node.
    pub node: Node,
    /// Its parent's id.
    pub parent: Option<Fingerprint>,
    /// Its messages.
    pub packed: Packed,
    /// When it was first seen.
    pub at: i64,
}

/// What other processes have done to a conversation.
#[derive(Default)]
pub struct News {
    /// Its revision now.
    pub revision: i64,
    /// The new orders, each with its number.
    pub orders: Vec<(i64, Order)>,
    /// In a [`Cluster`], a newer row of the same conversation, which all servers are to go on with.
    pub successor: Option<ConversationId>,
    /// In a cluster, whether some server is asking for its summaries.
    pub is_summarising: bool,
    /// In a cluster, what came of that.
    pub receipt: Option<(Lease, Receipt)>,
}

/// One save.
pub struct Changes<'a> {
    /// The version that is changed. `None` makes a new conversation.
    pub version: Option<&'a Version>,
    /// Whether the revision rises.
    pub is_revision: bool,
    /// The time.
    pub now: i64,
    /// The conversation's names.
    pub about: &'a About,
    /// The lineage of its opening.
    pub opening: Fingerprint,
    /// Its state.
    pub state: &'a State,
    /// Its path, as far as that is stored after this save.
    pub path: &'a [Node],
    /// New steps, each after its parent. The conversation holds them from now on.
    pub steps: &'a [Arc<NewStep>],
    /// Older steps that it holds from now on.
    pub held: Vec<Fingerprint>,
    /// All its blocks.
    pub blocks: &'a [Arc<Block>],
    /// How many of those are stored already.
    pub stored_blocks: usize,
    /// New records of replies, each with its id.
    pub replies: Vec<(Fingerprint, &'a ReplyRecord)>,
    /// A record that another conversation got for this one, while the two could not be told apart. That one gives it up.
    pub taken: Option<(ConversationId, Fingerprint)>,
    /// New calls, each with its time.
    pub calls: &'a [(i64, Call)],
    /// The orders up to this number have been obeyed.
    pub obeyed: i64,
    /// The state holds what came of this lease.
    pub received: Option<Lease>,
}

/// A reply that a client may go on from without sending its history again. A host's summary is one, with no messages.
pub struct Continuation {
    /// The conversation that it belongs to.
    pub conversation: ConversationId,
    /// The step that it followed.
    pub after: Fingerprint,
    /// The messages before the first step.
    pub preamble: Vec<String>,
    /// Its own messages.
    pub reply: Vec<String>,
}

impl dyn Store + '_ {
    /// Every conversation, newest first. Sub-agents are conversations of their own.
    pub fn list(&self) -> Result<Vec<Listed>> {
        let mut list = self.conversations()?;
        catalog::name_all(&mut list);
        Ok(list)
    }

    /// The conversation that [`Listed::choose`] picks among them all.
    pub fn resolve(&self, name: &str) -> Result<Listed> {
        Listed::choose(&self.list()?, name).cloned()
    }

    /// The whole history up to and including a reply, if that reply came through Bilifold.
    pub fn history_through(&self, id: &str) -> Result<Option<Vec<Vec<u8>>>> {
        let Some(Continuation { after, preamble, reply, .. }) = self.continuation(id)? else { return Ok(None) };
        let mut history: Vec<_> = preamble.into_iter().map(String::into_bytes).collect();
        for node in self.path_to(after)? {
            history.extend(self.messages(node.id)?.into_iter().map(|message| message.bytes));
        }
        history.extend(reply.into_iter().map(String::into_bytes));
        Ok(Some(history))
    }
}

//! What conversations are called.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use bilifold_core::ids::Fingerprint;

/// A conversation's number in its store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ConversationId(pub(crate) i64);

impl fmt::Display for ConversationId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// Whose conversations they are. The default is the one tenant of a person's own machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tenant(pub String);

impl Tenant {
    /// A fingerprint that is this tenant's own, so that no two tenants share a row by its content.
    pub(crate) fn own(&self, fingerprint: Fingerprint) -> Fingerprint {
        if self.0.is_empty() { fingerprint } else { Fingerprint::of(&self.0).then(fingerprint) }
    }
}

/// What a conversation is called and where it belongs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    /// Its number.
    #[serde(rename = "row")]
    pub id: ConversationId,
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

impl About {
    /// The title of a conversation that opens with this text.
    pub fn title_of(text: &str) -> String {
        bilifold_core::text::one_line(&bilifold_core::hosts::words_of_user(text), 100)
    }
}

impl Listed {
    /// `ID@NUMBER`, which names it among the conversations that share a session's id.
    pub fn numbered(&self) -> String {
        format!("{}@{}", self.about.session, self.id)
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

/// Gives each conversation of a list, newest first, the name that tells it from the others.
pub(crate) fn name_all(list: &mut [Listed]) {
    let mut taken = HashSet::new();
    for listed in list {
        let is_main = listed.about.agent.is_empty() && taken.insert(listed.about.session.clone());
        listed.name = if is_main { listed.about.session.clone() } else { listed.numbered() };
    }
}

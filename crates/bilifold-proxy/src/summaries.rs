//! Requests for summaries, which run in the background and outlive the request that set them off.

use std::sync::Arc;
use std::time::Duration;

use axum::http::Method;
use bilifold_core::json::Json;
use bilifold_core::ledger::Sent;
use bilifold_core::message::Owned;
use bilifold_core::nudge::Nudge;
use bilifold_wire::sse::Framer;
use bilifold_wire::{Failure, Format, Said, error_message};
use bytes::Bytes;

use crate::registry::Slot;
use crate::shared::{Shared, now};
use crate::upstream::{self, Target};

/// A summary that takes longer than this has failed.
const TIME_LIMIT: Duration = Duration::from_secs(600);

/// One request for summaries.
pub(crate) struct Summaries {
    pub shared: Arc<Shared>,
    pub slot: Arc<Slot>,
    pub target: Target,
    pub format: &'static dyn Format,
    pub nudge: Nudge,
    pub sent: Sent,
}

/// Marks a slot as waiting for a summary, for as long as it lives.
struct Busy(Arc<Slot>);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.summarising.send_replace(false);
    }
}

impl Summaries {
    /// Sends `body`. What comes of it is left in the conversation as drafts.
    pub fn start(self, body: Bytes) {
        self.slot.summarising.send_replace(true);
        let busy = Busy(self.slot.clone());
        tokio::spawn(async move {
            let said =
                tokio::time::timeout(TIME_LIMIT, self.ask(body)).await.unwrap_or(Err("the model took too long".into()));
            tokio::task::block_in_place(|| self.finish(said));
            drop(busy);
        });
    }

    async fn ask(&self, body: Bytes) -> Result<Said, String> {
        let Target { url, headers } = &self.target;
        let response = self
            .shared
            .upstream
            .send(Method::POST, url, headers.clone(), body.into())
            .await
            .map_err(|error| error.to_string())?;
        let status = response.status();
        let body = upstream::whole(&self.shared, response).await.map_err(|error| error.to_string())?;
        let refused = |body: &[u8]| {
            format!(
                "the provider refused it with status {}: {}",
                status.as_u16(),
                error_message(self.target.redact(&String::from_utf8_lossy(body)).as_bytes())
            )
        };
        if !status.is_success() {
            return Err(refused(&body));
        }
        self.read(&body).map_err(|failure| match failure {
            Failure::Error(error) => refused(error.as_bytes()),
            Failure::Cut => "the reply broke off".into(),
        })
    }

    fn read(&self, body: &[u8]) -> Result<Said, Failure> {
        if let Some(json) = Json::parse(body) {
            return self.format.read_whole(json);
        }
        let (mut framer, mut joiner) = (Framer::default(), self.format.joiner());
        framer.push(body);
        while let Some(frame) = framer.pop().or_else(|| framer.finish()) {
            joiner.frame(&frame, &mut Vec::new())?;
        }
        joiner.said()
    }

    fn finish(self, said: Result<Said, String>) {
        let usage = said.as_ref().ok().map(|said| said.usage);
        let drafts = said.and_then(|said| {
            let messages: Vec<_> =
                said.messages.into_iter().filter_map(|message| Owned::read(self.format, message)).collect();
            self.nudge.drafts(messages.iter().map(Owned::entry), &said.unparsed)
        });
        let mut session = self.slot.session.lock();
        if let Some(usage) = usage {
            let call = self.sent.settle(&mut session.conversation, usage);
            session.add_call(now(), call);
        }
        let state = &mut session.conversation.state;
        match drafts {
            Ok(drafts) => {
                drafts.iter().for_each(|draft| tracing::debug!(summary = draft.summary, "a summary arrived"));
                usage.flatten().inspect(|&usage| state.pacing.measure(usage, self.nudge.covered));
                state.drafts.extend(drafts);
            }
            Err(reason) => {
                // The reason can quote the conversation.
                tracing::info!("a request for a summary gave none; `bilifold status` says why");
                tracing::debug!(reason);
                state.pacing.fail(state.calls, reason);
            }
        }
        self.shared.save_leftovers(&mut session);
    }
}

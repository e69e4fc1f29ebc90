//! Sending each round upstream, and making one reply for the host out of all of them.

use std::time::Duration;

use axum::http::{HeaderMap, Method, StatusCode, Version, header};
use axum::response::IntoResponse;
use bilifold_core::hosts;
use bilifold_core::json::Json;
use bilifold_wire::sse::Framer;
use bilifold_wire::{Endpoint, Failure, Format, Joiner, ModelReply};
use bytes::Bytes;
use reqwest::Response;

use super::{Exchange, Fault};
use crate::body::MAX_BODY_BYTES;
use crate::outlet::{self, Outlet};
use crate::traffic;
use crate::upstream::{self, end_to_end};

const BROKE_OFF: Fault = Fault::Upstream("the upstream's reply broke off before its end; try again");
/// How long the end of a stream is waited for once nobody needs it.
const TAIL_LIMIT: Duration = Duration::from_secs(1);

pub(super) enum Outcome {
    ModelReply(ModelReply),
    Refused(Box<Refused>),
    /// The reply was none of ours to read, and the host has it.
    Relayed,
}

/// An error of the provider's.
pub(super) struct Refused {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The error's JSON, or the whole body.
    pub error: Bytes,
    /// For an error inside a stream, its frame.
    frame: Option<Vec<u8>>,
    /// False once the host has had output of the round that failed.
    pub can_retry: bool,
}

impl Refused {
    /// Gives the host the provider's own words: hosts recover by matching them.
    pub async fn pass_on(self, outlet: &mut Outlet) {
        tracing::info!(status = self.status.as_u16(), "the provider refused a request");
        match self.frame {
            Some(frame) => outlet.write(frame).await,
            None => outlet.fail(self.status, self.headers, self.error).await,
        }
    }
}

pub(super) struct ReplyWriter {
    format: &'static dyn Format,
    joiner: Box<dyn Joiner>,
    /// The last round's stream, with the bytes that came after its last frame.
    stream: Option<(Option<Response>, Vec<u8>)>,
    /// The last round's reply if it was not a stream.
    whole: Option<(StatusCode, HeaderMap, Bytes)>,
    /// Such replies of the earlier rounds.
    earlier: Vec<Bytes>,
    is_first: bool,
}

impl ReplyWriter {
    pub fn new(format: &'static dyn Format, host: Option<&str>) -> Self {
        let mut joiner = format.joiner();
        if host.is_some_and(hosts::drops_unfinished_items) {
            joiner.allow_unfinished();
        }
        Self { format, joiner, stream: None, whole: None, earlier: Vec::new(), is_first: true }
    }

    /// Sends one view and reads the reply, passing on to the host at once what is meant for it.
    pub async fn round(&mut self, exchange: &mut Exchange, body: Bytes, outlet: &mut Outlet) -> Result<Outcome, Fault> {
        let mut headers =
            if exchange.rounds.is_empty() { exchange.target.headers.clone() } else { exchange.own_headers() };
        if exchange.subject.is_untouched() {
            // An error must be readable, so only the reply's encoding is ours to choose.
            headers = end_to_end(&exchange.arrival.headers);
            headers.remove(header::ACCEPT_ENCODING);
        }
        let upstream = &exchange.shared.upstream;
        let sending = upstream.send(Method::POST, &exchange.target.url, headers, body.into());
        let sending = upstream.heard(exchange.is_streamed(), sending);
        // A slow first reply is the provider's silence, not ours, and the host should see it as such.
        let response = if self.is_first && !outlet.is_open() { sending.await } else { outlet.during(sending).await }?;
        let (status, headers) = (response.status(), outlet::headers_of(&response));
        traffic::follow(&mut exchange.target.headers, &headers);
        let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let is_stream =
            content_type.contains("event-stream") || (exchange.is_streamed() && !content_type.contains("json"));
        let refused = |headers, error| {
            Outcome::Refused(Box::new(Refused { status, headers, error, frame: None, can_retry: true }))
        };
        if !status.is_success() {
            return Ok(refused(headers, upstream::whole(&exchange.shared, response).await?));
        } else if exchange.arrival.endpoint == Endpoint::Other {
            outlet.reply(outlet::relay(response));
            return Ok(Outcome::Relayed);
        } else if is_stream {
            outlet.adopt(headers);
            return self.read_stream(exchange, response, outlet).await;
        }
        let body = upstream::whole(&exchange.shared, response).await?;
        match Json::parse(&body).map(|json| self.format.read_whole(json)) {
            Some(Err(Failure::Error(_))) => Ok(refused(headers, body)),
            _ if outlet.is_open() => {
                Err(Fault::Upstream("the upstream answered a request for a stream with something else"))
            }
            Some(Ok(said)) => {
                self.whole = Some((status, headers, body));
                Ok(Outcome::ModelReply(said))
            }
            // Passed on with its status, half a reply would look like a success.
            None if body.trim_ascii_start().first().is_none_or(|&first| first == b'{') => Err(BROKE_OFF),
            _ if !self.earlier.is_empty() => Err(BROKE_OFF),
            _ => {
                outlet.reply((status, headers, body).into_response());
                Ok(Outcome::Relayed)
            }
        }
    }

    /// Whether the host has had output of the last round.
    pub fn has_shown(&self) -> bool {
        self.joiner.has_shown()
    }

    /// The last round stays part of the reply, and another follows.
    pub async fn keep(&mut self, outlet: &mut Outlet) {
        self.earlier.extend(self.whole.take().map(|(_, _, body)| body));
        self.discard(outlet).await;
    }

    /// The last round is tried again.
    pub async fn discard(&mut self, outlet: &mut Outlet) {
        (self.whole, self.is_first) = (None, false);
        if let Some((response, _)) = self.stream.take() {
            // Only a reply that is read to its end leaves a connection to use again.
            let tail = async |mut response: Response| while let Ok(Some(_)) = response.chunk().await {};
            response.map(|response| tokio::spawn(tokio::time::timeout(TAIL_LIMIT, tail(response))));
            let (has_shown, mut out) = (self.has_shown(), Vec::new());
            self.joiner.next_round(&mut out);
            pass(out, has_shown, outlet).await;
        }
    }

    /// Ends the host's reply with the last round. `has_ours` says that it holds a call of ours.
    pub async fn close(&mut self, outlet: &mut Outlet, has_ours: bool) {
        if let Some((status, headers, mut body)) = self.whole.take() {
            if has_ours || !self.earlier.is_empty() {
                let earlier: Vec<_> = self.earlier.iter().map(|body| Json::valid(body)).collect();
                body = self.format.join_whole(&earlier, Json::valid(&body)).into();
            }
            return outlet.reply((status, headers, body).into_response());
        }
        let mut out = Vec::new();
        self.joiner.close(&mut out);
        out.extend(self.stream.iter().flat_map(|(_, rest)| rest));
        outlet.write(out).await;
    }

    /// Passes on whatever the upstream sends after the reply's last frame.
    pub async fn drain(&mut self, exchange: &Exchange, outlet: &mut Outlet) {
        let Some((Some(mut response), _)) = self.stream.take() else { return };
        while let Ok(Some(chunk)) = exchange.shared.upstream.heard(true, response.chunk()).await {
            outlet.write(chunk).await;
        }
    }

    async fn read_stream(
        &mut self,
        exchange: &Exchange,
        response: Response,
        outlet: &mut Outlet,
    ) -> Result<Outcome, Fault> {
        let (mut framer, mut read, mut withholding) = (Framer::default(), 0, !self.is_first);
        // An upstream that compresses against our wish is read whole.
        let is_encoded = response.headers().get(header::CONTENT_ENCODING).is_some_and(|coding| coding != "identity");
        // Where only the closing of the connection ends a body, its end cannot be told from a break.
        let has_framing = response.version() >= Version::HTTP_2
            || [header::CONTENT_LENGTH, header::TRANSFER_ENCODING]
                .iter()
                .any(|name| response.headers().contains_key(name));
        let mut response = if is_encoded {
            framer.push(&upstream::whole(&exchange.shared, response).await?);
            None
        } else {
            Some(response)
        };
        let mut out = Vec::new();
        while !self.joiner.is_complete() {
            if let Some(frame) = framer.pop().or_else(|| response.is_none().then(|| framer.finish()).flatten()) {
                let before = out.len();
                if let Err(Failure::Error(error)) = self.joiner.frame(&frame, &mut out) {
                    pass(out, self.has_shown(), outlet).await;
                    self.stream = Some((None, Vec::new()));
                    return Ok(Outcome::Refused(Box::new(Refused {
                        status: StatusCode::OK,
                        headers: HeaderMap::new(),
                        error: error.into(),
                        frame: Some(frame.raw),
                        can_retry: !self.joiner.has_shown(),
                    })));
                }
                withholding = !self.is_first || out.len() == before;
                continue;
            }
            pass(std::mem::take(&mut out), self.has_shown(), outlet).await;
            let Some(open) = &mut response else { break };
            let next = exchange.shared.upstream.heard(true, open.chunk());
            match if withholding || !outlet.is_open() { outlet.during(next).await } else { next.await }? {
                Some(chunk) if read + chunk.len() <= MAX_BODY_BYTES => {
                    read += chunk.len();
                    framer.push(&chunk);
                }
                Some(_) => return Err(Fault::Upstream("the upstream's reply has no end")),
                None => response = None,
            }
        }
        if has_framing && !self.joiner.is_complete() && framer.rest().trim_ascii().is_empty() {
            self.joiner.end(&mut out);
        }
        pass(out, self.has_shown(), outlet).await;
        self.stream = Some((response, framer.rest().to_vec()));
        self.joiner.said().map(Outcome::ModelReply).map_err(|_| BROKE_OFF)
    }
}

/// Until the model has said something for the host, the stream stays closed, so that a failure can keep its status.
async fn pass(out: Vec<u8>, has_shown: bool, outlet: &mut Outlet) {
    if has_shown { outlet.write(out).await } else { outlet.hold(out).await }
}

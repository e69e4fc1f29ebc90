//! Puts a reply on the socket, with the faults that its action asks for.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream;
use serde_json::Value;

use crate::action::Ending;
use crate::{Action, Format, Gate, Refusal, View};

const JSON: &str = "application/json";

enum Step {
    Send(Bytes),
    Wait(Gate),
    Die,
}

pub(super) fn plain(status: u16, body: String) -> Response {
    respond(status, JSON, body.into())
}

pub(super) fn refusal(format: Format, refusal: &Refusal) -> Response {
    plain(refusal.status, format.wire().error_body(refusal).to_string())
}

/// Sends `body`, as a stream if the request asks for one.
pub(super) fn reply(body: Value, request: &View, action: &Action) -> Response {
    let wire = request.format.wire();
    let (head, tail) = if request.stream {
        let stream = wire.write_stream(body, request);
        let (head, tail) = stream.frames.split_at(stream.frames_before(action.point));
        let tail = match &action.ending {
            Some(Ending::Error(error)) => wire.error_event(error, head.len()),
            _ => tail.concat(),
        };
        (Bytes::from(head.concat() + &action.inserted), Bytes::from(tail))
    } else if let Some(Ending::Error(error)) = &action.ending {
        return refusal(request.format, error);
    } else if action.ending.is_none() && action.pause.is_none() && action.chunk.is_none() {
        return plain(200, body.to_string());
    } else {
        let mut tail = Bytes::from(body.to_string());
        (tail.split_to(tail.len() / 2), tail)
    };
    let send = |bytes: &Bytes| -> Vec<Step> {
        bytes.chunks(action.chunk.unwrap_or(usize::MAX)).map(|chunk| Step::Send(bytes.slice_ref(chunk))).collect()
    };
    let mut steps = send(&head);
    steps.extend(action.pause.clone().map(Step::Wait));
    match action.ending {
        Some(Ending::Die) => steps.push(Step::Die),
        Some(Ending::Cut) => {}
        Some(Ending::Error(_)) | None => steps.extend(send(&tail)),
    }
    respond(200, if request.stream { "text/event-stream" } else { JSON }, play(steps))
}

fn play(steps: Vec<Step>) -> Body {
    Body::from_stream(stream::unfold(steps.into_iter(), |mut steps| async move {
        loop {
            match steps.next()? {
                Step::Send(bytes) => return Some((Ok(bytes), steps)),
                Step::Wait(gate) => gate.pass().await,
                Step::Die => {
                    // The server discards what it has not flushed when a body fails.
                    tokio::time::sleep(Duration::from_millis(10)).await;
                    return Some((Err(io::Error::from(io::ErrorKind::ConnectionAborted)), steps));
                }
            }
        }
    }))
}

fn respond(status: u16, content_type: &str, body: Body) -> Response {
    let response = Response::builder().status(status).header("content-type", content_type).body(body);
    response.expect("a script's status is between 100 and 999")
}

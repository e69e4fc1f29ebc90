//! Decides what becomes of a request: an exchange, or a plain pass to the upstream.

use std::sync::Arc;
use std::time::Instant;

use axum::body::{Body, HttpBody};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::Response;
use bilifold_core::json::Json;
use bilifold_store::About;
use bilifold_wire::{Format, Fragment, Request};
use bytes::Bytes;
use reqwest::Url;

use crate::body::Unread;
use crate::cloud::events;
use crate::exchange::{Arrival, Exchange};
use crate::identity;
use crate::outlet::{self, Outlet};
use crate::peer::Caller;
use crate::shared::Shared;
use crate::upstream::end_to_end;
use bilifold_core::history::Layout;

enum Reading {
    Exchange(Box<Request>),
    Pass,
    Refuse(Response),
}

/// The format in which to word an error about a request.
pub(crate) fn format_of(parts: &Parts) -> &'static dyn Format {
    bilifold_wire::for_path(parts.uri.path()).map_or(bilifold_wire::ANTHROPIC, |(format, _)| format)
}

pub(crate) async fn take(shared: Arc<Shared>, caller: Caller, parts: Parts, url: Url, body: Body) -> Response {
    // A WebSocket carries only new messages. This status makes clients fall back to HTTP at once.
    if parts.headers.get(header::UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
    {
        return outlet::error(format_of(&parts), StatusCode::UPGRADE_REQUIRED, "use HTTP, not a WebSocket");
    }
    let may_fold = parts.method == Method::POST && shared.upstream.allows_changes(&parts.headers);
    let Some((format, endpoint)) = bilifold_wire::for_path(parts.uri.path()).filter(|_| may_fold) else {
        let body = if body.is_end_stream() { "".into() } else { reqwest::Body::wrap_stream(body.into_data_stream()) };
        return pass(&shared, parts, &url, body).await;
    };
    let original = match shared.buffers.read(body).await {
        Ok(original) => original,
        Err(error) => return unread(format, &error),
    };
    let (at, about) = (Instant::now(), identity::about(&parts.headers, caller, &shared.options));
    let exchange = tokio::task::block_in_place(|| match read(&shared, caller, format, &parts, &about, &original) {
        Reading::Exchange(request) => {
            let arrival = Arrival {
                request: *request,
                endpoint,
                caller,
                about,
                url: url.clone(),
                headers: parts.headers.clone(),
                original: original.clone(),
                at,
            };
            Ok(Exchange::new(shared.clone(), arrival))
        }
        Reading::Pass => Err(None),
        Reading::Refuse(response) => Err(Some(Box::new(response))),
    });
    match exchange {
        Ok(exchange) => {
            let keep_alive = exchange.is_streamed().then_some(shared.options.keep_alive);
            events::for_host(url.path(), Outlet::run(format, keep_alive, |outlet| exchange.run(outlet)).await)
        }
        Err(Some(refusal)) => *refusal,
        Err(None) => pass(&shared, parts, &url, original.into()).await,
    }
}

async fn pass(shared: &Shared, parts: Parts, url: &Url, body: reqwest::Body) -> Response {
    match shared.upstream.forward(parts.method.clone(), url, end_to_end(&parts.headers), body).await {
        Ok(reply) => outlet::relay(reply),
        Err(error) => {
            tracing::warn!("{error}");
            outlet::error(format_of(&parts), StatusCode::BAD_GATEWAY, &error.to_string())
        }
    }
}

fn unread(format: &dyn Format, error: &Unread) -> Response {
    let status =
        if matches!(error, Unread::TooLarge) { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST };
    outlet::error(format, status, &error.to_string())
}

fn read(
    shared: &Shared,
    caller: Caller,
    format: &'static dyn Format,
    parts: &Parts,
    about: &About,
    original: &Bytes,
) -> Reading {
    let body = match shared.buffers.decode(&parts.headers, original) {
        Ok(body) => body,
        Err(Unread::Broken(_)) => return Reading::Pass,
        Err(error) => return Reading::Refuse(unread(format, &error)),
    };
    let (url, owner) = (parts.uri.to_string(), format!("{} {} {}", format.name(), about.session, about.agent));
    let parse = |body: &Bytes| Request::read(format, &url, body, |history| shared.layouts.best(&owner, history));
    let request = parse(&body);
    let Some(envelope) = request.as_ref().map(Request::envelope).or_else(|| Json::parse(&body)) else {
        return Reading::Pass;
    };
    if request.is_none() && has_too_many_messages(envelope) {
        let reason = format!("the history has more than Bilifold's limit of {} messages", Layout::MOST_MESSAGES);
        return Reading::Refuse(outlet::error(format, StatusCode::PAYLOAD_TOO_LARGE, &reason));
    }
    let made_whole = |earlier: &[Vec<u8>]| parse(&format.make_whole(Json::valid(&body), earlier)?.into());
    let request = match format.fragment(envelope) {
        Some(Fragment::Refuse(error)) => return Reading::Refuse(outlet::json(StatusCode::BAD_REQUEST, error)),
        Some(Fragment::Opaque) => None,
        // A reply that did not come through us is one that the provider alone can go on from.
        Some(Fragment::After(id)) => shared
            .log_store_error(shared.store.history_through(&caller.own(&id)))
            .flatten()
            .and_then(|earlier| made_whole(&earlier)),
        None => request.or_else(|| made_whole(&[])),
    };
    let Some(request) = request else {
        tracing::info!("a request of a shape that Bilifold cannot fold passes unchanged");
        return Reading::Pass;
    };
    shared.layouts.keep(&owner, &request.layout);
    Reading::Exchange(Box::new(request))
}

fn has_too_many_messages(request: Json) -> bool {
    request.members().any(|member| member.value.items().nth(Layout::MOST_MESSAGES).is_some())
}

//! A gateway's routes: letting callers in, and answering load balancers and Prometheus.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bilifold_store::{Postgres, Tenant};
use futures_util::StreamExt;
use http_body_util::BodyExt;
use tokio::sync::OwnedSemaphorePermit;

use super::tenancy::Tenancy;
use super::tenants::Tenants;
use crate::metrics::Metrics;
use crate::peer::Caller;
use crate::shared::Shared;
use crate::{Url, guard, intake, outlet};

/// How long the body of a refused request is read and dropped.
const UNWANTED_BODY: Duration = Duration::from_secs(2);

pub(super) struct Door {
    pub tenants: Tenants,
    tenancy: Tenancy,
    pub store: Arc<Postgres>,
    pub is_draining: AtomicBool,
}

/// Why a request is not let in: its status, the reason's label in the metrics, and what the caller is told.
struct Refusal(StatusCode, &'static str, String);

/// A request under way. It lasts until the reply's last byte, or until the caller hangs up.
struct Visit {
    tenant: Tenant,
    metrics: Arc<Metrics>,
    began: Instant,
    status: Option<u16>,
    _place: OwnedSemaphorePermit,
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.metrics.in_flight.dec();
        let milliseconds = self.began.elapsed().as_millis() as u64;
        tracing::info!(tenant = self.tenant.0, status = self.status, milliseconds, "served a request");
    }
}

impl Door {
    pub fn new(tenants: Tenants, tenancy: Tenancy, store: Arc<Postgres>) -> Self {
        Self { tenants, tenancy, store, is_draining: false.into() }
    }

    fn admit(&self, request: &mut Parts) -> Result<(Arc<Shared>, Url, Visit), Refusal> {
        let (common, is_open) = (&self.tenants.common, !matches!(self.tenancy, Tenancy::One));
        if let Some(reason) = if is_open { guard::page_objection } else { guard::objection }(&request.headers) {
            return Err(Refusal(StatusCode::FORBIDDEN, "origin", reason.into()));
        }
        let tenant =
            self.tenancy.identify(request).map_err(|reason| Refusal(StatusCode::UNAUTHORIZED, "tenant", reason))?;
        let url =
            common.options.routes.resolve(request).map_err(|reason| Refusal(StatusCode::FORBIDDEN, "route", reason))?;
        let crowded = || {
            Refusal(StatusCode::TOO_MANY_REQUESTS, "concurrency", "this tenant has too many requests under way".into())
        };
        let (shared, place) = self.tenants.enter(&tenant).ok_or_else(crowded)?;
        common.metrics.in_flight.inc();
        Ok((
            shared,
            url,
            Visit { tenant, metrics: common.metrics.clone(), began: Instant::now(), status: None, _place: place },
        ))
    }
}

pub(super) fn for_callers(door: &Arc<Door>) -> Router {
    probes().fallback(handle).with_state(door.clone())
}

pub(super) fn for_operators(door: &Arc<Door>) -> Router {
    probes().route("/metrics", get(metrics)).with_state(door.clone())
}

fn probes() -> Router<Arc<Door>> {
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get(readiness))
}

/// A server without its database is still ready: agents go on from memory, and no other server could do better.
async fn readiness(State(door): State<Arc<Door>>) -> (StatusCode, &'static str) {
    match (door.is_draining.load(Ordering::Relaxed), door.store.trouble()) {
        (true, _) => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
        (_, Some(_)) => (StatusCode::OK, "ready, without the database\n"),
        _ => (StatusCode::OK, "ready\n"),
    }
}

async fn metrics(State(door): State<Arc<Door>>) -> impl IntoResponse {
    let metrics = &door.tenants.common.metrics;
    metrics.store_up.set(door.store.trouble().is_none().into());
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], metrics.text())
}

async fn handle(State(door): State<Arc<Door>>, request: Request) -> Response {
    let ((mut parts, body), metrics) = (request.into_parts(), &door.tenants.common.metrics);
    let response = match door.admit(&mut parts) {
        Ok((shared, url, mut visit)) => {
            let response = intake::take(shared, Caller::Owner, parts, url, body).await;
            visit.status = Some(response.status().as_u16());
            // The body carries the visit to its end.
            response.map(|body| Body::new(body.map_err(move |error| (&visit, error).1)))
        }
        Err(Refusal(status, label, reason)) => {
            metrics.note_refusal(label);
            tracing::info!(status = status.as_u16(), "refused a request: {reason}");
            let mut response = outlet::error(intake::format_of(&parts), status, &reason);
            if status == StatusCode::TOO_MANY_REQUESTS {
                response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
            }
            // A sender that is cut off in mid-request reports a broken connection, and not the reason.
            _ = tokio::time::timeout(
                UNWANTED_BODY,
                body.into_data_stream().all(|chunk| std::future::ready(chunk.is_ok())),
            )
            .await;
            response
        }
    };
    metrics.note_reply(response.status().as_u16());
    response
}

//! Keeps web pages out. A page can reach loopback, but its browser names it in `Origin` or `Host`.

use std::net::IpAddr;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};

/// Why the request is refused, if it is.
pub(crate) fn objection(headers: &HeaderMap) -> Option<&'static str> {
    if headers.contains_key(header::ORIGIN) || headers.contains_key("sec-fetch-site") {
        return Some("requests from web pages are refused");
    }
    let host = Authority::try_from(headers.get(header::HOST)?.as_bytes());
    (!host.is_ok_and(|host| is_loopback(host.host()))).then_some("the Host header must name a loopback address")
}

/// Whether a host name, as a URL spells it, is this machine.
pub(crate) fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

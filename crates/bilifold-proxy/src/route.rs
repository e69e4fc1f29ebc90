//! Which upstream a request is meant for.

use std::io;

use axum::http::request::Parts;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
pub use url::Url;

use crate::Regions;

/// Holds the key of [`Routes::keyed`].
const KEY: &str = "x-bilifold-key";
/// Holds the origin that a request with the key is meant for.
const UPSTREAM: &str = "x-bilifold-upstream";

/// The upstreams that a proxy may reach. Only whoever started the proxy can choose them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Routes {
    /// The first route that matches is taken.
    table: Vec<Route>,
    /// The secret that lets a request name its own upstream.
    key: Option<String>,
    /// Empty, or a slash and the secret path segment that every request starts with.
    root: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Route {
    /// Empty, or a slash and a name.
    prefix: String,
    /// A header that the request must have.
    header: Option<String>,
    upstream: Url,
    regions: Option<Regions>,
}

impl Routes {
    /// Everything goes to one upstream.
    pub fn to(upstream: Url) -> Self {
        Self { table: vec![Route { prefix: String::new(), header: None, upstream, regions: None }], ..Self::default() }
    }

    /// Routes under which a request names its own upstream, and the new secret that it must show to do so.
    pub fn keyed() -> io::Result<(Self, String)> {
        let key = secret()?;
        Ok((Self { key: Some(key.clone()), ..Self::default() }, key))
    }

    /// Puts the routes below a new secret path segment, for a host that can be given a URL but no header.
    pub fn hidden(self) -> io::Result<Self> {
        Ok(Self { root: format!("/bilifold-{}", secret()?), ..self })
    }

    /// Sends `/NAME/REST` to `UPSTREAM/REST`. An empty name takes every path that no earlier route does.
    pub fn add(&mut self, name: &str, upstream: Url) {
        self.add_regional(name, upstream, None);
    }

    /// Like [`Self::add`]. With `regions`, each request goes to the same service in the region that it is meant for.
    pub fn add_regional(&mut self, name: &str, upstream: Url, regions: Option<Regions>) {
        let prefix = if name.is_empty() { String::new() } else { format!("/{name}") };
        self.table.push(Route { prefix, header: None, upstream, regions });
    }

    /// Like [`Self::add`], for the requests that have this header. It wins over a plain route of the same name.
    pub fn add_for_header(&mut self, name: &str, header: &str, upstream: Url) {
        self.table
            .insert(0, Route { prefix: format!("/{name}"), header: Some(header.to_owned()), upstream, regions: None });
    }

    /// The upstream of each route.
    pub fn upstreams(&self) -> impl Iterator<Item = &Url> {
        self.table.iter().map(|route| &route.upstream)
    }

    pub(crate) fn root(&self) -> &str {
        &self.root
    }

    /// Whether every request has to show a secret: in its path, or else as the key with which it names its upstream.
    pub(crate) fn has_secret(&self) -> bool {
        !self.root.is_empty() || self.table.is_empty()
    }

    /// Checks the secret path segment and takes it off, so that nothing later can store or log it.
    pub(crate) fn enter(&self, request: &mut Parts) -> Result<(), String> {
        if self.root.is_empty() {
            return Ok(());
        }
        let target = request.uri.path_and_query().map_or("", |target| target.as_str());
        let split = target.split_at_checked(self.root.len());
        let rest = split.filter(|(root, _)| root.as_bytes().ct_eq(self.root.as_bytes()).into());
        let uri = rest.and_then(|(_, rest)| rest.parse().ok());
        request.uri = uri.ok_or("this proxy serves only the program that it was started for")?;
        Ok(())
    }

    /// The URL to call for a request, or why there is none.
    pub(crate) fn resolve(&self, request: &Parts) -> Result<Url, String> {
        let path = request.uri.path();
        if request.headers.contains_key(UPSTREAM) {
            return join(&self.named_by(request)?, path, request.uri.query());
        }
        let route = self.table.iter().find_map(|route| {
            let rest = path.strip_prefix(&route.prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            route.header.as_ref().is_none_or(|name| request.headers.contains_key(name)).then_some((route, rest))
        });
        let (route, rest) = route.ok_or("this proxy has no upstream for that path")?;
        let located = route.regions.as_ref().map(|regions| regions.locate(&route.upstream, rest, &request.headers));
        let located = located.map(|url| url.ok_or("the request's region is not a valid name")).transpose()?;
        join(located.as_ref().unwrap_or(&route.upstream), rest, request.uri.query())
    }

    fn named_by(&self, request: &Parts) -> Result<Url, String> {
        let shown = request.headers.get(KEY).map(|key| key.as_bytes()).unwrap_or_default();
        if !self.key.as_ref().is_some_and(|key| key.as_bytes().ct_eq(shown).into()) {
            return Err("only the program that started this proxy may choose its upstream".into());
        }
        let named = request.headers[UPSTREAM].to_str().ok().and_then(|text| Url::parse(text).ok());
        named
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| format!("{UPSTREAM} must be an http or https URL"))
    }
}

fn secret() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

fn join(upstream: &Url, path: &str, query: Option<&str>) -> Result<Url, String> {
    let base = upstream.path().trim_end_matches('/');
    let mut url = upstream.clone();
    url.set_path(&format!("{base}{path}"));
    // `set_path` resolves dot segments, which could lead to another service on the upstream's host.
    if !url.path().strip_prefix(base).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) {
        return Err("the path leads out of the upstream's base URL".into());
    }
    match (upstream.query(), query) {
        (Some(fixed), Some(asked)) => url.set_query(Some(&format!("{fixed}&{asked}"))),
        (fixed, asked) => url.set_query(fixed.or(asked)),
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use axum::http::Request;

    use super::*;

    fn resolve(routes: &Routes, uri: &str, headers: &[(&str, &str)]) -> Option<String> {
        let request = headers.iter().fold(Request::post(uri), |request, (name, value)| request.header(*name, *value));
        let mut parts = request.body(()).unwrap().into_parts().0;
        routes.enter(&mut parts).and_then(|()| routes.resolve(&parts)).ok().map(String::from)
    }

    fn url(text: &str) -> Url {
        text.parse().unwrap()
    }

    #[test]
    fn path_and_query_are_added_to_the_upstream() {
        let routes = Routes::to(url("https://a.test/base/?tenant=1"));
        let resolved = resolve(&routes, "/v1/messages?beta=true", &[]);
        assert_eq!(resolved.unwrap(), "https://a.test/base/v1/messages?tenant=1&beta=true");
    }

    #[test]
    fn a_path_cannot_climb_out_of_the_base_url() {
        let routes = Routes::to(url("https://a.test/base"));
        for path in ["/../admin", "/%2e%2e/admin", "/../basement"] {
            assert_eq!(resolve(&routes, path, &[]), None, "{path}");
        }
    }

    #[test]
    fn a_table_goes_by_whole_segments_and_headers() {
        let mut routes = Routes::default();
        routes.add("a", url("https://a.test/v1"));
        routes.add_for_header("a", "account", url("https://login.test/api"));
        routes.add("ab", url("https://b.test"));
        assert_eq!(resolve(&routes, "/a/responses", &[]).unwrap(), "https://a.test/v1/responses");
        assert_eq!(resolve(&routes, "/a/responses", &[("account", "7")]).unwrap(), "https://login.test/api/responses");
        assert_eq!(resolve(&routes, "/ab/responses", &[]).unwrap(), "https://b.test/responses");
        assert_eq!(resolve(&routes, "/c/responses", &[]), None);
    }

    #[test]
    fn hidden_routes_need_their_secret_segment() {
        let hidden = || Routes::to(url("https://a.test/base")).hidden().unwrap();
        let (routes, other) = (hidden(), hidden());
        assert_eq!(resolve(&routes, &format!("{}/x?y", routes.root), &[]).unwrap(), "https://a.test/base/x?y");
        for path in ["/x".to_owned(), format!("{}/x", other.root), format!("{}0/x", routes.root)] {
            assert_eq!(resolve(&routes, &path, &[]), None, "{path}");
        }
    }

    #[test]
    fn only_the_key_lets_a_request_name_its_upstream() {
        let (keyed, key) = Routes::keyed().unwrap();
        let named = (UPSTREAM, "https://a.test");
        assert_eq!(resolve(&keyed, "/v1/x", &[named, (KEY, &key)]).unwrap(), "https://a.test/v1/x");
        assert_eq!(resolve(&keyed, "/v1/x", &[named]), None);
        assert_eq!(resolve(&keyed, "/v1/x", &[named, (KEY, &Routes::keyed().unwrap().1)]), None);
        assert_eq!(resolve(&keyed, "/v1/x", &[(UPSTREAM, "ftp://a.test"), (KEY, &key)]), None);
        assert_eq!(resolve(&Routes::to(url("https://b.test")), "/v1/x", &[named, (KEY, "")]), None);
    }
}

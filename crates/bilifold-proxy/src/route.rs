//! Which upstream a request is meant for.

use axum::http::request::Parts;
pub use reqwest::Url;

/// The upstreams that a proxy may reach. A request cannot add to them.
#[derive(Clone, Debug)]
pub struct Routes {
    upstream: Url,
}

impl Routes {
    /// Everything goes to one upstream.
    pub fn to(upstream: Url) -> Self {
        Self { upstream }
    }

    /// The URL to call for a request, or why there is none.
    pub(crate) fn resolve(&self, request: &Parts) -> Result<Url, String> {
        let mut url = self.upstream.clone();
        url.set_path(&format!("{}{}", self.upstream.path().trim_end_matches('/'), request.uri.path()));
        url.set_query(request.uri.query().or(self.upstream.query()));
        Ok(url)
    }
}

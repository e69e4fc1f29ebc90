//! The service behind Gemini CLI's Google login: the Gemini API in an envelope, and a few calls about the account.

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use bilifold_proxy::Url;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::bench::Bench;

/// Starts the service in front of the scripted provider, and gives its URL.
pub fn start(bench: &Bench) -> String {
    let listener = bench.runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let app = axum::Router::new().fallback(answer).with_state(bench.provider.url().parse().unwrap());
    bench.runtime.spawn(axum::serve(listener, app).into_future());
    url
}

async fn answer(
    State(provider): State<Url>,
    uri: Uri,
    body: String,
) -> (StatusCode, [(&'static str, String); 1], String) {
    let uri = uri.to_string();
    let (method, body) = (uri.rsplit(':').next().unwrap(), body.parse::<Value>().unwrap_or_default());
    if !body["request"].is_object() {
        let account = json!({"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "dummy"});
        return (StatusCode::OK, [("content-type", "application/json".into())], account.to_string());
    }
    let url = format!("{provider}v1beta/models/{}:{method}", body["model"].as_str().unwrap_or("any"));
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let reply = client.post(url).body(body["request"].to_string()).send().await.unwrap();
    let (status, kind) = (reply.status(), reply.headers()["content-type"].to_str().unwrap().to_owned());
    let text = reply.text().await.unwrap();
    let wrap = |json: &str| format!(r#"{{"response":{json}}}"#);
    let text = match text.lines().filter_map(|line| line.strip_prefix("data: ")) {
        _ if !status.is_success() => text.clone(),
        events if method.starts_with("stream") => events.map(|json| format!("data: {}\n\n", wrap(json))).collect(),
        _ => wrap(&text),
    };
    (status, [("content-type", kind)], text)
}

use std::net::TcpListener;

use crate::sandbox::Sandbox;

#[test]
fn a_wrong_upstream_is_refused_before_listening() {
    let user = Sandbox::new();
    for url in ["localhost:8080", "127.0.0.1:8080", "ftp://x", "", "me:secret@example"] {
        let outcome = user.run(&["serve", "--listen", "127.0.0.1:0", "--upstream", url]);
        outcome.assert_says(2, "--upstream must be a URL that starts with http:// or https://");
        assert!(!outcome.stderr.contains("secret"));
    }
}

#[test]
fn an_address_that_cannot_serve_is_named() {
    let (user, taken) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (provider, address) = (TcpListener::bind("127.0.0.1:0").unwrap(), taken.local_addr().unwrap());
    let upstream = format!("http://{}", provider.local_addr().unwrap());
    let serve = |listen: &str, upstream: &str| user.run(&["serve", "--listen", listen, "--upstream", upstream]);
    let by_name = format!("localhost:{}", address.port());
    serve(&by_name, &upstream).assert_says(1, &format!("cannot listen on {address}"));
    serve(&by_name, &format!("http://{address}/v1")).assert_says(2, "the proxy's own address");
    serve("8787", &upstream).assert_says(2, "an address and a port");
}

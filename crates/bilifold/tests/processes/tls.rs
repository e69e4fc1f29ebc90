//! HTTPS upstreams. Only on Linux can a test choose the system's trust store.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bilifold_sim::{Action, Agent, Error, Profile, Provider};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufStream, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

use crate::server::*;

fn self_signed() -> rcgen::CertifiedKey<rcgen::KeyPair> {
    rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap()
}

/// A provider behind TLS.
struct Secure {
    provider: Provider,
    port: u16,
    certificate: String,
}

impl Secure {
    async fn start() -> Self {
        let provider = Provider::start(Profile::anthropic(), |_| Action::text("Securely.")).await;
        let own = self_signed();
        let (chain, key) =
            (vec![own.cert.der().clone()], PrivatePkcs8KeyDer::from(own.signing_key.serialize_der()).into());
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
        let config =
            config.with_safe_default_protocol_versions().unwrap().with_no_client_auth().with_single_cert(chain, key);
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, plain) = (listener.local_addr().unwrap().port(), provider.url().replace("http://", ""));
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (accepting, plain) = (acceptor.accept(socket), plain.clone());
                tokio::spawn(async move {
                    copy_bidirectional(&mut accepting.await?, &mut TcpStream::connect(plain).await?).await
                });
            }
        });
        Self { provider, port, certificate: own.cert.pem() }
    }

    async fn ask(&self, trusted: &str, variables: &[(&str, &str)]) -> Result<String, Error> {
        let user = User::new();
        let file = user.path("trusted.pem");
        std::fs::write(&file, trusted).unwrap();
        let variables = [variables, &[("SSL_CERT_FILE", file.to_str().unwrap())]].concat();
        let server =
            user.serve_by(Command::new(BILIFOLD), &format!("https://localhost:{}", self.port), &variables).await;
        Ok(Agent::new(&server.url, self.provider.profile()).say("Hello.").await?.text())
    }
}

/// A web proxy that tunnels to one port and nowhere else. Gives its URL and its count of tunnels.
async fn tunnel(port: u16) -> (String, Arc<AtomicUsize>) {
    let (listener, count) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicUsize::new(0)));
    let (url, counted) = (format!("http://{}", listener.local_addr().unwrap()), count.clone());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (mut socket, mut head) = (BufStream::new(socket), String::new());
            while !head.ends_with("\r\n\r\n") && socket.read_line(&mut head).await.unwrap() > 0 {}
            assert!(head.starts_with(&format!("CONNECT localhost:{port} ")) && !head.contains("sim-key"), "{head}");
            counted.fetch_add(1, Ordering::Relaxed);
            let mut socket = socket.into_inner();
            socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            tokio::spawn(async move {
                copy_bidirectional(&mut socket, &mut TcpStream::connect(("127.0.0.1", port)).await?).await
            });
        }
    });
    (url, count)
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upstream_is_reached_only_if_the_system_trusts_its_certificate() {
    let upstream = Secure::start().await;
    let refused = upstream.ask(&self_signed().cert.pem(), &[]).await.unwrap_err();
    assert!(matches!(&refused, Error::Status { status: 502, body, .. } if body.contains("certificate")), "{refused}");
    assert!(upstream.provider.log().is_empty());
    assert_eq!(upstream.ask(&upstream.certificate, &[]).await.unwrap(), "Securely.");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_systems_proxy_settings_are_followed() {
    let upstream = Secure::start().await;
    let (url, tunnels) = tunnel(upstream.port).await;
    for exceptions in ["", "localhost"] {
        let answer = upstream.ask(&upstream.certificate, &[("HTTPS_PROXY", &url), ("NO_PROXY", exceptions)]).await;
        assert_eq!((&*answer.unwrap(), tunnels.load(Ordering::Relaxed)), ("Securely.", 1));
    }
}

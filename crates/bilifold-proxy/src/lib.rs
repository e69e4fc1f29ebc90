//! The HTTP proxy of Bilifold: tool loop, background summaries and recovery.
//!
//! A [`Proxy`] takes each request through `intake`, which reads it or lets it pass. The `registry` finds its
//! conversation. An `exchange` then sends views upstream, round after round, until there is a reply for the host, and writes
//! that to the host's `outlet`. If the provider refuses a view, `recovery` looks for one that it takes, and `lessons`
//! keeps what that has shown. No lock is held while waiting for the network.

mod body;
mod cloud;
mod exchange;
mod gateway;
mod guard;

mod identity;
mod intake;
mod layouts;
mod lease;
mod lessons;
mod metrics;
mod network;
mod outlet;
mod peer;
mod recovery;
mod registry;
mod route;
mod scope;
mod server;
mod shared;
mod tls;
mod traffic;
mod upstream;

pub use body::MAX_BODY_BYTES;
pub use cloud::{AwsLogin, Regions, aws_files, is_aws_region};
pub use gateway::{Gateway, GatewayOptions, Secret, Tenancy};
pub use network::{Network, WebProxy};
pub use route::{Routes, Url};
pub use server::{Admit, OnCompaction, OnTurn, Options, Proxy};
pub use tls::{ClientCertificate, Tls};

//! `bilifold serve` as a process: killed, sharing its store, short of disk, behind TLS, and writing its log.

mod crashes;
mod forgetting;
#[cfg(target_os = "linux")]
mod guests;
mod privacy;
mod server;
#[cfg(target_os = "linux")]
mod tls;
mod upgrade;

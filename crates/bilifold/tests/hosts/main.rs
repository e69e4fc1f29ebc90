//! The real hosts and the official SDKs, at the versions in the root `package.json`, against the scripted provider.
//!
//! Each runs with an empty environment, a new home, a dummy key and its offline switches.
#![cfg(unix)]

#[cfg(target_os = "linux")]
mod background;
mod bedrock;
mod bench;
mod claude;
mod clouds;
mod code_assist;
#[cfg(target_os = "linux")]
mod decisions;
mod gateway;
mod gemini;
mod hosts;
mod installed;
mod leaving;
mod logins;
mod news;
#[allow(dead_code, reason = "the other test binary uses the rest")]
#[path = "../cli/office.rs"]
mod office;
mod opencode;
mod pi;
mod providers;
#[allow(dead_code, reason = "the other test binary uses the rest")]
#[path = "../cli/sandbox.rs"]
mod sandbox;
mod scenario;
mod sdks;
#[allow(dead_code, reason = "the other test binary uses the rest")]
#[path = "../gateway/team.rs"]
mod team;
#[allow(dead_code, reason = "the other test binary uses the rest")]
#[path = "../cli/terminal.rs"]
mod terminal;
mod transcripts;

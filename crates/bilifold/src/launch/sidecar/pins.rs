//! Notices that a host no longer means the upstream that its proxy was given.
//!
//! Our URL overrides the host's own, but not its key. If the user switches provider in a settings file while the host
//! runs, the host sends the new key to us, and we must not pass it to the old provider.

use std::fs;
use std::path::PathBuf;

use bilifold_core::hosts::Headers;
use serde::{Deserialize, Serialize};

use crate::launch::{chatgpt, user};

/// What the routes of one proxy rest on.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pins {
    pub urls: Vec<Pin>,
    /// Whether the host reads its files only when a conversation opens.
    pub once_a_conversation: bool,
    /// Variables that chose the upstream. A wrapper between us and the host could set them anew.
    pub variables: Vec<String>,
    /// A route that leads to ChatGPT's common backend, and the file to leave if the login turns out to have a region.
    pub unbound_login: Option<(String, PathBuf)>,
}

/// A base URL, or the name of a cloud's account or region, that settings files can change.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pin {
    pub route: String,
    /// From the strongest to the weakest.
    pub files: Vec<PathBuf>,
    /// Its place in each file, as a JSON pointer.
    pub pointer: String,
    /// Its value at the launch.
    pub url: String,
}

impl Pins {
    /// Refuses a request for this path if a file now names another upstream for it.
    pub(super) fn check_files(&self, path: &str) -> Result<(), String> {
        for pin in self.urls.iter().filter(|pin| is_below(path, &pin.route)) {
            let named = pin.files.iter().find_map(|file| {
                let settings = if file.extension()? == "toml" { user::toml(file) } else { user::json(file) };
                Some((file, settings.ok()?.pointer(&pin.pointer)?.as_str()?.to_owned()))
            });
            if let Some((file, _)) = named.filter(|(_, url)| !url.is_empty() && *url != pin.url) {
                let file = file.display();
                return Err(format!("{file} now names another provider. Start the agent again, and resume, to use it"));
            }
        }
        Ok(())
    }

    /// Refuses a request that would leave its region. Only it can show that of a login in a keyring, or one made in this run.
    pub(super) fn check_login(&self, path: &str, header: Headers) -> Result<(), String> {
        let Some((_, mark)) = self.unbound_login.as_ref().filter(|(route, _)| is_below(path, route)) else {
            return Ok(());
        };
        if header(chatgpt::ACCOUNT).is_none() || !header("authorization").is_some_and(|token| chatgpt::is_bound(&token))
        {
            return Ok(());
        }
        let next = match fs::write(mark, "") {
            Ok(()) => "Start Codex again, and it will run without Bilifold",
            Err(_) => "Start Codex with BILIFOLD_OFF=1 and no launcher",
        };
        Err(format!("your ChatGPT workspace has a region that only Codex can reach, so nothing was sent. {next}"))
    }

    /// Refuses all requests of a host that started with other values than we did. Only Linux shows that.
    pub(super) fn check_environment(&self, host_pid: u32, proxy: &str) -> Result<(), String> {
        let theirs = fs::read(format!("/proc/{host_pid}/environ")).unwrap_or_default();
        for (name, value) in String::from_utf8_lossy(&theirs).split('\0').filter_map(|pair| pair.split_once('=')) {
            let is_ours = || value.starts_with(proxy) || user::variable(name).unwrap_or_default() == value;
            if self.variables.iter().any(|pinned| pinned == name) && !is_ours() {
                return Err(format!(
                    "a wrapper set {name} after Bilifold had read it, so your key might go to the wrong provider. \
                     Set it before the agent's command, or run that with BILIFOLD_OFF=1"
                ));
            }
        }
        Ok(())
    }
}

fn is_below(path: &str, route: &str) -> bool {
    path.starts_with(&format!("/{route}/"))
}

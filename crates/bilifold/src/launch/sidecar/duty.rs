//! The proxy inside a sidecar, and what it checks and notes at each request.

use std::collections::HashSet;
use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::Result;
use bilifold_core::hosts::{Headers, Names};
use bilifold_proxy::{OnTurn, Options};
use bilifold_store::{About, Config, Home};

use super::assignment::{Assignment, Succession};
use crate::receipt;
use crate::serving::Serving;

/// One sidecar's work.
pub(super) struct Duty {
    pub host: String,
    pub assignment: Assignment,
    pub socket: TcpListener,
    url: OnceLock<String>,
    pub host_pid: OnceLock<u32>,
    /// The ids of the conversations that have been let in.
    conversations: Mutex<HashSet<String>>,
}

impl Duty {
    pub fn new(host: String, assignment: Assignment, socket: TcpListener) -> Arc<Self> {
        let (url, host_pid, conversations) = Default::default();
        Arc::new(Self { host, assignment, socket, url, host_pid, conversations })
    }

    pub fn start(self: &Arc<Self>, home: &Home, config: Config) -> Result<Serving> {
        let (assignment, duty) = (self.assignment.clone(), self.clone());
        let options = Options {
            network: assignment.network,
            // Elsewhere the check takes a process for each connection, so the secret does where it can.
            owner_only: cfg!(target_os = "linux") || assignment.url_is_public,
            admit: Some(Box::new(move |path, headers| duty.admit(path, headers))),
            on_turn: assignment.receipt.map(note_turns),
            host: Some(self.host.clone()),
            directory: assignment.directory,
            from: assignment.from,
            window_ceiling: assignment.window_ceiling,
            ..Options::new(assignment.routes, home.clone(), config)
        };
        let serving = Serving::start(self.socket.try_clone()?, options)?;
        _ = self.url.set(serving.proxy.url());
        Ok(serving)
    }

    fn admit(&self, path: &str, headers: Headers) -> Result<(), String> {
        let Assignment { pins, receipt, succession, .. } = &self.assignment;
        if succession.as_ref().is_some_and(Succession::crashes_often) {
            return Err("the proxy keeps crashing. Try again in a minute, or start the agent with BILIFOLD_OFF=1 and \
                        no launcher. `bilifold doctor` checks the store"
                .into());
        }
        pins.check_login(path, headers)?;
        let names = Names::read(headers);
        let session = names.session.unwrap_or_default();
        let mut conversations = self.conversations.lock().unwrap_or_else(PoisonError::into_inner);
        // A sub-agent goes on with its parent's settings.
        let is_new = names.parent.is_none() && !conversations.contains(&session);
        if is_new || !pins.once_a_conversation {
            pins.check_files(path)?;
        }
        if let (true, Some(pid), Some(url)) = (is_new, self.host_pid.get(), self.url.get()) {
            pins.check_environment(*pid, url)?;
        }
        if let Some(file) = receipt.as_ref().filter(|_| conversations.is_empty()) {
            receipt::touch(file);
        }
        conversations.insert(session);
        Ok(())
    }

    pub fn end(&self, serving: Serving) {
        _ = self.assignment.scratch.as_ref().map(fs::remove_dir_all);
        drop(serving);
    }
}

fn note_turns(file: PathBuf) -> OnTurn {
    Box::new(move |about: &About| {
        // A sub-agent is found by its parent.
        if about.parent.is_none() {
            receipt::add(&file, &about.session);
        }
    })
}

//! Runs a host with the proxy between it and its provider.
//!
//! A [`Host`] is a name and one function, which reads the user's set-up and returns a [`Plan`]. The rest is the same for
//! all of them. [`launch`] carries a plan out for `bilifold claude`, and a [`Shim`] for the plain `claude` after
//! `bilifold install`. Either way the proxy is a [`sidecar`], as it is when a plugin starts it.

mod arguments;
mod chatgpt;
pub mod claude;
pub mod codex;
pub mod gemini;
pub mod generic;
pub mod hook;
pub mod install;
pub mod network;
pub mod opencode;
pub mod pi;
mod plugins;
mod process;
mod program;
mod rehearsal;
mod shim;
pub mod sidecar;
mod start;
pub mod user;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
pub use arguments::Arguments;
use bilifold_store::Home;
pub use plugins::recorded_binary;
pub use program::{find, is_shim};
pub use rehearsal::{Outlook, rehearse};
pub use shim::{Shim, attend};
use sidecar::Assignment;
pub use start::launch;

/// Tells the plugins and hooks where this binary is.
const BINARY: &str = "BILIFOLD_BIN";

/// What a launcher needs to know of a host.
pub struct Host {
    /// The name of its command, under which its conversations are stored too.
    pub name: &'static str,
    /// Its subcommands that call no model, and might refuse the arguments that we add.
    pub offline_commands: &'static [&'static str],
    /// The arguments with which it answers one prompt, with no screen of its own.
    pub one_prompt: &'static [&'static str],
    /// Those with which it serves another program, such as an editor.
    pub server: &'static [&'static str],
    /// The arguments that go on with a conversation, whose id takes the place of `{}`.
    pub resume: Option<&'static str>,
    /// What `bilifold install` adds for it, given its name.
    pub entries: fn(&Home, &str) -> Result<Vec<install::Entry>>,
    /// Reads the user's set-up, and says how to get between it and the provider.
    pub plan: fn(&mut Launch) -> Result<Plan>,
}

impl Host {
    fn is_offline(&self, args: &Arguments) -> bool {
        args.starts_with_any(self.offline_commands) || args.asks_for_help()
    }

    /// Whether it opens its interactive screen, if it has a terminal.
    fn opens_screen(&self, args: &Arguments) -> bool {
        !args.has(self.one_prompt) && !args.has(self.server)
    }
}

/// One run of a host, as its plan shapes it.
pub struct Launch {
    args: Arguments,
    /// The program with its environment. The arguments are added last.
    command: Command,
    directory: PathBuf,
    home: Home,
    /// The stored conversation that a new one starts from.
    from: Option<String>,
    /// Whether the host's standard output is a terminal.
    has_terminal: bool,
    /// Whether the host is to get our [`hook`].
    shows_notices: bool,
    /// Whether a conversation, by its id, has gone on in the background.
    has_moved: Box<dyn Fn(&str) -> bool>,
}

/// Points a host at a proxy, given the proxy's URL.
type Wiring = Box<dyn FnOnce(&mut Launch, &str) -> Result<()>>;

/// How a host's requests reach its provider.
pub enum Plan {
    /// Through a proxy that is started before the host.
    Proxy(Box<Assignment>, Wiring),
    /// Through a proxy that our plugin starts inside the host.
    Plugin,
    /// The same, in sessions that go on after this command has ended.
    Background,
    /// Directly, for this reason. The launch is as the user gave it.
    Direct(String),
    /// This command calls no model.
    Offline,
}

impl Plan {
    fn proxy(assignment: Assignment, wiring: impl FnOnce(&mut Launch, &str) -> Result<()> + 'static) -> Self {
        Self::Proxy(Box::new(assignment), Box::new(wiring))
    }
}

impl Launch {
    fn new(program: &Path, args: Arguments, has_terminal: bool) -> Result<Self> {
        let directory = env::current_dir().context("cannot read the current directory")?;
        Ok(Self {
            args,
            command: Command::new(program),
            directory,
            home: Home::locate()?,
            from: None,
            has_terminal,
            shows_notices: false,
            has_moved: Box::new(|_| false),
        })
    }

    /// What every host needs: to find this binary, and to reach loopback without the system's HTTP proxy.
    fn prepare_environment(&mut self) -> Result<()> {
        let binary = env::current_exe().context("cannot find the bilifold binary")?;
        let folder = binary.parent().filter(|_| which::which("bilifold").is_err());
        let path: OsString = env::join_paths(program::search_path().chain(folder.map(Path::to_owned)))?;
        self.command.env("PATH", path).env(BINARY, binary).envs(user::loopback_exception(user::variable));
        Ok(())
    }

    /// Whether the program is a shell script that can change the host's settings after we have read them.
    fn is_wrapped(&self, sign: &str) -> bool {
        program::is_wrapper(Path::new(self.command.get_program()), sign)
    }
}

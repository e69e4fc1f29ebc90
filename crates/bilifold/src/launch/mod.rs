//! Runs a host with the proxy between it and its provider.
//!
//! A [`Host`] is a name and one function, which reads the user's set-up and returns a [`Plan`]. [`launch`] does the
//! rest for all of them: it starts the proxy, runs the program and passes on how that ended.

mod arguments;
pub mod claude;
pub mod codex;
pub mod gemini;
pub mod generic;
pub mod install;
pub mod opencode;
pub mod pi;
mod plugins;
mod process;
mod rehearsal;
pub mod user;

use std::ffi::{OsStr, OsString};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::{env, iter};

use anyhow::{Context, Result};
pub use arguments::Arguments;
use bilifold_proxy::{Options, Routes};
use bilifold_store::{Config, Home};
pub use plugins::recorded_binary;
pub use rehearsal::{Outlook, rehearse};

use crate::memory::Memory;
use crate::serving::Serving;
use crate::{logging, output};

/// Tells the plugins and hooks where this binary is.
const BINARY: &str = "BILIFOLD_BIN";
/// Tells the proxy of a plugin which conversation a new one starts from.
pub const FROM: &str = "BILIFOLD_FROM";
/// Names the file that a plugin makes when it first sends a request through its proxy.
const RECEIPT: &str = "BILIFOLD_RECEIPT";

/// What a launcher needs to know of a host.
pub struct Host {
    /// The name of its command, under which its conversations are stored too.
    pub name: &'static str,
    /// Its subcommands that call no model, and might refuse the arguments that we add.
    pub offline_commands: &'static [&'static str],
    /// Reads the user's set-up, and says how to get between it and the provider.
    pub plan: fn(&mut Launch) -> Result<Plan>,
}

/// One run of a host, as its plan shapes it.
pub struct Launch {
    args: Arguments,
    /// The program with its environment. The arguments are added last.
    command: Command,
    directory: PathBuf,
    home: Home,
    /// A private folder that lasts as long as the run.
    scratch: PathBuf,
    /// For a host whose own compaction stays on: a window small enough that we fold first.
    window_ceiling: Option<u64>,
}

/// Points a host at a proxy, given the proxy's URL.
type Wiring = Box<dyn FnOnce(&mut Launch, &str) -> Result<()>>;

/// How a host's requests reach its provider.
pub enum Plan {
    /// Through a proxy in this process.
    Proxy(Routes, Wiring),
    /// Through a proxy that our plugin starts inside the host.
    Plugin,
    /// Directly, for this reason. The launch is as the user gave it.
    Direct(String),
    /// Through a new launcher with these variables, which the proxy reads only from its own environment.
    Relaunch(Vec<(&'static str, String)>),
}

impl Plan {
    fn proxy(routes: Routes, wiring: impl FnOnce(&mut Launch, &str) -> Result<()> + 'static) -> Self {
        Self::Proxy(routes, Box::new(wiring))
    }
}

/// Runs `program` as `host`. With `from`, a new conversation starts from that stored one.
pub fn launch(host: &Host, program: &OsStr, args: Arguments, from: Option<String>) -> Result<ExitCode> {
    let Ok(path) = which::which(program) else {
        output::report(output::failure(format!("cannot find {program:?}"), "install it, or add its folder to PATH"));
        return Ok(ExitCode::from(127));
    };
    let scratch = private_scratch().context("cannot make a temporary folder; check TMPDIR")?;
    let mut launch = Launch {
        args,
        command: Command::new(path),
        directory: env::current_dir().context("cannot read the current directory")?,
        home: Home::locate()?,
        scratch: scratch.path().to_owned(),
        window_ceiling: None,
    };
    let status = if launch.args.starts_with_any(host.offline_commands) {
        launch.run()?
    } else {
        launch.carry_out(host, from)?
    };
    drop(scratch);
    Ok(process::end_like(status))
}

/// Starts a proxy on a free loopback port, for a host that owns the terminal.
pub fn start_proxy(options: Options) -> Result<Serving> {
    logging::to_file(&options.home, &options.config);
    Serving::start((Ipv4Addr::LOCALHOST, 0).into(), options).context("cannot start the proxy")
}

/// Why conversations will not be kept, if that can be seen now. The log would say so, but it lies in the same folder.
pub fn storage_problem(home: &Home) -> Option<String> {
    let written = home.private_folder("").and_then(tempfile::tempfile_in);
    let written = written.with_context(|| format!("cannot write to {}", home.data().display()));
    let error = written.and_then(|_| Memory::open(home)).err()?;
    Some(format!("{error:#}; going on from memory. `bilifold doctor` says how to mend it"))
}

impl Launch {
    fn carry_out(&mut self, host: &Host, from: Option<String>) -> Result<ExitStatus> {
        let (status, used) = match (host.plan)(self)? {
            Plan::Proxy(routes, wiring) => {
                let serving = start_proxy(self.options(host, routes, from))?;
                storage_problem(&self.home).iter().for_each(output::warn);
                self.prepare_environment()?;
                wiring(self, &serving.proxy.url())?;
                (self.run()?, serving.proxy.requests() > 0)
            }
            Plan::Plugin => {
                // A plugin goes on without a proxy that cannot start, so a wrong `--from` has to fail here.
                if from.is_some() {
                    Memory::open(&self.home)?.choose(from.as_deref())?;
                }
                let receipt = self.scratch.join("receipt");
                self.prepare_environment()?;
                self.command.env(RECEIPT, &receipt).env_remove(FROM).envs(from.map(|from| (FROM, from)));
                (self.run()?, receipt.exists())
            }
            Plan::Direct(reason) => {
                anyhow::ensure!(from.is_none(), "--from needs the proxy, but {reason}");
                output::warn(format!("{reason}, so {} runs without Bilifold, with its own compaction", host.name));
                return self.run();
            }
            Plan::Relaunch(variables) => {
                return process::run(Command::new(env::current_exe()?).args(env::args_os().skip(1)).envs(variables));
            }
        };
        if !used {
            output::warn("no request came through the proxy; if a model was called, it was called directly");
        }
        Ok(status)
    }

    fn options(&self, host: &Host, routes: Routes, from: Option<String>) -> Options {
        let options = Options::new(routes, self.home.clone(), Config::load(&self.home));
        Options {
            host: Some(host.name.to_owned()),
            directory: Some(self.directory.clone()),
            from,
            window_ceiling: self.window_ceiling,
            ..options
        }
    }

    /// What every host needs: to find this binary, and to reach loopback without the system's HTTP proxy.
    fn prepare_environment(&mut self) -> Result<()> {
        let binary = env::current_exe().context("cannot find the bilifold binary")?;
        if which::which("bilifold").is_err() {
            self.command.env("PATH", path_with(binary.parent().unwrap_or(Path::new("")))?);
        }
        self.command.env(BINARY, binary).envs(user::loopback_exception(user::variable));
        Ok(())
    }

    fn run(&mut self) -> Result<ExitStatus> {
        process::run(self.command.args(self.args.as_slice()))
    }
}

fn path_with(folder: &Path) -> Result<OsString> {
    let path = env::var_os("PATH").unwrap_or_default();
    Ok(env::join_paths(env::split_paths(&path).chain(iter::once(folder.to_owned())))?)
}

fn private_scratch() -> std::io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("bilifold-").tempdir()
}

//! Bilifold's side of `shim.sh`.
//!
//! The shim becomes the host, so nothing stands between the host and its caller, and a fault here cannot stop it.
//! But the last line needs a process that the shell still waits for when the host has ended. So for a person at a
//! terminal the shim first becomes [`attend`], which runs the shim again as its child.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Result;
use bilifold_store::Home;
use clap::ArgAction;

use super::start::{Way, connect, warn_of_direct};
use super::{Arguments, Host, Launch, process, user};
use crate::status::run::Run;

/// What a shim says of its run.
#[derive(clap::Args)]
#[group(skip)]
pub struct Shim {
    pid: u32,
    #[arg(action = ArgAction::Set)]
    has_terminal: bool,
    /// Whether its standard input is a terminal too. Only a shim that nobody waits for says.
    #[arg(long)]
    keyboard: Option<bool>,
    /// The folder that `attend` has given it.
    #[arg(long)]
    run: Option<PathBuf>,
    program: PathBuf,
    #[arg(last = true)]
    args: Vec<OsString>,
}

impl Shim {
    /// Gives `attend`, or else starts the proxy and gives the shell commands that turn the shim's variables and
    /// arguments into the host's.
    pub fn commands(self, host: &Host) -> Result<Vec<u8>> {
        let args = Arguments::new(&self.args);
        if self.is_for_a_person(host, &args) && user::private_scratch().is_ok() {
            return Ok(b"attend".into());
        }
        let mut launch = Launch::new(&self.program, args, self.has_terminal)?;
        let way = connect(&mut launch, host, self.run.as_deref())?;
        let quote = |text: &OsStr| shlex::bytes::try_quote(text.as_encoded_bytes()).map(|quoted| quoted.into_owned());
        // The shim looks for this start, since a damaged binary can end well and print nothing.
        let mut script = b"set --".to_vec();
        for arg in launch.args.as_slice() {
            script.extend([&b" "[..], &quote(arg)?].concat());
        }
        for (name, value) in launch.command.get_envs() {
            script.extend(match value {
                Some(value) => [&b"\nexport "[..], name.as_encoded_bytes(), b"=", &quote(value)?].concat(),
                None => [b"\nunset ", name.as_encoded_bytes()].concat(),
            });
        }
        match way {
            Way::Sidecar(mut sidecar) => sidecar.serve_while(self.pid),
            // A script that runs on such a login every day does not want to read this every day.
            Way::Direct(reason) if io::stderr().is_terminal() => warn_of_direct(host, &reason),
            _ => {}
        }
        Ok(script)
    }

    /// A script's commands have its terminal too. But a shell makes a job only of a command that was typed.
    fn is_for_a_person(&self, host: &Host, args: &Arguments) -> bool {
        let Some(has_keyboard) = self.keyboard else { return false };
        self.has_terminal
            && io::stderr().is_terminal()
            && !(host.is_offline(args) || args.has(host.server))
            && (process::is_in_job_of(self.pid) || has_keyboard && host.opens_screen(args))
    }
}

/// Runs a shim, given the host's program and arguments, to the host's end. Then prints the last line.
pub fn attend(shim: &Path, command: &[OsString]) -> Result<ExitCode> {
    let scratch = user::private_scratch()?;
    let run = Run::begin(scratch.path());
    let mut option = OsString::from("--bilifold-run=");
    option.push(scratch.path());
    let status = process::run(Command::new("/bin/sh").arg(shim).arg(option).args(command), |_| {})?;
    // Without a home the shim has said why, and no request has come.
    Home::locate().iter().for_each(|home| run.sign_off(home));
    drop(scratch);
    Ok(process::end_like(status))
}

//! Carries out a host's plan, and runs the host for a launcher.

use std::env;
use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::sidecar::{self, Sidecar};
use super::{Arguments, Host, Launch, Plan, hook, install, process, program, user};
use crate::memory::Memory;
use crate::output;
use crate::status::run::Run;

/// What has come of a plan.
pub(super) enum Way {
    Sidecar(Sidecar),
    Plugin,
    Direct(String),
    /// No request will come before the command ends.
    Unwatched,
}

/// Runs `program` as `host`, to its end. With `from`, a new conversation starts from that stored one.
pub fn launch(host: &Host, program: &OsStr, args: Arguments, from: Option<String>) -> Result<ExitCode> {
    let Some(path) = program::find(program) else {
        output::report(output::failure(format!("cannot find {program:?}"), "install it, or add its folder to PATH"));
        return Ok(ExitCode::from(127));
    };
    let mut launch = Launch { from, ..Launch::new(&path, args, io::stdout().is_terminal())? };
    let scratch = user::private_scratch().context("cannot make a temporary folder; check TMPDIR")?;
    let run = Run::begin(scratch.path());
    launch.command.env("PATH", env::join_paths(program::search_path())?);
    let mut way = connect(&mut launch, host, Some(scratch.path()))?;
    if let Way::Direct(reason) = &way {
        anyhow::ensure!(launch.from.is_none(), "--from needs the proxy, but {reason}");
        warn_of_direct(host, reason);
    }
    let status = process::run(launch.command.args(launch.args.as_slice()), |pid| {
        if let Way::Sidecar(sidecar) = &mut way {
            sidecar.serve_while(pid);
        }
    })?;
    let expects_requests = matches!(way, Way::Sidecar(_) | Way::Plugin);
    if let Way::Sidecar(sidecar) = way {
        sidecar.finish();
    }
    run.sign_off(&launch.home);
    match run.sessions() {
        Some(sessions) => sessions.last().into_iter().for_each(|session| suggest_resuming(&launch, host, session)),
        None if expects_requests => {
            output::warn("no request came through the proxy; if a model was called, it was called directly")
        }
        None => {}
    }
    drop(scratch);
    Ok(process::end_like(status))
}

/// Sets the launch up as its plan says. `run` is the folder of the [`Run`], if someone waits for it.
pub(super) fn connect(launch: &mut Launch, host: &Host, run: Option<&Path>) -> Result<Way> {
    let receipt = run.map(Run::receipt);
    // The hook's command is for a Unix shell.
    let told = run.filter(|_| cfg!(unix) && launch.has_terminal && host.opens_screen(&launch.args));
    launch.shows_notices = told.is_some();
    let plan = if host.is_offline(&launch.args) { Plan::Offline } else { (host.plan)(launch)? };
    // A host goes on without a proxy that cannot start, so a wrong `--from` has to fail here.
    if launch.from.is_some() && matches!(plan, Plan::Proxy(..) | Plan::Plugin) {
        Memory::open(&launch.home)?.choose(launch.from.as_deref())?;
    }
    match plan {
        Plan::Proxy(mut assignment, wiring) => {
            assignment.directory = Some(launch.directory.clone());
            assignment.from = launch.from.clone();
            assignment.receipt = receipt;
            let sidecar = match Sidecar::start(host.name, *assignment) {
                Ok(sidecar) => sidecar,
                Err(error) => {
                    output::warn(format!("the proxy cannot start: {error:#}. `bilifold doctor` says how to mend it"));
                    return Ok(Way::Direct("there is no proxy".into()));
                }
            };
            sidecar.greeting.problems.iter().for_each(output::warn);
            launch.prepare_environment()?;
            launch.command.env_remove(hook::RUN).envs(told.map(|folder| (hook::RUN, folder)));
            wiring(launch, &sidecar.greeting.url)?;
            Ok(Way::Sidecar(sidecar))
        }
        Plan::Plugin => {
            launch.prepare_environment()?;
            launch.command.env_remove(sidecar::RECEIPT).envs(receipt.map(|receipt| (sidecar::RECEIPT, receipt)));
            launch.command.env_remove(sidecar::FROM).envs(launch.from.as_ref().map(|from| (sidecar::FROM, from)));
            Ok(Way::Plugin)
        }
        Plan::Background => launch.prepare_environment().map(|()| Way::Unwatched),
        Plan::Direct(reason) => Ok(Way::Direct(reason)),
        Plan::Offline => Ok(Way::Unwatched),
    }
}

pub(super) fn warn_of_direct(host: &Host, reason: &str) {
    output::warn(format!("{reason}, so {} runs without Bilifold, with its own compaction", host.name));
}

/// The host has just suggested its plain command, which would send the whole history straight to the provider.
fn suggest_resuming(launch: &Launch, host: &Host, session: &str) {
    if let Some(resume) = host.resume
        && !(launch.has_moved)(session)
        && let Ok(session) = shlex::try_quote(session)
        && io::stderr().is_terminal()
        && !install::is_in_force(&launch.home, host)
    {
        let resume = resume.replace("{}", &session);
        output::note(format_args!("To resume through Bilifold: bilifold {} {resume}", host.name));
    }
}

//! Runs a child so that, to the shell, the launcher behaves as the child alone would.

use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result};

/// Runs a command to its end. No signal that the child could survive ends this process first.
/// `started` is told the child's process id.
pub fn run(command: &mut Command, started: impl FnOnce(u32)) -> Result<ExitStatus> {
    supervise(command, started).with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// Ends as the child did: a shell stops its loop only if the command really died of the signal.
pub fn end_like(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        _ = signal_hook::low_level::emulate_default_handler(signal);
        std::process::exit(128 + signal);
    }
    let code = status.code().unwrap_or(1);
    // Windows has codes that `ExitCode` cannot hold.
    u8::try_from(code).map_or_else(|_| std::process::exit(code), ExitCode::from)
}

#[cfg(unix)]
fn supervise(command: &mut Command, started: impl FnOnce(u32)) -> std::io::Result<ExitStatus> {
    use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, getpid, kill_process, waitid};
    use signal_hook::consts::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    use signal_hook::iterator::SignalsInfo;
    use signal_hook::iterator::exfiltrator::WithOrigin;

    let mut signals = SignalsInfo::<WithOrigin>::new([SIGCHLD, SIGCONT, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    let mut child = command.spawn()?;
    // Only now, so that under `nohup` the child inherits the signal as ignored.
    signals.add_signal(SIGHUP)?;
    started(child.id());
    let pid = Pid::from_child(&child);
    loop {
        for origin in signals.wait() {
            // The terminal signals the child too, and a host takes a second Ctrl-C as the order to quit.
            let sent_to_us = origin.process.is_some_and(|sender| ![0, pid.as_raw_pid()].contains(&sender.pid));
            if origin.signal != SIGCHLD
                && (sent_to_us || origin.signal == SIGHUP)
                && let Some(signal) = Signal::from_named_raw(origin.signal)
            {
                _ = kill_process(pid, signal);
            }
        }
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // On Ctrl-Z a host in raw mode stops only itself, and the shell is waiting for us.
        let stopped = waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED | WaitIdOptions::NOHANG);
        if stopped.is_ok_and(|status| status.is_some_and(|status| status.stopped())) {
            kill_process(getpid(), Signal::TSTP)?;
        }
    }
}

#[cfg(not(unix))]
fn supervise(command: &mut Command, started: impl FnOnce(u32)) -> std::io::Result<ExitStatus> {
    // The console sends Ctrl-C to the child too, so we need only outlive it.
    signal_hook::flag::register(signal_hook::consts::SIGINT, Default::default())?;
    let mut child = command.spawn()?;
    started(child.id());
    child.wait()
}

/// Whether `pid` leads the process group that this process is in.
#[cfg(unix)]
pub fn is_in_job_of(pid: u32) -> bool {
    u32::try_from(rustix::process::getpgrp().as_raw_pid()) == Ok(pid)
}

#[cfg(not(unix))]
pub fn is_in_job_of(_: u32) -> bool {
    false
}

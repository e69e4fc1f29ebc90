//! A user's machine with one scripted provider.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, thread};

use bilifold_sim::{Action, Cloud, Part, Profile, Provider, Summariser, View};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::hosts::Host;
use crate::sandbox::{LOGIN_SHELL, Outcome, Sandbox};

/// Far more than any run needs. It only keeps a hung host from hanging the tests.
pub const PATIENCE: Duration = Duration::from_secs(120);
pub const BILIFOLD: &str = env!("CARGO_BIN_EXE_bilifold");

pub struct Bench {
    pub sandbox: Sandbox,
    pub provider: Provider,
    /// The same provider, as a cloud serves it.
    pub cloud: Cloud,
    pub summariser: Summariser,
    pub runtime: Runtime,
}

impl Bench {
    /// `script` plays the agent's model. The first nudge, and requests with no tools, are answered for it.
    pub fn new(profile: Profile, script: impl Fn(&View) -> Action + Send + Sync + 'static) -> Self {
        let (runtime, summariser) = (Runtime::new().unwrap(), Summariser::new());
        let script = move |view: &View| match view.tools.is_empty() {
            true if view.contains("<state_snapshot>") => {
                Action::text("Some notes.\n<state_snapshot>Some work</state_snapshot>")
            }
            true => Action::text("Some work"),
            false => script(view),
        };
        let (script, once) = (summariser.around(script), summariser.clone());
        // A second fold would land at a time that depends on the machine's load.
        let script = move |view: &View| {
            once.set_deaf(!once.marks().is_empty());
            script(view)
        };
        let provider = runtime.block_on(Provider::start(profile, script));
        let (cloud, sandbox) = (runtime.block_on(Cloud::start(provider.url())), Sandbox::new());
        fs::create_dir(sandbox.path("tmp")).unwrap();
        sandbox.write("project/part.cjs", include_str!("part.cjs"));
        assert!(sandbox.program("git", &["init", "--quiet"]).status().unwrap().success());
        Self { sandbox, provider, cloud, summariser, runtime }
    }

    /// A program, with the pinned hosts on PATH and one of them set up to call the provider.
    pub fn command(&self, host: &Host, program: &str, args: &[&str]) -> Command {
        let programs = installed(&format!(".bin/{}", host.name)).parent().unwrap().to_owned();
        let mut command = self.sandbox.program(program, args);
        command.env("PATH", format!("{}:{}", programs.display(), env::var("PATH").unwrap()));
        // With the provider as the system's HTTP proxy, nothing leaves the machine. It also shows a request that was
        // meant for our proxy and went there instead, as a turn without our tools.
        command.env("HTTP_PROXY", self.provider.url()).env("HTTPS_PROXY", self.provider.url());
        command.env("TMPDIR", self.sandbox.path("tmp"));
        (host.set_up)(self, &mut command);
        command
    }

    /// `bilifold HOST`, with these arguments and then those that run one prompt.
    pub fn launcher(&self, host: &Host, first: &[&str], prompt: &str) -> Command {
        self.through_bilifold(host, &[first, host.args, &[prompt]].concat())
    }

    /// The host with these arguments: by its launcher, or by its plain command in a login shell after `bilifold install`.
    pub fn through_bilifold(&self, host: &Host, args: &[&str]) -> Command {
        if !host.is_installed {
            return self.command(host, BILIFOLD, &[&[host.name], args].concat());
        }
        Outcome::of(&mut self.command(host, BILIFOLD, &["install", host.name])).assert_says(0, "");
        self.command(host, "/bin/sh", &[&LOGIN_SHELL[..], &[host.name], args].concat())
    }

    /// Starts a command in a process group of its own, with its output in files, which never fill up.
    pub fn start(&self, command: &mut Command) -> Running {
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(self.sandbox.path(name)).unwrap());
        Running(command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).process_group(0).spawn().unwrap())
    }

    /// Runs a command that must succeed and send nothing that the provider finds invalid.
    #[track_caller]
    pub fn run(&self, command: &mut Command) -> Outcome {
        let mut running = self.start(command);
        let code = self.wait_for("the host to end", || running.status()).code().unwrap_or(-1);
        assert_eq!(self.provider.ledger().refusals, [], "{}", self.output());
        assert_eq!(self.cloud.refusals(), [""; 0], "{}", self.output());
        assert_eq!(code, 0, "{}", self.output());
        Outcome { code, stdout: self.sandbox.read("stdout"), stderr: self.sandbox.read("stderr") }
    }

    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            if let Some(found) = look() {
                return found;
            }
            assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}\n{}", self.output());
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// The first snapshot that appears below a folder.
    pub fn wait_for_snapshot(&self, below: &str) -> Value {
        self.wait_for("a snapshot", || {
            let mut find = self.sandbox.program("find", &[".", "-name", "compaction-*.json"]);
            let found = Outcome::of(find.current_dir(self.sandbox.path(below))).stdout;
            self.sandbox.read(Path::new(below).join(found.lines().next()?)).parse().ok()
        })
    }

    /// The ends of all that the host and the proxy wrote, for a failed test to show.
    pub fn output(&self) -> String {
        let end = |name: &str| {
            let text = fs::read_to_string(self.sandbox.path(name)).unwrap_or_default();
            format!("--- {name}\n{}\n", &text[text.ceil_char_boundary(text.len().saturating_sub(3_000))..])
        };
        ["stdout", "stderr", "bilifold/logs/bilifold.log"].map(end).concat()
    }

    /// The agent's own requests that got a reply: no titles and no nudges.
    pub fn turns(&self) -> Vec<Arc<View>> {
        let is_turn = |view: &Arc<View>| !view.tools.is_empty() && Summariser::ranges(view).is_empty();
        self.provider.views().into_iter().filter(is_turn).collect()
    }

    /// Checks that each turn went through exactly one proxy, and that none of our headers came out of it.
    #[track_caller]
    pub fn assert_proxied(&self) {
        assert!(!self.turns().is_empty(), "{}", self.output());
        for view in self.turns() {
            let mut ours: Vec<_> = view.tools.iter().map(|tool| tool.name.as_str()).collect();
            ours.retain(|name| name.contains("bili_"));
            ours.sort_unstable();
            assert_eq!(ours, ["bili_compress", "bili_decompress", "bili_search", "bili_status"], "{}", self.output());
            assert!(!view.headers.keys().any(|name| name.as_str().starts_with("x-bilifold")), "{:?}", view.headers);
        }
    }
}

/// Dropping it ends the process and all that it started.
pub struct Running(Child);

impl Running {
    /// How it ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.0.try_wait().unwrap().is_none() {
            _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
            _ = self.0.wait();
        }
    }
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().to_owned()
}

/// A path in `node_modules`.
pub fn installed(below: &str) -> PathBuf {
    let path = repository().join("node_modules").join(below);
    assert!(path.exists(), "{} is missing; run `npm ci` in {}", path.display(), repository().display());
    path
}

/// A call of whichever shell tool the host offers.
pub fn shell(view: &View, command: &str) -> Part {
    let named = |name| view.tools.iter().find(|tool| tool.name == name);
    if let Some(tool) = ["Bash", "bash", "run_shell_command"].into_iter().find_map(named) {
        let described = tool.text.contains(r#""description":{"#);
        let arguments =
            if described { json!({"command": command, "description": "Run"}) } else { json!({"command": command}) };
        Part::call(&tool.name, arguments)
    } else if view.has_tool("exec_command") {
        Part::call("exec_command", json!({"cmd": command}))
    } else {
        // Codex's default model calls its tools from JavaScript.
        Part::custom_call("exec", format!("text((await tools.exec_command({})).output)", json!({"cmd": command})))
    }
}

/// A reply that runs one command.
pub fn run(view: &View, command: &str) -> Action {
    Action::reply([shell(view, command)])
}

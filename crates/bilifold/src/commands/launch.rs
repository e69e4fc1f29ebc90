//! `bilifold claude` and the other launchers, and `bilifold run`.

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;

use crate::launch::{self, Arguments, Host};

/// The command line of a launcher. All of it is the host's, `--help` too, but for a leading `--from`.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// Passed on unchanged
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

/// The end of a launcher's help, with an example of the host's own arguments.
pub fn examples(host: &str, args: &str) -> String {
    format!(
        "Put `--from SESSION` first to start a new conversation from a stored one, of any host.\n\n\
         Examples:\n  bilifold {host}\n  bilifold {host} {args}\n  bilifold {host} --from 3f2a"
    )
}

impl Args {
    pub fn run(self, host: &Host) -> Result<ExitCode> {
        // clap drops a leading `--`, which a host needs before a prompt that starts with a dash.
        let dashes = env::args_os().rev().nth(self.args.len()).filter(|arg| arg == "--");
        let mut args = Arguments::new(dashes.into_iter().chain(self.args));
        let from = args.take_leading_value("--from")?;
        launch::launch(host, host.name.as_ref(), args, from)
    }
}

/// Run any program that reads the usual base-URL variables through the proxy
#[derive(clap::Args)]
#[command(after_help = "Sets ANTHROPIC_BASE_URL, OPENAI_BASE_URL, OPENAI_API_BASE and GOOGLE_GEMINI_BASE_URL. \
    What they held before is the upstream.\n\nExample:\n  bilifold run -- python agent.py")]
pub struct RunArgs {
    /// Start a new conversation from this stored one
    #[arg(long, value_name = "SESSION")]
    from: Option<String>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl RunArgs {
    pub fn run(self) -> Result<ExitCode> {
        launch::launch(&launch::generic::HOST, &self.command[0], Arguments::new(&self.command[1..]), self.from)
    }
}

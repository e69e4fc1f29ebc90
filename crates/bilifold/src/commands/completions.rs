//! `bilifold completions`.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::output;

/// Print a script that completes commands and options in your shell
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  bilifold completions bash > ~/.local/share/bash-completion/completions/bilifold\n  \
                        bilifold completions zsh > \"${fpath[1]}/_bilifold\"\n  \
                        bilifold completions fish > ~/.config/fish/completions/bilifold.fish"
)]
pub struct Args {
    /// The shell that will read it
    shell: Shell,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        // The generator would offer hidden commands too, and would panic on a closed pipe.
        let all = super::Cli::command();
        let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
        let mut command = clap::Command::new("bilifold").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "bilifold", &mut script);
        output::print(String::from_utf8(script)?.trim_end())?;
        Ok(ExitCode::SUCCESS)
    }
}

//! `bilifold snapshot`.

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use bilifold_core::json::Json;
use bilifold_store::Home;

use crate::output;
use crate::snapshot::automatic::{self, Caller};
use crate::snapshot::{self, Snapshot};

const HOOK_INPUT_LIMIT: u64 = 16 << 20;

/// Save where the work stands, for people and for other agents
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bilifold snapshot\n  bilifold snapshot --session ses_123 --dir ~/shop --json")]
pub struct Args {
    /// The conversation [default: the project's newest]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// The project's directory
    #[arg(long, value_name = "PROJECT", default_value = ".")]
    dir: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// For hosts' hooks: save only if the conversation is long, and never fail
    #[arg(long)]
    auto: bool,
    /// Take the conversation from the JSON that a Claude Code hook gets on standard input
    #[arg(long, requires = "auto", conflicts_with_all = ["session", "dir", "json"])]
    hook: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        match self.save() {
            Err(error) if self.auto => output::warn(format_args!("no snapshot was saved: {error:#}")),
            outcome => outcome?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn save(&self) -> Result<()> {
        let (home, warn) = (Home::locate()?, &output::warn);
        if self.hook {
            // Claude Code adds what this hook prints to its request for a summary.
            return automatic::save(&home, &hook_session()?, Caller::Claude, warn).map(drop);
        }
        let memory = snapshot::open_memory(&home, warn);
        let session = match &self.session {
            Some(id) if self.auto => id.clone(),
            Some(given) => snapshot::full_id(given, &self.dir, memory.as_ref()),
            None => snapshot::newest_session(&self.dir, memory.as_ref()),
        };
        let saved = match self.auto {
            true => automatic::save(&home, &session, Caller::Opencode(&self.dir), warn)?,
            false => {
                let snapshot = Snapshot::gather(&session, Some(&self.dir), memory.as_ref(), warn)?;
                Some(snapshot.save_in_project(&self.dir, &home, warn)?)
            }
        };
        saved.map_or(Ok(()), |saved| if self.json { output::print_json(&saved) } else { saved.print() })
    }
}

fn hook_session() -> Result<String> {
    let mut input = Vec::new();
    io::stdin().take(HOOK_INPUT_LIMIT).read_to_end(&mut input)?;
    let id = Json::parse(&input).map(|hook| hook.get("session_id")).filter(|id| id.is_string());
    Ok(id.context("standard input is not a hook's JSON with a session_id")?.text().into())
}

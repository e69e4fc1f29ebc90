//! `bilifold doctor`.

use std::process::ExitCode;

use anyhow::Result;
use bilifold_store::Home;
use ratatui::style::{Color, Style};

use crate::doctor::{self, Finding, Level};
use crate::output::{self, count, excerpt, tint};

/// Check the config, the store and the hosts, and say how to mend each fault
#[derive(clap::Args)]
#[command(after_help = "Reads files and the environment only. The exit code is 1 if there is a fault.\n\n\
                        Examples:\n  bilifold doctor\n  bilifold doctor --json")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let findings = doctor::examine(&Home::locate()?);
        let number = |level| findings.iter().filter(|finding| finding.level == level).count();
        if self.json {
            output::print_json(&findings)?;
        } else {
            findings.iter().try_for_each(print)?;
            let (faults, warnings) = (count(number(Level::Fault), "fault"), count(number(Level::Warning), "warning"));
            output::print(format_args!("\n{faults}, {warnings}."))?;
        }
        Ok(if number(Level::Fault) == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn print(finding: &Finding) -> Result<()> {
    let (level, colour) = match finding.level {
        Level::Ok => ("ok       ", Color::Green),
        Level::Warning => ("warning  ", Color::Yellow),
        Level::Fault => ("fault    ", Color::Red),
    };
    let text = format!("{:10}{}", finding.subject, excerpt(&finding.text, 2000));
    output::print_styled([(tint(colour), level), (Style::new(), &text)])?;
    finding.mend.iter().try_for_each(|mend| output::print(format_args!("{:19}mend: {mend}", "")))
}

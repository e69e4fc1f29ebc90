//! `bilifold config`.

use std::process::ExitCode;

use anyhow::Result;
use bilifold_store::config::{self, FileError, OPTIONS, Report, SaveError, Setting, Source};
use bilifold_store::{Config, Home};
use clap::Subcommand;
use serde_json::{Map, json};

use crate::output::{self, print, print_json};

/// Read and change settings from a script
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bilifold config list\n  bilifold config set auto_compact_threshold 70\n  \
                        bilifold config set protected_tools skill,webfetch")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Print the value in force, as JSON
    Get {
        #[arg(value_parser = option)]
        key: &'static Setting,
    },
    /// Save a value; running proxies use it from their next request
    Set {
        #[arg(value_parser = option)]
        key: &'static Setting,
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove a value from the file, so that the default applies
    Unset {
        #[arg(value_parser = option)]
        key: &'static Setting,
    },
    /// Print each option with its value and where that comes from
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the path of the config file
    Path,
}

fn option(name: &str) -> Result<&'static Setting, String> {
    Setting::named(name).ok_or_else(|| format!("the options are {}", OPTIONS.each_ref().map(|o| o.key).join(", ")))
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let home = Home::locate()?;
        match self.action {
            Action::Get { key } => print_json(&key.value(&read(&home)?.settings))?,
            Action::Set { key, value } => {
                config::save(&home, key, &value.into()).map_err(|error| match error {
                    SaveError::Invalid(why) => output::misuse(format!("{}: {why}", key.key), key.help),
                    SaveError::File(error) => unusable(error),
                })?;
                confirm(&home, key)?;
            }
            Action::Unset { key } => {
                config::unset(&home, key).map_err(unusable)?;
                confirm(&home, key)?;
            }
            Action::List { json } => list(&read(&home)?, json)?,
            Action::Path => print(home.config_file().display())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn read(home: &Home) -> Result<Report> {
    let mut report = Config::load(home).report();
    report.warnings.iter().for_each(output::warn);
    report.file_error.take().map_or(Ok(report), |error| Err(unusable(error)))
}

fn unusable(error: FileError) -> anyhow::Error {
    output::failure(error, "the file was left as it is; mend it and try again")
}

fn confirm(home: &Home, option: &Setting) -> Result<()> {
    if let Source::Environment(variable) = read(home)?.source(option) {
        output::warn(format_args!("{variable} is set, and overrides the file"));
    }
    let saved = Config::with_environment(home, |_| None).current();
    print(format_args!("{} = {}", option.key, option.kind.show(&option.value(&saved))))
}

fn list(report: &Report, as_json: bool) -> Result<()> {
    let rows = OPTIONS.iter().map(|option| (option, option.value(&report.settings), report.source(option)));
    if as_json {
        let entry = |value, source: Source| json!({"value": value, "source": source.to_string()});
        let all: Map<_, _> = rows.map(|(option, value, source)| (option.key.into(), entry(value, source))).collect();
        return print_json(&all);
    }
    rows.into_iter().try_for_each(|(option, value, source)| {
        print(format_args!("{:<26}{:<12} ({source})", option.key, option.kind.show(&value)))
    })
}

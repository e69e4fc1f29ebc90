//! A shell script with a host's name, which comes before the host on PATH and runs it through Bilifold.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bilifold_store::Home;

use super::entry::{Change, Entry};
use super::{editors, shell};
use crate::launch::program::SHIM_MARK;
use crate::launch::{hook, plugins, user};
use crate::output;

const FOLDER: &str = "shims";

/// The folder that has to come first on PATH.
pub fn folder(home: &Home) -> PathBuf {
    home.data().join(FOLDER)
}

/// Makes that folder.
pub fn make_folder(home: &Home) -> Result<()> {
    let marked = home.private_folder(FOLDER).and_then(|folder| fs::write(folder.join(SHIM_MARK), ""));
    marked.with_context(|| format!("cannot write to {}", folder(home).display()))
}

/// The shim for a host, what leads shells and editors to it, and what the host needs to show our notices.
pub fn entries(home: &Home, host: &str) -> Result<Vec<Entry>> {
    if cfg!(windows) {
        let cause = format!("on Windows there is no shim for {host}");
        return Err(output::failure(cause, format!("run `bilifold {host}`, or install it inside WSL")));
    }
    let shim = folder(home).join(host);
    let script = format!(
        "#!/bin/sh\n# Runs {host} through Bilifold. With BILIFOLD_OFF=1 it runs {host} as it is.\n\
         bilifold_host={host} bilifold_record={}\n{}",
        shell::quote(&plugins::binary_record(home))?,
        include_str!("shim.sh")
    );
    let own = Entry { file: shim.clone(), change: Change::Script(script) };
    let extension = if host == "gemini" { gemini_extension()? } else { Vec::new() };
    Ok([vec![own], shell::entries(&folder(home))?, editors::entries(host, &shim)?, extension].concat())
}

/// Gemini CLI takes a hook from no argument or variable, so ours has to be among its extensions.
fn gemini_extension() -> Result<Vec<Entry>> {
    let folder = user::folder("GEMINI_CLI_HOME", "")?.join(".gemini/extensions/bilifold");
    let entry = |(name, text)| Entry { file: folder.join(name), change: Change::File(format!("{text:#}\n")) };
    Ok(hook::for_gemini().map(entry).into())
}

//! The hook that shows our notices in a host that has no plugin of ours.
//!
//! Claude Code, Codex and Gemini CLI all run a command after a turn, and show the `systemMessage` in its answer to the
//! user and not to the model.

use std::env;
use std::io::{self, Read};
use std::path::Path;

use bilifold_store::Home;
use serde_json::{Value, json};

use crate::status::run::Run;

/// Names the folder of the run, for a host with a screen to show notices on.
pub(super) const RUN: &str = "BILIFOLD_RUN";

const COMMAND: &str = r#""$BILIFOLD_BIN" notice"#;
const SECONDS: u64 = 10;
/// A host's report of a turn holds the prompt and the reply.
const REPORT_BYTES: u64 = 16 << 20;

/// Codex runs a hook only if its settings have the hook's hash, as `hooks/list` of `codex app-server` gives it.
const CODEX_HASH: &str = "sha256:c34313ef012feb1ac38050db1f8a16807585e2b43d393551b3589153eac74489";
/// Codex notes trust by a hook's place in its list. The first places are left to the user's own `-c`, in other runs too.
const CODEX_PLACE: usize = 8;

/// The answer of `bilifold notice`. A notice is not worth a failed hook, so a fault gives none.
pub fn answer() -> Option<Value> {
    let mut report = Vec::new();
    io::stdin().take(REPORT_BYTES).read_to_end(&mut report).ok()?;
    let run = Run::open(Path::new(&env::var_os(RUN)?)).ok()?;
    Some(json!({"systemMessage": run.after_turn(&Home::locate().ok()?, &report)?}))
}

/// Adds the hook to the `hooks` of Claude Code's or Codex's settings, at `place` or after. Gives the place.
pub(super) fn add_to(hooks: &mut Value, place: usize) -> Option<usize> {
    if hooks.is_null() {
        *hooks = json!({});
    }
    let groups = hooks.as_object_mut()?.entry("Stop").or_insert(json!([])).as_array_mut()?;
    groups.resize(groups.len().max(place), json!({}));
    groups.push(json!({"hooks": [{"type": "command", "command": COMMAND, "timeout": SECONDS}]}));
    Some(groups.len() - 1)
}

/// The `-c` override for Codex: the hooks that the user has `given` so, with ours, and trust for ours alone.
/// `trust` is what Codex has noted of all hooks.
pub(super) fn for_codex(given: &Value, trust: &Value) -> Option<String> {
    let mut hooks = given.clone();
    let key = format!("/<session-flags>/config.toml:stop:{}:0", add_to(&mut hooks, CODEX_PLACE)?);
    // A Codex that hashes in another way asks once. To overrule the answer would make it ask at each start.
    if trust[&key]["trusted_hash"].is_null() {
        let states = hooks.as_object_mut()?.entry("state").or_insert(json!({})).as_object_mut()?;
        states.entry(key).or_insert(json!({"trusted_hash": CODEX_HASH}));
    }
    Some(format!("hooks={}", toml::Value::try_from(hooks).ok()?))
}

/// The files of an extension for Gemini CLI. It is loaded in runs without Bilifold too.
pub(super) fn for_gemini() -> [(&'static str, Value); 2] {
    let manifest = json!({"name": "bilifold", "version": "1.0.0", "description": "Shows Bilifold's notices"});
    let command = format!(r#"[ -z "${RUN}" ] || {COMMAND}"#);
    let hook = json!({"name": "bilifold", "type": "command", "command": command, "timeout": SECONDS * 1000});
    [("gemini-extension.json", manifest), ("hooks/hooks.json", json!({"hooks": {"AfterAgent": [{"hooks": [hook]}]}}))]
}

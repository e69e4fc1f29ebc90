//! The state files that opencode set-ups keep. Other programs write them, so each is read afresh and may be damaged.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use bilifold_store::config::read_object;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Warn;
use super::project::STATE;
use super::record::TodoProgress;

const FILE_LIMIT: u64 = 64 << 20;
const HEARTBEAT: &str = "heartbeat.json";
/// As seconds this is the year 5138, and as milliseconds 1973, so it tells the two units apart.
const MILLISECONDS_FROM: f64 = 1e11;

#[derive(Default)]
pub struct Sources {
    pub heartbeat: Heartbeat,
    pub stats: Option<Stats>,
    pub modes: Modes,
}

#[derive(Default)]
pub struct Heartbeat {
    pub tool_count: Option<u64>,
    /// Newest first.
    pub recent_tools: Option<Vec<(String, Timestamp)>>,
    pub todo_progress: Option<TodoProgress>,
}

pub struct Stats {
    pub total_calls: u64,
    pub duration_seconds: Option<u64>,
    pub sub_agent_calls: Option<u64>,
}

#[derive(Default, Serialize)]
pub struct Modes {
    pub ralph: Option<Ralph>,
    pub ultrawork: Option<Ultrawork>,
}

#[derive(Deserialize, Serialize)]
pub struct Ralph {
    pub active: bool,
    #[serde(default)]
    pub iteration: u64,
    #[serde(default)]
    pub prompt: String,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all(serialize = "camelCase"))]
pub struct Ultrawork {
    pub active: bool,
    #[serde(default)]
    pub original_prompt: String,
    #[serde(default)]
    pub reinforcement_count: u64,
}

impl Sources {
    pub fn read(session: &str, project: Option<&Path>, warn: Warn) -> Self {
        let stats_file = std::env::home_dir().map(|home| home.join(".config/opencode/.session-stats.json"));
        let stats = stats_file.and_then(|path| read(&path, warn, |all| stats(&all, session))).flatten();
        let Some(shared) = project.map(|project| project.join(STATE)) else { return Self { stats, ..Self::default() } };
        let own = shared.join("sessions").join(session);
        let path = own.join(HEARTBEAT);
        let heartbeat = read(&path, warn, |file| heartbeat(file, modified(&path).unwrap_or_default()));
        let folders = [own, shared];
        let modes = Modes {
            ralph: mode(&folders, "ralph-state.json", warn),
            ultrawork: mode(&folders, "ultrawork-state.json", warn),
        };
        Self { heartbeat: heartbeat.unwrap_or_default(), stats, modes }
    }
}

/// Whether the state files have a session of this id.
pub fn know(session: &str, project: &Path) -> bool {
    project.join(STATE).join("sessions").join(session).exists() || Sources::read(session, None, &|_| {}).stats.is_some()
}

/// The session whose heartbeat was written last, and when.
pub fn newest_heartbeat(project: &Path) -> Option<(Timestamp, String)> {
    let sessions = fs::read_dir(project.join(STATE).join("sessions")).ok()?.flatten();
    sessions
        .filter_map(|folder| Some((modified(&folder.path().join(HEARTBEAT))?, folder.file_name().into_string().ok()?)))
        .max()
}

fn modified(path: &Path) -> Option<Timestamp> {
    fs::metadata(path).ok()?.modified().ok()?.try_into().ok()
}

fn read<T>(path: &Path, warn: Warn, interpret: impl FnOnce(Value) -> Result<T, String>) -> Option<T> {
    let at_path = |reason| format!("{}: {reason}", path.display());
    let outcome = match read_object(path, FILE_LIMIT) {
        Ok(Some(object)) => interpret(object.into()).map_err(at_path),
        Ok(None) if path.exists() => Err(at_path("the file is empty".into())),
        Ok(None) => return None,
        Err(error) => Err(error.to_string()),
    };
    outcome.inspect_err(|fault| warn(format!("{fault}; treated as absent"))).ok()
}

/// Reads an object. A field that is `null` counts as missing.
fn typed<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    let Value::Object(mut fields) = value else { return Err("expected an object".into()) };
    fields.retain(|_, value| !value.is_null());
    serde_json::from_value(fields.into()).map_err(|error| error.to_string())
}

fn mode<T: DeserializeOwned>(folders: &[PathBuf], name: &str, warn: Warn) -> Option<T> {
    folders.iter().find_map(|folder| read(&folder.join(name), warn, typed))
}

fn heartbeat(file: Value, written: Timestamp) -> Result<Heartbeat, String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct File {
        tool_count: Option<u64>,
        recent_tools: Option<Vec<Value>>,
        todo_progress: Option<Value>,
    }
    match typed(file)? {
        File { tool_count: None, recent_tools: None, todo_progress: None } => {
            Err("it has none of toolCount, recentTools and todoProgress".into())
        }
        File { tool_count, recent_tools: tools, todo_progress: todos } => Ok(Heartbeat {
            tool_count,
            recent_tools: tools.map(|tools| recent_tools(&tools, written)).transpose()?,
            todo_progress: todos.map(todo_progress).transpose()?,
        }),
    }
}

fn recent_tools(entries: &[Value], written: Timestamp) -> Result<Vec<(String, Timestamp)>, String> {
    let tool = |entry: &Value| {
        if let Some(name) = entry.as_str() {
            return Some((name.into(), written));
        }
        let name = entry.get("name").or(entry.get("tool"))?.as_str()?;
        Some((name.into(), time(entry.get("time").or(entry.get("timestamp"))?)?))
    };
    let fault = |number| format!("entry {number} of recentTools needs a name, and a time with its zone");
    let mut tools: Vec<_> =
        (1..).zip(entries).map(|(n, entry)| tool(entry).ok_or_else(|| fault(n))).collect::<Result<_, _>>()?;
    // In a list that runs oldest first, the later of two calls with one time is the newer.
    if tools.first().map(|tool| tool.1) < tools.last().map(|tool| tool.1) {
        tools.reverse();
    }
    tools.sort_by_key(|(_, time)| std::cmp::Reverse(*time));
    Ok(tools)
}

/// An ISO-8601 time, or Unix seconds or milliseconds.
fn time(value: &Value) -> Option<Timestamp> {
    let Some(number) = value.as_f64() else { return value.as_str()?.parse().ok() };
    Timestamp::from_millisecond(if number < MILLISECONDS_FROM { number * 1e3 } else { number }.round() as i64).ok()
}

fn todo_progress(value: Value) -> Result<TodoProgress, String> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Counts {
        completed: u32,
        remaining: u32,
        pending: Option<u32>,
        #[serde(alias = "in_progress")]
        in_progress: u32,
    }
    let Counts { completed, remaining, pending, in_progress } =
        typed(value).map_err(|e| format!("todoProgress: {e}"))?;
    let pending = pending.unwrap_or(remaining.saturating_sub(in_progress));
    Ok(TodoProgress::new(completed.into(), pending.into(), in_progress.into()))
}

fn stats(file: &Value, session: &str) -> Result<Option<Stats>, String> {
    #[derive(Deserialize)]
    struct Session {
        tool_counts: Option<HashMap<String, u32>>,
        #[serde(default)]
        total_calls: u64,
        started_at: Option<Value>,
        updated_at: Option<Value>,
    }
    let Some(entry) = file["sessions"].as_object().ok_or("it has no `sessions` object")?.get(session) else {
        return Ok(None);
    };
    let entry: Session = typed(entry.clone())?;
    let read =
        |value: Option<Value>| value.map(|value| time(&value).ok_or(format!("{value} is not a time"))).transpose();
    let span = read(entry.started_at)?.zip(read(entry.updated_at)?);
    let sub_agents = |counts: HashMap<String, u32>| {
        counts
            .into_iter()
            .filter(|(tool, _)| tool.eq_ignore_ascii_case("task"))
            .map(|(_, count)| u64::from(count))
            .sum()
    };
    Ok(Some(Stats {
        total_calls: entry.total_calls,
        duration_seconds: span.map(|(start, end)| super::record::seconds_between(start, end)),
        sub_agent_calls: entry.tool_counts.map(sub_agents),
    }))
}

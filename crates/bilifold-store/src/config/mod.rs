//! The user's options: where they come from, and how they are saved.
//!
//! [`OPTIONS`] declares them. A [`Config`] lays the environment over the plugin's options over the file, and
//! follows the file as it changes. [`save`] edits the file.

mod file;
mod options;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{env, fmt, fs};

use bilifold_core::settings::Settings;
pub use file::{FileError, read_object, replace};
pub use options::{Invalid, Kind, OPTIONS, Setting};
use parking_lot::Mutex;
use serde_json::{Map, Value};

use crate::Home;

/// The coarsest clock of a common file system. Within it, a file can change again and keep its time.
const CLOCK_TICK: Duration = Duration::from_secs(2);

/// Where a process gets its settings. Clones share one state.
#[derive(Clone, Debug)]
pub struct Config(Arc<Inner>);

#[derive(Debug)]
enum Inner {
    Fixed(Arc<Settings>),
    Live(PathBuf, Box<Mutex<Layers>>),
}

#[derive(Debug, Default)]
struct Layers {
    environment: Map<String, Value>,
    plugin: Value,
    /// The last version of the file that parsed.
    file: Map<String, Value>,
    /// The file's stamp when `settings` was made, if that stamp can be trusted.
    seen: Option<Option<Stamp>>,
    settings: Arc<Settings>,
    logged: HashSet<String>,
}

/// The settings, with where each came from and what is wrong with them.
#[derive(Debug, Default)]
pub struct Report {
    /// The settings in force.
    pub settings: Settings,
    /// The source of each of [`OPTIONS`], in that order.
    pub sources: Vec<Source>,
    /// Invalid values and unknown keys, a sentence each.
    pub warnings: Vec<String>,
    /// Why the file could not be read. Its last good version stands in for it.
    pub file_error: Option<FileError>,
}

impl Report {
    /// Everything that is wrong, a sentence each.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        let unread = self.file_error.iter().map(|error| format!("{error}; the last good settings stay in force"));
        unread.chain(self.warnings.iter().cloned())
    }

    /// Where an option's value came from.
    pub fn source(&self, option: &Setting) -> Source {
        let found = OPTIONS.iter().zip(&self.sources).find(|(other, _)| other.key == option.key);
        found.map_or(Source::Default, |(_, source)| *source)
    }
}

/// The layer that set an option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Nothing set it.
    Default,
    /// `config.json`.
    File,
    /// The opencode plugin's options.
    Plugin,
    /// This environment variable.
    Environment(&'static str),
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Default => "default",
            Self::File => "file",
            Self::Plugin => "plugin",
            Self::Environment(variable) => variable,
        })
    }
}

impl Config {
    /// The settings of the config file and this process's environment. Faults in them are logged, not fatal.
    pub fn load(home: &Home) -> Self {
        Self::with_environment(home, |name| Some(env::var_os(name)?.to_string_lossy().into_owned()))
    }

    /// Like [`Self::load`], with variables looked up by the caller.
    pub fn with_environment(home: &Home, lookup: impl Fn(&str) -> Option<String>) -> Self {
        let environment = OPTIONS
            .iter()
            .filter_map(|option| Some((option.variable?, lookup(option.variable?)?)))
            .filter(|(_, text)| !text.trim().is_empty())
            .map(|(name, text)| (name.into(), text.into()))
            .collect();
        let layers = Layers { environment, ..Layers::default() };
        Self(Arc::new(Inner::Live(home.config_file(), Box::new(Mutex::new(layers)))))
    }

    /// Adds the opencode plugin's options, which beat the file. Names that are not ours are the plugin's own.
    #[must_use]
    pub fn with_plugin_options(self, options: Value) -> Self {
        if let Inner::Live(_, layers) = &*self.0 {
            let mut layers = layers.lock();
            (layers.plugin, layers.seen) = (options, None);
        }
        self
    }

    /// Settings that never change.
    pub fn fixed(settings: Settings) -> Self {
        Self(Arc::new(Inner::Fixed(Arc::new(settings))))
    }

    /// The settings in force now. This costs one `stat`, unless the file has just changed.
    pub fn current(&self) -> Arc<Settings> {
        let (path, layers) = match &*self.0 {
            Inner::Fixed(settings) => return settings.clone(),
            Inner::Live(path, layers) => (path, layers),
        };
        let stamp = Stamp::of(path);
        let mut layers = layers.lock();
        if layers.seen == Some(stamp) {
            return layers.settings.clone();
        }
        let report = layers.read(path);
        let news: Vec<_> = report.problems().filter(|problem| !layers.logged.contains(problem)).collect();
        layers.logged = report.problems().collect();
        layers.seen = stamp.is_none_or(Stamp::is_settled).then_some(stamp);
        if *layers.settings != report.settings {
            layers.settings = Arc::new(report.settings);
        }
        let settings = layers.settings.clone();
        // The log's filter asks for the settings too.
        drop(layers);
        news.iter().for_each(|problem| tracing::warn!("{problem}"));
        settings
    }

    /// Reads the file afresh and explains the result. Logs nothing.
    pub fn report(&self) -> Report {
        match &*self.0 {
            Inner::Fixed(settings) => Report { settings: Settings::clone(settings), ..Report::default() },
            Inner::Live(path, layers) => layers.lock().read(path),
        }
    }
}

impl Layers {
    fn read(&mut self, path: &Path) -> Report {
        let mut report = Report::default();
        match file::read(path) {
            Ok(file) => self.file = file,
            Err(error) => report.file_error = Some(error),
        }
        for option in &OPTIONS {
            let (source, value) = self.winner(option).unzip();
            report.sources.push(source.unwrap_or(Source::Default));
            if let Some(Err(invalid)) = value.map(|value| option.apply(&mut report.settings, value)) {
                let place = match source {
                    Some(Source::Environment(variable)) => variable.into(),
                    Some(Source::Plugin) => format!("plugin option {}", option.plugin_option),
                    _ => format!("{}: {}", path.display(), option.key),
                };
                let default = option.kind.show(&option.default_value());
                report.warnings.push(format!("{place}: {invalid}; using the default, {default}"));
            }
        }
        for key in self.file.keys().filter(|key| !key.starts_with('$') && OPTIONS.iter().all(|o| o.key != *key)) {
            let advice = Setting::named(key).map(|meant| format!("; write {}", meant.key)).unwrap_or_default();
            report.warnings.push(format!("{}: {key:?} is not an option and is ignored{advice}", path.display()));
        }
        report
    }

    fn winner(&self, option: &Setting) -> Option<(Source, &Value)> {
        let layers = [
            option.variable.and_then(|name| Some((Source::Environment(name), self.environment.get(name)?))),
            self.plugin.get(option.plugin_option).map(|value| (Source::Plugin, value)),
            self.file.get(option.key).map(|value| (Source::File, value)),
        ];
        layers.into_iter().flatten().find(|(_, value)| !value.is_null())
    }
}

/// What `stat` says of a version of the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    modified: Option<SystemTime>,
    bytes: u64,
    /// Tells apart files that were given one time, as in the Nix store, and notices new permissions.
    #[cfg(unix)]
    inode: (u64, i64),
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        fs::metadata(path).ok().map(|metadata| Self {
            modified: metadata.modified().ok(),
            bytes: metadata.len(),
            #[cfg(unix)]
            inode: (metadata.ino(), metadata.ctime()),
        })
    }

    fn is_settled(self) -> bool {
        self.modified.and_then(|time| time.elapsed().ok()).is_none_or(|age| age > CLOCK_TICK)
    }
}

/// Why a value was not saved.
#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    /// The option does not take it.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The file does not parse, or cannot be written.
    #[error(transparent)]
    File(#[from] FileError),
}

/// Checks a value, saves it in the config file and returns it as saved. Other keys and comments stay.
pub fn save(home: &Home, option: &Setting, value: &Value) -> Result<Value, SaveError> {
    let value = option.kind.check(value)?;
    file::save(&home.config_file(), option.key, Some(&value))?;
    Ok(value)
}

/// Removes an option from the config file.
pub fn unset(home: &Home, option: &Setting) -> Result<(), FileError> {
    file::save(&home.config_file(), option.key, None)
}

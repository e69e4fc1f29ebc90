//! What the dialog holds, and what each key does to it.

use bilifold_store::config::{self, OPTIONS, Report, Setting, Source};
use bilifold_store::{Config, Home};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use serde_json::Value;

pub struct Dialog {
    home: Home,
    config: Config,
    pub report: Report,
    /// An index into [`OPTIONS`].
    pub row: usize,
    pub mode: Mode,
    /// How the last attempt to save went.
    pub status: Option<Result<String, String>>,
    pub closed: bool,
}

pub enum Mode {
    Rows,
    /// The index of the selected choice.
    Picking(usize),
    Typing(String),
}

impl Dialog {
    pub fn new(home: Home, config: Config) -> Self {
        Self { home, report: config.report(), config, row: 0, mode: Mode::Rows, status: None, closed: false }
    }

    pub fn option(&self) -> &'static Setting {
        &OPTIONS[self.row]
    }

    pub fn refresh(&mut self) {
        self.report = self.config.report();
    }

    pub fn press(&mut self, key: KeyEvent) {
        use KeyCode::{Backspace, Char, Delete, Enter, Esc};
        let control = key.modifiers == KeyModifiers::CONTROL;
        let choices = self.option().kind.choices();
        match (&mut self.mode, key.code) {
            (_, Char('c')) if control => self.closed = true,
            (Mode::Rows, Esc | Char('q')) => self.closed = true,
            (Mode::Rows, Enter | Char(' ')) => self.open(&choices),
            (Mode::Rows, Delete | Char('d')) => self.save(None),
            (Mode::Rows, code) => (self.row, self.status) = (moved(self.row, OPTIONS.len(), code), None),
            (_, Esc) | (Mode::Picking(_), Char('q')) => (self.mode, self.status) = (Mode::Rows, None),
            (&mut Mode::Picking(choice), Enter | Char(' ')) => self.save(Some(&choices[choice])),
            (Mode::Picking(choice), code) => *choice = moved(*choice, choices.len(), code),
            (Mode::Typing(text), Enter) => {
                let value = (!text.trim().is_empty()).then(|| text.as_str().into());
                self.save(value.as_ref());
            }
            (Mode::Typing(text), Backspace) => _ = text.pop(),
            (Mode::Typing(text), Char('u')) if control => text.clear(),
            (Mode::Typing(text), Char(character)) if !control => text.push(character),
            (Mode::Typing(_), _) => {}
        }
    }

    fn open(&mut self, choices: &[Value]) {
        self.refresh();
        let option = self.option();
        let value = option.value(&self.report.settings);
        self.status = None;
        self.mode = match choices.iter().position(|choice| *choice == value) {
            Some(choice) => Mode::Picking(choice),
            None if value == option.default_value() => Mode::Typing(String::new()),
            None => Mode::Typing(option.kind.show(&value)),
        };
    }

    /// Saves a value, or with none goes back to the default. After a failure, what was typed stays.
    fn save(&mut self, value: Option<&Value>) {
        let option = self.option();
        let saved = match value {
            Some(value) => config::save(&self.home, option, value),
            None => config::unset(&self.home, option).map(|()| option.default_value()).map_err(Into::into),
        };
        self.refresh();
        let effect = match self.report.source(option) {
            Source::Environment(variable) => format!("{variable} overrides it while set."),
            _ => "Running proxies follow at once.".into(),
        };
        if saved.is_ok() {
            self.mode = Mode::Rows;
        }
        self.status = Some(match saved {
            Ok(value) => Ok(format!("Saved: {} is {}. {effect}", option.label, option.kind.show(&value))),
            Err(error) => Err(format!("Not saved: {error}")),
        });
    }
}

fn moved(index: usize, count: usize, key: KeyCode) -> usize {
    match key {
        KeyCode::Up | KeyCode::Left | KeyCode::Char('k') => index.saturating_sub(1),
        KeyCode::Down | KeyCode::Right | KeyCode::Char('j') => (index + 1).min(count - 1),
        KeyCode::Home => 0,
        KeyCode::End => count - 1,
        _ => index,
    }
}

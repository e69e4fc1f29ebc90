//! The settings dialog: keys change a [`state::Dialog`], and [`view`] draws it.

mod state;
#[cfg(test)]
mod tests;
mod view;

use std::io;
use std::time::Duration;

use bilifold_store::{Config, Home};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event;

/// How soon a change made elsewhere shows.
const REFRESH: Duration = Duration::from_secs(1);

/// Shows the dialog until the user leaves it.
pub fn run(terminal: &mut DefaultTerminal, home: &Home) -> io::Result<()> {
    let mut dialog = state::Dialog::new(home.clone(), Config::load(home));
    while !dialog.closed {
        terminal.draw(|frame| view::draw(frame, &dialog))?;
        if !event::poll(REFRESH)? {
            dialog.refresh();
        } else if let Some(key) = event::read()?.as_key_press_event() {
            dialog.press(key);
        }
    }
    Ok(())
}

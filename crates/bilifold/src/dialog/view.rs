//! Draws the dialog.

use bilifold_store::config::{OPTIONS, Setting, Source};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, List, ListState, Padding, Paragraph, Wrap};
use serde_json::Value;

use super::state::{Dialog, Mode};
use crate::output::{plain, tint};

pub fn draw(frame: &mut Frame, dialog: &Dialog) {
    let keys = match dialog.mode {
        Mode::Rows => " ↑↓ move · Enter change · d default · q close ",
        Mode::Picking(_) => " ↑↓ move · Enter save · Esc back ",
        Mode::Typing(_) => " Enter save (empty for the default) · Ctrl-U clear · Esc back ",
    };
    let area = frame.area().centered(Constraint::Max(88), Constraint::Max(22));
    let border =
        Block::bordered().title(" Bilifold settings ".bold()).title_bottom(keys).padding(Padding::horizontal(1));
    let heights =
        [Constraint::Length(OPTIONS.len() as u16), Constraint::Length(2), Constraint::Fill(1), Constraint::Length(3)];
    let spacing = u16::from(area.height >= 21);
    let [rows, help, editor, status] = Layout::vertical(heights).spacing(spacing).areas(border.inner(area));
    frame.render_widget(border, area);

    let option = dialog.option();
    list(frame, rows, OPTIONS.iter().map(|option| row(dialog, option)), dialog.row, matches!(dialog.mode, Mode::Rows));
    frame.render_widget(wrapped(option.help).dim(), help);
    match &dialog.mode {
        Mode::Rows => {}
        Mode::Picking(index) => {
            list(frame, editor, option.kind.choices().iter().map(|value| choice(dialog, value)), *index, true);
        }
        Mode::Typing(text) => {
            frame.render_widget(wrapped(&format!("Type {}:\n> {text}█", option.kind.accepts())), editor);
        }
    }
    let problem = dialog.report.problems().next().map(Err);
    match dialog.status.as_ref().or(problem.as_ref()) {
        Some(Ok(text)) => frame.render_widget(wrapped(text).style(tint(Color::Green)), status),
        Some(Err(text)) => frame.render_widget(wrapped(text).style(tint(Color::Red)), status),
        None => {}
    }
}

fn row(dialog: &Dialog, option: &Setting) -> Line<'static> {
    let value = option.kind.show(&option.value(&dialog.report.settings));
    let note = match dialog.report.source(option) {
        Source::Environment(variable) => Span::styled(format!(" overridden by {variable}"), tint(Color::Yellow)),
        Source::Default => " default".dim(),
        Source::File | Source::Plugin => Span::default(),
    };
    Line::from(vec![format!("{:<24}{:<8}", option.label, plain(&value)).into(), note])
}

fn choice(dialog: &Dialog, value: &Value) -> Line<'static> {
    let option = dialog.option();
    let mark = if *value == option.value(&dialog.report.settings) { '●' } else { '○' };
    let note = if *value == option.default_value() { " (default)" } else { "" };
    format!("{mark} {}{note}", option.kind.show(value)).into()
}

fn list(frame: &mut Frame, area: Rect, lines: impl Iterator<Item = Line<'static>>, selected: usize, focused: bool) {
    let (symbol, style) = if focused { ("> ", Style::new().reversed()) } else { ("  ", Style::new().bold()) };
    let list = List::new(lines).highlight_symbol(symbol).highlight_style(style);
    frame.render_stateful_widget(list, area, &mut ListState::default().with_selected(Some(selected)));
}

fn wrapped(text: &str) -> Paragraph<'static> {
    Paragraph::new(plain(text).into_owned()).wrap(Wrap { trim: false })
}

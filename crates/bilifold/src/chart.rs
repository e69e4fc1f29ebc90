//! Context per call as a chart of characters. It needs no colour: Bilifold is bars, and the host alone is a dotted line.

use bilifold_core::tokens::short;
use ratatui::style::{Color, Style};

use crate::output::tint;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const DOTS: [char; 4] = ['⣀', '⠤', '⠒', '⠉'];
/// The width of the axis with its labels.
const MARGIN: usize = 7;

/// The context of one call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub with: u64,
    pub without: u64,
    /// Whether a fold landed on it.
    pub folded: bool,
}

/// What a piece of the chart shows, which picks its colour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ink {
    Plain,
    Axis,
    With,
    Without,
    Fold,
}

impl Ink {
    pub fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Axis => Style::new().dim(),
            Self::With => tint(Color::Cyan),
            Self::Without => tint(Color::Yellow),
            Self::Fold => tint(Color::Magenta),
        }
    }
}

/// One line of a chart.
pub type Row = Vec<(Ink, String)>;

/// What the marks mean.
pub fn legend() -> Row {
    let marks = [(Ink::With, "▆▆", " with Bilifold  "), (Ink::Without, "⠒⠒", " without  "), (Ink::Fold, "▴", " fold")];
    marks.into_iter().flat_map(|(ink, mark, name)| [(ink, mark.into()), (Ink::Axis, name.into())]).collect()
}

/// How many columns of points a chart of this width has.
pub fn columns(width: usize) -> usize {
    width.saturating_sub(MARGIN)
}

/// The chart in `height` lines of `width` characters. The last line is the axis, with the folds on it.
///
/// The scale ends near `limit` if that is lower than the host's line, which then shows as arrows.
pub fn rows(points: &[Point], width: usize, height: usize, limit: u64) -> Vec<Row> {
    let (columns, height) = (resample(points, columns(width)), height.saturating_sub(1) as u64);
    let top = ceiling(columns.iter().map(|point| point.with.max(point.without.min(limit))));
    let row = |level: u64| {
        let label = match level + 1 {
            line if line == height || line * 2 == height => format!("{:>5} ┤", round_label(top * line / height)),
            _ => format!("{:>MARGIN$}", '│'),
        };
        // The number of parts of this line that a count reaches into, if it reaches the line.
        let parts = |tokens: u64, of: u64| (tokens * height * of).div_ceil(top).checked_sub(level * of + 1);
        let cells =
            columns.iter().enumerate().map(|(column, point)| match (parts(point.with, 8), parts(point.without, 4)) {
                (Some(eighths), _) => (Ink::With, BARS[eighths.min(7) as usize]),
                (None, Some(quarters @ ..4)) => (Ink::Without, DOTS[quarters as usize]),
                (None, Some(_)) if level + 1 == height && column % 4 == 0 => (Ink::Without, '↑'),
                (None, _) => (Ink::Axis, ' '),
            });
        runs(label, cells)
    };
    let axis = columns.iter().map(|point| if point.folded { (Ink::Fold, '▴') } else { (Ink::Axis, '─') });
    (0..height).rev().map(row).chain([runs(format!("{:>MARGIN$}", "0 └"), axis)]).collect()
}

/// At most `columns` points, each the largest of those that it stands for. A few points are each repeated.
pub fn resample(points: &[Point], columns: usize) -> Vec<Point> {
    if points.len() <= columns {
        let times = (columns / points.len().max(1)).min(4);
        let copies = |point: Point| (0..times).map(move |copy| Point { folded: point.folded && copy == 0, ..point });
        return points.iter().copied().flat_map(copies).collect();
    }
    let column = |index: usize| {
        let group = &points[index * points.len() / columns..(index + 1) * points.len() / columns];
        let most = |of: fn(&Point) -> u64| group.iter().map(of).max().unwrap_or(0);
        let folded = group.iter().any(|point| point.folded);
        Point { with: most(|point| point.with), without: most(|point| point.without), folded }
    };
    (0..columns).map(column).collect()
}

/// A round number that no count is above.
pub fn ceiling(counts: impl Iterator<Item = u64>) -> u64 {
    let most = counts.fold(1000, u64::max);
    let unit = 10_u64.pow(most.ilog10()) / 5;
    most.div_ceil(unit) * unit
}

/// A round count for an axis: `80K`, not `80.0K`.
pub fn round_label(tokens: u64) -> String {
    short(tokens).replace(".0", "")
}

fn runs(label: String, cells: impl Iterator<Item = (Ink, char)>) -> Row {
    let mut row = vec![(Ink::Axis, label)];
    for (ink, character) in cells {
        match row.last_mut().filter(|(last, _)| *last == ink) {
            Some((_, text)) => text.push(character),
            None => row.push((ink, character.into())),
        }
    }
    row
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(points: &[Point], width: usize, height: usize) -> Vec<String> {
        rows(points, width, height, 40_000)
            .into_iter()
            .map(|row| row.into_iter().map(|(_, text)| text).collect())
            .collect()
    }

    #[test]
    fn both_series_and_the_folds_show_without_colour() {
        let point = |with, without, folded| Point { with, without, folded };
        let points = [point(10_000, 10_000, false), point(20_000, 25_000, false), point(5000, 40_000, true)];
        assert_eq!(text(&points, 10, 3), ["  40K ┤ ⣀⠉", "  20K ┤▄█▂", "    0 └──▴"]);
    }

    #[test]
    fn a_line_beyond_the_scale_is_an_arrow() {
        let points = [Point { with: 10_000, without: 900_000, folded: false }];
        assert_eq!(text(&points, 8, 3), ["  40K ┤↑", "  20K ┤▄", "    0 └─"]);
    }

    #[test]
    fn any_number_of_points_fits_any_size() {
        for (count, width, height) in [(0, 80, 9), (1, 0, 0), (5, 8, 1), (72, 80, 2), (25_000, 80, 9)] {
            let lines = text(&vec![Point { with: 7, without: 2_000_000, folded: true }; count], width, height);
            assert_eq!(lines.len(), height.max(1));
            assert!(lines.iter().all(|line| line.chars().count() <= width.max(MARGIN)), "{lines:?}");
        }
    }
}

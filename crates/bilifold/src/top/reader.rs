//! A text that fills the screen, and the place in it.

use bilifold_core::ids::Id;

use crate::output::plain;

pub struct Reader {
    pub title: String,
    /// The block or message that the keys act on.
    pub subject: Option<Id>,
    lines: Vec<String>,
    /// The line at the top, and how many of its wrapped rows are above the screen.
    place: (usize, usize),
    /// The room that it last had.
    width: usize,
    height: usize,
}

impl Reader {
    /// Opens at the line that holds the byte at `offset`.
    pub fn new(title: String, subject: Option<Id>, text: &str, offset: usize) -> Self {
        /// Only the lines in sight are wrapped, and a longer one counts as several, so any text is quick.
        const LINE_BYTES: usize = 20_000;
        let clean = |text: &str| -> Vec<String> {
            let text = plain(text).replace('\t', "    ");
            text.split('\n').flat_map(|line| bilifold_core::recall::pages(line, LINE_BYTES)).map(Into::into).collect()
        };
        let line = clean(&text[..text.floor_char_boundary(offset)]).len().saturating_sub(3);
        Self { title, subject, lines: clean(text.trim_end()), place: (line, 0), width: 80, height: 20 }
    }

    /// The rows in sight. The last screen is a full one.
    pub fn rows(&mut self, width: usize, height: usize) -> Vec<String> {
        (self.width, self.height) = (width.max(2), height);
        self.scroll(0);
        let rows = (self.place.0..self.lines.len()).flat_map(|line| self.wrapped(line));
        rows.skip(self.place.1).take(height).collect()
    }

    /// The number of the line at the top, and of all lines.
    pub fn progress(&self) -> (usize, usize) {
        (self.place.0 + 1, self.lines.len())
    }

    /// Moves by so many rows, but not past either end.
    pub fn scroll(&mut self, rows: isize) {
        let end = self.back((self.lines.len(), 0), self.height.max(1));
        self.place = match rows {
            isize::MIN => (0, 0),
            isize::MAX => end,
            _ if rows < 0 => self.back(self.place, rows.unsigned_abs()),
            _ => self.forward(self.place, rows.unsigned_abs()).min(end),
        };
    }

    fn back(&self, (mut line, mut row): (usize, usize), rows: usize) -> (usize, usize) {
        while row < rows && line > 0 {
            line -= 1;
            row += self.wrapped(line).len();
        }
        (line, row.saturating_sub(rows))
    }

    fn forward(&self, (mut line, mut row): (usize, usize), rows: usize) -> (usize, usize) {
        row += rows;
        while let Some(rest) = self.lines.get(line).and_then(|_| row.checked_sub(self.wrapped(line).len())) {
            (line, row) = (line + 1, rest);
        }
        (line, row)
    }

    fn wrapped(&self, line: usize) -> Vec<String> {
        textwrap::wrap(&self.lines[line], self.width).into_iter().map(Into::into).collect()
    }
}

//! Text in columns.

use unicode_width::UnicodeWidthStr;

use super::harmless;

/// A longer cell is shown whole, but does not widen its column.
const MAX_WIDTH: usize = 60;

fn widths(rows: &[impl AsRef<[String]>]) -> Vec<usize> {
    let width = |column: usize| rows.iter().map(|row| row.as_ref()[column].width()).max().unwrap_or(0).min(MAX_WIDTH);
    (0..rows.first().map_or(0, |row| row.as_ref().len())).map(width).collect()
}

/// The first `on_left` columns are aligned on the left, and the others on the right.
pub(super) fn aligned<Row: AsRef<[String]>>(rows: &[Row], on_left: usize) -> String {
    let widths = widths(rows);
    let padded = |(column, cell): (usize, &String)| {
        let padding = " ".repeat(widths[column].saturating_sub(cell.width()));
        if column < on_left { format!("{cell}{padding}  ") } else { format!("{padding}{cell}  ") }
    };
    let line = |row: &Row| String::from_iter(row.as_ref().iter().enumerate().map(padded)).trim_end().to_owned() + "\n";
    rows.iter().map(line).collect()
}

pub fn columns(rows: &[impl AsRef<[String]>]) -> String {
    aligned(rows, usize::MAX)
}

/// With a rule under the first so many rows.
pub fn ruled(mut rows: Vec<Vec<String>>, heading: usize) -> String {
    rows.insert(heading, widths(&rows).into_iter().map(|width| "-".repeat(width)).collect());
    columns(&rows)
}

pub fn table<T, const N: usize>(heading: [&str; N], all: &[T], row: impl Fn(&T) -> [String; N]) -> String {
    let rows = all.iter().map(|one| row(one).map(|cell| harmless(&cell)));
    columns(&[heading.map(String::from)].into_iter().chain(rows).collect::<Vec<_>>())
}

/// Those that are empty are left out.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let facts = facts.into_iter().filter(|(_, fact)| !fact.is_empty());
    columns(&facts.map(|(name, fact)| [format!("{name}:"), harmless(&fact)]).collect::<Vec<_>>())
}

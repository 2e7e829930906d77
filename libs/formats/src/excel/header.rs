//! Finding the header among a sheet's first rows, and the columns that it shows.

use tutti_record::{Column, Error, MAX_DECIMAL_DIGITS, Result, Schema, Type, suggest};

use super::number::{Shown, spell};
use super::sheet::{Cell, Kind, Row, column_letters, column_number};

/// The header is looked for among this many rows that are not empty.
pub const SEARCHED_ROWS: usize = 100;

impl Row {
    /// A cell's value as a string column gets it.
    pub(super) fn shown(&self, cell: &Cell, starts_in_1904: bool) -> String {
        let (stored, mut text) = (&self.bytes[cell.text.clone()], Vec::new());
        let is_spelled = matches!(cell.kind, Kind::Number(shown) if spell(stored, shown, starts_in_1904, &Type::STRING, &mut text).is_ok());
        String::from_utf8_lossy(if is_spelled { &text } else { stored }).into_owned()
    }

    /// Each cell's column and its text, with each run of blanks and line breaks as one blank.
    pub(super) fn names(&self, starts_in_1904: bool) -> Vec<(usize, String)> {
        let name = |cell: &Cell| {
            (cell.column, self.shown(cell, starts_in_1904).split_whitespace().collect::<Vec<_>>().join(" "))
        };
        self.cells.iter().map(name).filter(|(_, name)| !name.is_empty()).collect()
    }
}

/// The first row that is not a title. Titles are a few rows of one cell, or of two with an empty row below them, above
/// a wider table.
pub fn first_below_titles(rows: &[Row]) -> usize {
    const MOST_TITLES: usize = 10;
    let below = |most_cells: usize| {
        let is_wide = |row: &Row| row.cells.len() > most_cells;
        let count = rows.iter().position(is_wide).filter(|count| (1..=MOST_TITLES).contains(count))?;
        let is_apart = most_cells == 1 || rows[count].number > rows[count - 1].number + 1;
        // One wide row among narrow ones is a note beside the data.
        let is_table = rows[count + 1..].iter().any(is_wide) || (count == 1 && rows.len() == 2);
        (is_apart && is_table).then_some(count)
    };
    below(2).or_else(|| below(1)).unwrap_or(0)
}

/// Where each of `columns` is, by its name, failing that in any case. A column with no name goes by its letters.
pub fn positions(names: &[(usize, String)], columns: &Schema) -> Result<Vec<usize>> {
    let folded: Vec<String> = names.iter().map(|(_, name)| name.to_lowercase()).collect();
    let position = |wanted: &str| {
        let mut found: Vec<usize> =
            names.iter().filter(|(_, name)| name == wanted).map(|(column, _)| *column).collect();
        if found.is_empty() {
            let wanted = wanted.to_lowercase();
            found.extend(names.iter().zip(&folded).filter(|(_, name)| **name == wanted).map(|((column, _), _)| column));
        }
        let lettered = || {
            let letters = wanted
                .strip_prefix("column_")
                .filter(|letters| letters.len() <= 3 && letters.bytes().all(|byte| byte.is_ascii_uppercase()))?;
            column_number(letters.as_bytes())
        };
        match found[..] {
            [first, second, ..] => {
                let message = format!(
                    "the columns {} and {} are both named `{wanted}`",
                    column_letters(first),
                    column_letters(second)
                );
                Err(Error::failed(message)
                    .help(format!("rename one, or declare them as `column_{}`", column_letters(first))))
            }
            _ => found.pop().or_else(lettered).ok_or_else(|| {
                let choices = suggest(wanted, names.iter().map(|(_, name)| name)).unwrap_or_default();
                Error::invalid(format!("the header has no column `{wanted}`")).help(choices)
            }),
        }
    };
    columns.names().map(position).collect()
}

/// The columns that the header names or that `rows` use, in the types that their cells have.
pub fn columns(names: &[(usize, String)], rows: &[Row], starts_in_1904: bool) -> Schema {
    let mut types: std::collections::BTreeMap<usize, Option<Type>> =
        names.iter().map(|(column, _)| (*column, None)).collect();
    for (row, cell) in rows.iter().flat_map(|row| row.cells.iter().map(move |cell| (row, cell))) {
        let known = types.entry(cell.column).or_default();
        if let Some(own) = type_of(cell, &row.shown(cell, starts_in_1904)) {
            *known = Some(known.take().map_or(own.clone(), |known| common(known, own)));
        }
    }
    let names: hashbrown::HashMap<usize, &String> = names.iter().map(|(column, name)| (*column, name)).collect();
    let name =
        |column| names.get(&column).map_or_else(|| format!("column_{}", column_letters(column)), |&name| name.clone());
    types
        .into_iter()
        .map(|(column, ty)| Column::new(&name(column), ty.unwrap_or(Type::STRING)).nullable(true))
        .collect()
}

fn type_of(cell: &Cell, text: &str) -> Option<Type> {
    const MOST_PLACES: usize = 6;
    let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    Some(match cell.kind {
        Kind::Error | Kind::Unknown => return None,
        Kind::Bool => Type::Bool,
        Kind::Text | Kind::Number(Shown::Padded(_) | Shown::Duration) => Type::STRING,
        Kind::Number(Shown::Number) if places == 0 && text.len() <= 18 => Type::Int64,
        Kind::Number(Shown::Number) if places <= MOST_PLACES && text.len() <= 30 => {
            Type::Decimal { precision: MAX_DECIMAL_DIGITS, scale: places as u8 }
        }
        Kind::Number(Shown::Number) => Type::Float64,
        Kind::Number(_) => match (text.contains('-'), text.contains(':')) {
            (true, true) => Type::Timestamp { microseconds: places > 0 },
            (false, true) => Type::Time { microseconds: places > 0 },
            _ => Type::Date,
        },
    })
}

fn common(one: Type, other: Type) -> Type {
    use Type::*;
    match (one, other) {
        (one, other) if one == other => one,
        (Decimal { precision, scale }, Decimal { scale: other, .. }) => Decimal { precision, scale: scale.max(other) },
        (Int64, wider @ Decimal { .. }) | (wider @ Decimal { .. }, Int64) => wider,
        (Int64 | Decimal { .. }, Float64) | (Float64, Int64 | Decimal { .. }) => Float64,
        (Date, wider @ Timestamp { .. }) | (wider @ Timestamp { .. }, Date) => wider,
        (Timestamp { .. }, Timestamp { .. }) => Timestamp { microseconds: true },
        (Time { .. }, Time { .. }) => Time { microseconds: true },
        _ => Type::STRING,
    }
}

//! A sheet's rows as columns.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use tutti_record::text::excerpt;
use tutti_record::{Error, Result, Schema, Type};

use super::book::Book;
use super::header::{self, SEARCHED_ROWS};
use super::number::spell;
use super::sheet::{Cell, Kind, Row, Sheet, column_letters};
use crate::cells::{BadRow, Builder, Fault, Rows, settle};

/// Columns are taken from this many rows, or this many bytes of them.
const SAMPLE: (usize, usize) = (10_000, 16 << 20);

#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    pub sheet: Option<String>,
    pub header: bool,
    /// If the job says how many rows come before the header, it is not looked for.
    pub skip_rows: Option<u64>,
    pub last_row: Option<u64>,
    pub errors_are_null: bool,
    pub columns: Schema,
    /// The columns came from the first rows, so no other may have more.
    pub strict: bool,
}

pub struct Reader<'a> {
    sheet: Sheet<'a>,
    layout: Layout,
    /// Rows that were read in search of the header.
    ahead: VecDeque<Row>,
    /// For each of the sheet's columns, whether the layout has it, and the builders that take it.
    takers: Vec<Option<Vec<usize>>>,
    schema: Schema,
    builders: Vec<Builder>,
    /// The rows of the batch, in case any is bad.
    rows: Vec<Row>,
    text: Vec<u8>,
}

impl<'a> Reader<'a> {
    /// With the first `count` rows read.
    fn start(book: &mut Book<'a>, layout: &Layout, count: usize) -> Result<Self> {
        let (ahead, takers, schema, builders, rows, text) = Default::default();
        let mut reader = Self {
            sheet: book.sheet(layout.sheet.as_deref())?,
            layout: layout.clone(),
            ahead,
            takers,
            schema,
            builders,
            rows,
            text,
        };
        let (mut ahead, mut row, mut bytes) = (VecDeque::new(), Row::default(), 0);
        while ahead.len() < count && bytes < SAMPLE.1 && reader.next_row(&mut row)? {
            bytes += row.bytes.len() + size_of_val(&row.cells[..]);
            ahead.push_back(row.clone());
        }
        reader.ahead = ahead;
        Ok(reader)
    }

    fn in_sheet(&self, error: Error) -> Error {
        error.context(format!("sheet `{}`", self.sheet.name))
    }

    /// The columns that the sheet shows.
    pub fn sample(book: &mut Book<'a>, layout: &Layout) -> Result<Schema> {
        Self::check_no_rival(book, layout)?;
        let mut reader = Self::start(book, layout, SAMPLE.0)?;
        let (starts_in_1904, header) = (reader.sheet.starts_in_1904, reader.likely_header());
        let (names, rows) = match &reader.ahead.make_contiguous()[header..] {
            [] => {
                return Err(reader.in_sheet(
                    Error::failed("it is empty, so its columns are unknown")
                        .help("name another `sheet`, or declare `columns`"),
                ));
            }
            [header, rows @ ..] if layout.header => (header.names(starts_in_1904), rows),
            rows => (Vec::new(), rows),
        };
        let columns = header::columns(&names, rows, starts_in_1904);
        header::positions(&names, &columns).map(|_| columns).map_err(|error| reader.in_sheet(error))
    }

    fn likely_header(&mut self) -> usize {
        let rows = self.ahead.make_contiguous();
        if self.layout.header && self.layout.skip_rows.is_none() {
            header::first_below_titles(&rows[..rows.len().min(SEARCHED_ROWS)])
        } else {
            0
        }
    }

    pub fn new(book: &mut Book<'a>, layout: &Layout, wanted: &Schema) -> Result<Self> {
        let mut reader = Self::start(book, layout, SEARCHED_ROWS)?;
        let positions = reader.find_columns().map_err(|error| reader.in_sheet(error))?;
        Self::check_no_rival(book, layout)?;
        reader.takers.resize(positions.iter().max().map_or(0, |last| last + 1), None);
        for (name, position) in layout.columns.names().zip(positions) {
            reader.takers[position].get_or_insert_default().extend(wanted.position(name));
        }
        (reader.schema, reader.builders) =
            (wanted.clone(), wanted.iter().map(|column| Builder::new(column.declared())).collect());
        Ok(reader)
    }

    /// Passes the header, which is the first row to have all the columns' names.
    fn find_columns(&mut self) -> Result<Vec<usize>> {
        let (likely, columns, starts_in_1904) = (self.likely_header(), &self.layout.columns, self.sheet.starts_in_1904);
        if !self.layout.header {
            return header::positions(&[], columns).or_else(|_| Ok((0..columns.len()).collect()));
        }
        let attempt = |nth: usize| {
            let row = self.ahead.get(nth).ok_or_else(|| {
                Error::failed("it is empty: it does not even have a header").help("name another `sheet`")
            })?;
            header::positions(&row.names(starts_in_1904), columns)
                .map_err(|error| error.context(format!("row {}", row.number)))
        };
        let others = (0..self.ahead.len()).filter(|_| self.layout.skip_rows.is_none() && !self.layout.strict);
        let header = [likely].into_iter().chain(others).find(|&nth| attempt(nth).is_ok()).unwrap_or(likely);
        let positions = attempt(header)?;
        self.ahead.drain(..=header);
        Ok(positions)
    }

    /// If the job names no sheet, fails unless the first is the only one that could be meant.
    fn check_no_rival(book: &mut Book<'a>, layout: &Layout) -> Result<()> {
        let names: Vec<String> = book.visible().filter(|_| layout.sheet.is_none()).map(str::to_owned).collect();
        for name in names.iter().skip(1) {
            let mut other = Self::start(book, &Layout { sheet: Some(name.clone()), ..layout.clone() }, SEARCHED_ROWS)?;
            if (layout.strict || other.find_columns().is_ok()) && !other.ahead.is_empty() {
                let error = Error::failed(format!("the sheets `{}` and `{name}` could both be meant", names[0]));
                return Err(error.help("set `sheet`; to read several, use a stage for each and a `funnel`"));
            }
        }
        Ok(())
    }

    fn next_row(&mut self, row: &mut Row) -> Result<bool> {
        if let Some(read) = self.ahead.pop_front() {
            *row = read;
            return Ok(true);
        }
        while self.sheet.next_row(row)? {
            if row.number > self.layout.skip_rows.unwrap_or(0)
                && self.layout.last_row.is_none_or(|last| row.number <= last)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Up to that many rows, of about that many bytes. `None` at the end.
    pub fn read(&mut self, most_rows: usize, most_bytes: usize) -> Result<Option<Rows>> {
        let (mut rows, mut malformed, mut count, mut bytes) = (std::mem::take(&mut self.rows), Vec::new(), 0, 0);
        while count < most_rows && bytes < most_bytes {
            rows.extend((count == rows.len()).then(Row::default));
            if !self.next_row(&mut rows[count])? {
                break;
            }
            malformed.extend(self.add_row(&rows[count], count));
            (bytes, count) = (bytes + rows[count].bytes.len() + size_of_val(&rows[count].cells[..]), count + 1);
        }
        let columns = self.builders.iter_mut().map(Builder::finish).collect::<Result<_>>()?;
        let (batch, bad) = settle(&self.schema, columns, count, malformed)?;
        let located = |bad: BadRow| (rows[bad.fault.row].number, self.as_line(&rows[bad.fault.row]), bad);
        let read = Rows { batch, bad: bad.into_iter().map(located).collect() };
        rows.retain(|row| row.bytes.capacity() < 4096);
        self.rows = rows;
        Ok((count > 0).then_some(read))
    }

    /// As it would be copied from Excel, with tabs between the cells.
    fn as_line(&self, row: &Row) -> Vec<u8> {
        let (mut line, mut column) = (Vec::new(), 0);
        for cell in &row.cells {
            line.resize(line.len() + cell.column - std::mem::replace(&mut column, cell.column), b'\t');
            line.extend(row.shown(cell, self.sheet.starts_in_1904).bytes());
        }
        line
    }

    fn add_row(&mut self, row: &Row, nth: usize) -> Option<Fault> {
        let mut unread = None;
        for cell in &row.cells {
            let Some(Some(takers)) = self.takers.get(cell.column) else {
                unread = unread.or(Some(cell.column));
                continue;
            };
            for &taker in takers {
                let (settings, builder) =
                    ((self.sheet.starts_in_1904, self.layout.errors_are_null), &mut self.builders[taker]);
                add_cell(builder, row, cell, settings, &mut self.text);
            }
        }
        for builder in self.builders.iter_mut().filter(|builder| builder.rows() == nth) {
            match builder.of.ty {
                Type::String(_) | Type::Raw(_) if !builder.of.nullable => builder.push_text(b""),
                _ => builder.push_null("the cell is empty"),
            }
        }
        let place = column_letters(unread.filter(|_| self.layout.strict)?);
        let reason = format!(
            "{place}{} has a value, but that column had none in the first rows, which the columns came from",
            row.number
        );
        Some(Fault::new(nth, reason, "declare the `columns` to read"))
    }
}

fn add_cell(
    builder: &mut Builder,
    row: &Row,
    cell: &Cell,
    (starts_in_1904, errors_are_null): (bool, bool),
    text: &mut Vec<u8>,
) {
    let (stored, place) = (&row.bytes[cell.text.clone()], || format!("{}{}", column_letters(cell.column), row.number));
    match cell.kind {
        Kind::Text | Kind::Bool => builder.push_part(&row.bytes, cell.text.clone()),
        Kind::Number(shown) => {
            text.clear();
            match spell(stored, shown, starts_in_1904, &builder.of.ty, text) {
                Ok(()) if shown.is_number() && !text.iter().all(u8::is_ascii_digit) => builder.push_number(text),
                Ok(()) => builder.push_text(text),
                Err(why) => builder
                    .push_fault(format!("{} in {} {why}", excerpt(stored), place()), "correct the cell or its format"),
            }
        }
        Kind::Error if errors_are_null => builder.push_null("the cell has an error"),
        Kind::Error => builder.push_fault(
            format!("{} has the error {}", place(), excerpt(stored)),
            "correct the cell, or set `errors_are_null: true`",
        ),
        Kind::Unknown => builder
            .push_fault(format!("{} has a formula, but no value", place()), "open the workbook in Excel and save it"),
    }
}

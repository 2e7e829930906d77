//! How a load's columns meet those of its table. A database rounds in silence, so values are made to fit here.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use tutti_record::keys::common_type;
use tutti_record::{Column, Error, Length, Result, Schema, Type, batch};

use super::limit::Limit;
use super::{Load, Refusals};
use crate::database::convert::{Converted, fields};
use crate::database::{Described, Dialect, Failure, Holds, Leniency, as_text};

pub struct Layout {
    /// The columns that are sent, with the types that they are sent in.
    pub(super) schema: Schema,
    places: Vec<Place>,
    /// Whether the table has columns that the load leaves to their defaults.
    pub(super) is_partial: bool,
    leniency: Leniency,
    pad: u8,
}

struct Place {
    /// Its position among the load's columns, and its type there.
    source: (usize, Type),
    /// In SQL. `None` if only the job's own statements use it.
    name: Option<String>,
    holds: Holds,
    is_needed_key: bool,
}

/// The type in which values of `from` are sent to a column.
fn sent_as(from: &Type, to: &Described, leniency: Leniency) -> Type {
    match (from, &to.column.ty, to.holds) {
        (_, _, Holds::Other | Holds::NeverEmpty | Holds::AnyNumber | Holds::Places(_) | Holds::TextOrNumbers)
        | (Type::String(_), _, Holds::Times { zoned: true, .. }) => from.clone(),
        (_, Type::Float64, Holds::FloatDigits) => from.clone(),
        (Type::String(own), &Type::String(Length::Max(most) | Length::Fixed(most)), _) if !leniency.rounds => match own
        {
            Length::Max(length) | Length::Fixed(length) if *length <= most => from.clone(),
            _ => Type::String(Length::Max(most)),
        },
        (Type::String(_), Type::String(_), _) | (Type::Raw(_), Type::Raw(_), _) => from.clone(),
        (_, Type::String(_), _) => Type::STRING,
        (_, to, _) => to.clone(),
    }
}

impl Layout {
    /// With no `table`, every column is sent as it is.
    pub fn new(load: &Load, dialect: Dialect, table: Option<&[Described]>) -> Result<Self> {
        let (mut columns, mut places) = (Vec::new(), Vec::<Place>::new());
        let is_in_given = |name: &str| {
            load.given.iter().flat_map(|(_, script)| &script.statements).any(|sql| sql.columns().any(|own| own == name))
        };
        for (at, column) in load.columns.iter().enumerate() {
            let found = match table.map(|table| Described::find(table, &column.name).map(|at| &table[at])) {
                Some(Err(_)) if is_in_given(&column.name) => None,
                Some(Err(_)) if load.drops_unmatched && !load.keys.contains(&column.name) => continue,
                found => found.transpose().map_err(|error| unmatched(load, column, error))?,
            };
            let name = found.map(|found| dialect.quote(&found.column.name));
            if name.is_some() && places.iter().any(|place| place.name == name) {
                return Err(Error::invalid(format!(
                    "two columns of the input stand for the table's `{}`",
                    column.name
                )));
            }
            let ty = found.map_or(column.ty.clone(), |found| sent_as(&column.ty, found, load.leniency));
            columns.push(Column::new(&column.name, ty).nullable(true));
            places.push(Place {
                source: (at, column.ty.clone()),
                name,
                holds: found.map_or(Holds::Other, |found| found.holds),
                is_needed_key: load.needs_whole_keys && load.keys.contains(&column.name),
            });
        }
        if columns.is_empty() && !load.columns.is_empty() {
            return Err(Error::invalid("the table has none of the input's columns"));
        }
        let is_partial = table.is_some_and(|table| table.len() > places.len());
        Ok(Self { schema: columns.into(), places, is_partial, leniency: load.leniency, pad: load.pad as u8 })
    }

    /// Each column that the table has: its name in the load, and in SQL.
    pub(super) fn named(&self) -> impl Iterator<Item = (&str, &str)> {
        let places = self.schema.iter().zip(&self.places);
        places.filter_map(|(column, place)| Some((column.name.as_str(), place.name.as_deref()?)))
    }

    /// Converts rows of the load's columns. Those that do not fit are added to `refusals`, and hold rubbish.
    pub(super) fn fit(&self, rows: &RecordBatch, refusals: &mut Refusals) -> Result<RecordBatch> {
        let mut columns = Vec::new();
        for (column, place) in self.schema.iter().zip(&self.places) {
            let Converted { array, failures, bent } = self.convert(rows.column(place.source.0), place, &column.ty)?;
            for (row, message, _) in failures {
                let failure = Failure::new("22000", 0, format!("column `{}`: {message}", column.name));
                refusals.add(row, failure.help("convert the value in a transformer, or change the table's column"));
            }
            if place.is_needed_key && array.null_count() > 0 {
                let failure =
                    Failure::new("22004", 0, format!("the key `{}` is null, so it matches no row", column.name));
                (0..array.len()).filter(|&row| array.is_null(row)).for_each(|row| refusals.add(row, failure.clone()));
            }
            refusals.bent += bent;
            columns.push(array);
        }
        batch::new(&self.schema, columns, rows.num_rows())
    }

    fn convert(&self, array: &ArrayRef, place: &Place, to: &Type) -> Result<Converted> {
        let (from, mut leniency) = (&place.source.1, self.leniency);
        let exactly = |array| Converted { array, failures: Vec::new(), bent: 0 };
        let is_text = matches!(from, Type::String(_));
        // Empty text is no number or date.
        leniency.empty_is_null |= matches!(
            place.holds,
            Holds::Times { .. } | Holds::AnyNumber | Holds::FloatDigits | Holds::NeverEmpty | Holds::Places(_)
        ) || !matches!(to, Type::String(_) | Type::Raw(_));
        let is_tidied = is_text && (leniency.empty_is_null || leniency.trims_blanks || self.pad == 0);
        let is_same = from == to || (from.arrow() == to.arrow() && common_type(from, to).as_ref() == Some(to));
        let limit = Limit::of(place.holds, from, leniency.rounds);
        if is_same && !is_tidied && limit.is_none() {
            return Ok(exactly(array.clone()));
        }
        let mut text = as_text(array, from)?;
        if is_tidied {
            text = leniency.strings(text.iter(), self.pad);
        }
        let mut converted = match is_same {
            true if is_text => exactly(Arc::new(StringArray::try_from_binary(text.clone())?)),
            true => exactly(array.clone()),
            false => fields(&text).parse(to, leniency)?,
        };
        converted.failures.extend(limit.iter().flat_map(|limit| limit.breaches(&text)));
        Ok(converted)
    }
}

fn unmatched(load: &Load, column: &Column, cause: Error) -> Error {
    let table = load.table.as_ref().map(ToString::to_string).unwrap_or_default();
    let choices = cause.help.as_ref().map(|help| format!("{help}\n")).unwrap_or_default();
    Error::invalid(format!("the table {table} has no column `{}`", column.name))
        .help(format!("{choices}choose or rename what is written with `columns`, or set `unmatched_columns: drop`"))
}

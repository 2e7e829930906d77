//! Follows the versions of each business key through rows that are sorted by it.
//!
//! A version holds no values, only the places of the rows that they come from. The one that is still current at the end
//! of a batch is copied out, and carried to the next.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, new_null_array};
use arrow_ord::ord::{DynComparator, make_comparator};
use arrow_schema::SortOptions;
use serde::{Deserialize, Serialize};
use tutti_record::keys::{SortKey, canonical};
use tutti_record::{Column, ColumnSet, Error, Result, Schema, Type, batch};

use crate::key_supply::{KeyPlan, KeySupply};
use crate::selection::Chosen;
use crate::sort::runs::Neighbours;
use crate::{Context, Counting, Operator, Out, Provenance, Step, Want, wanted_and};

/// Whether the dimension had a current row for an input row.
pub const FOUND: &str = " found";

/// The hidden column with the value that such a row has.
pub fn old_name(column: &str) -> String {
    format!(" old {column}")
}

/// The hidden column with the value that an input row asks for.
pub fn new_name(column: &str) -> String {
    format!(" new {column}")
}

/// The hidden column with the value that an input row gives to a row that it expires.
pub fn expired_name(column: &str) -> String {
    format!(" expired {column}")
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    SurrogateKey,
    /// Where there is no such version, these two are like `Set` if the input gives them a value.
    PreviousKey,
    NextKey,
    Type1,
    Type2,
    /// By the input row that makes the version.
    Set,
    Inherited,
}

pub type Purposes = Vec<(Column, Purpose)>;

/// Its inputs are the stream and the whole dimension, and its outputs the stream and the changes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Versioning {
    pub columns: Purposes,
    /// To the stream.
    pub added: Vec<Chosen>,
    pub keys: Vec<SortKey>,
    pub surrogate_key: String,
    pub new_keys: KeyPlan,
    /// Whether `new_rows` gives the keys instead.
    pub are_keys_given: bool,
}

#[typetag::serde]
impl Step for Versioning {
    fn describe(&self) -> String {
        "follow each key's versions".into()
    }

    fn counts_keys(&self) -> Option<Counting> {
        let after = format!("the greatest `{}`", self.surrogate_key);
        let own = Counting { after, tables: Vec::new(), input: Some(1), output: Some(1) };
        self.new_keys.counting().filter(|_| !self.are_keys_given).and(Some(own))
    }

    fn provenance(&self) -> Vec<Provenance> {
        let of = |output: usize, name: &str, own: &str| {
            let column = Provenance::new(output, name, [old_name, new_name, expired_name].map(|hidden| hidden(own)));
            if own == self.surrogate_key { column.by("the key of the row's version") } else { column }
        };
        let added = self.added.iter().map(|chosen| of(0, &chosen.column.name, &chosen.from));
        added.chain(self.columns.iter().map(|(column, _)| of(1, &column.name, &column.name))).collect()
    }

    fn reads(&self, input: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        if input == 1 {
            return [self.surrogate_key.clone()].into();
        }
        let hidden =
            |(column, _): &(Column, Purpose)| [old_name, new_name, expired_name].map(|name| name(&column.name));
        wanted_and(&wanted[..1], self.columns.iter().flat_map(hidden).chain([FOUND.into()]))
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (input, dimension) =
            (context.inputs[0].clone(), Schema::from_iter(self.columns.iter().map(|own| own.0.clone())));
        Ok(Box::new(Versioner {
            plan: self.clone(),
            neighbours: Neighbours::new(&input, &self.keys)?,
            carried: dimension.iter().map(|column| new_null_array(&column.ty.arrow(), 1)).collect(),
            output: input.with(self.added.iter().map(|chosen| chosen.column.clone())),
            input,
            dimension,
            supply: None,
            current: None,
        }))
    }
}

/// A source of values, as an index into `Sources`, and a row of it.
type Place = (usize, usize);
const CARRIED: usize = 0;
const OLD: usize = 1;
const NEW: usize = 2;
const EXPIRED: usize = 3;
type Sources<'a> = [&'a ArrayRef; 4];

#[derive(Clone, Copy)]
struct Version {
    key: i64,
    /// Of the versions that this run put before and after it.
    previous_key: Option<i64>,
    next_key: Option<i64>,
    made: Place,
    overwritten: Place,
    inherited: Place,
    expired_by: Option<usize>,
    is_changed: bool,
}

impl Version {
    fn at(self, place: Place) -> Self {
        Self { made: place, overwritten: place, inherited: place, ..self }
    }
}

struct Versioner {
    plan: Versioning,
    input: Schema,
    output: Schema,
    dimension: Schema,
    neighbours: Neighbours,
    /// Opened once the keys in use have been seen.
    supply: Option<KeySupply>,
    current: Option<Version>,
    /// The values of `current` between batches.
    carried: Vec<ArrayRef>,
}

fn whole_numbers(column: &ArrayRef) -> Result<Int64Array> {
    Ok(canonical(column, &Type::Int64)?.as_primitive::<Int64Type>().clone())
}

impl Versioner {
    /// Where the values of a dimension column can come from. Those that it lacks are never used.
    fn sources<'a>(&'a self, column: usize, rows: &'a RecordBatch) -> Sources<'a> {
        let (name, carried) = (&self.dimension[column].name, &self.carried[column]);
        let find = |hidden: String| self.input.position(&hidden).map_or(carried, |index| rows.column(index));
        [carried, find(old_name(name)), find(new_name(name)), find(expired_name(name))]
    }

    fn with_purpose(&self, purpose: Purpose) -> impl Iterator<Item = usize> {
        (0..self.dimension.len()).filter(move |&column| self.plan.columns[column].1 == purpose)
    }

    /// Tells whether an input row asks for other values than a place has, in the columns of one purpose.
    fn differs(&self, purpose: Purpose, rows: &RecordBatch) -> Result<impl Fn(usize, Place) -> bool + use<>> {
        let mut comparators: [Vec<DynComparator>; 3] = Default::default();
        for column in self.with_purpose(purpose) {
            let (sources, ty) = (self.sources(column, rows), &self.dimension[column].ty);
            let new = canonical(sources[NEW], ty)?;
            for (comparators, source) in comparators.iter_mut().zip(sources) {
                comparators.push(make_comparator(&new, &canonical(source, ty)?, SortOptions::default())?);
            }
        }
        Ok(move |row, (source, at): Place| comparators[source].iter().any(|compare| compare(row, at).is_ne()))
    }

    /// The key of a version that a row makes.
    fn next_key(&mut self, rows: &RecordBatch, row: usize) -> Result<i64> {
        let name = &self.plan.surrogate_key;
        if let Some(given) = self.input.position(&new_name(name)) {
            let key = whole_numbers(&rows.column(given).slice(row, 1))?.iter().flatten().next();
            return key.ok_or_else(|| Error::failed(format!("`new_rows` gives a null for `{name}`")));
        }
        self.supply.as_mut().ok_or_else(|| Error::internal("a row came before the dimension"))?.take_unforeseen()
    }

    fn numbers(&self, column: &Column, numbers: Int64Array) -> Result<ArrayRef> {
        canonical(&(Arc::new(numbers) as ArrayRef), &column.ty).map_err(|_| {
            Error::failed(format!("a new key does not fit `{}`, which is {}", column.name, column.ty))
                .help("give the column a wider type")
        })
    }

    fn column_of(&self, index: usize, versions: &[Version], rows: &RecordBatch) -> Result<ArrayRef> {
        let (column, purpose) = &self.plan.columns[index];
        let place: fn(&Version) -> Place = match purpose {
            Purpose::SurrogateKey => return self.numbers(column, versions.iter().map(|own| own.key).collect()),
            Purpose::Type1 => |version| version.overwritten,
            Purpose::PreviousKey if self.input.get(&new_name(&column.name)).is_none() => |version| version.inherited,
            Purpose::Type2 | Purpose::Set | Purpose::PreviousKey | Purpose::NextKey => |version| version.made,
            Purpose::Inherited => |version| version.inherited,
        };
        let expires = self.input.get(&expired_name(&column.name)).is_some();
        let place = |own: &Version| own.expired_by.filter(|_| expires).map_or(place(own), |row| (EXPIRED, row));
        let (sources, places) =
            (self.sources(index, rows).map(AsRef::as_ref), Vec::from_iter(versions.iter().map(place)));
        let values = arrow_select::interleave::interleave(&sources, &places)?;
        let linked: Int64Array = match purpose {
            Purpose::PreviousKey => versions.iter().map(|own| own.previous_key).collect(),
            Purpose::NextKey => versions.iter().map(|own| own.next_key).collect(),
            _ => return Ok(values),
        };
        let is_linked = BooleanArray::from_iter(linked.iter().map(|key| key.is_some()));
        Ok(arrow_select::zip::zip(&is_linked, &self.numbers(column, linked)?, &values)?)
    }

    fn values_of(&self, versions: &[Version], rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        (0..self.dimension.len()).map(|index| self.column_of(index, versions, rows)).collect()
    }

    fn follow(&mut self, rows: &RecordBatch, out: &mut Out) -> Result<()> {
        let column = self.dimension.index_of(&self.plan.surrogate_key)?;
        let keys = Vec::from_iter(&whole_numbers(self.sources(column, rows)[OLD])?);
        let (type_1, type_2) = (self.differs(Purpose::Type1, rows)?, self.differs(Purpose::Type2, rows)?);
        let (found, starts) = (rows.column(self.input.index_of(FOUND)?).as_boolean(), self.neighbours.starts(rows)?);
        let (mut done, mut of_rows) = (Vec::new(), Vec::with_capacity(rows.num_rows()));
        for (row, starts_a_key) in starts.into_iter().enumerate() {
            let as_found = |key| {
                let ([made, overwritten, inherited], [previous_key, next_key]) = ([(OLD, row); 3], [None; 2]);
                Version {
                    key,
                    previous_key,
                    next_key,
                    made,
                    overwritten,
                    inherited,
                    expired_by: None,
                    is_changed: false,
                }
            };
            if starts_a_key {
                done.extend(self.current.take());
                if found.value(row) {
                    let null_key = || Error::failed(format!("a current row has no `{}`", self.plan.surrogate_key));
                    self.current = Some(as_found(keys[row].ok_or_else(null_key)?));
                }
            }
            let version = match self.current {
                Some(version) if type_2(row, version.made) => {
                    let (key, previous_key) = (self.next_key(rows, row)?, Some(version.key));
                    done.push(Version { next_key: Some(key), expired_by: Some(row), is_changed: true, ..version });
                    Version {
                        key,
                        previous_key,
                        made: (NEW, row),
                        overwritten: (NEW, row),
                        is_changed: true,
                        ..version
                    }
                }
                Some(version) if type_1(row, version.overwritten) => {
                    Version { overwritten: (NEW, row), is_changed: true, ..version }
                }
                Some(version) => version,
                None => {
                    let nulls = as_found(self.next_key(rows, row)?);
                    Version { made: (NEW, row), overwritten: (NEW, row), is_changed: true, ..nulls }
                }
            };
            of_rows.push(*self.current.insert(version));
        }

        let added = |chosen: &Chosen| self.column_of(self.dimension.index_of(&chosen.from)?, &of_rows, rows);
        let added = self.plan.added.iter().map(added).collect::<Result<Vec<_>>>()?;
        out.rows(0, batch::extended(&self.output, rows, added)?);
        self.emit_changes(done, rows, out)?;
        if let Some(version) = self.current {
            self.carried = self.values_of(&[version], rows)?;
            self.current = Some(version.at((CARRIED, 0)));
        }
        Ok(())
    }

    fn emit_changes(&self, mut versions: Vec<Version>, rows: &RecordBatch, out: &mut Out) -> Result<()> {
        versions.retain(|version| version.is_changed);
        out.rows(1, batch::new(&self.dimension, self.values_of(&versions, rows)?, versions.len())?);
        Ok(())
    }
}

impl Operator for Versioner {
    fn wants(&self) -> Want {
        if self.supply.is_some() { Want::Any } else { Want::Input(1) }
    }

    fn push(&mut self, input: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        if input == 0 {
            return self.follow(&rows, out);
        }
        self.plan.new_keys.start_after(rows.column(0))
    }

    fn end_input(&mut self, input: usize, out: &mut Out) -> Result<()> {
        if input == 0 {
            self.emit_changes(
                self.current.into_iter().collect(),
                &RecordBatch::new_empty(self.input.arrow().clone()),
                out,
            )?;
            return self.supply.as_mut().map_or(Ok(()), KeySupply::close);
        }
        self.supply = Some(self.plan.new_keys.open()?);
        Ok(())
    }
}

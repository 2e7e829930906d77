//! The Row Generator stage. A value depends only on its row's number, so partitions generate blocks independently.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, PrimitiveArray, UInt32Array, make_array};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::calendar::{FIRST_DAY, LAST_DAY, MICROSECONDS_PER_DAY};
use tutti_record::text::{parse_value, read};
use tutti_record::{Column, ColumnSet, ColumnType, Error, Result, Schema, Text, Type, batch};

use crate::{Composer, Context, Either, Input, MAIN, Operator, Out, Shape, Stage, Step, Stream, Want};

/// Makes rows for tests. Numbers count from 0, dates and times from 1960-01-01 by the day or second, and strings run
/// through the alphabet. A count starts again when it reaches the end of its type.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RowGenerator {
    /// How many rows to make.
    #[serde(default = "ten")]
    rows: u64,
    /// For each column, its type or a mapping.
    columns: IndexMap<Text, Either<Text, Series>>,
}

fn ten() -> u64 {
    10
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Series {
    /// The column's type.
    r#type: Text,
    /// The first value of a count.
    start: Option<Text>,
    /// What each row adds: a number, days for a date, or seconds for a time.
    step: Option<Text>,
    /// Values to repeat, in place of a count.
    values: Option<Vec<Text>>,
}

impl Stage for RowGenerator {
    fn inputs(&self) -> Vec<&Input> {
        Vec::new()
    }

    fn compose(&self, _: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let mut columns = Vec::new();
        for (name, series) in &self.columns {
            let series = match series {
                Either::Short(ty) => Series { r#type: ty.clone(), ..Series::default() },
                Either::Long(series) => series.clone(),
            };
            let column = ColumnType::declared(&series.r#type)?.named(name);
            Values::new(&column.ty, &series).map_err(|error| error.at(name.place.clone()))?;
            columns.push((column, series));
        }
        if columns.is_empty() {
            return Err(Error::invalid("`columns` is empty").help("add `name: type` entries"));
        }
        let (per_partition, bytes) = (composer.per_partition(), self.rows.saturating_mul(8 * columns.len() as u64));
        let schema = columns.iter().map(|(column, _)| column.clone()).collect();
        let output = Shape { schema, ordered: true, bytes, ..Shape::default() };
        composer.finish(Generate { rows: self.rows, columns, per_partition }, Vec::new(), vec![(MAIN, output)]);
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Generate {
    rows: u64,
    columns: Vec<(Column, Series)>,
    per_partition: bool,
}

#[typetag::serde]
impl Step for Generate {
    fn describe(&self) -> String {
        format!("generate {} rows{}", self.rows, if self.per_partition { " in each partition" } else { "" })
    }

    fn reads(&self, _: usize, _: &[Option<ColumnSet>]) -> ColumnSet {
        ColumnSet::new()
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (schema, block_rows) = (context.output(0), context.sizes.batch_rows as u64);
        let wanted = self.columns.iter().filter(|(column, _)| schema.get(&column.name).is_some());
        let values = wanted.map(|(column, series)| Values::new(&column.ty, series)).collect::<Result<_>>()?;
        let (first, every) =
            if self.per_partition { (0, 1) } else { (context.partition as u64, context.partitions as u64) };
        Ok(Box::new(Generator {
            schema,
            values,
            next: first * block_rows,
            block_rows,
            stride: every * block_rows,
            end: self.rows,
        }))
    }
}

enum Values {
    Cycle(ArrayRef),
    /// In the type's own units. `period` rows exhaust the type.
    Count {
        start: i128,
        step: i128,
        period: u128,
    },
    Floats {
        start: f64,
        step: f64,
    },
}

impl Values {
    fn new(ty: &Type, series: &Series) -> Result<Self> {
        let value = |text: &Text, ty: &Type| parse_value(text, ty).map_err(|error| error.at(text.place.clone()));
        let defaults: Vec<Text> = match ty {
            Type::Bool => vec!["false".into(), "true".into()],
            Type::String(_) | Type::Raw(_) => ('a'..='z').map(|letter| letter.to_string().as_str().into()).collect(),
            _ => Vec::new(),
        };
        if let Some(values) = series.values.as_ref().or((!defaults.is_empty()).then_some(&defaults)) {
            if series.start.is_some() || series.step.is_some() || values.is_empty() {
                return Err(Error::invalid("this column needs a list of `values`, and no `start` or `step`"));
            }
            let values = values.iter().map(|text| value(text, ty)).collect::<Result<Vec<_>>>()?;
            return Ok(Self::Cycle(arrow_select::concat::concat(
                &values.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
            )?));
        }
        let (first, days) = ("1960-01-01", i128::from(FIRST_DAY)..=LAST_DAY.into());
        let day = i128::from(MICROSECONDS_PER_DAY);
        let seconds = |microseconds| if microseconds { (6, 1) } else { (0, 1_000_000) };
        let (first, (step_scale, step_unit), (min, max)) = match *ty {
            Type::Date => (first, (0, 1), days.into_inner()),
            Type::Time { microseconds } => ("00:00:00", seconds(microseconds), (0, day - 1)),
            Type::Timestamp { microseconds } => {
                (first, seconds(microseconds), (days.start() * day, (days.end() + 1) * day - 1))
            }
            _ => {
                let (precision, scale) = ty.exact_digits().unwrap_or((1, 0));
                let max = 10_i128.pow(precision.into()) - 1;
                ("0", (scale, 1), ty.integer_range().unwrap_or((-max, max)))
            }
        };
        let (start, step) = (series.start.clone().unwrap_or(first.into()), series.step.clone().unwrap_or("1".into()));
        if ty.is_float() {
            let float = |text| value(text, &Type::Float64).map(|array| array.as_primitive::<Float64Type>().value(0));
            return Ok(Self::Floats { start: float(&start)?, step: float(&step)? });
        }
        let start = as_integer(&value(&start, ty)?, min < 0);
        let step = read::exact(step.as_bytes(), step_scale)
            .ok()
            .and_then(|step| step.checked_mul(step_unit))
            .ok_or_else(|| step.error(format!("`{step}` is not a step for {ty}")))?;
        let room = start.abs_diff(if step < 0 { min } else { max });
        Ok(Self::Count { start, step, period: room.checked_div(step.unsigned_abs()).unwrap_or(0) + 1 })
    }

    fn generate(&self, ty: &Type, rows: std::ops::Range<u64>) -> Result<ArrayRef> {
        fn array<T: ArrowPrimitiveType>(ty: &Type, values: impl Iterator<Item = T::Native>) -> Result<ArrayRef> {
            let data = PrimitiveArray::<T>::from_iter_values(values).into_data();
            Ok(make_array(data.into_builder().data_type(ty.arrow()).build()?))
        }
        match *self {
            Self::Cycle(ref values) => {
                let turns = UInt32Array::from_iter_values(rows.map(|row| (row % values.len() as u64) as u32));
                Ok(arrow_select::take::take(values, &turns, None)?)
            }
            Self::Floats { start, step } => {
                let values = PrimitiveArray::<Float64Type>::from_iter_values(rows.map(|row| start + step * row as f64));
                Ok(if *ty == Type::Float32 {
                    Arc::new(values.unary::<_, Float32Type>(|value| value as f32))
                } else {
                    Arc::new(values)
                })
            }
            Self::Count { start, step, period } => {
                let turn = move |row: u64| u64::try_from(period).map_or(row, |period| row % period);
                let values = rows.map(|row| start.wrapping_add(step.wrapping_mul(turn(row).into())));
                match ty.arrow().primitive_width() {
                    Some(1) => array::<Int8Type>(ty, values.map(|value| value as i8)),
                    Some(2) => array::<Int16Type>(ty, values.map(|value| value as i16)),
                    Some(4) => array::<Int32Type>(ty, values.map(|value| value as i32)),
                    Some(8) => array::<Int64Type>(ty, values.map(|value| value as i64)),
                    _ => array::<Decimal128Type>(ty, values),
                }
            }
        }
    }
}

/// The integer behind the only value of a primitive array.
fn as_integer(array: &ArrayRef, signed: bool) -> i128 {
    let data = array.to_data();
    let bytes = &data.buffers()[0][..array.data_type().primitive_width().unwrap_or(0)];
    let negative = signed && bytes.last().is_some_and(|&byte| byte >= 0x80);
    bytes.iter().rev().fold(-i128::from(negative), |value, &byte| value << 8 | i128::from(byte))
}

struct Generator {
    schema: Schema,
    values: Vec<Values>,
    next: u64,
    block_rows: u64,
    stride: u64,
    end: u64,
}

impl Operator for Generator {
    fn wants(&self) -> Want {
        if self.next < self.end { Want::Work } else { Want::Any }
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        let rows = self.next..self.end.min(self.next.saturating_add(self.block_rows));
        let columns = self
            .values
            .iter()
            .zip(self.schema.iter())
            .map(|(values, column)| values.generate(&column.ty, rows.clone()));
        out.tally.read += rows.end - rows.start;
        out.rows(0, batch::new(&self.schema, columns.collect::<Result<_>>()?, (rows.end - rows.start) as usize)?);
        out.end_block();
        self.next = self.next.saturating_add(self.stride);
        Ok(())
    }
}

//! The values of one generated column.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, BinaryArray, BooleanArray, PrimitiveArray, StringArray, UInt32Array, make_array};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::calendar::{FIRST_DAY, LAST_DAY, MICROSECONDS_PER_DAY};
use tutti_record::text::{parse_value, read};
use tutti_record::{Column, ColumnType, Error, Length, Result, Text, Type};

use super::{branch, draw, fraction};
use crate::{Composer, Context, Either};

/// For each column, its type or its series.
pub type Declarations = IndexMap<Text, Either<Text, Series>>;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Series {
    /// The column's type.
    r#type: Text,
    /// The first value of a count. With `per_partition`, it may be `partition`, the partition's number.
    start: Option<Text>,
    /// What each row adds: a number, days for a date, or seconds for a time. With `per_partition`, it may be
    /// `partitions`, the number of them.
    step: Option<Text>,
    /// The value that a count does not pass, but starts again.
    limit: Option<Text>,
    /// Values to repeat, in place of a count.
    values: Option<Vec<Text>>,
    /// The characters of a string. Each row repeats the next one. By default `a` to `z`.
    alphabet: Option<Text>,
    /// The characters in each string. By default the type's fixed length, or 1.
    length: Option<u16>,
    /// Picks at random among the values of the count or list, or each character from the alphabet. A float needs a
    /// `limit`, and without a `step` is any value below it.
    #[serde(default)]
    random: bool,
    /// Chooses the random values and nulls, which also depend on the column's name.
    #[serde(default)]
    seed: u64,
    /// About what share of a nullable column's values are null.
    null_percent: Option<f64>,
}

/// The checked columns of a stage.
#[derive(Serialize, Deserialize)]
pub struct Generated {
    columns: Vec<(Column, Series)>,
    pub per_partition: bool,
}

impl Generated {
    pub fn new(declarations: &Declarations, composer: &dyn Composer) -> Result<Self> {
        let (mut columns, per_partition) = (Vec::new(), composer.per_partition());
        for (name, series) in declarations {
            let series = match series {
                Either::Short(ty) => Series { r#type: ty.clone(), ..Series::default() },
                Either::Long(series) => series.clone(),
            };
            let (column, partitions) = (ColumnType::declared(&series.r#type)?.named(name), composer.partitions());
            let place = per_partition.then_some((partitions - 1, partitions));
            Maker::new(&column, &series, place).map_err(|error| error.at(name.place.clone()))?;
            columns.push((column, series));
        }
        if columns.is_empty() {
            return Err(Error::invalid("`columns` is empty").help("add `name: type` entries"));
        }
        Ok(Self { columns, per_partition })
    }

    pub fn columns(&self) -> impl Iterator<Item = Column> {
        self.columns.iter().map(|(column, _)| column.clone())
    }

    /// Whether every row gets the same values.
    pub fn is_constant(&self) -> bool {
        let is_single = |series: &Series| series.values.as_ref().is_some_and(|values| values.len() == 1);
        self.columns.iter().all(|(_, series)| is_single(series) && series.null_percent.is_none())
    }

    /// One for each column that is wanted downstream.
    pub fn makers(&self, context: &Context) -> Result<Vec<Maker>> {
        let (wanted, place) =
            (context.output(0), self.per_partition.then_some((context.partition, context.partitions)));
        let columns = self.columns.iter().filter(|(column, _)| wanted.get(&column.name).is_some());
        columns.map(|(column, series)| Maker::new(column, series, place)).collect()
    }
}

pub struct Maker {
    pub column: Column,
    values: Values,
    random: bool,
    seed: u64,
    null_share: f64,
}

enum Values {
    Cycle(ArrayRef),
    Letters {
        alphabet: Vec<char>,
        length: usize,
    },
    /// In the type's own units. After `period` rows it starts again.
    Count {
        start: i128,
        step: i128,
        period: u128,
    },
    /// With no period, random values lie anywhere within one step.
    Floats {
        start: f64,
        step: f64,
        period: Option<u128>,
    },
}

fn value(text: &Text, ty: &Type) -> Result<ArrayRef> {
    parse_value(text, ty).map_err(|error| error.at(text.place.clone()))
}

fn unreachable(limit: &Text) -> Error {
    limit.error("the count moves away from this limit").help("change the sign of `step`")
}

impl Values {
    fn new(ty: &Type, series: &Series) -> Result<Self> {
        let counts = series.start.is_some() || series.step.is_some() || series.limit.is_some();
        let spells = series.alphabet.is_some() || series.length.is_some();
        match (&series.values, ty) {
            (_, ty) if ty.is_nested() => Err(Error::invalid(format!("a {ty} cannot be generated"))),
            (Some(_), _) if spells => Err(Error::invalid("`values` cannot go with `alphabet` or `length`")),
            (None, Type::String(length) | Type::Raw(length)) if !counts => Self::letters(ty, *length, series),
            (Some(values), _) if !counts && !values.is_empty() => Self::cycle(ty, values),
            (None, Type::Bool) if !counts && !spells => Self::cycle(ty, &["false".into(), "true".into()]),
            (Some(_), _) | (_, Type::String(_) | Type::Raw(_) | Type::Bool) if !spells || counts => {
                Err(Error::invalid("this column needs a list of `values`, and no `start`, `step` or `limit`"))
            }
            _ if spells => Err(Error::invalid("`alphabet` and `length` are for strings")),
            _ if ty.is_float() => Self::floats(series),
            _ => Self::count(ty, series),
        }
    }

    fn cycle(ty: &Type, values: &[Text]) -> Result<Self> {
        let values = values.iter().map(|text| value(text, ty)).collect::<Result<Vec<_>>>()?;
        Ok(Self::Cycle(arrow_select::concat::concat(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>())?))
    }

    fn letters(ty: &Type, declared: Length, series: &Series) -> Result<Self> {
        let alphabet: Vec<char> = series.alphabet.as_ref().map_or(('a'..='z').collect(), |text| text.chars().collect());
        if alphabet.is_empty() || (matches!(ty, Type::Raw(_)) && !alphabet.iter().all(char::is_ascii)) {
            return Err(Error::invalid("`alphabet` needs some characters, and for a raw column only ASCII ones"));
        }
        let length = match (declared, series.length.map(u32::from)) {
            (Length::Fixed(fixed), length) if length.is_none_or(|length| length == fixed) => fixed,
            (Length::Max(max), length) if length.unwrap_or(1) <= max => length.unwrap_or(1),
            (Length::Unbounded, length) => length.unwrap_or(1),
            _ => return Err(Error::invalid(format!("`length` does not fit {ty}"))),
        };
        Ok(Self::Letters { alphabet, length: length as usize })
    }

    fn floats(series: &Series) -> Result<Self> {
        let float = |text: &Option<Text>, default: &str| {
            let parsed = value(text.as_ref().unwrap_or(&default.into()), &Type::Float64)?;
            Ok::<_, Error>(parsed.as_primitive::<Float64Type>().value(0))
        };
        let (start, step, limit) = (float(&series.start, "0")?, float(&series.step, "1")?, float(&series.limit, "0")?);
        match &series.limit {
            None if series.random => Err(Error::invalid("a random float needs a `limit`")),
            None => Ok(Self::Floats { start, step, period: Some(u128::MAX) }),
            Some(_) if series.random && series.step.is_none() => {
                Ok(Self::Floats { start, step: limit - start, period: None })
            }
            Some(text) if (limit - start) * step < 0.0 => Err(unreachable(text)),
            Some(_) => {
                // A limit that a whole number of steps reaches must not be missed through rounding.
                let steps = (limit - start) / step * (1.0 + 4.0 * f64::EPSILON);
                Ok(Self::Floats { start, step, period: Some((steps as u128).saturating_add(1)) })
            }
        }
    }

    fn count(ty: &Type, series: &Series) -> Result<Self> {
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
        let start = as_integer(&value(&start, ty)?, min < 0);
        let step = read::exact(step.as_bytes(), step_scale)
            .ok()
            .and_then(|step| step.checked_mul(step_unit))
            .ok_or_else(|| step.error(format!("`{step}` is not a step for {ty}")))?;
        let mut end = if step < 0 { min } else { max };
        if let Some(limit) = &series.limit {
            end = as_integer(&value(limit, ty)?, min < 0);
            if end.cmp(&start) == 0.cmp(&step) && step != 0 {
                return Err(unreachable(limit));
            }
        }
        Ok(Self::Count { start, step, period: start.abs_diff(end).checked_div(step.unsigned_abs()).unwrap_or(0) + 1 })
    }
}

/// The integer behind the only value of a primitive array.
fn as_integer(array: &ArrayRef, signed: bool) -> i128 {
    let data = array.to_data();
    let bytes = &data.buffers()[0][..array.data_type().primitive_width().unwrap_or(0)];
    let negative = signed && bytes.last().is_some_and(|&byte| byte >= 0x80);
    bytes.iter().rev().fold(-i128::from(negative), |value, &byte| value << 8 | i128::from(byte))
}

impl Maker {
    /// `place` is the partition and the number of them, if each is a stream of its own.
    fn new(column: &Column, series: &Series, place: Option<(usize, usize)>) -> Result<Self> {
        let (mut series, mut seed) = (series.clone(), branch(series.seed, &column.name));
        for text in [&mut series.start, &mut series.step].into_iter().flatten() {
            match (text.as_str(), place) {
                ("partition", Some((number, _))) | ("partitions", Some((_, number))) => text.text = number.to_string(),
                ("partition" | "partitions", None) => {
                    return Err(text.error(format!("`{text}` needs `per_partition: true`")));
                }
                _ => {}
            }
        }
        if let Some((partition, _)) = place {
            seed = branch(seed, (partition as u64).to_le_bytes());
        }
        if series.null_percent.is_some_and(|percent| !column.nullable || !(0.0..=100.0).contains(&percent)) {
            return Err(Error::invalid("`null_percent` is from 0 to 100, and needs a `nullable` type"));
        }
        let (values, null_share) = (Values::new(&column.ty, &series)?, series.null_percent.unwrap_or(0.0) / 100.0);
        Ok(Self { column: column.clone(), values, random: series.random, seed, null_share })
    }

    /// About how many bytes a value takes.
    pub fn width(&self) -> usize {
        match &self.values {
            Values::Cycle(values) => values.get_buffer_memory_size() / values.len(),
            Values::Letters { length, .. } => *length,
            _ => size_of::<u64>(),
        }
    }

    /// Which of `period` values a row gets.
    fn turn(&self, row: u64, period: u128) -> u128 {
        match u64::try_from(period) {
            _ if self.random => draw(self.seed, row) % period,
            period => period.map_or(row, |period| row % period).into(),
        }
    }

    pub fn make(&self, rows: &[u64]) -> Result<ArrayRef> {
        let values = self.values(rows.iter().copied())?;
        if self.null_share == 0.0 {
            return Ok(values);
        }
        let seed = branch(self.seed, "nulls");
        let is_null = rows.iter().map(|&row| fraction(draw(seed, row)) < self.null_share);
        Ok(arrow_select::nullif::nullif(&values, &BooleanArray::from(is_null.collect::<Vec<_>>()))?)
    }

    fn values(&self, rows: impl Iterator<Item = u64>) -> Result<ArrayRef> {
        fn array<T: ArrowPrimitiveType>(ty: &Type, values: impl Iterator<Item = T::Native>) -> Result<ArrayRef> {
            let data = PrimitiveArray::<T>::from_iter_values(values).into_data();
            Ok(make_array(data.into_builder().data_type(ty.arrow()).build()?))
        }
        let ty = &self.column.ty;
        match self.values {
            Values::Cycle(ref values) => {
                let turns = UInt32Array::from_iter_values(rows.map(|row| self.turn(row, values.len() as u128) as u32));
                Ok(arrow_select::take::take(values, &turns, None)?)
            }
            Values::Letters { ref alphabet, length } => {
                let letter = |row: u64, at: usize| {
                    let number =
                        if self.random { row.wrapping_mul(length as u64).wrapping_add(at as u64) } else { row };
                    alphabet[self.turn(number, alphabet.len() as u128) as usize]
                };
                let strings = StringArray::from_iter_values(
                    rows.map(|row| (0..length).map(|at| letter(row, at)).collect::<String>()),
                );
                Ok(if matches!(ty, Type::Raw(_)) { Arc::new(BinaryArray::from(strings)) } else { Arc::new(strings) })
            }
            Values::Floats { start, step, period } => {
                let steps =
                    |row| period.map_or_else(|| fraction(draw(self.seed, row)), |period| self.turn(row, period) as f64);
                let values = rows.map(|row| start + step * steps(row));
                match ty {
                    Type::Float32 => array::<Float32Type>(ty, values.map(|value| value as f32)),
                    _ => array::<Float64Type>(ty, values),
                }
            }
            Values::Count { start, step, period } => {
                let values = rows.map(|row| start.wrapping_add(step.wrapping_mul(self.turn(row, period) as i128)));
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

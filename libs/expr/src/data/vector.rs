//! A column of values.
//!
//! A vector of length one stands for every row, so constants cost nothing. The value under a null is arbitrary.

use arrow_array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow_buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use tutti_record::{Error, Result, Type};

use super::spans::{merge, select};
use super::{Lane, MAX_COLUMN_BYTES, Spans, Value, simd, too_long};

#[derive(Clone, Debug)]
pub struct Vector {
    pub data: Data,
    /// As long as `data`.
    pub nulls: Option<NullBuffer>,
}

#[derive(Clone, Debug)]
pub enum Data {
    Int(ScalarBuffer<i64>),
    Wide(ScalarBuffer<i128>),
    Float(ScalarBuffer<f64>),
    Bytes(Spans),
    Nested(ArrayRef),
}

impl From<Data> for Vector {
    fn from(data: Data) -> Self {
        Self { data, nulls: None }
    }
}

impl From<Vec<i64>> for Vector {
    fn from(values: Vec<i64>) -> Self {
        Data::Int(values.into()).into()
    }
}

/// Maps two columns, either of which may be a constant, in loops that the compiler can vectorise.
#[inline(always)]
pub fn zip<A: Copy, B: Copy, R>(left: &[A], right: &[B], mut map: impl FnMut(A, B) -> R) -> Vec<R> {
    match (left, right) {
        (&[left], _) => right.iter().map(|&right| map(left, right)).collect(),
        (_, &[right]) => left.iter().map(|&left| map(left, right)).collect(),
        _ => left.iter().zip(right).map(|(&left, &right)| map(left, right)).collect(),
    }
}

impl Vector {
    pub fn constant(value: &Value, ty: &Type) -> Self {
        let data = match (Lane::of(ty), value) {
            (Lane::Int, _) => Data::Int(vec![value.unscaled().unwrap_or(0) as i64].into()),
            (Lane::Wide, _) => Data::Wide(vec![value.unscaled().unwrap_or(0)].into()),
            (Lane::Float, &Value::Float(value)) => Data::Float(vec![value].into()),
            (Lane::Float, _) => Data::Float(vec![0.0].into()),
            (Lane::Bytes, _) => Data::Bytes(Spans::single(value.bytes())),
            (Lane::Nested, Value::Nested(array)) => Data::Nested(array.clone()),
            (Lane::Nested, _) => Data::Nested(new_null_array(&ty.arrow(), 1)),
        };
        Self { data, nulls: value.is_null().then(|| NullBuffer::new_null(1)) }
    }

    pub fn from_values(values: &[Value], ty: &Type) -> Result<Self> {
        let unscaled = || values.iter().map(|value| value.unscaled().unwrap_or(0));
        let data = match Lane::of(ty) {
            Lane::Int => Data::Int(unscaled().map(|value| value as i64).collect()),
            Lane::Wide => Data::Wide(unscaled().collect()),
            Lane::Float => Data::Float(values.iter().map(|v| if let Value::Float(v) = v { *v } else { 0.0 }).collect()),
            Lane::Bytes => {
                if values.iter().map(|value| value.bytes().len()).sum::<usize>() > MAX_COLUMN_BYTES {
                    return Err(too_long());
                }
                let (mut bytes, mut starts, mut ends) = (Vec::new(), Vec::new(), Vec::new());
                for value in values {
                    starts.push(bytes.len() as i32);
                    bytes.extend_from_slice(value.bytes());
                    ends.push(bytes.len() as i32);
                }
                Data::Bytes(Spans::new(bytes.into(), starts, ends))
            }
            Lane::Nested if values.is_empty() => Data::Nested(new_null_array(&ty.arrow(), 0)),
            Lane::Nested => {
                let arrays = values.iter().map(|value| Self::constant(value, ty).to_arrow(ty, 1));
                let arrays = arrays.collect::<Result<Vec<_>>>()?;
                Data::Nested(arrow_select::concat::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
            }
        };
        let nulls = values.iter().any(Value::is_null).then(|| values.iter().map(|value| !value.is_null()).collect());
        Ok(Self { data, nulls })
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.data {
            Data::Int(values) => values.len(),
            Data::Wide(values) => values.len(),
            Data::Float(values) => values.len(),
            Data::Bytes(spans) => spans.len(),
            Data::Nested(array) => array.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Empty in any other lane.
    pub fn ints(&self) -> &[i64] {
        if let Data::Int(values) = &self.data { values } else { &[] }
    }

    pub fn spans(&self) -> Result<&Spans> {
        if let Data::Bytes(spans) = &self.data { Ok(spans) } else { Err(Error::internal("expected strings")) }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(if nulls.len() == 1 { 0 } else { row }))
    }

    /// The unscaled value in either exact lane.
    #[inline]
    pub fn unscaled(&self, row: usize) -> i128 {
        match &self.data {
            Data::Int(values) => at(values, row).into(),
            Data::Wide(values) => at(values, row),
            _ => 0,
        }
    }

    #[inline]
    pub fn value(&self, row: usize, ty: &Type) -> Value {
        match &self.data {
            _ if self.is_null(row) => Value::Null,
            Data::Int(values) => Value::Int(at(values, row)),
            Data::Wide(values) => Value::Wide(at(values, row)),
            Data::Float(values) => Value::Float(at(values, row)),
            Data::Bytes(spans) if matches!(ty, Type::Raw(_)) => Value::Raw(spans.view().bytes(row).into()),
            Data::Bytes(spans) => Value::Text(spans.view().text(row).into()),
            Data::Nested(array) => Value::Nested(array.slice(if array.len() == 1 { 0 } else { row }, 1)),
        }
    }

    /// The rows of a result of length `rows` at which any of `vectors` is null.
    pub fn any_null<'a>(vectors: impl IntoIterator<Item = &'a Self>, rows: usize) -> Option<NullBuffer> {
        vectors.into_iter().fold(None, |all, vector| match &vector.nulls {
            Some(nulls) if nulls.null_count() == 0 => all,
            Some(nulls) if nulls.len() != rows => Some(NullBuffer::new_null(rows)),
            nulls => NullBuffer::union(all.as_ref(), nulls.as_ref()),
        })
    }

    /// Makes more rows null.
    pub fn nullify(&mut self, rows: impl IntoIterator<Item = usize>) {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_some() {
            let mut valid: Vec<bool> = (0..self.len()).map(|row| !self.is_null(row)).collect();
            rows.for_each(|row| valid[row] = false);
            self.nulls = Some(valid.into());
        }
    }

    /// A condition as 1 where it is true, and 0 where it is false or null.
    pub fn truth(&self) -> ScalarBuffer<i64> {
        match (&self.data, &self.nulls) {
            (Data::Int(values), None) => values.clone(),
            _ => {
                self.ints().iter().enumerate().map(|(row, &value)| if self.is_null(row) { 0 } else { value }).collect()
            }
        }
    }

    pub fn gather(&self, rows: &[u32]) -> Result<Self> {
        if self.len() == 1 { Ok(self.clone()) } else { self.take(rows) }
    }

    /// A constant spelled out for each row.
    pub fn expanded(&self, rows: usize) -> Result<Self> {
        if self.len() == rows { Ok(self.clone()) } else { self.take(&vec![0; rows]) }
    }

    fn take(&self, rows: &[u32]) -> Result<Self> {
        fn take<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
            rows.iter().map(|&row| values[row as usize]).collect()
        }
        let data = match &self.data {
            Data::Int(values) => Data::Int(take(values, rows).into()),
            Data::Wide(values) => Data::Wide(take(values, rows).into()),
            Data::Float(values) => Data::Float(take(values, rows).into()),
            Data::Bytes(spans) => Data::Bytes(spans.gather(rows)),
            Data::Nested(array) => {
                Data::Nested(arrow_select::take::take(array, &UInt32Array::from(rows.to_vec()), None)?)
            }
        };
        let valid =
            |nulls: &NullBuffer| BooleanBuffer::collect_bool(rows.len(), |at| nulls.is_valid(rows[at] as usize));
        Ok(Self { data, nulls: self.nulls.as_ref().map(|nulls| valid(nulls).into()) })
    }

    /// `yes` where `choose` is 1, and otherwise `no`. Neither is nested.
    pub fn select(choose: &[i64], yes: &Self, no: &Self) -> Result<Self> {
        let data = match (&yes.data, &no.data) {
            (Data::Int(yes), Data::Int(no)) => Data::Int(select(choose, yes, no)),
            (Data::Wide(yes), Data::Wide(no)) => Data::Wide(select(choose, yes, no)),
            (Data::Float(yes), Data::Float(no)) => Data::Float(select(choose, yes, no)),
            _ => Data::Bytes(Spans::select(choose, [yes.spans()?, no.spans()?])?),
        };
        let (yes_nulls, no_nulls) = (Self::any_null([yes], choose.len()), Self::any_null([no], choose.len()));
        if yes_nulls.is_none() && no_nulls.is_none() {
            return Ok(data.into());
        }
        let chosen = simd::pack(choose);
        let from_yes = yes_nulls.map_or_else(|| chosen.clone(), |nulls| nulls.inner() & &chosen);
        let from_no = no_nulls.map_or_else(|| !&chosen, |nulls| nulls.inner() & &!&chosen);
        Ok(Self { data, nulls: Some((&from_yes | &from_no).into()) })
    }

    /// Puts each part's values at its places, which together are all of `rows`.
    pub fn merge(parts: &[(Vec<u32>, Self)], rows: usize, ty: &Type) -> Result<Self> {
        let places: Vec<&[u32]> = parts.iter().map(|(places, _)| &places[..]).collect();
        let vectors = || parts.iter().map(|(_, vector)| vector);
        macro_rules! merged {
            ($lane:path) => {{
                let values = vectors().map(|vector| if let $lane(values) = &vector.data { &values[..] } else { &[] });
                $lane(merge(values, &places, rows))
            }};
        }
        let data = match Lane::of(ty) {
            Lane::Int => merged!(Data::Int),
            Lane::Wide => merged!(Data::Wide),
            Lane::Float => merged!(Data::Float),
            Lane::Bytes => {
                Data::Bytes(Spans::merge(&vectors().map(Self::spans).collect::<Result<Vec<_>>>()?, &places, rows)?)
            }
            Lane::Nested => {
                let mut values = vec![Value::Null; rows];
                for (places, vector) in parts {
                    places.iter().enumerate().for_each(|(at, &row)| values[row as usize] = vector.value(at, ty));
                }
                return Self::from_values(&values, ty);
            }
        };
        let mut merged = Self::from(data);
        merged.nullify(parts.iter().filter(|(_, vector)| vector.nulls.is_some()).flat_map(|(places, vector)| {
            places.iter().enumerate().filter(|(at, _)| vector.is_null(*at)).map(|(_, &row)| row as usize)
        }));
        Ok(merged)
    }
}

#[inline(always)]
fn at<T: Copy>(values: &[T], row: usize) -> T {
    values[if values.len() == 1 { 0 } else { row }]
}

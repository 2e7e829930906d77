//! The Rust types that a function can return, and the column that they are put in.

use std::borrow::Cow;

use arrow_buffer::Buffer;
use tutti_record::Type;
use tutti_record::calendar::{FIRST_DAY, LAST_DAY, MICROSECONDS_PER_DAY, MICROSECONDS_PER_SECOND};

use super::{Call, Date, Decimal, Fault, Rounding, Time, Timestamp};
use crate::data::{Data, Lane, MAX_COLUMN_BYTES, MAX_VALUE_BYTES, Spans, Value, Vector, range_of, scale_of, too_long};

/// Every row starts as zero or empty, so a row that is skipped needs no work.
#[derive(Default)]
pub struct Output {
    pub(super) ints: Vec<i64>,
    wides: Vec<i128>,
    floats: Vec<f64>,
    starts: Vec<i32>,
    ends: Vec<i32>,
    pub(super) text: String,
    pub(super) raw: Vec<u8>,
    /// The address and length of the buffer that results may be parts of. Bytes of our own are placed after it.
    source: (usize, usize),
    range: (i128, i128),
    /// How much the last column wrote, which is the best guess at what the next needs.
    pub(super) last_bytes: usize,
    pub(super) nulls: Vec<usize>,
    pub(super) faults: Vec<(usize, Fault)>,
}

impl Output {
    pub(super) fn new(ty: &Type) -> Self {
        Self { range: range_of(ty).unwrap_or_default(), ..Self::default() }
    }

    #[inline]
    pub(super) fn reset(&mut self, ty: &Type, rows: usize, source: &[u8]) {
        fn zero<T: Default + Clone>(values: &mut Vec<T>, rows: usize) {
            values.clear();
            values.resize(rows, T::default());
        }
        match Lane::of(ty) {
            Lane::Int => zero(&mut self.ints, rows),
            Lane::Wide => zero(&mut self.wides, rows),
            Lane::Float => zero(&mut self.floats, rows),
            Lane::Bytes | Lane::Nested => {
                zero(&mut self.starts, rows);
                zero(&mut self.ends, rows);
                self.text.clear();
                self.raw.clear();
                self.source = (source.as_ptr().addr(), source.len());
            }
        }
        self.nulls.clear();
    }

    pub(super) fn take_vector(&mut self, ty: &Type, source: Option<&Buffer>) -> Vector {
        use std::mem::take;
        Vector::from(match Lane::of(ty) {
            Lane::Int => Data::Int(take(&mut self.ints).into()),
            Lane::Wide => Data::Wide(take(&mut self.wides).into()),
            Lane::Float => Data::Float(take(&mut self.floats).into()),
            Lane::Bytes | Lane::Nested => {
                let own = if self.raw.is_empty() { take(&mut self.text).into_bytes() } else { take(&mut self.raw) };
                self.last_bytes = own.len().min(1 << 20);
                let bytes = match source {
                    Some(source) if own.is_empty() => source.clone(),
                    Some(source) => [source, &own[..]].concat().into(),
                    None => own.into(),
                };
                Data::Bytes(Spans::new(bytes, take(&mut self.starts), take(&mut self.ends)))
            }
        })
    }

    /// The only row, of an output that has no source.
    #[inline]
    pub(super) fn value(&self, ty: &Type) -> Value {
        let own = || if self.raw.is_empty() { self.text.as_bytes() } else { &self.raw };
        let bytes = || own().get(self.starts[0] as usize..self.ends[0] as usize).unwrap_or_default();
        match Lane::of(ty) {
            _ if !self.nulls.is_empty() => Value::Null,
            Lane::Int => Value::Int(self.ints[0]),
            Lane::Wide => Value::Wide(self.wides[0]),
            Lane::Float => Value::Float(self.floats[0]),
            _ if matches!(ty, Type::Raw(_)) => Value::Raw(bytes().into()),
            _ => Value::Text(String::from_utf8_lossy(bytes()).into()),
        }
    }

    /// Gives `row` the bytes from `start` to `end` of our own buffer.
    #[inline(always)]
    pub(super) fn wrote(&mut self, row: usize, start: usize, end: usize) -> Result<(), Fault> {
        if end > MAX_COLUMN_BYTES || end.wrapping_sub(start) > MAX_VALUE_BYTES {
            return Err(too_long().into());
        }
        (self.starts[row], self.ends[row]) = ((self.source.1 + start) as i32, (self.source.1 + end) as i32);
        Ok(())
    }

    #[inline(always)]
    fn put_bytes(&mut self, bytes: &[u8], row: usize) -> Result<(), Fault> {
        let start = bytes.as_ptr().addr().wrapping_sub(self.source.0);
        if start < self.source.1 && start + bytes.len() <= self.source.1 {
            (self.starts[row], self.ends[row]) = (start as i32, (start + bytes.len()) as i32);
        } else if !bytes.is_empty() {
            self.raw.extend_from_slice(bytes);
            self.wrote(row, self.raw.len() - bytes.len(), self.raw.len())?;
        }
        Ok(())
    }

    #[inline(always)]
    fn put_exact(&mut self, unscaled: i128, row: usize) {
        if self.wides.is_empty() { self.ints[row] = unscaled as i64 } else { self.wides[row] = unscaled }
    }

    #[inline(always)]
    fn put_clock(&mut self, mut value: i64, row: usize, call: Call) -> Result<(), Fault> {
        if matches!(call.result, Type::Time { microseconds: false } | Type::Timestamp { microseconds: false })
            && value % MICROSECONDS_PER_SECOND != 0
        {
            value = whole_seconds(value, call)?;
        }
        self.ints[row] = value;
        Ok(())
    }
}

#[cold]
fn whole_seconds(value: i64, call: Call) -> Result<i64, Fault> {
    let exact = match call.result {
        Type::Time { .. } => Type::Time { microseconds: true },
        _ => Type::Timestamp { microseconds: true },
    };
    let problem = || format!("{} has a fraction of a second, unlike {}", Value::Int(value).shown(&exact), call.result);
    if !call.table().bends_values {
        return Err(Fault::row(problem()));
    }
    call.bent("cut", &problem);
    Ok(value - value.rem_euclid(MICROSECONDS_PER_SECOND))
}

/// The unscaled value, for a decimal that has the wrong scale or is out of range.
fn fitted(value: Decimal, (least, most): (i128, i128), call: Call) -> Result<i128, Fault> {
    let out_of_range = || format!("{value} is out of range for {}", call.result);
    let fitted = value.rescale(scale_of(call.result), Rounding::RoundInf).ok_or_else(|| Fault::row(out_of_range()))?;
    if fitted.scale < value.scale && !call.table().converts_freely && fitted.compare(value).is_ne() {
        Err(Fault::row(format!("{value} has more digits after the point than {} holds", call.result)))
    } else if (least..=most).contains(&fitted.unscaled) {
        Ok(fitted.unscaled)
    } else if call.result.is_integer() && call.table().bends_values {
        call.bent("wrapped", &out_of_range);
        Ok((fitted.unscaled - least).rem_euclid(most - least + 1) + least)
    } else {
        Err(Fault::row(out_of_range()))
    }
}

pub trait Outcome {
    /// `Self`, borrowing for `'a`.
    type Value<'a>;
    const TYPE: Type;
    const FALLIBLE: bool = false;
    const NULLABLE: bool = false;
    fn put(value: Self::Value<'_>, row: usize, out: &mut Output, call: Call) -> Result<(), Fault>;
}

macro_rules! outcomes {
    ($($ty:ty as $value:ty, $type:expr, $fallible:literal, |$v:pat_param, $row:pat_param, $out:pat_param, $call:pat_param| $put:expr;)*) => {$(
        impl Outcome for $ty {
            type Value<'a> = $value;
            const TYPE: Type = $type;
            const FALLIBLE: bool = $fallible;
            #[inline(always)]
            fn put($v: Self::Value<'_>, $row: usize, $out: &mut Output, $call: Call) -> Result<(), Fault> {
                $put;
                Ok(())
            }
        }
    )*};
}

outcomes! {
    () as (), Type::Int8, false, |(), _, _, _| {};
    bool as bool, Type::Bool, false, |value, row, out, _| out.ints[row] = value.into();
    i8 as i8, Type::Int8, false, |value, row, out, _| out.ints[row] = value.into();
    i16 as i16, Type::Int16, false, |value, row, out, _| out.ints[row] = value.into();
    i32 as i32, Type::Int32, false, |value, row, out, _| out.ints[row] = value.into();
    i64 as i64, Type::Int64, false, |value, row, out, _| out.ints[row] = value;
    u8 as u8, Type::UInt8, false, |value, row, out, _| out.ints[row] = value.into();
    u16 as u16, Type::UInt16, false, |value, row, out, _| out.ints[row] = value.into();
    u32 as u32, Type::UInt32, false, |value, row, out, _| out.ints[row] = value.into();
    u64 as u64, Type::UInt64, false, |value, row, out, _| out.wides[row] = value.into();
    f32 as f32, Type::Float32, false, |value, row, out, _| out.floats[row] = value.into();
    f64 as f64, Type::Float64, false, |value, row, out, _| out.floats[row] = value;
    &str as &'a str, Type::STRING, false, |value, row, out, _| out.put_bytes(value.as_bytes(), row)?;
    Cow<'_, str> as Cow<'a, str>, Type::STRING, false, |value, row, out, _| out.put_bytes(value.as_bytes(), row)?;
    &[u8] as &'a [u8], Type::RAW, false, |value, row, out, _| out.put_bytes(value, row)?;
    Date as Date, Type::Date, true, |Date(day), row, out, _| {
        out.ints[row] = within(day.into(), FIRST_DAY.into(), i64::from(LAST_DAY) + 1)?
    };
    Time as Time, Type::Time { microseconds: false }, true, |Time(time), row, out, call| {
        out.put_clock(within(time, 0, MICROSECONDS_PER_DAY)?, row, call)?
    };
    Timestamp as Timestamp, Type::Timestamp { microseconds: false }, true, |Timestamp(time), row, out, call| {
        let [first, end] = [FIRST_DAY, LAST_DAY + 1].map(|day| i64::from(day) * MICROSECONDS_PER_DAY);
        out.put_clock(within(time, first, end)?, row, call)?
    };
    Decimal as Decimal, Type::Decimal { precision: 38, scale: 10 }, true, |value, row, out, call| {
        let fits = value.scale == scale_of(call.result) && (out.range.0..=out.range.1).contains(&value.unscaled);
        out.put_exact(if fits { value.unscaled } else { fitted(value, out.range, call)? }, row)
    };
}

#[inline(always)]
fn within(value: i64, first: i64, end: i64) -> Result<i64, Fault> {
    if (first..end).contains(&value) { Ok(value) } else { Err(Fault::invalid("the result is outside the calendar")) }
}

impl<T: Outcome> Outcome for Option<T> {
    type Value<'a> = Option<T::Value<'a>>;
    const TYPE: Type = T::TYPE;
    const FALLIBLE: bool = T::FALLIBLE;
    const NULLABLE: bool = true;
    #[inline(always)]
    fn put(value: Self::Value<'_>, row: usize, out: &mut Output, call: Call) -> Result<(), Fault> {
        match value {
            Some(value) => return T::put(value, row, out, call),
            None => out.nulls.push(row),
        }
        Ok(())
    }
}

impl<T: Outcome> Outcome for Result<T, Fault> {
    type Value<'a> = Result<T::Value<'a>, Fault>;
    const TYPE: Type = T::TYPE;
    const FALLIBLE: bool = true;
    const NULLABLE: bool = T::NULLABLE;
    #[inline(always)]
    fn put(value: Self::Value<'_>, row: usize, out: &mut Output, call: Call) -> Result<(), Fault> {
        T::put(value?, row, out, call)
    }
}

/// What a writer appends to.
pub trait Sink: AsRef<[u8]> + 'static {
    const TYPE: Type;
    fn of(out: &mut Output) -> &mut Self;
    fn reserve(&mut self, bytes: usize);
}

impl Sink for String {
    const TYPE: Type = Type::STRING;
    #[inline(always)]
    fn of(out: &mut Output) -> &mut Self {
        &mut out.text
    }
    fn reserve(&mut self, bytes: usize) {
        self.reserve(bytes);
    }
}

impl Sink for Vec<u8> {
    const TYPE: Type = Type::RAW;
    #[inline(always)]
    fn of(out: &mut Output) -> &mut Self {
        &mut out.raw
    }
    fn reserve(&mut self, bytes: usize) {
        self.reserve(bytes);
    }
}

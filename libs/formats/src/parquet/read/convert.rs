//! A leaf's values in a declared type.
//!
//! A conversion means what writing the value as plain text and reading it back would mean, so nothing is rounded or
//! cut. The common ones have a quick way, which gives up if any value of the batch does not fit.

use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{ArrayRef, BinaryArray, BooleanArray, PrimitiveArray};
use arrow_buffer::{ArrowNativeType, OffsetBuffer, i256};
use tutti_record::calendar::{FIRST_DAY, LAST_DAY, MICROSECONDS_PER_DAY as DAY, MICROSECONDS_PER_SECOND as SECOND};
use tutti_record::decimal::power_of_ten;
use tutti_record::text::write;
use tutti_record::{ColumnType, Length, MAX_NARROW_DECIMAL_DIGITS, Result, Type};

use super::schema::{Leaf, Meaning};
use super::values::{Values, is_word};
use crate::cells::{Builder, Converted};

const DAYS: std::ops::RangeInclusive<i64> = FIRST_DAY as i64..=LAST_DAY as i64;
const INSTANTS: std::ops::RangeInclusive<i64> = *DAYS.start() * DAY..=(*DAYS.end() + 1) * DAY - 1;

pub fn convert(leaf: &Leaf, mut values: Values, of: &ColumnType) -> Result<Converted> {
    if leaf.width == 4 && matches!(leaf.meaning, Meaning::Integer { signed: false, .. }) {
        values.words.iter_mut().for_each(|word| *word &= i64::from(u32::MAX));
    }
    let array = match (leaf.meaning, &of.ty) {
        _ if is_word(leaf.physical) => from_words(leaf.meaning, &mut values.words, &of.ty),
        (Meaning::Text | Meaning::Raw, Type::String(Length::Unbounded) | Type::Raw(Length::Unbounded)) => {
            let bytes = BinaryArray::try_new(OffsetBuffer::new(values.offsets.into()), values.bytes.into(), None)?;
            let strings = || tutti_record::text::as_strings(&bytes).map(|strings| Arc::new(strings) as ArrayRef);
            if let Some(array) = if of.ty == Type::RAW { Some(Arc::new(bytes.clone()) as ArrayRef) } else { strings() }
            {
                return Ok(Converted { array, faults: Vec::new() });
            }
            values =
                Values { words: Vec::new(), offsets: bytes.value_offsets().into(), bytes: bytes.value_data().into() };
            None
        }
        (Meaning::Decimal { scale: own, .. }, &Type::Decimal { precision, scale }) if own == scale => {
            let fitted =
                |bytes| narrow_number(bytes).filter(|number| number.unsigned_abs() < power_of_ten(precision) as u128);
            values.iter().map(fitted).collect::<Option<Vec<_>>>().map(|numbers| {
                match precision <= MAX_NARROW_DECIMAL_DIGITS {
                    true => array::<Decimal64Type>(numbers.into_iter().map(|number| number as i64).collect(), &of.ty),
                    false => array::<Decimal128Type>(numbers, &of.ty),
                }
            })
        }
        (Meaning::Timestamp(_), ty) => {
            let microseconds = |bytes| {
                Some(int96(bytes))
                    .filter(|(_, nanoseconds)| nanoseconds % 1000 == 0)
                    .and_then(|(day, nanoseconds)| day.checked_mul(DAY)?.checked_add(nanoseconds / 1000))
            };
            values
                .iter()
                .map(microseconds)
                .collect::<Option<_>>()
                .and_then(|mut words| from_words(Meaning::Timestamp(1000), &mut words, ty))
        }
        _ => None,
    };
    array.map_or_else(|| through_text(leaf, &values, of), |array| Ok(Converted { array, faults: Vec::new() }))
}

fn array<T: ArrowPrimitiveType>(values: Vec<T::Native>, ty: &Type) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), None).with_data_type(ty.arrow()))
}

/// Takes `words` only if it succeeds.
fn from_words(meaning: Meaning, words: &mut Vec<i64>, ty: &Type) -> Option<ArrayRef> {
    fn cast<T: ArrowPrimitiveType>(words: &[i64], ty: &Type) -> ArrayRef {
        array::<T>(words.iter().map(|&word| T::Native::usize_as(word as usize)).collect(), ty)
    }
    let (least, most) = words.iter().fold((0, 0), |(least, most), &word| (word.min(least), word.max(most)));
    // The scale of an exact number. An unsigned one that looks negative takes the slow way.
    let scale = match meaning {
        Meaning::Integer { signed, .. } => (signed || least >= 0).then_some(0),
        Meaning::Decimal { scale, .. } => Some(scale),
        _ => None,
    };
    let mut microseconds = |unit: i64, range: std::ops::RangeInclusive<i64>, fractions: bool| {
        let scaled = |word: i64| if unit == 1 { word / 1000 } else { word.saturating_mul(unit / 1000) };
        let step = (if fractions { 1000 } else { 1000 * SECOND } / unit).max(1);
        let fits = range.contains(&scaled(least))
            && range.contains(&scaled(most))
            && (step == 1 || words.iter().all(|word| word % step == 0));
        fits.then(
            || if unit == 1000 { std::mem::take(words) } else { words.iter().map(|&word| scaled(word)).collect() },
        )
    };
    Some(match (meaning, ty) {
        (Meaning::Time(unit), &Type::Time { microseconds: fractions }) => {
            array::<Time64MicrosecondType>(microseconds(unit, 0..=DAY - 1, fractions)?, ty)
        }
        (Meaning::Timestamp(unit), &Type::Timestamp { microseconds: fractions }) => {
            array::<TimestampMicrosecondType>(microseconds(unit, INSTANTS, fractions)?, ty)
        }
        (Meaning::Bool, Type::Bool) => {
            Arc::new(BooleanArray::from(words.iter().map(|&word| word != 0).collect::<Vec<_>>()))
        }
        (Meaning::Float { bits: 32 }, Type::Float32) => {
            array::<Float32Type>(words.iter().map(|&word| f32::from_bits(word as u32)).collect(), ty)
        }
        (Meaning::Float { bits: 64 }, Type::Float64) => {
            array::<Float64Type>(words.iter().map(|&word| f64::from_bits(word as u64)).collect(), ty)
        }
        (Meaning::Date, Type::Date) if DAYS.contains(&least) && DAYS.contains(&most) => cast::<Date32Type>(words, ty),
        (Meaning::Integer { signed: false, .. }, Type::UInt64) => cast::<UInt64Type>(words, ty),
        (_, &Type::Decimal { precision, scale: wanted }) => {
            let factor = power_of_ten(wanted.checked_sub(scale?)?);
            let greatest = i128::from(least.unsigned_abs().max(most.unsigned_abs())).checked_mul(factor)?;
            match precision <= MAX_NARROW_DECIMAL_DIGITS {
                _ if greatest >= power_of_ten(precision) => return None,
                true if factor == 1 => array::<Decimal64Type>(std::mem::take(words), ty),
                true => array::<Decimal64Type>(words.iter().map(|word| word * factor as i64).collect(), ty),
                false => array::<Decimal128Type>(words.iter().map(|&word| i128::from(word) * factor).collect(), ty),
            }
        }
        _ => {
            ty.integer_range().filter(|&(low, high)| scale == Some(0) && low <= least.into() && high >= most.into())?;
            match ty {
                Type::Int8 => cast::<Int8Type>(words, ty),
                Type::Int16 => cast::<Int16Type>(words, ty),
                Type::Int32 => cast::<Int32Type>(words, ty),
                Type::UInt8 => cast::<UInt8Type>(words, ty),
                Type::UInt16 => cast::<UInt16Type>(words, ty),
                Type::UInt32 => cast::<UInt32Type>(words, ty),
                Type::UInt64 => cast::<UInt64Type>(words, ty),
                _ => array::<Int64Type>(std::mem::take(words), ty),
            }
        }
    })
}

/// A big-endian number in two's complement, widened to `N` bytes.
fn widened<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    let mut wide = [if *bytes.first()? >= 128 { 255 } else { 0 }; N];
    wide[N.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(wide)
}

fn narrow_number(bytes: &[u8]) -> Option<i128> {
    widened(bytes).map(i128::from_be_bytes).or_else(|| i256::from_be_bytes(widened(bytes)?).to_i128())
}

/// Days since 1970, and nanoseconds into the day.
fn int96(bytes: &[u8]) -> (i64, i64) {
    const JULIAN_EPOCH: i64 = 2_440_588;
    let day = bytes.last_chunk().map_or(0, |&day| i32::from_le_bytes(day));
    (i64::from(day) - JULIAN_EPOCH, bytes.first_chunk().map_or(0, |&nanoseconds| i64::from_le_bytes(nanoseconds)))
}

fn through_text(leaf: &Leaf, values: &Values, of: &ColumnType) -> Result<Converted> {
    let (mut builder, mut slot) = (Builder::new(of.clone()), [0; 64]);
    for &word in &values.words {
        let nanoseconds = |unit: i64| i128::from(word) * i128::from(unit);
        match leaf.meaning {
            Meaning::Decimal { scale, .. } => push_decimal(&mut builder, i256::from(word), scale),
            Meaning::Date => push_moment(&mut builder, leaf.meaning, nanoseconds(1000 * DAY)),
            Meaning::Time(unit) | Meaning::Timestamp(unit) => {
                push_moment(&mut builder, leaf.meaning, nanoseconds(unit))
            }
            other => {
                let length = match other {
                    Meaning::Bool => write::boolean(&mut slot, word != 0),
                    Meaning::Integer { signed: false, .. } => write::decimal(&mut slot, (word as u64).into(), 0),
                    Meaning::Float { bits: 32 } => write::float(&mut slot, f32::from_bits(word as u32)),
                    Meaning::Float { .. } => write::float(&mut slot, f64::from_bits(word as u64)),
                    _ => write::integer(&mut slot, word),
                };
                builder.push_number(&slot[..length]);
            }
        }
    }
    for bytes in values.iter() {
        match leaf.meaning {
            Meaning::Decimal { scale, .. } => match widened(bytes) {
                Some(wide) => push_decimal(&mut builder, i256::from_be_bytes(wide), scale),
                None => builder
                    .push_fault(format!("a decimal of {} bytes cannot be read", bytes.len()), "write it as a string"),
            },
            Meaning::Timestamp(_) => {
                let (day, nanoseconds) = int96(bytes);
                push_moment(
                    &mut builder,
                    leaf.meaning,
                    i128::from(day) * i128::from(1000 * DAY) + i128::from(nanoseconds),
                );
            }
            Meaning::Float { .. } => {
                let half = <Float16Type as ArrowPrimitiveType>::Native::from_le_bytes([bytes[0], bytes[1]]);
                let length = write::float(&mut slot, half.to_f64());
                builder.push_number(&slot[..length]);
            }
            Meaning::Uuid if !matches!(of.ty, Type::Raw(_)) => {
                let hex = format!("{:032x}", widened(bytes).map_or(0, u128::from_be_bytes));
                builder
                    .push_text([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-").as_bytes());
            }
            _ => builder.push_text(bytes),
        }
    }
    let mut converted = builder.finish()?;
    for fault in
        converted.faults.iter_mut().filter(|_| matches!(leaf.meaning, Meaning::Time(1) | Meaning::Timestamp(1)))
    {
        if fault.value.as_ref().and_then(|value| value.split_once('.')).is_some_and(|(_, fraction)| fraction.len() == 9)
        {
            fault.advice = "declare the column `string` to keep its nanoseconds, and cut them in a transformer".into();
        }
    }
    Ok(converted)
}

fn push_decimal(builder: &mut Builder, unscaled: i256, scale: u8) {
    let (text, scale) = (unscaled.to_string(), usize::from(scale));
    let digits = format!("{:0>1$}", text.trim_start_matches('-'), scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let (sign, point) = (if unscaled.is_negative() { "-" } else { "" }, if scale > 0 { "." } else { "" });
    builder.push_number([sign, whole, point, fraction].concat().as_bytes());
}

/// A date, time or timestamp, with as many groups of three decimals as it needs.
fn push_moment(builder: &mut Builder, meaning: Meaning, nanoseconds: i128) {
    let (seconds, fraction) = (nanoseconds.div_euclid(1_000_000_000), nanoseconds.rem_euclid(1_000_000_000));
    let (range, mut slot) = (if let Meaning::Time(_) = meaning { 0..=DAY - 1 } else { INSTANTS }, [0; 64]);
    let Some(whole) = i64::try_from(seconds * i128::from(SECOND)).ok().filter(|whole| range.contains(whole)) else {
        let (origin, span) =
            if let Meaning::Time(_) = meaning { ("midnight", "the day") } else { ("1970", "the years 1 to 9999") };
        return builder.push_fault(
            format!("{seconds} seconds after {origin} is outside {span}"),
            "correct the value where the file is made",
        );
    };
    let length = match meaning {
        Meaning::Date => write::date(&mut slot, (whole / DAY) as i32),
        Meaning::Time(_) => write::time(&mut slot, whole, false),
        _ => write::timestamp(&mut slot, whole, false),
    };
    let decimals = format!(".{fraction:09}");
    builder.push_text(&[&slot[..length], decimals.trim_end_matches("000").trim_end_matches('.').as_bytes()].concat());
}

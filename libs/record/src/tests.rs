//! The fast paths against plain models.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Decimal128Array, Int32Array, Int64Array, StringArray};
use arrow_buffer::NullBuffer;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::keys::{KeyTable, hash_rows};
use crate::spill::{Scratch, SpillQueue};
use crate::text::{Parsed, format_value, parse_column, parse_value, read, write};
use crate::{Budget, Column, Schema, Type, batch, calendar};

/// With text on both sides, as in a file, so that the word-at-a-time readers get their chance.
fn parse_among_digits(field: &str, ty: &Type) -> Option<String> {
    let data = format!("1234567890.234567{field}12345678");
    let Parsed { array, failures } =
        parse_column(data.as_bytes(), std::iter::once(17..17 + field.len()), None, ty).unwrap();
    failures.is_empty().then(|| format_value(&array, ty, 0).unwrap().unwrap())
}

fn plain_decimal(unscaled: i128, scale: u8) -> String {
    let digits = format!("{:01$}", unscaled.unsigned_abs(), usize::from(scale) + 1);
    let (whole, fraction) = digits.split_at(digits.len() - usize::from(scale));
    format!("{}{whole}{}{fraction}", if unscaled < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn decimals_are_written_plainly_and_read_back(bits: i128, digits in 1..=38_u8, scale in 0..=12_u8) {
        let (unscaled, ty) = (bits % 10_i128.pow(digits.into()), Type::Decimal { precision: digits.max(scale), scale });
        let text = plain_decimal(unscaled, scale);
        prop_assert_eq!(read::exact(text.as_bytes(), scale), Ok(unscaled));
        prop_assert_eq!(parse_among_digits(&text, &ty), Some(text));
    }

    #[test]
    fn any_number_reads_as_the_scalar_reader_says(text in "[-+ ]?[0-9]{0,17}[./:,e]?[0-9]{0,9}[-x ]?", scale in 0..=9_u8) {
        let expected = read::exact(text.as_bytes(), scale).ok().filter(|value| value.abs() < 10_i128.pow(18));
        prop_assert_eq!(parse_among_digits(&text, &Type::Decimal { precision: 18, scale }), expected.map(|value| plain_decimal(value, scale)));
    }

    #[test]
    fn floats_read_as_the_standard_library_reads_them(text in "[-+]?[0-9]{0,17}[.,e]?[0-9]{0,9}") {
        let read = parse_among_digits(&text, &Type::Float64).map(|text| text.parse::<f64>().unwrap().to_bits());
        prop_assert_eq!(read, text.parse::<f64>().ok().filter(|value| value.is_finite()).map(f64::to_bits));
    }

    #[test]
    fn integers_read_as_the_standard_library_reads_them(text in "[-+]?[0-9]{1,20}") {
        prop_assert_eq!(parse_among_digits(&text, &Type::Int64), text.parse::<i64>().ok().map(|value| value.to_string()));
        prop_assert_eq!(parse_among_digits(&text, &Type::Int32), text.parse::<i32>().ok().map(|value| value.to_string()));
    }

    #[test]
    fn timestamps_read_as_jiff_reads_them(text in "[0-9]{2}(00|04|23|99)-[01][0-9:]-[0-3][0-9] [0-2][0-9][:;][0-6][0-9]:[0-5][0-9]") {
        let expected = jiff::civil::DateTime::strptime("%Y-%m-%d %H:%M:%S", &text).ok().filter(|at| at.year() > 0 && !text[..10].contains(':'));
        prop_assert_eq!(parse_among_digits(&text, &Type::Timestamp { microseconds: false }), expected.map(|_| text.clone()));
        if let Some(at) = expected {
            let day = at.date().since(jiff::civil::date(1970, 1, 1)).unwrap().get_days();
            prop_assert_eq!(read::date(&text.as_bytes()[..10]), Ok(day));
            prop_assert_eq!(parse_among_digits(&text[..10], &Type::Date), Some(text[..10].to_owned()));
        }
    }

    #[test]
    fn fractions_of_a_second_read_as_the_scalar_reader_says(text in "2024-02-2[89][ T_]2[34]:59:59[.,]?[0-9]{0,8}[ :]?", microseconds: bool) {
        let (timestamp, time) = (Type::Timestamp { microseconds }, Type::Time { microseconds });
        let written = |write: fn(&mut write::Slot, i64, bool) -> usize, value| {
            let mut slot = [0; _];
            let length = write(&mut slot, value, microseconds);
            String::from_utf8_lossy(&slot[..length]).into_owned()
        };
        let expected = read::timestamp(text.as_bytes(), microseconds).ok().map(|value| written(write::timestamp, value));
        prop_assert_eq!(parse_among_digits(&text, &timestamp), expected);
        let expected = read::time(&text.as_bytes()[11..], microseconds).ok().map(|value| written(write::time, value));
        prop_assert_eq!(parse_among_digits(&text[11..], &time), expected);
    }

    #[test]
    fn no_text_makes_a_reader_or_a_type_panic(text in "([-+.:/ Te0-9]|é|decimal|vector|nullable |max=|[\\[\\],]){0,24}") {
        for ty in ["int8", "uint64", "decimal[38,38]", "float32", "date", "time", "timestamp[microseconds]", "string[2]"] {
            let ty: Type = ty.parse().unwrap();
            if let Ok(value) = parse_value(&text, &ty) {
                let written = format_value(&value, &ty, 0).unwrap().unwrap();
                prop_assert_eq!(&parse_value(&written, &ty).unwrap(), &value);
            }
        }
        if let Ok(ty) = text.parse::<Type>() {
            prop_assert_eq!(ty.to_string().parse(), Ok(ty));
        }
    }

    /// Guards the unchecked construction of string arrays.
    #[test]
    fn strings_are_valid_wherever_the_fields_are_cut(text in "[aé€😀]{0,60}", cuts in prop::collection::vec((0..200_usize, 0..70_usize, any::<bool>()), 0..6)) {
        let fields: Vec<Range<usize>> = cuts.iter().map(|&(start, length, _)| start.min(text.len())..(start + length).min(text.len())).collect();
        let nulls: NullBuffer = cuts.iter().map(|cut| cut.2).collect();
        let parsed = parse_column(text.as_bytes(), fields.iter().cloned(), Some(nulls), &Type::STRING).unwrap();
        parsed.array.to_data().validate_full().unwrap();
        for (row, field) in fields.into_iter().enumerate().filter(|&(row, _)| cuts[row].2) {
            let is_good = parsed.failures.iter().all(|failure| failure.0 != row);
            prop_assert_eq!(is_good.then(|| parsed.array.as_string::<i32>().value(row)), str::from_utf8(&text.as_bytes()[field]).ok());
        }
    }

    #[test]
    fn a_key_table_numbers_keys_as_a_map_does(keys in prop::collection::vec((prop::option::of("(\0|a|aaaaaaa|a{33}){0,3}"), prop::option::of(-1..2_i32), "\0?"), 0..40)) {
        let columns: [ArrayRef; 3] = [
            Arc::new(keys.iter().map(|key| key.0.clone()).collect::<StringArray>()),
            Arc::new(keys.iter().map(|key| key.1).collect::<Int32Array>()),
            Arc::new(StringArray::from_iter_values(keys.iter().map(|key| &key.2))),
        ];
        let layout = [Column::new("a", Type::STRING).nullable(true), Column::new("b", Type::Int32).nullable(true), Column::new("c", Type::STRING)];
        let (mut table, mut model) = (KeyTable::new(&layout), HashMap::new());
        let number = |key| {
            let next = model.len() as u32;
            *model.entry(key).or_insert(next)
        };
        let expected: Vec<u32> = keys.iter().map(number).collect();
        prop_assert!(table.find(&columns, keys.len()).unwrap().iter().all(|&id| id == KeyTable::MISSING));
        prop_assert_eq!(&table.insert(&columns, keys.len()).unwrap(), &expected);
        prop_assert_eq!(&table.find(&columns, keys.len()).unwrap(), &expected);
        // So few are often all long, and then take another way.
        for (row, pair) in expected.windows(2).enumerate() {
            prop_assert_eq!(table.find(&columns.each_ref().map(|column| column.slice(row, 2)), 2).unwrap(), pair);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 50, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_spill_queue_is_first_in_first_out(pushes in prop::collection::vec(prop::bool::weighted(0.6), 0..60), budget in 0..1500_usize) {
        let schema = Schema::from(vec![Column::new("n", Type::Int64)]);
        let (mut queue, mut model) = (SpillQueue::new(Budget::new(budget), Scratch::new(Vec::new())), VecDeque::new());
        for (n, push) in (0..).zip(pushes.into_iter().chain([false; 60])) {
            if push {
                queue.push(batch::new(&schema, vec![Arc::new(Int64Array::from(vec![n]))], 1).unwrap()).unwrap();
                model.push_back(n);
            } else {
                prop_assert_eq!(queue.pop().unwrap().map(|batch| batch.column(0).as_primitive::<Int64Type>().value(0)), model.pop_front());
            }
        }
    }
}

#[test]
fn every_day_of_the_calendar_follows_the_one_before() {
    let days = (1..=9999).flat_map(|year| {
        (1..=12).flat_map(move |month| (1..=calendar::days_in_month(year, month)).map(move |day| (year, month, day)))
    });
    let mut expected = calendar::FIRST_DAY;
    for (year, month, day) in days {
        assert!(
            calendar::day_number(year, month, day) == Some(expected)
                && calendar::year_month_day(expected) == (year, month, day)
        );
        expected += 1;
    }
    assert_eq!((expected - 1, calendar::day_number(1970, 1, 1)), (calendar::LAST_DAY, Some(0)));
}

#[test]
fn the_partition_hash_is_as_specified() {
    let columns: [ArrayRef; 3] = [
        Arc::new(Int32Array::from(vec![Some(-2), None])),
        Arc::new(StringArray::from(vec!["é", ""])),
        Arc::new(Decimal128Array::from(vec![5, i128::MAX])),
    ];
    let chain = |seed, values: &[&[u8]]| values.iter().fold(seed, |hash, value| xxh3_64_with_seed(value, hash));
    let first = chain(0, &[&(-2_i64).to_le_bytes(), "é".as_bytes(), &5_i64.to_le_bytes()]);
    assert_eq!(hash_rows(&columns, 2).unwrap(), [first, chain(!0, &[b"", &i128::MAX.to_le_bytes()])]);
}

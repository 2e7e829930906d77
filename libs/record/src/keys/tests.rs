//! Sorting, gathering and numbering against Arrow's kernels and a plain map.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::*;
use arrow_buffer::NullBuffer;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{KeyEncoder, KeyTable, SortKey, sort};
use crate::gather::{self, Pick};
use crate::{Column, Schema, Type, batch};

const TYPES: [&str; 9] =
    ["int8", "int32", "int64", "uint64", "float32", "decimal[38,0]", "bool", "string", "vector[int32]"];

/// Numbers that often tie, and reach both ends of each type.
fn number() -> impl Strategy<Value = i64> {
    prop_oneof![3 => -2..3_i64, 1 => any::<i64>(), 1 => (-2..3_i64, 0..64).prop_map(|(small, by)| small << by)]
}

fn column(ty: &Type, values: &[(i64, String, bool)], nullable: bool) -> ArrayRef {
    let numbers = || values.iter().map(|value| value.0);
    let array: ArrayRef = match ty {
        Type::Int8 => Arc::new(Int8Array::from_iter_values(numbers().map(|n| n as i8))),
        Type::Int32 => Arc::new(Int32Array::from_iter_values(numbers().map(|n| n as i32))),
        Type::Int64 => Arc::new(Int64Array::from_iter_values(numbers())),
        Type::UInt64 => Arc::new(UInt64Array::from_iter_values(numbers().map(|n| n as u64))),
        Type::Float32 => Arc::new(Float32Array::from_iter_values(numbers().map(|n| f32::from_bits(n as u32)))),
        Type::Bool => Arc::new(BooleanArray::from_iter(numbers().map(|n| n > 0))),
        Type::String(_) => Arc::new(StringArray::from_iter_values(values.iter().map(|value| &value.1))),
        Type::Decimal { .. } => {
            let wide = numbers().map(|n| i128::from(n) * i128::from(n).abs());
            Arc::new(Decimal128Array::from_iter_values(wide).with_data_type(ty.arrow()))
        }
        _ => {
            let lists = numbers().map(|n| Some(vec![Some(n as i32); n as usize % 3]));
            arrow_cast::cast(&ListArray::from_iter_primitive::<Int32Type, _, _>(lists), &ty.arrow()).unwrap()
        }
    };
    // The values stay under the nulls.
    let nulls = nullable.then(|| values.iter().map(|value| value.2).collect::<NullBuffer>());
    make_array(array.to_data().into_builder().nulls(nulls).build().unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Also guards the unchecked construction of gathered strings.
    #[test]
    fn rows_are_sorted_by_their_encoded_keys_and_gathered_whole(
        keys in prop::collection::vec((0..TYPES.len(), any::<[bool; 3]>()), 1..4),
        values in prop::collection::vec((number(), "(a{5}|é{17}){0,4}[\0ab]{0,2}", prop::bool::weighted(0.9)), 3..150),
    ) {
        let named = |(at, &(ty, [nullable, ..])): (usize, &(usize, [bool; 3]))| Column::new(&at.to_string(), TYPES[ty].parse().unwrap()).nullable(nullable);
        let schema: Schema = keys.iter().enumerate().map(named).collect();
        let mut values = values;
        let columns = schema.iter().map(|own| (values.rotate_left(1), column(&own.ty, &values, own.nullable)).1).collect();
        let (whole, split) = (batch::new(&schema, columns, values.len()).unwrap(), values.len() / 8);
        let key = |(column, &(_, [_, descending, nulls_last])): (&Column, &(usize, [bool; 3]))| SortKey { descending, nulls_last, ..SortKey::ascending(&column.name) };
        let encoder = KeyEncoder::new(&schema, &schema.iter().zip(&keys).map(key).collect::<Vec<_>>()).unwrap();

        let (encoded, mut expected) = (encoder.encode(&whole).unwrap(), Vec::from_iter(0..values.len() as u32));
        expected.sort_by_key(|&row| encoded.row(row as usize));
        let parts = [whole.slice(0, split), whole.slice(split, values.len() - split)];
        let sortable = parts.each_ref().map(|part| encoder.sortable(part).unwrap());
        let pick = |row: u32| row.checked_sub(split as u32).map_or((0, row), |row| (1, row));
        let mut picks: Vec<Pick> = (0..values.len() as u32).map(pick).collect();
        sort(&sortable.each_ref(), &mut picks);
        prop_assert_eq!(&picks, &expected.iter().copied().map(pick).collect::<Vec<_>>());

        let (rows, gathered) = (UInt32Array::from(expected), batch::interleave(&schema, &parts.each_ref(), &picks).unwrap());
        for (source, gathered) in whole.columns().iter().zip(gathered.columns()) {
            let expected = arrow_select::take::take(source, &rows, None).unwrap();
            for found in [gathered, &gather::take(source, &rows).unwrap()] {
                found.to_data().validate_full().unwrap();
                prop_assert_eq!(found, &expected);
            }
        }
    }

    #[test]
    fn strings_that_start_alike_are_sorted(shared in 0..40_usize, ends in prop::collection::vec("\0{0,14}[\0a]{0,2}", 13..60)) {
        let mut texts: Vec<String> = ends.iter().map(|end| "\0".repeat(shared) + end).collect();
        let schema = Schema::from(vec![Column::new("text", Type::STRING)]);
        let rows = batch::new(&schema, vec![Arc::new(StringArray::from(texts.clone()))], texts.len()).unwrap();
        let keys = KeyEncoder::new(&schema, &[SortKey::ascending("text")]).unwrap().sortable(&rows).unwrap();
        let mut picks: Vec<Pick> = (0..texts.len() as u32).map(|row| (0, row)).collect();
        sort(&[&keys], &mut picks);
        let sorted: Vec<String> = picks.iter().map(|&(_, row)| texts[row as usize].clone()).collect();
        texts.sort();
        prop_assert_eq!(sorted, texts);
    }

    #[test]
    fn integers_keep_their_numbers_whether_close_together_or_far_apart(
        start in prop_oneof![Just(i64::MIN), Just(i64::MAX - 5000), -9..9_i64],
        batches in prop::collection::vec((-3000..9000_i64, -9..9_i64, 0..400_i64), 0..12),
    ) {
        let (mut table, mut model) = (KeyTable::new(&[Column::new("key", Type::Int64)]), HashMap::new());
        for (first, step, count) in batches {
            let words: Vec<i64> = (0..count).map(|at| start.wrapping_add(first + step * at)).collect();
            let columns: [ArrayRef; 1] = [Arc::new(Int64Array::from(words.clone()))];
            let known: Vec<u32> = words.iter().map(|word| model.get(word).copied().unwrap_or(KeyTable::MISSING)).collect();
            prop_assert_eq!(table.find(&columns, words.len()).unwrap(), known);
            let number = |&word: &i64| {
                let next = model.len() as u32;
                *model.entry(word).or_insert(next)
            };
            prop_assert_eq!(table.insert(&columns, words.len()).unwrap(), words.iter().map(number).collect::<Vec<_>>());
        }
    }
}

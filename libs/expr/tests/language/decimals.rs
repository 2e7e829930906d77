//! Decimal arithmetic against big integers, through whole columns.

use fastrand::Rng;
use num_bigint::BigInt;
use tutti_expr::transform::{Output, Spec};
use tutti_record::decimal::{Decimal, Rounding};
use tutti_record::{Rules, Type};

use crate::transforms::{Row, derivations, run, schema, table};

fn ten_to(power: u8) -> BigInt {
    BigInt::from(10).pow(power.into())
}

fn rounded(top: BigInt, bottom: BigInt, rounding: Rounding) -> BigInt {
    let (top, bottom) = if bottom < BigInt::ZERO { (-top, -bottom) } else { (top, bottom) };
    let floor = |top: &BigInt, bottom: &BigInt| (top - (top % bottom + bottom) % bottom) / bottom;
    match rounding {
        Rounding::Floor => floor(&top, &bottom),
        Rounding::Ceil => -floor(&-top, &bottom),
        Rounding::TruncZero => top / bottom,
        Rounding::RoundInf if top < BigInt::ZERO => -rounded(-top, bottom, rounding),
        Rounding::RoundInf => floor(&(top * 2 + &bottom), &(bottom * 2)),
    }
}

/// Favours the edges: all nines, ties, powers of ten.
fn unscaled(rng: &mut Rng, precision: u8) -> i128 {
    let limit = 10_i128.pow(if rng.bool() { precision } else { rng.u8(1..=precision) }.into());
    let magnitude = match rng.u8(..8) {
        0 => limit - 1,
        1 => limit / 2,
        2 => limit / 10,
        3 => rng.i128(0..3),
        _ => rng.i128(0..limit),
    };
    if rng.bool() { magnitude } else { -magnitude }
}

/// The result of `text` for each pair as an unscaled number and a scale; `None` where the row is rejected.
fn results(
    text: &str,
    types: &[Type; 2],
    pairs: &[[Decimal; 2]],
    rules: Rules,
) -> tutti_record::Result<Vec<Option<(BigInt, u8)>>> {
    let input = schema(&[("row", "int32"), ("a", &types[0].to_string()), ("b", &types[1].to_string())])?;
    let row =
        |(row, [a, b]): (usize, &[Decimal; 2])| [row.to_string(), a.to_string(), b.to_string()].map(Some).to_vec();
    let rows: Vec<Row> = pairs.iter().enumerate().map(row).collect();
    let outputs = vec![Output { columns: derivations(&[("row", "row"), ("x", text)]), ..Output::default() }];
    let [output, rejects] =
        run(&Spec { input: input.clone(), outputs, ..Spec::default() }, rules, &table(&input, &rows)?, 16)?;
    assert_eq!(output.len() + rejects.len(), pairs.len());
    let result = |row: &Row| {
        let text = output.iter().find(|found| found[0] == row[0])?[1].clone()?;
        Some((
            text.replace('.', "").parse().ok()?,
            text.split_once('.').map_or(0, |(_, fraction)| fraction.len() as u8),
        ))
    };
    Ok(rows.iter().map(result).collect())
}

#[test]
fn arithmetic_comparison_and_rounding_agree_with_big_integers() {
    let mut rng = Rng::with_seed(1);
    let (mut values, mut overflows) = (0, 0);
    for _ in 0..1500 {
        let shapes = [(); 2].map(|()| {
            let widest = if rng.bool() { 18 } else { 38 };
            let precision = rng.u8(1..=widest);
            (precision, rng.u8(0..=precision))
        });
        let types = shapes.map(|(precision, scale)| Type::Decimal { precision, scale });
        let mut pair = || shapes.map(|(precision, scale)| Decimal::new(unscaled(&mut rng, precision), scale));
        let pairs: Vec<_> = (0..24).map(|_| pair()).filter(|[_, b]| b.unscaled != 0).collect();
        let (rules, operation) = (if rng.u8(..3) == 0 { Rules::DataStage } else { Rules::Tutti }, rng.usize(..6));
        let ((name, mode), places) = (Rounding::NAMES[rng.usize(..4)], rng.u8(0..=38));
        let round = format!("Round(a, {places}, '{name}')");
        let text =
            ["a + b", "a - b", "a * b", "a / b", "If a < b Then -1 Else If a = b Then 0 Else 1", &round][operation];
        let [left, right] = shapes.map(|(_, scale)| scale);
        let scale = match operation {
            4 => 0,
            5 => places,
            _ if rules == Rules::DataStage => 10,
            2 => left + right,
            3 => left.max(right).max(10),
            _ => left.max(right),
        };
        let found = results(text, &types, &pairs, rules);
        if scale > 38 {
            assert!(found.unwrap_err().message.contains("digits after the point"));
            continue;
        }
        for ([a, b], found) in pairs.iter().zip(found.unwrap()) {
            let (x, y, unit) = (a.unscaled * ten_to(right), b.unscaled * ten_to(left), ten_to(left + right));
            let (top, bottom) = match operation {
                0 => (x + y, unit),
                1 => (x - y, unit),
                2 => (x * y, &unit * &unit),
                3 => (x, y),
                4 => (BigInt::from(x.cmp(&y) as i8), BigInt::from(1)),
                _ => (x, unit),
            };
            let exact = rounded(top * ten_to(scale), bottom, if operation == 5 { mode } else { Rounding::RoundInf });
            let expected = (exact.magnitude() < ten_to(38).magnitude()).then_some((exact, scale));
            *(if expected.is_some() { &mut values } else { &mut overflows }) += 1;
            assert_eq!(found, expected, "{text} for {a} and {b}, {types:?}, {rules:?}");
        }
    }
    assert!(values > 20_000 && overflows > 1000, "{values} values and {overflows} overflows");
}

#[test]
fn text_and_floats_round_like_the_decimals_that_they_spell() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..20_000 {
        let digits = if rng.bool() { 15 } else { 38 };
        let value = Decimal::new(unscaled(&mut rng, digits), rng.u8(0..=digits));
        let (scale, rounding) = (rng.u8(0..=digits), Rounding::NAMES[rng.usize(..4)].1);
        let exact = rounded(value.unscaled * ten_to(scale), ten_to(value.scale), rounding);
        let expected = (exact.magnitude() < ten_to(38).magnitude()).then_some(exact);
        for text in [value.to_string(), format!(" {}e-{}", value.unscaled, value.scale)] {
            let parsed = Decimal::parse(&text, scale, rounding).ok().map(|parsed| parsed.unscaled.into());
            assert_eq!(parsed, expected, "{text} at {scale}, {rounding:?}");
        }
        let float: f64 = value.to_string().parse().unwrap();
        assert_eq!(value.to_float(), float, "{value}");
        if digits == 15 {
            let converted = Decimal::from_float(float, scale, rounding).map(|converted| converted.unscaled.into());
            assert_eq!(converted, expected, "{value} at {scale}, {rounding:?}");
        }
    }
}

//! Numbers as text.

use std::io::Write;

use tutti_record::MAX_DECIMAL_DIGITS;
use tutti_record::text::write;

use super::conversions::checked_places;
use crate::adapter::{Call, Decimal, Declared, Fault, Function, Prepare, Prepared, Rounding, writer};
use crate::functions::support::{classic, spell};

pub const FUNCTIONS: &[Function] = &[
    Function::new("DecimalToString(number, [options])", || {
        vec![writer(write_padded).when(classic), writer(write_plain).text()]
    })
    .help(
        "A decimal as text. The option `suppress_zero` drops zeros at both ends. Under DataStage's rules the text is \
         otherwise a blank or `-` and every digit of the type; with `fix_zero`, of `decimal[38,10]`.",
    )
    .examples(&[("DecimalToString(12.50)", "12.50"), ("DecimalToString(4.00, 'suppress_zero')", "4")])
    .datastage_examples(&[("DecimalToString(Cast(-12344.12, 'decimal[11,3]'))", "-00012344.120")]),
    Function::new("NumToStrFixed(number, places)", || {
        vec![writer(write_exact_places).text(), writer(write_places).text()]
    })
    .aliases(&["DfloatToStringNoExp"])
    .help("A number as text, rounded to exactly that many places, and never with an exponent.")
    .examples(&[("NumToStrFixed(2.244, 2)", "2.24"), ("DfloatToStringNoExp(1e7, 1)", "10000000.0")]),
    Function::new("NumToStr(number, places)", || {
        let exact = |out: &mut Vec<u8>, number: Decimal, places: i64| {
            without_zeros(out, |out| write_exact_places(out, number, places))
        };
        vec![writer(exact).text(), writer(write_up_to_places).text()]
    })
    .help("The same, without zeros at the end of the fraction.")
    .examples(&[("NumToStr(2.2, 3)", "2.2")]),
];

#[derive(Default)]
pub struct DecimalStyle {
    fix_zero: bool,
    suppress_zero: bool,
}

impl Prepare for DecimalStyle {
    fn prepare(text: &str, _: Call) -> Result<Self, Fault> {
        let mut style = Self::default();
        for option in text.split([',', ' ']).filter(|option| !option.is_empty()) {
            match option.to_ascii_lowercase().as_str() {
                "fix_zero" => style.fix_zero = true,
                "suppress_zero" => style.suppress_zero = true,
                "nofix_zero" => {}
                _ => return Err(Fault::row("the options are fix_zero and suppress_zero")),
            }
        }
        Ok(style)
    }
}

/// Drops the zeros at the end of the fraction that `write` appends, and then a bare point.
#[inline]
fn without_zeros<T>(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = out.len();
    let outcome = write(out);
    if out[start..].contains(&b'.') {
        while out.pop_if(|last| *last == b'0').is_some() {}
        out.pop_if(|last| *last == b'.');
    }
    outcome
}

#[inline]
fn write_decimal(out: &mut Vec<u8>, number: Decimal) {
    spell(out, |slot| write::decimal(slot, number.unscaled, number.scale));
}

#[inline]
fn write_plain(out: &mut Vec<u8>, number: Decimal, style: Option<Prepared<DecimalStyle>>) {
    if style.is_some_and(|style| style.suppress_zero) {
        without_zeros(out, |out| write_decimal(out, number));
    } else {
        write_decimal(out, number);
    }
}

fn write_padded(out: &mut String, number: Declared, style: Option<Prepared<DecimalStyle>>) {
    let widened = || number.value.rescale(number.value.scale.max(10), Rounding::RoundInf);
    match style.as_deref() {
        Some(DecimalStyle { suppress_zero: true, .. }) => {
            let text = number.value.to_string();
            out.push_str(if number.value.scale > 0 { text.trim_end_matches('0').trim_end_matches('.') } else { &text });
        }
        Some(DecimalStyle { fix_zero: true, .. }) if let Some(wide) = widened() => {
            wide.write_padded(out, MAX_DECIMAL_DIGITS)
        }
        _ => number.value.write_padded(out, number.precision),
    }
}

#[inline]
fn write_exact_places(out: &mut Vec<u8>, number: Decimal, places: i64) -> Result<(), Fault> {
    let rounded = number.rescale(checked_places(places)?, Rounding::RoundInf);
    write_decimal(out, rounded.ok_or_else(|| Fault::row("the result would have more than 38 digits"))?);
    Ok(())
}

#[inline]
pub fn write_places(out: &mut Vec<u8>, number: f64, places: i64) -> Result<(), Fault> {
    let places = checked_places(places)?;
    match Decimal::from_float(number, places, Rounding::RoundInf) {
        Some(rounded) => write_decimal(out, rounded),
        None => write!(out, "{number:.*}", usize::from(places)).map_err(Fault::row)?,
    }
    Ok(())
}

pub fn write_up_to_places(out: &mut Vec<u8>, number: f64, places: i64) -> Result<(), Fault> {
    without_zeros(out, |out| write_places(out, number, places))
}

//! Numbers to and from other numbers and text, and the test of whether text can be converted.

use std::io::Write;
use std::ops::Deref;

use tutti_record::decimal::power_of_ten;
use tutti_record::text::{Unreadable, read, write};
use tutti_record::{Length, MAX_DECIMAL_DIGITS, Type};

use crate::adapter::{
    Call, Date, Decimal, Declared, Fault, Form, Function, Prepare, Prepared, Rounding, Site, Time, Timestamp, scalar,
    writer,
};
use crate::data::{range_of, scale_of};
use crate::functions::support::{classic, spell};
use crate::functions::time::formats::{Reading, read_as};

type Mode = Option<Prepared<Rounding>>;

pub const FUNCTIONS: &[Function] = &[
    Function::new("StringToDecimal(text, [rounding])", || vec![scalar(string_to_decimal)])
        .help(
            "Reads a decimal. Like the next two, it has the type of the column that it is assigned to, or else \
             `decimal[38,10]`. `rounding` is `round_inf`, `trunc_zero`, `ceil` or `floor`; without it, digits that \
             do not fit fail the row, or are rounded to the nearest under DataStage's rules.",
        )
        .examples(&[("Cast(StringToDecimal('19982.2276', 'ceil'), 'decimal[7,2]')", "19982.23")])
        .datastage_examples(&[("StringToDecimal('twelve')", "0.0000000000")]),
    Function::new("DecimalToDecimal(number, [rounding])", || {
        vec![scalar(|number: Decimal, mode: Mode, call: Call| match mode {
            Some(mode) => number.rescale(scale_of(call.result), *mode).ok_or_else(|| out_of_range(call)),
            None => Ok(number),
        })]
    })
    .help("The decimal at another scale, rounded in the same way.")
    .examples(&[("Cast(DecimalToDecimal(2.5345, 'ceil'), 'decimal[10,2]')", "2.54")]),
    Function::new("DFloatToDecimal(number, [rounding])", || {
        vec![scalar(|number: f64, mode: Mode, call: Call| {
            Decimal::from_float(number, scale_of(call.result), rounding(&mode)).ok_or_else(|| out_of_range(call))
        })]
    })
    .help("A float as a decimal, by default rounded to the nearest.")
    .examples(&[("Cast(DFloatToDecimal(2.534e0, 'floor'), 'decimal[10,2]')", "2.53")]),
    Function::new("StrToDecimalOrNull(text, precision, scale)", || {
        vec![
            scalar(decimal_or_null)
                .returns(|site| Ok(with_places(site, 2, Type::Decimal { precision: 38, scale: 10 }))),
        ]
    })
    .help("The decimal that the text is, or null if it is not one that fits that precision and scale.")
    .examples(&[("StrToDecimalOrNull('19982.22', 7, 2)", "19982.22"), ("StrToDecimalOrNull('1x', 7, 2)", "\\N")]),
    Function::new("DecimalToDFloat(number, [options])", || {
        vec![scalar(|number: Decimal, _: Option<Prepared<DecimalStyle>>| number.to_float())]
    })
    .help("The nearest float. The option `fix_zero` is accepted and changes nothing.")
    .examples(&[("DecimalToDFloat(12344.12)", "12344.12")]),
    Function::new("DecimalToString(number, [options])", || {
        vec![writer(write_padded).when(classic), writer(write_plain).text()]
    })
    .help(
        "A decimal as text. The option `suppress_zero` drops zeros at both ends. Under DataStage's rules the text is \
         otherwise a blank or `-` and every digit of the type; with `fix_zero`, of `decimal[38,10]`.",
    )
    .examples(&[("DecimalToString(12.50)", "12.50"), ("DecimalToString(4.00, 'suppress_zero')", "4")])
    .datastage_examples(&[("DecimalToString(Cast(-12344.12, 'decimal[11,3]'))", "-00012344.120")]),
    Function::new("Int32FromDecimal(number, [rounding])", || {
        vec![
            scalar(|number: Decimal, mode: Mode, call: Call| {
                number.rescale(0, rounding(&mode)).ok_or_else(|| out_of_range(call))
            })
            .returns(|_| Ok(Type::Int32)),
        ]
    })
    .help("A decimal rounded to an `int32`, by default to the nearest.")
    .examples(&[("Int32FromDecimal(1.01, 'ceil')", "2")]),
    Function::new("Fix(number, [places], [truncate])", || {
        vec![scalar(fix).returns(|site| {
            let own = site.arguments[0].exact_digits().map_or(10, |(_, scale)| scale);
            let scale = if site.arguments.len() == 1 { FIX_PLACES } else { own };
            Ok(with_places(site, 1, Type::Decimal { precision: MAX_DECIMAL_DIGITS, scale }))
        })]
    })
    .help("A decimal with `places` digits after the point, by default 4: rounded, or cut if `truncate` is not 0.")
    .examples(&[("Fix(3.14159, 3)", "3.142"), ("Fix(3.14159, 3, 1)", "3.141")]),
    Function::new("AsDouble(value)", || vec![scalar(|number: f64| number), scalar(float_of)])
        .aliases(&["StrToNum"])
        .help("A number, or the number that text is, as a `float64`.")
        .examples(&[("AsDouble(7) / 2", "3.5"), ("StrToNum('1e3')", "1000.0")]),
    Function::new("AsFloat(value)", || {
        vec![scalar(single), scalar(|text: &str, call: Call| single(float_of(text)?, call))]
    })
    .help("The same as a `float32`.")
    .examples(&[("AsFloat(56 / 4.32)", "12.962963")]),
    Function::new("AsInteger(value)", || {
        let int64 = |form: Form| form.returns(|_| Ok(Type::Int64));
        vec![
            scalar(|number: i64| number),
            int64(scalar(|number: Decimal, call: Call| {
                number.rescale(0, to_integer(call)).ok_or_else(|| out_of_range(call))
            })),
            scalar(truncated),
            int64(scalar(|text: &str, call: Call| {
                parse(text, 0, Rounding::TruncZero).map_err(|why| unreadable(why, call))
            })),
        ]
    })
    .help("The same as an `int64`, without its fraction. DataStage's rules round a decimal to the nearest instead.")
    .examples(&[("AsInteger(-12.96)", "-12"), ("AsInteger('42')", "42")]),
    Function::new("StrToNumOrNull(text)", || vec![scalar(number_in)])
        .help("The float that the text is, or null.")
        .examples(&[("StrToNumOrNull('abc')", "\\N")]),
    Function::new("StrToNumOrZero(text)", || vec![scalar(|text: &str| number_in(text).unwrap_or(0.0))])
        .help("The float that the text is, or zero.")
        .examples(&[("StrToNumOrZero('abc')", "0.0")]),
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
    Function::new("MantissaFromDecimal(number)", || {
        vec![scalar(|number: Decimal| (number.unscaled % power_of_ten(number.scale)).abs() as f64)]
    })
    .help("The digits after the point, as a whole number.")
    .examples(&[("MantissaFromDecimal(243.7675)", "7675.0")]),
    Function::new("MantissaFromDFloat(number)", || {
        vec![scalar(|number: f64| {
            number.to_string().split_once('.').and_then(|(_, digits)| number_in(digits)).unwrap_or(0.0)
        })]
    })
    .help("The same for a float, as it is printed.")
    .examples(&[("MantissaFromDFloat(12344.12e0)", "12.0")]),
    Function::new("Num(text)", || vec![scalar(is_number)])
        .aliases(&["IsStrNum"])
        .help("Whether the text is a number. Under DataStage's rules so are `inf`, `nan` and the empty string.")
        .examples(&[("Num('-2.2e1')", "true"), ("Num('twenty two')", "false"), ("Num('')", "false")]),
    Function::new("IsValid(type, text, [format])", || vec![scalar(is_valid)])
        .help("Whether the text can be read as a value of that type; a date, time or timestamp in that format.")
        .examples(&[
            ("IsValid('int8', '128')", "false"),
            ("IsValid('decimal[5,2]', '999.99')", "true"),
            ("IsValid('date', '29/02/2023', '%dd/%mm/%yyyy')", "false"),
        ]),
];

const FIX_PLACES: u8 = 4;

#[inline]
fn rounding(mode: &Mode) -> Rounding {
    mode.as_deref().copied().unwrap_or_default()
}

#[inline]
pub fn to_integer(call: Call) -> Rounding {
    if classic(call.table()) { Rounding::RoundInf } else { Rounding::TruncZero }
}

#[cold]
pub fn out_of_range(call: Call) -> Fault {
    Fault::row(format!("the result is out of range for {}", call.result))
}

#[cold]
fn unreadable(why: Unreadable, call: Call) -> Fault {
    match why {
        Unreadable::OutOfRange => out_of_range(call),
        Unreadable::TooPrecise => {
            Fault::row(format!("this has more digits after the point than {} holds; say how to round", call.result))
        }
        _ => Fault::invalid("the text is not a number"),
    }
}

/// A decimal type with the scale that a constant argument gives.
fn with_places(site: &Site, argument: usize, otherwise: Type) -> Type {
    let places = site.integer(argument).filter(|places| *places <= MAX_DECIMAL_DIGITS.into());
    places.map_or(otherwise, |places| Type::Decimal { precision: MAX_DECIMAL_DIGITS, scale: places.max(0) as u8 })
}

#[inline]
fn checked_places(places: i64) -> Result<u8, Fault> {
    let places = u8::try_from(places).ok().filter(|places| *places <= MAX_DECIMAL_DIGITS);
    places.ok_or_else(|| Fault::row("the places must be from 0 to 38"))
}

/// Fixed-length strings of imported jobs are padded with zero bytes.
#[inline]
fn unpadded(text: &str) -> &str {
    if text.ends_with('\0') { text.trim_end_matches('\0') } else { text }
}

/// The commonest spelling, `-12.5`, at its own scale.
#[inline]
fn short_decimal(text: &str) -> Option<Decimal> {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let (mut value, mut point) = (0_i64, None);
    for (at, &byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => value = value.wrapping_mul(10).wrapping_add((byte - b'0').into()),
            b'.' if point.is_none() && at > 0 => point = Some(at + 1),
            _ => return None,
        }
    }
    let value = if digits.len() < text.len() { value.wrapping_neg() } else { value };
    (1..=18).contains(&digits.len()).then(|| Decimal::new(value.into(), point.map_or(0, |at| digits.len() - at) as u8))
}

#[inline]
fn parse(text: &str, scale: u8, rounding: Rounding) -> Result<Decimal, Unreadable> {
    match short_decimal(text) {
        Some(number) => number.rescale(scale, rounding).ok_or(Unreadable::OutOfRange),
        None => Decimal::parse(unpadded(text), scale, rounding),
    }
}

/// Refuses to round, unless the rules do so freely.
#[inline]
fn parse_by_rules(text: &str, scale: u8, call: Call) -> Result<Decimal, Unreadable> {
    match short_decimal(text).filter(|number| number.scale <= scale) {
        Some(number) => number.rescale(scale, Rounding::RoundInf).ok_or(Unreadable::OutOfRange),
        None if classic(call.table()) => parse(text, scale, Rounding::RoundInf),
        None => read::exact(unpadded(text).as_bytes(), scale).map(|unscaled| Decimal::new(unscaled, scale)),
    }
}

#[inline]
fn string_to_decimal(text: &str, mode: Mode, call: Call) -> Result<Decimal, Fault> {
    let scale = scale_of(call.result);
    mode.map_or_else(|| parse_by_rules(text, scale, call), |mode| parse(text, scale, *mode))
        .map_err(|why| unreadable(why, call))
}

#[inline]
fn decimal_or_null(text: &str, precision: i64, scale: i64, call: Call) -> Result<Option<Decimal>, Fault> {
    let scale = checked_places(scale)?;
    // IBM's example fits seven digits in a precision of six, so there it counts those before the point.
    let precision = precision.saturating_add(if classic(call.table()) { scale.into() } else { 0 });
    Ok(parse_by_rules(text, scale, call).ok().filter(|number| number.fits(precision.clamp(0, 38) as u8)))
}

#[inline]
fn fix(number: Decimal, places: Option<i64>, truncate: Option<i64>, call: Call) -> Result<Decimal, Fault> {
    let rounding = if truncate.unwrap_or(0) == 0 { Rounding::RoundInf } else { Rounding::TruncZero };
    number.rescale(places.map_or(Ok(FIX_PLACES), checked_places)?, rounding).ok_or_else(|| out_of_range(call))
}

/// A finite number.
#[inline]
pub fn number_in(text: &str) -> Option<f64> {
    read::float(unpadded(text).as_bytes()).ok().filter(|number: &f64| number.is_finite())
}

#[inline]
pub fn float_of(text: &str) -> Result<f64, Fault> {
    number_in(text).ok_or_else(|| Fault::invalid("the text is not a number"))
}

#[inline]
fn single(number: f64, call: Call) -> Result<f32, Fault> {
    let single = number as f32;
    if single.is_infinite() && number.is_finite() { Err(out_of_range(call)) } else { Ok(single) }
}

#[inline]
pub fn truncated(number: f64, call: Call) -> Result<i64, Fault> {
    if number.abs() < i64::MAX as f64 { Ok(number as i64) } else { Err(out_of_range(call)) }
}

#[inline]
fn is_number(text: &str, call: Call) -> bool {
    let is_special = || matches!(read::float::<f64>(unpadded(text).as_bytes()), Ok(_) | Err(Unreadable::OutOfRange));
    number_in(text).is_some() || classic(call.table()) && (text.is_empty() || is_special())
}

#[derive(Default)]
struct DecimalStyle {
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

/// `None` is a decimal of any shape.
struct Tested(Option<Type>);

impl Prepare for Tested {
    fn prepare(text: &str, _: Call) -> Result<Self, Fault> {
        if text.trim().eq_ignore_ascii_case("decimal") {
            return Ok(Self(None));
        }
        match text.parse::<Type>() {
            Ok(ty) if ty.is_nested() => Err(Fault::row("text is never a vector or a subrecord")),
            Ok(ty) => Ok(Self(Some(ty))),
            Err(error) => Err(Fault::row(&error.message)),
        }
    }
}

#[inline]
fn is_valid(ty: Prepared<Tested>, text: &str, format: Option<Prepared<Reading<Time>>>, call: Call) -> bool {
    let format = format.as_deref().map(Deref::deref);
    let fits = |units: usize, length: Length| read::padding(units, length).is_ok();
    let Some(ty) = &ty.0 else { return parse(text, 0, Rounding::TruncZero).is_ok() };
    match *ty {
        Type::Date => read_as::<Date>(text, format, call).is_ok(),
        Type::Time { .. } => read_as::<Time>(text, format, call).is_ok(),
        Type::Timestamp { .. } => read_as::<Timestamp>(text, format, call).is_ok(),
        Type::String(length) => fits(text.chars().count(), length),
        Type::Raw(length) => fits(text.len(), length),
        Type::Bool => read::boolean(text.as_bytes()).is_ok(),
        Type::Float32 => number_in(text).is_some_and(|number| (number as f32).is_finite()),
        Type::Float64 => number_in(text).is_some(),
        Type::Decimal { precision, scale } => {
            parse_by_rules(text, scale, call).is_ok_and(|number| number.fits(precision))
        }
        _ => {
            let number = short_decimal(text).filter(|number| number.scale == 0).map(|number| number.unscaled);
            let number = number.or_else(|| unpadded(text).trim_ascii().parse().ok());
            number.zip(range_of(ty)).is_some_and(|(number, (least, most))| (least..=most).contains(&number))
        }
    }
}

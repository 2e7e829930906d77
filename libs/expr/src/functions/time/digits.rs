//! Dates and times to and from numbers whose digits spell them, such as 20241231.

use std::sync::LazyLock;

use tutti_record::calendar::{day_number, year_month_day};
use tutti_record::decimal::power_of_ten;
use tutti_record::text::write;
use tutti_record::{MAX_DECIMAL_DIGITS, Type};

use super::calendar::parts_of;
use super::formats::{Defaults, Format, Moment, default_of, parsed, reading};
use super::layout::Layout;
use crate::adapter::{
    Argument, Call, Date, Decimal, Fault, Form, Function, Lanewise, Prepared, Time, Timestamp, scalar,
};
use crate::data::{Vector, scale_of};
use crate::functions::columns::in_lane_of;

pub const FUNCTIONS: &[Function] = &[
    Function::new("DateToDecimal(date, [format])", || {
        vec![to_digits::<Date>().shortcut(|arguments, call| as_digits(date_digits.over(arguments)?, 8, call))]
    })
    .help(
        "The digits of a date as a number, by default `%yyyy%mm%dd`. Under DataStage's rules they fill the \
             target column, whatever its scale.",
    )
    .examples(&[("DateToDecimal('2012-08-18')", "20120818")])
    .datastage_examples(&[("Cast(DateToDecimal('2012-08-18'), 'decimal[10,2]')", "201208.18")]),
    Function::new("TimeToDecimal(time, [format])", || {
        vec![to_digits::<Time>().shortcut(|arguments, call| as_digits(time_digits.over(arguments)?, 6, call))]
    })
    .help("The same for a time, by default `%hh%nn%ss`.")
    .examples(&[("TimeToDecimal('20:06:58', '%ss%nn%hh')", "580620")]),
    Function::new("TimestampToDecimal(timestamp, [format])", || vec![to_digits::<Timestamp>()])
        .help("The same for a timestamp, by default `%yyyy%mm%dd%hh%nn%ss`.")
        .examples(&[("TimestampToDecimal('1958-08-18 20:06:58')", "19580818200658")]),
    Function::new("DecimalToDate(number, [format])", || {
        vec![
            scalar(from_digits::<Date>)
                .scaled_shortcut(|arguments, scales, _| (scales == [0]).then(|| date_in.over(arguments))?),
        ]
    })
    .help("The date that the digits spell, by default `%yyyy%mm%dd`. DataStage's rules ignore the sign and point.")
    .examples(&[("DecimalToDate(1082012, '%dd%mm%yyyy')", "2012-08-01")])
    .datastage_examples(&[("DecimalToDate(-201208.18)", "2012-08-18")]),
    Function::new("DecimalToTime(number, [format])", || {
        vec![reading::<Time>(
            scalar(from_digits::<Time>)
                .scaled_shortcut(|arguments, scales, _| (scales == [0]).then(|| time_in.over(arguments))?),
        )]
    })
    .help("The same for a time, by default `%hh%nn%ss`.")
    .examples(&[("DecimalToTime(658)", "00:06:58")]),
    Function::new("DecimalToTimestamp(number, [format])", || {
        vec![reading::<Timestamp>(scalar(from_digits::<Timestamp>))]
    })
    .help("The same for a timestamp, by default `%yyyy%mm%dd%hh%nn%ss`.")
    .examples(&[("DecimalToTimestamp(19580818200658)", "1958-08-18 20:06:58")]),
];

static DIGIT_DEFAULTS: Defaults = LazyLock::new(|| parsed(["%yyyy%mm%dd", "%hh%nn%ss", "%yyyy%mm%dd%hh%nn%ss"]));

#[inline]
fn digits_of<M: Moment>(moment: M, format: Option<Prepared<Format<M, false, true>>>, call: Call) -> Decimal {
    let (date, time) = moment.parts();
    let number = format.as_ref().map_or(default_of::<M>(&DIGIT_DEFAULTS), |format| format).number(date, time);
    Decimal::new(number, if call.table().converts_freely { scale_of(call.result) } else { 0 })
}

fn to_digits<M: Moment + for<'a> Argument<Value<'a> = M>>() -> Form {
    scalar(digits_of::<M>).returns(|site| {
        let digits = match site.text(1) {
            _ if site.arguments.len() == 1 => default_of::<M>(&DIGIT_DEFAULTS).digits(),
            format => format.and_then(|format| Layout::parse(format, None).ok()?.digits()),
        };
        Ok(match site.target {
            Some(target @ Type::Decimal { .. }) => target.clone(),
            _ => Type::Decimal { precision: digits.map_or(MAX_DECIMAL_DIGITS, |digits| digits as u8), scale: 0 },
        })
    })
}

fn date_digits(date: Date) -> i32 {
    let (year, month, day) = year_month_day(date.0);
    (year * 10_000 + month * 100 + day) as i32
}

fn time_digits(time: Time) -> i32 {
    let [hour, minute, second, _] = parts_of(time);
    hour.wrapping_mul(10_000).wrapping_add(minute * 100 + second) as i32
}

/// The digits, if they are the result as they stand.
fn as_digits(digits: Vector, count: u8, call: Call) -> Option<Vector> {
    let holds = matches!(*call.result, Type::Decimal { precision, scale: 0 } if precision >= count);
    holds.then(|| in_lane_of(call.result, digits))
}

/// The three parts of `yyyymmdd` or `hhnnss`, and whether the number is neither negative nor too long for that.
#[inline(always)]
fn three_parts(digits: i64) -> ([u32; 3], bool) {
    let short = digits as u32;
    ([short / 10_000, short / 100 % 100, short % 100], (0..100_000_000).contains(&digits))
}

#[inline(always)]
fn date_in(digits: i64) -> (Date, bool) {
    let ([year, month, day], is_short) = three_parts(digits);
    let found = day_number(year, month, day);
    (Date(found.unwrap_or(0)), is_short & found.is_some())
}

#[inline(always)]
fn time_in(digits: i64) -> (Time, bool) {
    let ([hour, minute, second], is_short) = three_parts(digits);
    (Time(i64::from(hour * 3600 + minute * 60 + second) * 1_000_000), is_short & (minute < 60) & (second < 60))
}

/// The whole number that `number` stands for, given that it should have at most `digits` digits.
#[inline]
fn spelled_by(number: Decimal, digits: u8, call: Call) -> Option<i128> {
    let (mut unscaled, unit) = (number.unscaled.abs(), power_of_ten(number.scale));
    if !call.table().converts_freely {
        let is_whole = number.unscaled >= 0 && (number.scale == 0 || unscaled % unit == 0);
        return is_whole.then(|| if number.scale == 0 { unscaled } else { unscaled / unit });
    }
    // A computed decimal has ten places, which are not among the digits that the job means.
    if unscaled >= power_of_ten(digits) && unscaled % unit == 0 {
        return Some(unscaled / unit);
    }
    for _ in 0..number.scale {
        unscaled /= if unscaled >= power_of_ten(digits) && unscaled % 10 == 0 { 10 } else { 1 };
    }
    Some(unscaled)
}

#[inline]
fn from_digits<M: Moment>(
    number: Decimal,
    format: Option<Prepared<Format<M, true, true>>>,
    call: Call,
) -> Result<M, Fault> {
    let (layout, digits) = match &format {
        Some(format) => (&format.layout, format.digits),
        None => (default_of::<M>(&DIGIT_DEFAULTS), 8 * u8::from(M::HAS_DATE) + 6 * u8::from(M::HAS_TIME)),
    };
    let whole = spelled_by(number, digits, call).filter(|&whole| whole < power_of_ten(digits));
    let whole =
        whole.ok_or_else(|| Fault::invalid(format!("this is not a whole number of at most {digits} digits")))?;
    // A leading 1 keeps the zeros that follow it.
    let mut slot = [0; 64];
    let length = write::decimal(&mut slot, whole.wrapping_add(power_of_ten(digits)), 0);
    let (date, time) = layout.read(&slot[1..length], !call.table().bends_values).map_err(Fault::invalid)?;
    Ok(M::from_parts(date, time))
}

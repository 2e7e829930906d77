//! The parts of dates, and arithmetic on them.

use tutti_record::calendar::{WEEKDAYS, days_in_month, is_leap_year, month_start, year_month_day};
use tutti_record::text::write;

use super::calendar::{date_of, iso_week, weekday, year_day};
use crate::adapter::{
    Call, Date, Fault, Function, Lanewise, Prepare, Prepared, lanewise, of_date, of_dates, scalar, writer,
};
use crate::data::Vector;
use crate::functions::support::{constant_text, engine_setting, spell};

const JULIAN_DAY_OF_1970: i32 = 2_440_588;

pub const FUNCTIONS: &[Function] = &[
    Function::new("DateFromComponents(year, month, day)", || vec![scalar(date_of)])
        .help("The date with these parts.")
        .examples(&[("DateFromComponents(2012, 07, 20)", "2012-07-20")])
        .datastage_examples(&[("DateFromComponents(2023, 2, 29)", "**********")]),
    Function::new("YearFromDate(date)", || vec![of_date(|date: Date| year_month_day(date.0).0 as i16)])
        .help("The year.")
        .examples(&[("YearFromDate('2008-08-18')", "2008")]),
    Function::new("MonthFromDate(date)", || vec![of_date(|date: Date| year_month_day(date.0).1 as i8)])
        .help("The month, from 1 to 12.")
        .examples(&[("MonthFromDate('2008-08-18')", "8")]),
    Function::new("MonthDayFromDate(date)", || vec![of_date(|date: Date| year_month_day(date.0).2 as i8)])
        .help("The day of the month.")
        .examples(&[("MonthDayFromDate('2008-08-18')", "18")]),
    Function::new("YeardayFromDate(date)", || vec![of_date(|date: Date| year_day(date) as i16)])
        .help("The day of the year, from 1 to 366.")
        .examples(&[("YeardayFromDate('2008-08-18')", "231")]),
    Function::new("YearweekFromDate(date)", || vec![of_date(|date: Date| (year_day(date).wrapping_add(6) / 7) as i16)])
        .help("The week of the year, where the first seven days of January are week 1.")
        .examples(&[("YearweekFromDate('2008-08-18')", "33")]),
    Function::new("IsoWeekFromDate(date)", || vec![of_date(|date: Date| iso_week(date) as i16)])
        .help("The ISO 8601 week, from 1 to 53.")
        .examples(&[("IsoWeekFromDate('2008-08-18')", "34"), ("IsoWeekFromDate('2021-01-03')", "53")]),
    Function::new("WeekdayFromDate(date, [origin])", || {
        vec![
            of_date(|date: Date| days_since(Weekday::SUNDAY, date) as i8),
            scalar(|date: Date, origin: Prepared<Weekday>| days_since(*origin, date) as i8).shortcut(
                |arguments, call| {
                    let origin = Weekday::prepare(constant_text(&arguments[1])?, call).ok()?;
                    (move |date: Date| days_since(origin, date) as i8).over(&arguments[..1])
                },
            ),
        ]
    })
    .help("The day of the week, from 0 to 6. Day 0 is `origin`, by default Sunday.")
    .examples(&[("WeekdayFromDate('2008-08-18')", "1"), ("WeekdayFromDate('2008-08-18', 'saturday')", "2")]),
    Function::new("DaysInMonth(date)", || {
        vec![lanewise(|date: Date| {
            let (year, month, _) = year_month_day(date.0);
            days_in_month(year, month) as i32
        })]
    })
    .help("How many days the date's month has.")
    .examples(&[("DaysInMonth('2024-02-10')", "29")]),
    Function::new("DaysInYear(date)", || {
        vec![lanewise(|date: Date| 365 + i32::from(is_leap_year(year_month_day(date.0).0)))]
    })
    .help("How many days the date's year has.")
    .examples(&[("DaysInYear('2012-08-18')", "366")]),
    Function::new("DaysSinceFromDate(date, since)", || {
        vec![of_dates(|date: Date, since: Date| date.0.wrapping_sub(since.0))]
    })
    .aliases(&["DaysSinceFromDate2"])
    .help("The days from `since` to `date`.")
    .examples(&[("DaysSinceFromDate('2024-03-01', '2024-02-01')", "29")]),
    Function::new("DateOffsetByDays(date, days)", || vec![lanewise(add_days)])
        .help("The date that many days later, or earlier if `days` is negative.")
        .examples(&[("DateOffsetByDays('2011-08-18', 2)", "2011-08-20")]),
    Function::new("DateFromDaysSince(days, [base])", || {
        vec![
            scalar(|days: i64, base: Option<Date>| add_days(base.unwrap_or(Date(0)), days))
                .vectorised(|days: i64, base: Date| add_days(base, days)),
        ]
    })
    .aliases(&["DateFromDaysSince2"])
    .help("The date that many days after `base`, by default 1970-01-01.")
    .examples(&[("DateFromDaysSince(-1, '1958-08-18')", "1958-08-17")]),
    Function::new("DateOffsetByComponents(date, years, months, days)", || vec![scalar(offset)])
        .help(
            "Adds the years and months, and then the days. A day that the new month lacks becomes its last day, \
             unless `APT_DATE_ADD_ROLLOVER` is set, when it runs on into the next month.",
        )
        .examples(&[
            ("DateOffsetByComponents('2012-07-20', 2, 1, 1)", "2014-08-21"),
            ("DateOffsetByComponents('2011-01-31', 0, 1, 0)", "2011-02-28"),
        ]),
    Function::new("NextWeekdayFromDate(date, weekday)", || {
        vec![
            scalar(|date: Date, day: Prepared<Weekday>| nth_weekday(date, *day, 1))
                .shortcut(|arguments, call| weekdays(arguments, 1, call)),
        ]
    })
    .help("The first such weekday on or after the date. A weekday is its English name or first three letters.")
    .examples(&[("NextWeekdayFromDate('2008-08-18', 'Thursday')", "2008-08-21")]),
    Function::new("PreviousWeekdayFromDate(date, weekday)", || {
        vec![
            scalar(|date: Date, day: Prepared<Weekday>| nth_weekday(date, *day, -1))
                .shortcut(|arguments, call| weekdays(arguments, -1, call)),
        ]
    })
    .help("The last such weekday on or before the date.")
    .examples(&[("PreviousWeekdayFromDate('2008-08-18', 'Thu')", "2008-08-14")]),
    Function::new("NthWeekdayFromDate(date, weekday, n)", || {
        vec![scalar(|date: Date, day: Prepared<Weekday>, n: i64| nth_weekday(date, *day, n)).shortcut(
            |arguments, call| {
                weekdays(arguments, *arguments[2].ints().first().filter(|_| arguments[2].len() == 1)?, call)
            },
        )]
    })
    .help("The `n`th such weekday on or after the date; a negative `n` counts back.")
    .examples(&[
        ("NthWeekdayFromDate('2009-08-18', 'Thursday', 1)", "2009-08-20"),
        ("NthWeekdayFromDate('2009-08-18', 'Thursday', -2)", "2009-08-06"),
    ]),
    Function::new("JulianDayFromDate(date)", || vec![lanewise(|date: Date| date.0.wrapping_add(JULIAN_DAY_OF_1970))])
        .help("The Julian day number.")
        .examples(&[("JulianDayFromDate('2008-05-27')", "2454614")]),
    Function::new("DateFromJulianDay(number)", || {
        vec![lanewise(|number: i64| add_days(Date(-JULIAN_DAY_OF_1970), number))]
    })
    .help("The date with that Julian day number.")
    .examples(&[("DateFromJulianDay(2454614)", "2008-05-27")]),
    Function::new("NextValidDate(text)", || vec![writer(next_valid).text()])
        .help("The first real date that is not before `yyyy-mm-dd` text, as text.")
        .examples(&[("NextValidDate('2021-12-32')", "2022-01-01"), ("NextValidDate('2021-02-28')", "2021-02-28")]),
];

/// Monday is 0.
#[derive(Clone, Copy)]
struct Weekday(u32);

impl Weekday {
    const SUNDAY: Self = Self(6);
}

impl Prepare for Weekday {
    fn prepare(text: &str, _: Call) -> Result<Self, Fault> {
        let is_named = |name: &&str| [*name, &name[..3]].iter().any(|name| name.eq_ignore_ascii_case(text.trim()));
        let found = WEEKDAYS.iter().position(is_named).map(|index| Self(index as u32));
        found.ok_or_else(|| Fault::invalid("the weekday must be a name such as Monday or Mon"))
    }
}

#[inline]
fn days_since(day: Weekday, date: Date) -> u32 {
    weekday(Date(date.0.wrapping_sub(day.0 as i32)))
}

#[inline]
pub fn add_days(date: Date, days: i64) -> Date {
    Date::new(days.saturating_add(date.0.into()))
}

#[inline]
fn nth_weekday(date: Date, day: Weekday, n: i64) -> Result<Date, Fault> {
    if n == 0 {
        Err(Fault::invalid("weekdays are counted from 1, or back from -1"))
    } else {
        Ok(to_weekday(date, day, n))
    }
}

#[inline(always)]
fn to_weekday(date: Date, day: Weekday, n: i64) -> Date {
    // Any more weeks than this are outside the calendar too.
    let (since, n) = (i64::from(days_since(day, date)), n.clamp(-1 << 24, 1 << 24));
    let weeks = if n < 0 { n + 1 } else { n - i64::from(since == 0) };
    add_days(date, 7 * weeks - since)
}

fn weekdays(arguments: &[Vector], n: i64, call: Call) -> Option<Vector> {
    let day = Weekday::prepare(constant_text(&arguments[1])?, call).ok().filter(|_| n != 0)?;
    (move |date: Date| to_weekday(date, day, n)).over(&arguments[..1])
}

#[inline(always)]
pub fn offset(date: Date, years: i64, months: i64, days: i64, call: Call) -> Result<Date, Fault> {
    let (date, is_within) = add_months(date, years.saturating_mul(12).saturating_add(months), || rolls_over(call));
    if is_within { Ok(add_days(date, days)) } else { Err(Fault::invalid("the result is outside the calendar")) }
}

/// The date, and whether its month is within the calendar.
#[inline(always)]
pub fn add_months(date: Date, months: i64, rolls_over: impl Fn() -> bool) -> (Date, bool) {
    let (year, month, day) = year_month_day(date.0);
    let months = months.saturating_add((year * 12 + month - 1).into());
    let within = months.clamp(12, 10_000 * 12 - 1) as u32;
    let (same_day, last) = (month_start(within) + day as i32 - 1, month_start(within + 1) - 1);
    (Date(if same_day > last && !rolls_over() { last } else { same_day }), months == i64::from(within))
}

#[cold]
pub fn rolls_over(call: Call) -> bool {
    engine_setting(call, "APT_DATE_ADD_ROLLOVER")
        .is_some_and(|value| !["", "0", "false"].iter().any(|off| value.eq_ignore_ascii_case(off)))
}

fn next_valid(out: &mut Vec<u8>, text: &str) -> Result<(), Fault> {
    let mut parts = text.trim().split('-').map(|part| part.parse::<u16>().ok().map(u32::from));
    let [Some(Some(year)), Some(Some(month)), Some(Some(day)), None] = [(); 4].map(|()| parts.next()) else {
        return Err(Fault::invalid("the text must be shaped like 2024-12-31"));
    };
    let (year, month, day) = match month {
        0 => (year, 1, 1),
        1..=12 if day <= days_in_month(year, month) => (year, month, day.max(1)),
        1..=11 => (year, month + 1, 1),
        _ => (year + 1, 1, 1),
    };
    let date = date_of(year.into(), month.into(), day.into())?;
    spell(out, |slot| write::date(slot, date.0));
    Ok(())
}

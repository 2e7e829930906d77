//! The present moment, and time zones.

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use tutti_record::Type;
use tutti_record::calendar::{FIRST_DAY, LAST_DAY, MICROSECONDS_PER_SECOND, year_month_day};
use tutti_record::text::write;

use super::calendar::{date_of, join, parts_of, split, time_of};
use crate::adapter::{Call, Fault, Form, Function, Prepare, Prepared, Purity, Timestamp, scalar, writer};
use crate::functions::support::spell;

pub const FUNCTIONS: &[Function] = &[
    Function::new("CurrentDate()", || current(scalar(|call: Call| split(now(call)).0)))
        .help(
            "Today, in the host's time zone. All these functions give the moment at which the run started, so that \
             every row agrees; under DataStage's rules they follow the clock.",
        )
        .examples(&[("CurrentDate() > '2020-01-01'", "true")]),
    Function::new("CurrentTime()", || current(scalar(|call: Call| split(whole_seconds(now(call))).1)))
        .help("The time, in whole seconds.")
        .examples(&[("MicroSecondsFromTime(CurrentTime())", "0")]),
    Function::new("CurrentTimeMS()", || {
        current(scalar(|call: Call| split(now(call)).1).returns(|_| Ok(Type::Time { microseconds: true })))
    })
    .help("The time, with microseconds.")
    .examples(&[("Len(CurrentTimeMS())", "15")]),
    Function::new("CurrentTimestamp()", || current(scalar(|call: Call| whole_seconds(now(call)))))
        .help("The date and time, in whole seconds.")
        .examples(&[("Len(CurrentTimestamp())", "19")]),
    Function::new("CurrentTimestampMS()", || {
        current(scalar(now).returns(|_| Ok(Type::Timestamp { microseconds: true })))
    })
    .help("The date and time, with microseconds.")
    .examples(&[("Len(CurrentTimestampMS())", "26")]),
    Function::new("TimeDate()", || {
        current(writer(|out: &mut String, call: Call| {
            out.push_str(&instant(call).to_zoned_datetime(TimeZone::system()).strftime("%H:%M:%S %d %b %Y").to_string())
        }))
    })
    .help("The time and date as text, shaped like `16:21:48 20 Jun 2008`.")
    .examples(&[("TimeDate() Matches '2N:2N:2N 2N 3A 4N'", "true")]),
    Function::new("TimestampToZone(timestamp, from, to)", || {
        vec![scalar(|timestamp: Timestamp, from: Prepared<Zone>, to: Prepared<Zone>| convert(timestamp, &from, &to))]
    })
    .help(
        "What the clocks of zone `to` show when those of `from` show the timestamp. A zone is a name such as \
         `Europe/Paris`, an offset such as `+05:30`, or a North American abbreviation, which is a fixed offset. \
         A time that the clocks skipped fails; of one that they showed twice, the first is meant.",
    )
    .examples(&[("TimestampToZone('2024-07-01 12:00:00', 'UTC', '+05:30')", "2024-07-01 17:30:00")]),
    Function::new("ConvertTimeZone(year, month, day, hour, minute, second, from, to)", || {
        vec![writer(convert_parts).text()]
    })
    .help("The same from the parts of a timestamp, as text.")
    .examples(&[("ConvertTimeZone(2021, 9, 30, 1, 2, 3, 'PST', 'EST')", "2021-09-30 04:02:03")]),
];

fn current(form: Form) -> Vec<Form> {
    vec![form.purity(Purity::PerRun).infallible()]
}

fn instant(call: Call) -> jiff::Timestamp {
    let is_fixed = call.run.started != 0 && !call.table().converts_freely;
    let started = jiff::Timestamp::from_microsecond(call.run.started).ok();
    started.filter(|_| is_fixed).unwrap_or_else(jiff::Timestamp::now)
}

fn local(instant: jiff::Timestamp, zone: &TimeZone) -> Timestamp {
    Timestamp(instant.as_microsecond() + i64::from(zone.to_offset(instant).seconds()) * MICROSECONDS_PER_SECOND)
}

pub fn now(call: Call) -> Timestamp {
    local(instant(call), &TimeZone::system())
}

fn whole_seconds(timestamp: Timestamp) -> Timestamp {
    Timestamp(timestamp.0 - timestamp.0.rem_euclid(MICROSECONDS_PER_SECOND))
}

struct Zone(TimeZone);

const ABBREVIATIONS: [(&str, i32); 12] = [
    ("UTC", 0),
    ("GMT", 0),
    ("EST", -5),
    ("EDT", -4),
    ("CST", -6),
    ("CDT", -5),
    ("MST", -7),
    ("MDT", -6),
    ("PST", -8),
    ("PDT", -7),
    ("AKST", -9),
    ("HST", -10),
];

/// The seconds of `+05:30`, `-08` or an abbreviation.
fn fixed_offset(name: &str) -> Option<i32> {
    if let Some((_, hours)) = ABBREVIATIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        return Some(hours * 3600);
    }
    let size = name.strip_prefix(['+', '-'])?;
    let (hours, minutes) = size.split_once(':').unwrap_or((size, "0"));
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok().filter(|minutes| *minutes < 60)?);
    Some((i32::from(hours) * 3600 + i32::from(minutes) * 60) * if name.starts_with('-') { -1 } else { 1 })
}

impl Prepare for Zone {
    fn prepare(text: &str, _: Call) -> Result<Self, Fault> {
        let zone = match fixed_offset(text.trim()) {
            Some(seconds) => Offset::from_seconds(seconds).map(TimeZone::fixed).ok(),
            None => TimeZone::get(text.trim()).ok().filter(|zone| !zone.is_unknown()),
        };
        zone.map(Self).ok_or_else(|| {
            Fault::row("there is no such time zone; write a name such as Europe/Paris, or an offset such as +01:00")
        })
    }
}

fn convert(timestamp: Timestamp, from: &Zone, to: &Zone) -> Result<Timestamp, Fault> {
    let outside = |_| Fault::invalid("the result is outside the calendar");
    let (date, time) = split(timestamp);
    let ((year, month, day), [hour, minute, second, _]) = (year_month_day(date.0), parts_of(time));
    let shown =
        jiff::civil::DateTime::new(year as i16, month as i8, day as i8, hour as i8, minute as i8, second as i8, 0);
    let offset = match from.0.to_ambiguous_timestamp(shown.map_err(outside)?).offset() {
        AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => offset,
        _ => return Err(Fault::invalid("the clocks of that zone skipped this time")),
    };
    let universal = timestamp.0.saturating_sub(i64::from(offset.seconds()) * MICROSECONDS_PER_SECOND);
    // The last day of 9999, a common stand-in for "never", ends after the last instant that jiff has.
    let known =
        jiff::Timestamp::from_second(universal.div_euclid(MICROSECONDS_PER_SECOND)).unwrap_or(jiff::Timestamp::MAX);
    Ok(Timestamp(universal.saturating_add(i64::from(to.0.to_offset(known).seconds()) * MICROSECONDS_PER_SECOND)))
}

#[expect(clippy::too_many_arguments, reason = "these are the arguments of the language's function")]
fn convert_parts(
    out: &mut Vec<u8>,
    year: i64,
    month: i64,
    day: i64,
    hour: i64,
    minute: i64,
    second: i64,
    from: Prepared<Zone>,
    to: Prepared<Zone>,
) -> Result<(), Fault> {
    let converted = convert(join(date_of(year, month, day)?, time_of(hour, minute, second, 0)?), &from, &to)?;
    if !(FIRST_DAY..=LAST_DAY).contains(&split(converted).0.0) {
        return Err(Fault::invalid("the result is outside the calendar"));
    }
    spell(out, |slot| write::timestamp(slot, converted.0, false));
    Ok(())
}

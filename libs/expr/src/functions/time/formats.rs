//! Dates and times to and from text, in a format.

use std::ops::Deref;
use std::sync::LazyLock;

use tutti_record::text::{read, write};
use tutti_record::{MAX_DECIMAL_DIGITS, Type};

use super::calendar::{join, split};
use super::layout::Layout;
use crate::adapter::{
    Argument, Call, Date, Fault, Form, Function, Prepare, Prepared, Site, Time, Timestamp, scalar, writer,
};
use crate::check::read_column;
use crate::data::Vector;
use crate::functions::support::{engine_setting, spell};

pub const FUNCTIONS: &[Function] = &[
    Function::new("StringToDate(text, [format])", || vec![scalar(from_text::<Date>).shortcut(read_plain)])
        .help("Reads a date, by default as `%yyyy-%mm-%dd`. The format must give a whole date.")
        .examples(&[
            ("StringToDate('18:08:1958', '%dd:%mm:%yyyy')", "1958-08-18"),
            ("StringToDate('8/ 8/1958', '%(d,s)/%(m,s)/%yyyy')", "1958-08-08"),
            ("StringToDate('05 MAR 49', '%dd %mmm %1950yy')", "2049-03-05"),
        ])
        .datastage_examples(&[
            ("StringToDate('05060', '%yy%ddd')", "1905-03-01"),
            ("StringToDate('soon')", "**********"),
        ]),
    Function::new("StringToTime(text, [format])", || {
        vec![reading::<Time>(scalar(from_text::<Time>).shortcut(read_plain))]
    })
    .help("Reads a time, by default as `%hh:%nn:%ss`.")
    .examples(&[("StringToTime('8:06 pm', '%H:%nn %aa')", "20:06:00")]),
    Function::new("StringToTimestamp(text, [format])", || {
        vec![reading::<Timestamp>(scalar(from_text::<Timestamp>).shortcut(read_plain))]
    })
    .aliases(&["StrToTimestampOrInvalid"])
    .help(
        "Reads a timestamp, by default as `%yyyy-%mm-%dd %hh:%nn:%ss`. It has microseconds if the format or the \
             column that it is assigned to has.",
    )
    .examples(&[
        ("StringToTimestamp('Aug 18 20:06:58 1958', '%mmm %dd %hh:%nn:%ss %yyyy')", "1958-08-18 20:06:58"),
        ("StringToTimestamp('20240229T134500.25', '%yyyy%mm%ddT%hh%nn%ss.3')", "2024-02-29 13:45:00.250000"),
    ]),
    Function::new("StrToTimestampOrNull(text, [format])", || {
        let read = |text: &str, format: Option<Prepared<Reading<Timestamp>>>, call: Call| {
            read_as::<Timestamp>(text, format.as_deref().map(Deref::deref), call).ok()
        };
        vec![reading::<Timestamp>(scalar(read).shortcut(read_plain))]
    })
    .help("The same, but null if the text cannot be read.")
    .examples(&[("StrToTimestampOrNull('soon')", "\\N")]),
    Function::new("DateToString(date, [format])", to_text::<Date>)
        .help("Writes a date, by default as `%yyyy-%mm-%dd`.")
        .examples(&[
            ("DateToString('2009-08-18', '%dd:%mm:%yyyy')", "18:08:2009"),
            ("DateToString('2009-08-05', '%eeee %(d,v) %(mmm,u), week %WW')", "Wednesday 5 AUG, week 32"),
        ]),
    Function::new("TimeToString(time, [format])", to_text::<Time>)
        .help("Writes a time, by default as `%hh:%nn:%ss`.")
        .examples(&[("TimeToString('20:06:58.125', '%HH:%nn:%(ss.2,c) %(aa,w)')", "08:06:58,12 pm")]),
    Function::new("TimestampToString(timestamp, [format])", to_text::<Timestamp>)
        .help(
            "Writes a timestamp, by default as `%yyyy-%mm-%dd %hh:%nn:%ss`. Without a format, a fraction of a second \
             follows if there is one, except under DataStage's rules.",
        )
        .examples(&[("TimestampToString('1958-08-18 20:06:58', '%dd/%mm/%yyyy %hh:%nn')", "18/08/1958 20:06")])
        .datastage_examples(&[("TimestampToString('1958-08-18 20:06:58.5')", "1958-08-18 20:06:58")]),
    Function::new("ConvertDatum(text, layout)", || vec![writer(convert_datum).text()])
        .help("Turns `ddmmyyyy` text into `yyyymmdd`. The layout must be `YYYY`.")
        .examples(&[("ConvertDatum('01082022', 'YYYY')", "20220801")]),
];

/// A date, a time or a timestamp.
pub trait Moment: Copy + 'static {
    const HAS_DATE: bool;
    const HAS_TIME: bool;
    fn from_parts(date: Date, time: Time) -> Self;
    fn parts(self) -> (Date, Time);
    /// As a file's column is read, which allows more spellings than the default format.
    fn from_plain(text: &[u8]) -> Option<Self>;
    fn write_plain(self, slot: &mut write::Slot, microseconds: bool) -> usize;
}

impl Moment for Date {
    const HAS_DATE: bool = true;
    const HAS_TIME: bool = false;
    fn from_parts(date: Date, _: Time) -> Self {
        date
    }
    fn parts(self) -> (Date, Time) {
        (self, Time(0))
    }
    fn from_plain(text: &[u8]) -> Option<Self> {
        read::date(text).ok().map(Self)
    }
    fn write_plain(self, slot: &mut write::Slot, _: bool) -> usize {
        write::date(slot, self.0)
    }
}

impl Moment for Time {
    const HAS_DATE: bool = false;
    const HAS_TIME: bool = true;
    fn from_parts(_: Date, time: Time) -> Self {
        time
    }
    fn parts(self) -> (Date, Time) {
        (Date(0), self)
    }
    fn from_plain(text: &[u8]) -> Option<Self> {
        read::time(text, true).ok().map(Self)
    }
    fn write_plain(self, slot: &mut write::Slot, microseconds: bool) -> usize {
        write::time(slot, self.0, microseconds)
    }
}

impl Moment for Timestamp {
    const HAS_DATE: bool = true;
    const HAS_TIME: bool = true;
    fn from_parts(date: Date, time: Time) -> Self {
        join(date, time)
    }
    fn parts(self) -> (Date, Time) {
        split(self)
    }
    fn from_plain(text: &[u8]) -> Option<Self> {
        read::timestamp(text, true).ok().map(Self)
    }
    fn write_plain(self, slot: &mut write::Slot, microseconds: bool) -> usize {
        write::timestamp(slot, self.0, microseconds)
    }
}

pub type Defaults = LazyLock<[Layout; 3]>;

pub fn parsed(formats: [&str; 3]) -> [Layout; 3] {
    formats.map(|format| Layout::parse(format, None).unwrap_or_default())
}

static TEXT_DEFAULTS: Defaults =
    LazyLock::new(|| parsed(["%yyyy-%mm-%dd", "%hh:%nn:%ss.6", "%yyyy-%mm-%dd %hh:%nn:%ss.6"]));

#[inline]
pub fn default_of<M: Moment>(defaults: &Defaults) -> &Layout {
    &defaults[usize::from(M::HAS_DATE) + 2 * usize::from(M::HAS_TIME) - 1]
}

/// A format for `M`, which is checked for its use. `digits` is zero unless it is all digits.
pub struct Format<M, const READS: bool, const DIGITS: bool> {
    pub layout: Layout,
    pub digits: u8,
    moment: std::marker::PhantomData<M>,
}

pub type Reading<M> = Format<M, true, false>;

impl<M, const READS: bool, const DIGITS: bool> Deref for Format<M, READS, DIGITS> {
    type Target = Layout;
    fn deref(&self) -> &Layout {
        &self.layout
    }
}

impl<M: Moment, const READS: bool, const DIGITS: bool> Prepare for Format<M, READS, DIGITS> {
    fn prepare(text: &str, call: Call) -> Result<Self, Fault> {
        let century = engine_setting(call, "APT_DATE_CENTURY_BREAK_YEAR").map(|year| year.trim().parse::<u16>());
        let century = century.transpose().map_err(|_| Fault::row("APT_DATE_CENTURY_BREAK_YEAR must be a year"))?;
        let layout = Layout::parse(text, century.map(u32::from)).map_err(Fault::row)?;
        if READS {
            layout.check_readable(!call.table().bends_values).map_err(Fault::row)?;
        }
        let digits = layout.digits().filter(|&digits| digits <= MAX_DECIMAL_DIGITS.into()).unwrap_or(0) as u8;
        Err(Fault::row(if DIGITS && digits == 0 {
            "the format of a number must make only digits, and at most 38"
        } else if READS && M::HAS_DATE && !layout.has_whole_date() {
            WHOLE_DATE
        } else if !READS && !M::HAS_DATE && layout.has_date_tags() {
            "a time has no date to write; the minute is %nn"
        } else if !READS && !M::HAS_TIME && layout.has_time_tags() {
            "a date has no time to write; the month is %mm"
        } else {
            return Ok(Self { layout, digits, moment: std::marker::PhantomData });
        }))
    }
}

const WHOLE_DATE: &str = "the format must give the year, and either the month and day or the day of the year";

/// Gives the result microseconds if the format has them, or else if the target or constant text has.
pub fn reading<M: Moment>(form: Form) -> Form {
    form.returns(|site: &Site| {
        let wanted =
            matches!(site.target, Some(Type::Time { microseconds: true } | Type::Timestamp { microseconds: true }));
        let microseconds = match (site.arguments.len(), site.text(1)) {
            (1, _) => wanted || site.text(0).is_some_and(|text| text.contains('.')),
            (_, Some(format)) => Layout::parse(format, None).is_ok_and(|layout| layout.has_fraction()),
            (_, None) => wanted,
        };
        Ok(if M::HAS_DATE { Type::Timestamp { microseconds } } else { Type::Time { microseconds } })
    })
}

#[inline]
pub fn read_as<M: Moment>(text: &str, format: Option<&Layout>, call: Call) -> Result<M, &'static str> {
    let strict = !call.table().bends_values;
    match format.unwrap_or_else(|| default_of::<M>(&TEXT_DEFAULTS)).read(text.as_bytes(), strict) {
        Ok(_) if M::HAS_DATE && format.is_some_and(|format| !format.has_whole_date()) => Err(WHOLE_DATE),
        Ok((date, time)) => Ok(M::from_parts(date, time)),
        Err(why) if strict && format.is_none() => M::from_plain(text.as_bytes()).ok_or(why),
        Err(why) => Err(why),
    }
}

fn read_plain(arguments: &[Vector], call: Call) -> Option<Vector> {
    (arguments.len() == 1 && !call.table().bends_values).then(|| read_column(arguments, call))?
}

#[inline]
fn from_text<M: Moment>(text: &str, format: Option<Prepared<Reading<M>>>, call: Call) -> Result<M, Fault> {
    read_as(text, format.as_deref().map(Deref::deref), call).map_err(Fault::invalid)
}

#[inline]
fn write_plain<M: Moment>(out: &mut Vec<u8>, moment: M, call: Call) {
    let has_fraction = !call.table().classic_text && moment.parts().1.0 % 1_000_000 != 0;
    spell(out, |slot| moment.write_plain(slot, has_fraction));
}

#[inline]
fn write_formatted<M: Moment>(out: &mut Vec<u8>, moment: M, format: Prepared<Format<M, false, false>>) {
    let (date, time) = moment.parts();
    format.write(out, date, time);
}

fn to_text<M: Moment + for<'a> Argument<Value<'a> = M>>() -> Vec<Form> {
    vec![writer(write_plain::<M>).text(), writer(write_formatted::<M>).text()]
}

fn convert_datum(out: &mut Vec<u8>, text: &str, layout: &str) -> Result<(), Fault> {
    if !layout.eq_ignore_ascii_case("YYYY") {
        return Err(Fault::row("the layout must be YYYY; for others, use StringToDate and DateToString"));
    }
    match text.as_bytes() {
        digits if digits.len() == 8 && digits.iter().all(u8::is_ascii_digit) => {
            out.extend([4, 5, 6, 7, 2, 3, 0, 1].map(|at| digits[at]));
            Ok(())
        }
        _ => Err(Fault::invalid("the text must be eight digits")),
    }
}

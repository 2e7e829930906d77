//! Dates and times against `jiff`, by column and by row.

use fastrand::Rng;
use jiff::civil::{Date, DateTime, Time, Weekday};
use jiff::{SignedDuration, Span};
use tutti_expr::transform::{Output, Spec};
use tutti_record::Rules;

use crate::transforms::{derivations, run, schema, table};

/// The columns `d`, `t` and `ts` are the moment and its parts; `n` is a number of days, months or seconds.
struct Sample {
    moment: DateTime,
    n: i64,
}

type Model = fn(&Sample) -> Option<String>;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const TIMESTAMP: &str = "%Y-%m-%d %H:%M:%S%.6f";

impl Sample {
    fn random(rng: &mut Rng) -> Option<Self> {
        let year = [rng.i16(1..=9999), rng.i16(1900..2100), 1, 9999][rng.usize(..16).saturating_sub(7).div_ceil(3)];
        let first = Date::new(year, rng.i8(1..=12), 1).ok()?;
        let day = [1, first.days_in_month(), rng.i8(1..=first.days_in_month())][rng.usize(..3)];
        let any = Time::new(rng.i8(0..24), rng.i8(0..60), rng.i8(0..60), rng.i32(0..1_000_000) * 1000).ok()?;
        let time = [any, any, Time::MIN, Time::constant(23, 59, 59, 999_999_000)][rng.usize(..4)];
        let moment = DateTime::from_parts(Date::new(year, first.month(), day).ok()?, time);
        Some(Self { moment, n: if rng.bool() { rng.i64(-40..40) } else { rng.i64(-100_000..100_000) } })
    }

    fn shown(&self, format: &str) -> Option<String> {
        shown(self.moment, format)
    }

    fn after(&self, span: Span, format: &str) -> Option<String> {
        shown(self.moment.checked_add(span).ok()?, format)
    }

    fn nearest(&self, weekday: Weekday, step: i64) -> Option<String> {
        let is_wanted = |days: &i64| self.moment.weekday().wrapping_add(*days) == weekday;
        self.after(Span::new().days((0..7).map(|days| days * step).find(is_wanted)?), "%F")
    }

    fn since_1970(&self, microseconds: i128) -> Option<String> {
        Some(self.moment.duration_since(EPOCH).as_micros().div_euclid(microseconds).to_string())
    }
}

/// `None` outside our calendar.
fn shown(moment: DateTime, format: &str) -> Option<String> {
    (moment.year() >= 1).then(|| moment.strftime(format).to_string())
}

const CASES: &[(&str, Model)] = &[
    ("YearFromDate(d) || ' ' || MonthFromDate(d) || ' ' || MonthDayFromDate(d)", |s| s.shown("%-Y %-m %-d")),
    ("YeardayFromDate(d) || ' ' || IsoWeekFromDate(d) || ' ' || WeekdayFromDate(d)", |s| s.shown("%-j %-V %w")),
    ("WeekdayFromDate(d, 'Monday') + 1", |s| s.shown("%u")),
    ("DaysInMonth(d) * 1000 + DaysInYear(d)", |s| {
        Some(format!("{}{}", s.moment.days_in_month(), s.moment.days_in_year()))
    }),
    ("DaysSinceFromDate(d, '1970-01-01')", |s| s.since_1970(86_400_000_000)),
    ("DateFromJulianDay(JulianDayFromDate(d) + n)", |s| s.after(Span::new().days(s.n), "%F")),
    ("DateOffsetByDays(d, n)", |s| s.after(Span::new().days(s.n), "%F")),
    ("DateOffsetByComponents(d, 0, n, 0)", |s| s.after(Span::new().months(s.n), "%F")),
    ("DateFromComponents(YearFromDate(d), MonthFromDate(d), Mod(n, 40))", |s| {
        Some(Date::new(s.moment.year(), s.moment.month(), (s.n % 40) as i8).ok()?.to_string())
    }),
    ("NextWeekdayFromDate(d, 'Sat')", |s| s.nearest(Weekday::Saturday, 1)),
    ("PreviousWeekdayFromDate(d, 'Tuesday')", |s| s.nearest(Weekday::Tuesday, -1)),
    ("HoursFromTime(t) || ' ' || MinutesFromTime(t) || ' ' || Floor(SecondsFromTime(t))", |s| s.shown("%-H %-M %-S")),
    ("MicroSecondsFromTime(t)", |s| Some((s.moment.subsec_nanosecond() / 1000).to_string())),
    ("TimeOffsetBySeconds(t, n)", |s| {
        Some(format!("{:.6}", s.moment.time().wrapping_add(SignedDuration::from_secs(s.n))))
    }),
    ("TimestampOffsetBySeconds(ts, n / 8)", |s| s.after(Span::new().milliseconds(s.n * 125), TIMESTAMP)),
    ("TimestampOffsetByComponents(ts, 0, n, 0, 0, 0, 0)", |s| s.after(Span::new().months(s.n), TIMESTAMP)),
    ("TimestampFromDateTime(TimestampToDate(ts), TimestampToTime(ts))", |s| s.shown(TIMESTAMP)),
    ("TimestampOffsetByComponents(ts, 1, -3, 2, 5, 0, 0)", |s| {
        s.after(Span::new().months(9).days(2).hours(5), TIMESTAMP)
    }),
    ("TimetFromTimestamp(ts)", |s| s.since_1970(1_000_000)),
    ("DateToString(d, '%eeee %eee %E %dd %mmmm %mmm %mm %yyyy %yy %ddd %WW')", |s| {
        s.shown("%A %a %u %d %B %b %m %Y %y %j %V")
    }),
    ("DateToString(d, '%(mmmm,u,-10)|%(eee,w,+5)|%(d,v)%%')", |s| {
        Some(format!("{:<10}|{:>5}|{}%", s.shown("%^B")?, s.shown("%a")?.to_lowercase(), s.moment.day()))
    }),
    ("TimeToString(t, '%HH:%nn:%ss.3 %aa %hh %SSSSSS')", |s| s.shown("%I:%M:%S%.3f %p %H %6f")),
    ("StringToTimestamp(long, '%eeee %d %mmmm %yyyy, %H:%nn:%ss.6 %aa')", |s| s.shown(TIMESTAMP)),
    ("StringToDate(DateToString(d, '%yyyy/%ddd'), '%yyyy/%ddd')", |s| s.shown("%F")),
    ("StringToDate(DateToString(d))", |s| s.shown("%F")),
    ("DateToDecimal(d) * 1000000 + TimeToDecimal(t)", |s| s.shown("%-Y%m%d%H%M%S")),
    ("TimestampFromDateTime(DecimalToDate(DateToDecimal(d)), DecimalToTime(TimeToDecimal(t)))", |s| s.shown("%F %T")),
    ("DecimalToTimestamp(TimestampToDecimal(ts))", |s| s.shown("%F %T")),
    ("Oconv(DaysSinceFromDate(d, '1967-12-31'), 'D')", |s| s.shown("%d %^b %Y")),
    ("DateFromDaysSince(AsInteger(Iconv(DateToString(d, '%d.%m.%yyyy'), 'D/E')), '1967-12-31')", |s| s.shown("%F")),
];

#[test]
fn dates_and_times_agree_with_jiff() {
    let mut rng = Rng::with_seed(11);
    let samples: Vec<_> = (0..600).map(|_| Sample::random(&mut rng).unwrap()).collect();
    let columns = [
        ("d", "date"),
        ("t", "time[microseconds]"),
        ("ts", "timestamp[microseconds]"),
        ("long", "string"),
        ("n", "int64"),
    ];
    let input = schema(&columns).unwrap();
    let row = |sample: &Sample| {
        let formats = ["%F", "%T%.6f", TIMESTAMP, "%A %-d %B %Y, %-I:%M:%S%.f %P"];
        formats.iter().map(|format| sample.shown(format)).chain([Some(sample.n.to_string())]).collect()
    };
    let rows = table(&input, &samples.iter().map(row).collect::<Vec<_>>()).unwrap();
    for (text, model) in CASES {
        let outputs = vec![Output { columns: derivations(&[("x", text)]), ..Output::default() }];
        let spec = Spec { input: input.clone(), outputs, ..Spec::default() };
        // Rows for which the model has no answer must be the ones that are rejected.
        let expected: Vec<_> = samples.iter().filter_map(model).collect();
        assert!(expected.len() > samples.len() / 4, "{text}");
        for batch_rows in [3, 600] {
            let [found, _] = run(&spec, Rules::Tutti, &rows, batch_rows).unwrap();
            for (found, expected) in found.iter().zip(&expected) {
                assert_eq!(found[0].as_ref(), Some(expected), "{text}");
            }
            assert_eq!(found.len(), expected.len(), "{text}");
        }
    }
}

#[test]
fn a_zone_follows_its_changes_of_offset() {
    let paris = |time: &str| crate::eval(&format!("TimestampToZone('{time}', 'Europe/Paris', 'UTC')"), Rules::Tutti);
    assert_eq!(paris("2024-01-15 12:00:00").unwrap(), "2024-01-15 11:00:00");
    assert_eq!(paris("2024-07-15 12:00:00").unwrap(), "2024-07-15 10:00:00");
    assert_eq!(paris("2024-10-27 02:30:00").unwrap(), "2024-10-27 00:30:00");
    assert_eq!(paris("9999-12-31 23:59:59").unwrap(), "9999-12-31 22:59:59");
    assert!(paris("2024-03-31 02:30:00").unwrap_err().message.contains("skipped"));
}

//! Day numbers to and from proleptic Gregorian dates, for the years 1 to 9999.
//!
//! These sit in the innermost loops of reading and writing, which is why they are not calls into `jiff`.
//! Years start in March here, so that the leap day comes last.

pub const FIRST_DAY: i32 = -719_162;
pub const LAST_DAY: i32 = 2_932_896;
pub const MICROSECONDS_PER_SECOND: i64 = 1_000_000;
pub const MICROSECONDS_PER_DAY: i64 = 86_400 * MICROSECONDS_PER_SECOND;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

const DAYS_IN_400_YEARS: u32 = 146_097;
const DAYS_IN_4_YEARS: u32 = 1461;
/// From 0000-03-01 to 1970-01-01.
const EPOCH: i32 = 719_468;

#[inline]
pub fn is_leap_year(year: u32) -> bool {
    year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400))
}

/// Zero for a month that does not exist.
#[inline]
pub fn days_in_month(year: u32, month: u32) -> u32 {
    if month == 2 && is_leap_year(year) { 29 } else { days_in_common_month(month) }
}

#[inline]
fn days_in_common_month(month: u32) -> u32 {
    const DAYS: [u8; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    DAYS.get(month as usize).map_or(0, |&days| days.into())
}

/// Days since 1970-01-01, or `None` if there is no such date.
#[inline]
pub fn day_number(year: u32, month: u32, day: u32) -> Option<i32> {
    // The common-year test comes first so that Februaries cost no mispredicted branch.
    let day_exists = day.wrapping_sub(1) < days_in_common_month(month) || (month, day) == (2, 29) && is_leap_year(year);
    if !day_exists || !(1..=9999).contains(&year) {
        return None;
    }
    let before_march = u32::from(month < 3);
    let (year, month) = (year - before_march, month + 12 * before_march - 3);
    let century = year / 100;
    let days = year * DAYS_IN_4_YEARS / 4 - century + century / 4 + (153 * month + 2) / 5 + day - 1;
    Some(days as i32 - EPOCH)
}

/// The day on which a month starts, given twelve times its year plus 0 to 11. Unlike `day_number`, it has no branch.
#[inline(always)]
pub fn month_start(months: u32) -> i32 {
    // Counting from March puts the leap day last.
    let (year, month) = ((months - 2) / 12, (months - 2) % 12);
    (year * DAYS_IN_4_YEARS / 4 - year / 100 + year / 400 + (153 * month + 2) / 5) as i32 - EPOCH
}

/// Year, month and day. Day numbers outside the calendar count as its first or last day.
#[inline]
pub fn year_month_day(day_number: i32) -> (u32, u32, u32) {
    let quarter_days = 4 * (day_number.clamp(FIRST_DAY, LAST_DAY) + EPOCH) as u32 + 3;
    let (century, in_century) = (quarter_days / DAYS_IN_400_YEARS, (quarter_days % DAYS_IN_400_YEARS) | 3);
    let (year, day_of_year) = (100 * century + in_century / DAYS_IN_4_YEARS, in_century % DAYS_IN_4_YEARS / 4);
    let month = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * month + 2) / 5 + 1;
    let after_december = u32::from(month >= 10);
    (year + after_december, month + 3 - 12 * after_december, day)
}

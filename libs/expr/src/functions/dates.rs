//! Date and time functions.

use crate::adapter::{Date, Function, scalar};

pub const FUNCTIONS: &[Function] = &[Function::new("DaysSinceFromDate(date, since)", || {
    vec![scalar(|date: Date, since: Date| date.0.wrapping_sub(since.0))]
})
.aliases(&["DaysSinceFromDate2"])
.help("The days from `since` to `date`.")
.examples(&[("DaysSinceFromDate('2024-03-01', '2024-02-01')", "29")])];

//! Dates, times and timestamps.

pub mod calendar;
pub mod clock;
pub mod dates;
pub mod digits;
pub mod formats;
pub mod layout;
pub mod times;

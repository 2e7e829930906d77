//! The function library: one family in each module, and one line here for each family.

mod dates;
mod nested;
mod nulls;
mod operators;
mod rows;
mod strings;

pub(crate) use nested::{element, field};

use crate::adapter::Function;

pub struct Family {
    pub title: &'static str,
    pub functions: &'static [Function],
}

pub const FAMILIES: &[Family] = &[
    Family { title: "Strings", functions: strings::FUNCTIONS },
    Family { title: "Dates and times", functions: dates::FUNCTIONS },
    Family { title: "Operators and rounding", functions: operators::FUNCTIONS },
    Family { title: "Nulls and invalid values", functions: nulls::FUNCTIONS },
    Family { title: "Vectors", functions: nested::FUNCTIONS },
    Family { title: "Rows, partitions and the run", functions: rows::FUNCTIONS },
];

pub fn all() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().flat_map(|family| family.functions)
}

/// By name or alias, in any case.
pub fn find(name: &str) -> Option<&'static Function> {
    let is_named = |function: &&Function| {
        function.name().eq_ignore_ascii_case(name)
            || function.aliases.iter().any(|alias| alias.eq_ignore_ascii_case(name))
    };
    all().find(is_named)
}

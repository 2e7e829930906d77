//! The two sets of conversion and formatting rules, and the one table of how they differ.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Rules {
    /// Nothing is cut, rounded or defaulted unless the job says so.
    #[default]
    Tutti,
    /// DataStage's conversions and number formats.
    DataStage,
}

/// What a set of rules says.
#[derive(Debug)]
pub struct RuleTable {
    /// A value that does not fit is cut, wrapped or defaulted, and counted. Otherwise its row fails.
    pub bends_values: bool,
    /// With no reject output, a failed row is dropped and reported. Otherwise the run fails.
    pub drops_failed_rows: bool,
    /// Digits after the point are rounded away, and text is read as a number, wherever the context calls for it.
    pub converts_freely: bool,
    /// `2.5` is a float, not a decimal.
    pub float_literals: bool,
    /// `7/2` is 3.
    pub integer_division: bool,
    /// The precision and scale of every computed decimal. Without them, `+ - *` are exact.
    pub intermediate_decimal: Option<(u8, u8)>,
    /// `a Or b And c` is read from left to right. Otherwise it needs parentheses.
    pub mixes_and_or: bool,
    /// As text, a decimal is ` 02450.00`, a float has six digits, and a truth value is 1 or 0.
    pub classic_text: bool,
    /// What fills a fixed-length string.
    pub pad: char,
}

impl Rules {
    pub const fn table(self) -> &'static RuleTable {
        match self {
            Self::Tutti => &RuleTable {
                bends_values: false,
                drops_failed_rows: false,
                converts_freely: false,
                float_literals: false,
                integer_division: false,
                intermediate_decimal: None,
                mixes_and_or: false,
                classic_text: false,
                pad: ' ',
            },
            Self::DataStage => &RuleTable {
                bends_values: true,
                drops_failed_rows: true,
                converts_freely: true,
                float_literals: true,
                integer_division: true,
                intermediate_decimal: Some((38, 10)),
                mixes_and_or: true,
                classic_text: true,
                pad: '\0',
            },
        }
    }
}

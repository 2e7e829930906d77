//! The two sets of conversion and formatting rules.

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

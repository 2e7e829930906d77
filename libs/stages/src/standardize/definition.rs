//! A rule set as it is written, and where it is found.

use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;
use tutti_record::{Error, ErrorKind, Result, Text, inputs};

use super::casing::Case;
use crate::yaml::{self, MAX_JOB_BYTES};
use crate::{Either, Names};

const SHIPPED: [(&str, &str); 7] = [
    ("person_name", include_str!("rule_sets/person_name.yaml")),
    ("company_name", include_str!("rule_sets/company_name.yaml")),
    ("us_address", include_str!("rule_sets/us_address.yaml")),
    ("uk_address", include_str!("rule_sets/uk_address.yaml")),
    ("phone", include_str!("rule_sets/phone.yaml")),
    ("uk_phone", include_str!("rule_sets/uk_phone.yaml")),
    ("email", include_str!("rule_sets/email.yaml")),
];
const MAX_LAYERS: usize = 16;

/// Spellings, or standard forms with the other spellings of each.
pub type Words = Either<Vec<String>, IndexMap<String, Vec<String>>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Definition {
    #[serde(rename = "description")]
    _description: String,
    extends: Option<Text>,
    pub columns: Names,
    pub case: Option<Case>,
    pub small_words: Vec<String>,
    pub separators: Option<String>,
    pub between: Option<String>,
    pub classes: IndexMap<Text, Words>,
    pub tables: IndexMap<Text, Words>,
    pub patterns: IndexMap<Text, Text>,
    pub rewrite: IndexMap<Text, String>,
    pub extract: Vec<Either<Text, WrittenRule>>,
    pub rules: Vec<Either<Text, WrittenRule>>,
    pub derive: IndexMap<Text, Text>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenRule {
    pub r#match: Text,
    #[serde(default)]
    pub r#if: Names,
    #[serde(default)]
    pub unless: Names,
    #[serde(default)]
    pub set: IndexMap<Text, Text>,
    #[serde(default)]
    pub join: bool,
}

/// The text of a rule set that comes with Tutti.
pub fn shipped(name: &str) -> Result<&'static str> {
    let found = SHIPPED.iter().find(|(own, _)| *own == name).map(|(_, text)| *text);
    found.ok_or_else(|| Error::unknown("rule set", name, SHIPPED.map(|(name, _)| name)))
}

impl Definition {
    /// A name with a dot or slash is a file, relative to the one that names it.
    pub fn find(name: &Text) -> Result<Self> {
        let find = || {
            if !name.contains(['.', '/']) {
                return yaml::read(&yaml::parse(&format!("rule set {name}"), shipped(name)?)?, &[]);
            }
            let beside = name.place.as_ref().and_then(|place| Path::new(&*place.file).parent());
            let path = beside.unwrap_or(Path::new("")).join(name.as_str());
            let text = inputs::read_text(inputs::open(&path), &path, MAX_JOB_BYTES)?;
            yaml::read(&yaml::parse(&path.to_string_lossy(), &text)?, &[])
        };
        find().map_err(|error| error.with_kind(ErrorKind::Invalid).at(name.place.clone()))
    }

    /// Those of the base first.
    pub fn all_columns(layers: &[Self]) -> impl Iterator<Item = &Text> {
        layers.iter().rev().flat_map(|layer| &layer.columns.0)
    }

    /// Itself, and then each set that the one before extends.
    pub fn layers(self) -> Result<Vec<Self>> {
        let mut layers = vec![self];
        while let Some(base) = layers.last().and_then(|layer| layer.extends.clone()) {
            if layers.len() == MAX_LAYERS {
                return Err(base.error(format!("rule sets extend one another in a circle, or over {MAX_LAYERS} deep")));
            }
            layers.push(Self::find(&base)?);
        }
        Ok(layers)
    }
}

//! The keys that a job and a sequence share. They are read first, since the others may refer to the parameters.

use std::path::Path;

use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tutti_expr::Environment;
use tutti_record::{Error, Result, Rules, Text};
use tutti_stages::yaml::{self, Node};
use tutti_stages::{Formula, Names};

use crate::SourceFile;
use crate::functions::{self, Definitions};
use crate::parameters::{self, Arguments, Declarations, Resolved};

const KEYS: [&str; 6] = ["name", "description", "rules", "parameters", "functions", "include"];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Preamble {
    /// By default the name of the file.
    name: Option<Text>,
    /// For people.
    #[serde(rename = "description")]
    _description: Option<Formula>,
    /// Whose rules of conversion and formatting apply. In a sequence, `datastage` also gives expressions BASIC's ways.
    #[serde(default)]
    rules: Rules,
    /// Values that `-p NAME=VALUE` can set. Options refer to them as `${name}`.
    #[serde(default, rename = "parameters")]
    #[schemars(with = "Declarations")]
    _parameters: IgnoredAny,
    /// Its own functions, as `Name(a, b): expression`.
    #[serde(default)]
    functions: Definitions,
    /// Files that hold only `functions:`, relative to this one.
    #[serde(default)]
    include: Names,
}

/// Returns the file's name for itself, what its expressions see, and its other keys.
pub(crate) fn read<Rest: DeserializeOwned + JsonSchema>(
    source: &SourceFile,
    root: &Node,
    arguments: &Arguments,
) -> Result<(String, Resolved, Rest)> {
    let [shared, rest] = root.split(&KEYS)?;
    // A misspelt `parameters` should be reported as such, not as the unknown parameters that follow from it.
    let known = keys::<Rest>();
    if let Some((key, _)) = rest.entries()?.iter().find(|(key, _)| !known.contains(&key.text)) {
        return Err(Error::unknown("key", key, known).at(key.place.clone()));
    }
    let early: Preamble = yaml::read(&shared.split(&["functions", "include"])?[0], &[])?;
    let functions = functions::resolve(source, &early.functions, &early.include)?;
    // Rules that a parameter chooses cannot also govern the parameters.
    let rules = root.get("rules").and_then(|rules| yaml::read(rules, &[]).ok()).unwrap_or_default();
    let environment = Environment { rules, parameters: Vec::new(), functions };
    let mut resolved = parameters::resolve(root.get("parameters"), arguments, environment)?;
    let Preamble { name, rules, .. } = yaml::read(&shared, &resolved.environment.parameters)?;
    resolved.environment.rules = rules;
    let rest = yaml::read(&rest, &resolved.environment.parameters)?;
    let file_stem = || Path::new(&source.name).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    Ok((name.map_or_else(file_stem, |name| name.text), resolved, rest))
}

/// All that such a file may have.
pub(crate) fn keys<Rest: JsonSchema>() -> Vec<String> {
    let schema = Rest::json_schema(&mut SchemaGenerator::default()).to_value();
    let own = schema["properties"].as_object().into_iter().flat_map(|own| own.keys().cloned());
    KEYS.map(String::from).into_iter().chain(own).collect()
}

/// The JSON Schema of such a file.
pub(crate) fn schema<Rest: JsonSchema>(mut generator: SchemaGenerator) -> Value {
    let shared = Preamble::json_schema(&mut generator).to_value();
    let mut schema = generator.into_root_schema_for::<Rest>().to_value();
    let properties = [&shared, &schema].into_iter().flat_map(|own| own["properties"].as_object().cloned()).flatten();
    let properties: serde_json::Map<_, _> = properties.collect();
    schema["properties"] = properties.into();
    schema
}

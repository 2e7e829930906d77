//! The JSON Schema of a sequence file.

use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::Outline;
use super::activities::{ACTIVITY_TYPES, Common};
use crate::reference::{as_it_is_read, with_common_keys};

pub fn schema() -> Value {
    let mut generator = SchemaGenerator::default();
    let common = Common::json_schema(&mut generator).to_value();
    let activities: Vec<Value> = ACTIVITY_TYPES
        .iter()
        .map(|kind| with_common_keys((kind.schema)(&mut generator).to_value(), kind.name, &common))
        .collect();
    let mut schema = crate::preamble::schema::<Outline>(generator);
    schema["title"] = json!("Tutti sequence");
    schema["properties"]["activities"]["additionalProperties"] = json!({ "oneOf": activities });
    as_it_is_read(schema)
}

//! The JSON Schema of a job file and the reference page of the stages, both generated from the stages' options.

use std::fmt::Write;

use schemars::transform::transform_subschemas;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};
use tutti_stages::STAGE_TYPES;
use tutti_stages::file_format::format_sections;

use crate::job::{Common, Outline};

const PARAMETER: &str = r"\$\{";

pub fn job_schema() -> Value {
    let mut generator = SchemaGenerator::default();
    let common = Common::json_schema(&mut generator).to_value();
    let stages: Vec<Value> = STAGE_TYPES
        .iter()
        .map(|kind| with_common_keys((kind.schema)(&mut generator).to_value(), kind.name, &common))
        .collect();
    let mut schema = crate::preamble::schema::<Outline>(generator);
    schema["title"] = json!("Tutti job");
    schema["properties"]["stages"]["additionalProperties"] = json!({ "oneOf": stages });
    as_it_is_read(schema)
}

/// Allows what the YAML reader allows beyond the options' own types, so that an editor marks no valid file.
pub(crate) fn as_it_is_read(schema: Value) -> Value {
    let mut schema = Schema::try_from(schema).unwrap_or_default();
    widen(&mut schema);
    schema.to_value()
}

/// One item may stand for a list, any scalar for text, and a `${parameter}` for any scalar.
fn widen(schema: &mut Schema) {
    let own = schema.as_value();
    let types: Vec<&Value> = own["type"].as_array().map_or(vec![&own["type"]], |types| types.iter().collect());
    let is = |name: &str| types.iter().any(|own| *own == name);
    let is_choice = |form: &Value| form.get("enum").or(form.get("const")).is_some();
    let other = if own.get("enum").is_some() || is_choice(&own["oneOf"][0]) {
        json!({ "type": "string", "pattern": PARAMETER })
    } else if is("array") && own.get("items").is_some() {
        transform_subschemas(&mut widen, schema);
        schema.as_value()["items"].clone()
    } else if is("string") && !is("number") && !is_choice(own) {
        json!({ "type": ["number", "boolean"] })
    } else if !is("string") && ["boolean", "integer", "number"].into_iter().any(is) {
        json!({ "type": "string", "pattern": PARAMETER })
    } else {
        return transform_subschemas(&mut widen, schema);
    };
    let description = schema.remove("description");
    *schema = json_schema!({ "anyOf": [schema.as_value(), other] });
    schema.ensure_object().extend(description.map(|text| ("description".to_owned(), text)));
}

/// The schema of one type of stage or activity, given that of its own keys.
pub(crate) fn with_common_keys(mut schema: Value, name: &str, common: &Value) -> Value {
    for (key, property) in common["properties"].as_object().into_iter().flatten() {
        schema["properties"][key] = if key == "type" { json!({ "const": name }) } else { property.clone() };
    }
    schema["required"] = schema["required"].as_array().into_iter().flatten().cloned().chain([json!("type")]).collect();
    schema
}

/// Definitions that many keys share, with the title of the one section that describes each.
const SHARED: [(&str, &str); 2] =
    [("#/$defs/SQL%20script", "The long form of an SQL script"), ("#/$defs/database%20style", "A database style")];

pub fn stage_reference() -> String {
    let mut page = String::from(
        "# Stages\n\nGenerated from the stages' options by `tutti reference stages`. Keys in **bold** are required.\n",
    );
    let mut generator = SchemaGenerator::default();
    let input = generator.subschema_for::<tutti_stages::Link>().to_value();
    let common = Common::json_schema(&mut generator).to_value();
    let mut sections = vec![("Any stage".to_owned(), common), ("The long form of an input".to_owned(), input)];
    sections.extend(SHARED.map(|(path, title)| (title.to_owned(), json!({ "$ref": path }))));
    for kind in STAGE_TYPES {
        sections.push((kind.name.to_owned(), (kind.schema)(&mut generator).to_value()));
        let formats = format_sections(kind.name, &mut generator);
        sections.extend(formats.into_iter().map(|(title, schema)| (title, schema.to_value())));
    }
    let definitions = generator.take_definitions(true);
    for (title, schema) in sections {
        let schema = resolved(&schema, &definitions);
        let _ = writeln!(page, "\n## {title}\n");
        if let Some(description) = schema["description"].as_str() {
            let _ = writeln!(page, "{description}\n");
        }
        page.push_str("| Key | Meaning |\n|---|---|\n");
        describe_keys(schema, "", &definitions, &mut page);
    }
    page
}

fn resolved<'a>(schema: &'a Value, definitions: &'a Map<String, Value>) -> &'a Value {
    let name = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next());
    name.and_then(|name| definitions.get(&name.replace("%20", " "))).unwrap_or(schema)
}

/// The schema itself, its alternatives, and what its lists and mappings hold. An input's form is described once.
fn forms<'a>(schema: &'a Value, definitions: &'a Map<String, Value>) -> Vec<&'a Value> {
    if schema["$ref"] == "#/$defs/input"
        || SHARED.iter().any(|(path, _)| schema["$ref"] == *path)
        || !schema.is_object()
    {
        return Vec::new();
    }
    let schema = resolved(schema, definitions);
    let alternatives = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let inner = alternatives.chain([&schema["items"], &schema["additionalProperties"]]);
    [schema].into_iter().chain(inner.flat_map(|inner| forms(inner, definitions))).collect()
}

fn describe_keys(schema: &Value, prefix: &str, definitions: &Map<String, Value>, page: &mut String) {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let property = match property["x-of-format"].as_bool() {
            Some(true) => continue,
            Some(false) => &property["anyOf"][0],
            None => property,
        };
        let (name, forms) = (format!("{prefix}{key}"), forms(property, definitions));
        let fallback = match key.as_str() {
            "input" => "The stage or `stage.output` to read.",
            "style" => "[How it speaks to its database](#a-database-style).",
            "type" => "Its [type](jobs.md#types).",
            _ => "",
        };
        let mut meaning = property["description"].as_str().unwrap_or(fallback).replace('\n', " ").replace('|', "\\|");
        let choices =
            forms.iter().flat_map(|form| form["enum"].as_array().into_iter().flatten().chain([&form["const"]]));
        let choices: Vec<String> = choices.filter_map(Value::as_str).map(|choice| format!("`{choice}`")).collect();
        if !choices.iter().all(|choice| meaning.contains(choice)) {
            let _ = write!(meaning, " One of {}.", choices.join(", "));
        }
        if let default @ (Value::Bool(_) | Value::Number(_) | Value::String(_)) = &property["default"]
            && !meaning.contains("By default")
        {
            let _ = write!(meaning, " By default `{}`.", default.to_string().trim_matches('"'));
        }
        let bold = if schema["required"].as_array().is_some_and(|keys| keys.contains(&json!(key))) { "**" } else { "" };
        let _ = writeln!(page, "| {bold}`{name}`{bold} | {} |", meaning.trim());
        forms.iter().for_each(|form| describe_keys(form, &format!("{name}."), definitions, page));
    }
}

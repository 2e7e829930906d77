//! Cloud Pak's JSON: flows, subflows and parameter sets, in files of their own or in a project's zip. The stages are
//! the classic ones, so this only respells them.

mod columns;
pub(crate) mod connector;
mod options;
mod pipeline;
mod project;

use std::io::Read;
use std::path::Path;

use serde_json::Value;
use tutti_record::text::without_mark;
use tutti_record::{Error, Result};

use crate::design::{Parameter, ParameterKind};
use crate::read::archive::Archive;
use crate::{Entry, Export, Kind, ParameterSet, read};

/// As a tree, a document takes many times this.
const MAX_DOCUMENT_BYTES: u64 = 64 << 20;

pub fn recognises(path: &Path, start: &[u8]) -> bool {
    let text = read::glimpse(start);
    let has = |key: &str| text.contains(&format!("\"{key}\""));
    let is_flow = has("primary_pipeline") || has("external_paramsets") || (has("pipelines") && has("nodes"));
    let is_ours = is_flow || has("parameter_set") || (has("schemas") && has("odbc_type"));
    (text.starts_with('{') && is_ours) || (Archive::is_zip(start) && project::recognises(path))
}

pub fn open(path: &Path) -> Result<Export> {
    if Archive::is_zip(&read::first_bytes(path, 4)?) {
        return project::open(path);
    }
    read::refuse_utf16(path)?;
    let (file, mut export) = (path.to_owned(), Export::default());
    let load = move || parse(&file.display().to_string(), read::open(&file, 0)?);
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    index(&mut export, &load()?, &stem, load);
    Ok(export)
}

fn parse(source: &str, input: impl Read) -> Result<Value> {
    let mut bytes = Vec::new();
    input
        .take(MAX_DOCUMENT_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Error::invalid(format!("{source}: {error}")))?;
    if bytes.len() as u64 > MAX_DOCUMENT_BYTES {
        return Err(Error::invalid(format!("{source} is larger than the limit of {} MiB", MAX_DOCUMENT_BYTES >> 20)));
    }
    let parsed = serde_json::from_slice(without_mark(&bytes[..]));
    parsed.map_err(|error| Error::invalid(format!("{source}: {error}")).help(read::DAMAGED))
}

/// The service answers with the flow inside a description of it.
fn contents(document: &Value) -> &Value {
    document.get("attachments").filter(|inner| inner.is_object()).unwrap_or(document)
}

/// Adds what a document holds to the export. A subflow is found by its name or its id.
fn index(export: &mut Export, document: &Value, name: &str, load: impl Fn() -> Result<Value> + Clone + 'static) {
    if let Some(set) = document.get("parameter_set").or(document["entity"].get("parameter_set")) {
        return export.parameter_sets.push(parameter_set(set));
    }
    let (flow, name) = (contents(document), document["metadata"]["name"].as_str().unwrap_or(name));
    let main = pipeline::main(flow);
    let is_orchestration = flow["app_data"].get("pipeline_data").is_some()
        || main["runtime_ref"].as_str().is_some_and(|runtime| !["", "pxOsh"].contains(&runtime));
    let (kind, names) = match flow["doc_type"].as_str() {
        Some("subpipeline") => (Kind::Container, vec![name, text(&main["id"]), text(&main["name"])]),
        _ if is_orchestration => (Kind::Sequence, vec![name]),
        _ => (Kind::Parallel, vec![name]),
    };
    for known_as in names.into_iter().filter(|name| !name.is_empty()) {
        let (load, name) = (load.clone(), name.to_owned());
        let read = move || pipeline::design(load()?, &name, kind).map_err(|error| error.context(&name));
        export.push(Entry::new(known_as.to_owned(), kind, read));
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A number or a truth value as it is written. Anything that is no scalar is empty.
fn scalar(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => String::new(),
    }
}

fn is_true(value: &Value) -> bool {
    crate::properties::is_on(scalar(value).trim())
}

/// A set's name may have blanks, which a reference to a parameter cannot.
fn identifier(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric() && !"_$.".contains(c), "_")
}

fn parameter(declared: &Value) -> Parameter {
    let kind = match text(&declared["type"]) {
        "encrypted" => ParameterKind::Encrypted,
        "int64" | "int32" | "integer" => ParameterKind::Integer,
        "sfloat" | "dfloat" | "float" => ParameterKind::Float,
        "date" => ParameterKind::Date,
        "time" => ParameterKind::Time,
        _ => ParameterKind::String,
    };
    let description =
        [&declared["description"], &declared["prompt"]].map(text).into_iter().find(|text| !text.is_empty());
    let (name, description) = (identifier(text(&declared["name"])), description.unwrap_or_default().to_owned());
    Parameter { name, kind, default: scalar(&declared["value"]), description }
}

fn parameter_set(set: &Value) -> ParameterSet {
    let value = |value: &Value| (identifier(text(&value["name"])), scalar(&value["value"]));
    let file = |file: &Value| (scalar(&file["name"]), items(&file["values"]).iter().map(value).collect());
    ParameterSet {
        name: identifier(text(&set["name"])),
        parameters: items(&set["parameters"]).iter().map(parameter).collect(),
        value_files: items(&set["value_sets"]).iter().map(file).collect(),
    }
}

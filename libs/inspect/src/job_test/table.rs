//! A test's tables: files whose header names their columns, as `name` or as `name|type?(length)`.
//!
//! The engine itself reads each one, under its strict rules whatever the job's are, and writes it out in one plain form.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::Path;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};
use tutti_connectors::Hosts;
use tutti_record::{Column, ColumnType, Error, ErrorKind, Length, Result, Schema, Text, Type};
use tutti_score::{Arguments, Configuration, Job, JobStage, Plan, Settings, SourceFile};
use tutti_stages::yaml::{self, Node};

use super::compare::next_record;
use super::spec::Expected;

pub struct Table {
    path: Text,
    /// Left out, the reader finds it.
    delimiter: Option<&'static str>,
    /// Each as the header spells it, and as it means it.
    fields: Vec<(String, Column)>,
    pub is_typed: bool,
}

impl Table {
    pub fn open(path: &Text) -> Result<Self> {
        // The bars in a typed header would be taken for delimiters.
        for delimiter in [",", ";", "tab"].map(Some) {
            let typed = |field: &Column| Some((field.name.clone(), typed_column(&field.name)?));
            if let Some(fields) = header(path, delimiter).ok().and_then(|header| header.iter().map(typed).collect()) {
                return Ok(Self { path: path.clone(), delimiter, fields, is_typed: true });
            }
        }
        let header = header(path, None).map_err(|error| error.at(path.place.clone()).with_kind(ErrorKind::Invalid))?;
        let fields = header.iter().map(|column| (column.name.clone(), column.clone())).collect();
        Ok(Self { path: path.clone(), delimiter: None, fields, is_typed: false })
    }

    pub fn columns(&self) -> Schema {
        self.fields.iter().map(|(_, column)| column.clone()).collect()
    }

    /// By its name, or failing that whatever its case.
    fn field(&self, name: &str) -> Option<&str> {
        let exact = self.fields.iter().find(|(_, column)| column.name == name);
        let alike = || self.fields.iter().find(|(_, column)| column.name.eq_ignore_ascii_case(name));
        exact.or_else(alike).map(|(field, _)| field.as_str())
    }

    pub fn require(&self, columns: &Schema) -> Result<()> {
        let Some(name) = columns.names().find(|name| self.field(name).is_none()) else { return Ok(()) };
        let advice = tutti_record::suggest(name, self.columns().names()).unwrap_or_default();
        Err(self.path.error(format!("{} has no column `{name}`", self.path)).help(advice))
    }

    /// Those of a target's columns that are compared, or else how the table's differ from them.
    pub fn compared_columns(&self, actual: &Schema, expected: &Expected) -> Result<Schema, Vec<String>> {
        let is_ignored = |name: &str| expected.ignore.0.iter().any(|ignored| ignored.eq_ignore_ascii_case(name));
        let compared = actual.iter().filter(|column| !is_ignored(&column.name));
        let (compared, lacking): (Vec<_>, Vec<_>) = compared.cloned().partition(|own| self.field(&own.name).is_some());
        let is_given = |field: &str| actual.names().any(|name| self.field(name) == Some(field));
        let extra = self.fields.iter().filter(|(field, column)| !is_given(field) && !is_ignored(&column.name));
        let path = &self.path;
        let mut problems: Vec<String> =
            extra.map(|(_, column)| format!("the job gives no column `{}`, which {path} has", column.name)).collect();
        problems.extend(lacking.iter().map(|column| format!("{path} lacks the column `{}`", column.name)));
        problems.extend((compared.is_empty() && problems.is_empty()).then(|| "every column is ignored".into()));
        if problems.is_empty() { Ok(compared.into()) } else { Err(problems) }
    }

    /// The job that writes `columns` of the table in the plain form.
    pub fn conversion(&self, columns: &Schema, to: &Path) -> Result<Job> {
        let (mut types, mut names) = (Map::new(), Map::new());
        for column in columns.iter() {
            // Padding is for the job's own rules to add.
            let ty = match column.ty {
                Type::String(Length::Fixed(length)) => Type::String(Length::Max(length)),
                _ => column.ty.clone(),
            };
            let field = self.field(&column.name).unwrap_or(&column.name);
            types.insert(field.to_owned(), json!(Column { ty, ..column.clone() }.declared().to_string()));
            names.insert(column.name.clone(), json!(field));
        }
        let mut read = reader(&self.path, self.delimiter);
        read["columns"] = Value::Object(types);
        let named = json!({"type": "copy", "input": "read", "columns": names});
        job_of(json!({"read": read, "named": named, "write": writer("named", to)}))
    }
}

fn reader(path: &str, delimiter: Option<&str>) -> Value {
    let mut read = json!({"type": "read_file", "path": path});
    if let Some(delimiter) = delimiter {
        read["delimiter"] = json!(delimiter);
    }
    read
}

pub fn writer(input: &str, path: &Path) -> Value {
    json!({"type": "write_file", "input": input, "path": path.to_string_lossy()})
}

fn job_of(stages: Value) -> Result<Job> {
    let text = json!({ "stages": stages }).to_string().replace("${", "$${");
    Job::load(&SourceFile { name: "test".into(), text }, &Arguments::default()).map_err(first)
}

fn first(errors: Vec<Error>) -> Error {
    errors.into_iter().next().unwrap_or_else(|| Error::internal("a failure had no cause")).unplaced()
}

fn header(path: &str, delimiter: Option<&str>) -> Result<Schema> {
    let job = job_of(json!({"read": reader(path, delimiter), "all": {"type": "peek", "input": "read"}}))?;

    let plan = tutti_score::plan(&job, &Configuration::local(Some(1))?, &Hosts::local(), &Settings::only_to_look_at())
        .map_err(first)?;
    Ok(schema_into(&plan, "all"))
}

/// The `name: type` entries of a stage's option, without any properties of the fields.
pub fn declared(columns: Option<&Node>, stage: &JobStage) -> Result<Option<Schema>> {
    let read = |node| yaml::read::<IndexMap<Text, Text>>(node, &stage.environment.parameters).ok();
    let column = |(name, ty): (&Text, &Text)| {
        let ty = ty.split('{').next().unwrap_or_default().trim();
        Ok(ColumnType::declared(&ty.into())?.named(name))
    };
    columns.and_then(read).filter(|all| !all.is_empty()).map(|all| all.iter().map(column).collect()).transpose()
}

/// The columns that reach a stage's last step.
pub fn schema_into(plan: &Plan, stage: &str) -> Schema {
    let score = &plan.score;
    let last = score.steps.iter().rfind(|step| score.stages[step.stage].name == stage);
    last.and_then(|step| step.inputs.first()).map(|&link| score.links[link].schema.clone()).unwrap_or_default()
}

/// Types that hold what is expected even if the job could never give it, so that it shows as a difference.
pub fn widened(columns: &Schema) -> Schema {
    let widen = |column: &Column| match column.ty {
        Type::String(_) => Type::STRING,
        Type::Raw(_) => Type::RAW,
        Type::Decimal { scale, .. } => Type::Decimal { precision: 38, scale },
        _ if column.ty.is_integer() && column.ty != Type::UInt64 => Type::Int64,
        _ => column.ty.clone(),
    };
    // In a column that cannot be null, an empty field is the empty string.
    let is_text = |column: &Column| matches!(column.ty, Type::String(_) | Type::Raw(_));
    columns.iter().map(|own| Column::new(&own.name, widen(own)).nullable(own.nullable || !is_text(own))).collect()
}

fn typed_column(field: &str) -> Option<Column> {
    let (name, ty) = field.split_once('|')?;
    let spelled = ty.trim().to_lowercase().replace('?', "").replace('(', "[").replace(')', "]");
    let (base, size) = spelled.split_at(spelled.find('[').unwrap_or(spelled.len()));
    let is_one_field = size.is_empty() || (size.ends_with(']') && !size.contains('|'));
    let own = match base {
        "string" | "ustring" => Type::STRING,
        "raw" => Type::RAW,
        "time" | "timestamp" if !size.is_empty() => format!("{base}[microseconds]").parse().ok()?,
        "decimal" if size.is_empty() => Type::Decimal { precision: 38, scale: 10 },
        "decimal" => spelled.parse().ok()?,
        _ => base.parse().ok()?,
    };
    is_one_field.then(|| Column::new(name.trim(), own).nullable(ty.contains('?')))
}

/// Keeps what a job gave. A table gets a typed header.
pub fn record(actual: &Path, columns: Option<&Schema>, to: &Path) -> io::Result<()> {
    let (mut rows, mut file) = (BufReader::new(File::open(actual)?), File::create(to)?);
    if let Some(columns) = columns {
        next_record(&mut rows, true, &mut Vec::new())?;
        let field = |column: &Column| {
            format!("\"{}|{}{}\"", column.name.replace('"', "\"\""), column.ty, if column.nullable { "?" } else { "" })
        };
        writeln!(file, "{}", columns.iter().map(field).collect::<Vec<_>>().join(","))?;
    }
    io::copy(&mut rows, &mut file).map(drop)
}

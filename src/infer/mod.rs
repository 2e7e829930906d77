//! `tutti infer`: the columns of a file, ready to paste into a job.

mod scan;

use std::fmt::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use clap::Args;
use tutti_project::name_and_value;
use tutti_record::{Error, Type};
use tutti_stages::infer::{Evidence, Proposal};

use crate::{Failure, terminal};
use scan::Scan;

#[derive(Args)]
pub struct Infer {
    /// A file or pattern in any format that `read_file` reads, or - for standard input
    file: String,
    /// Give `read_file` an option, such as encoding=windows-1252 or sheet=Orders
    #[arg(short, long = "option", value_name = "KEY=VALUE", value_parser = name_and_value)]
    options: Vec<(String, String)>,
}

/// As YAML reads it back, with no parameter put in.
fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && !text.ends_with(' ')
        && text.chars().all(|c| c.is_alphanumeric() || " _-./".contains(c));
    if is_plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

fn entries(options: &[(String, String)]) -> impl Iterator<Item = String> {
    options.iter().map(|(key, value)| format!("{}: {}", scalar(key), scalar(&value.replace("${", "$${"))))
}

/// For a record that is not UTF-8.
pub fn needs_encoding(described: String) -> Error {
    Error::failed(described).help("name its encoding, as in `-o encoding=windows-1252`")
}

impl Infer {
    pub fn execute(self) -> Result<(), Failure> {
        let path = [("path".to_owned(), self.file.clone())];
        let scan = Scan::new(&entries(&path).chain(entries(&self.options)).collect::<Vec<_>>())?;
        let is_text = |column: &tutti_record::Column| scan.is_untyped() && column.ty == Type::STRING;
        let mut evidence: Vec<_> = scan.columns.iter().map(|column| is_text(column).then(Evidence::default)).collect();
        let (columns, is_delimited, mut bad) = (scan.columns.clone(), scan.is_delimited(), (0, String::new()));
        scan.run(|rows, are_rejects| {
            if !are_rejects {
                for (field, values) in rows.schema_ref().fields().iter().zip(rows.columns()) {
                    if let Some(evidence) = columns.position(field.name()).and_then(|at| evidence[at].as_mut()) {
                        evidence.add_all(values.as_string::<i32>());
                    }
                }
                return Ok(());
            }
            let reasons = rows.column(3).as_string::<i32>();
            let described = |row: usize| {
                let (file, line) = (rows.column(0).as_string::<i32>(), rows.column(1).as_primitive::<Int64Type>());
                format!("{}, line {}: {}", file.value(row), line.value(row), reasons.value(row))
            };
            if let Some(row) =
                reasons.iter().position(|reason| reason.is_some_and(|it| it.ends_with("not valid UTF-8")))
            {
                return Err(needs_encoding(described(row)));
            }
            bad = (bad.0 + rows.num_rows(), if bad.0 == 0 { described(0) } else { std::mem::take(&mut bad.1) });
            Ok(())
        })?;
        if let (count @ 1.., first) = &bad {
            terminal::warn(&format!("bad records, which these columns do not cover: {count}. The first is {first}"));
        }
        let Proposal { mut options, types, .. } = Proposal::new(&columns, &evidence, is_delimited, &self.options);
        options.splice(..0, self.options);
        let mut text: String = entries(&options).map(|entry| entry + "\n").collect();
        text.push_str("columns:\n");
        for (column, (ty, remark)) in columns.iter().zip(types) {
            let remark = remark.map(|remark| format!("  # {remark}")).unwrap_or_default();
            let ty = Some(ty.to_string()).filter(|_| !ty.ty.is_nested()).unwrap_or_else(|| scalar(&ty.to_string()));
            let _ = writeln!(text, "  {}: {ty}{remark}", scalar(&column.name));
        }
        terminal::print(text)
    }
}

//! The options that reading and writing delimited text share.

use indexmap::IndexMap;
use tutti_formats::delimited::{Dialect, LineEnd};
use tutti_record::{Result, Schema, Text};

use crate::typed_columns;

pub fn dialect(
    delimiter: &Option<Text>,
    quote: &Option<Text>,
    null_text: &Option<Text>,
    line_end: LineEnd,
) -> Result<Dialect> {
    let mut dialect = Dialect { line_end, ..Dialect::default() };
    if let Some(text) = delimiter {
        dialect.delimiter = character(text)?;
    }
    if let Some(text) = quote {
        dialect.quote = if text.as_str() == "none" { None } else { Some(character(text)?) };
    }
    if let Some(text) = quote.as_ref().or(delimiter.as_ref()).filter(|_| dialect.quote == Some(dialect.delimiter)) {
        return Err(text.error("the delimiter and the quote must differ"));
    }
    if let Some(text) = null_text {
        if text.bytes().any(|byte| [dialect.delimiter, b'\r', b'\n'].contains(&byte) || Some(byte) == dialect.quote) {
            return Err(text.error("the null text cannot hold the delimiter, the quote or a line break"));
        }
        dialect.null_text = text.text.clone();
    }
    Ok(dialect)
}

fn character(text: &Text) -> Result<u8> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if !byte.is_ascii_alphanumeric() && byte != b'\n' && byte != b'\r' => Ok(byte),
        _ => Err(text
            .error(format!("`{}` cannot separate or quote fields", text.escape_debug()))
            .help("use one ASCII character that is not a letter, a digit or a line end; `tab` stands for a tab")),
    }
}

/// The `name: type` entries of a record's fields.
pub fn flat_columns(columns: &IndexMap<Text, Text>, at: &Text) -> Result<Schema> {
    let schema = typed_columns(columns.iter(), at)?;
    check_flat(&schema, at).map(|()| schema)
}

/// Fails if a column has no form in delimited text.
pub fn check_flat(schema: &Schema, at: &Text) -> Result<()> {
    match schema.iter().find(|column| column.ty.is_nested()) {
        Some(column) => {
            Err(at.error(format!("delimited text cannot hold `{}`, which is a {}", column.name, column.ty)))
        }
        None => Ok(()),
    }
}

pub fn yes() -> bool {
    true
}

//! The options for reading delimited text, and the columns that they give.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tutti_expr::functions::DateFormat;
use tutti_formats::delimited::{DateOrder, Header, is_moment};
use tutti_record::{Column, Error, ErrorKind, Result, Rules, Schema, Text, Type};

use super::records::Delimited;
use super::splitter;
use crate::Either;
use crate::dialect::{flat_columns, yes};
use crate::file_format::{Decoding, ReadFormat, ReadPlan, ReadRequest, RecordFormat};
use crate::read_file::{FirstFile, with_enough_head};

/// Text with a delimiter between the fields of each line, such as CSV. See [Files](files.md).
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadDelimited {
    /// `name: type` entries. They are found by name in the header, or by position if there is none. Left out, the
    /// header's columns are read as strings.
    columns: Option<IndexMap<Text, Either<Text, Formatted>>>,
    /// Whether the first line names the columns.
    #[serde(default = "yes")]
    header: bool,
    /// Lines to pass over at the start of each file, before any header.
    #[serde(default)]
    skip_lines: u64,
    /// One or more characters, or `tab`. By default whichever of `,`, `;`, `|` and tab the first line has, and failing
    /// that a comma, or a tab in a `.tsv` file.
    delimiter: Option<Text>,
    /// One character, or `none`. By default a double quote.
    quote: Option<Text>,
    /// The unquoted text that means null in a nullable column. By default an empty field, and also `""` in a file
    /// that quotes every field.
    null_text: Option<Text>,
    /// Such as `windows-1252`, `utf-16le` or `shift_jis`. By default UTF-8. A byte order mark outranks it.
    encoding: Option<Text>,
    /// `.` or `,`. By default the one that the first rows show, and failing that a point.
    decimal_mark: Option<Text>,
    /// What `03/04/2026` means. By default it is a bad value.
    date_order: Option<DateOrder>,
    /// Whether to drop blanks around text that is not quoted. By default only if the first rows show that the file is
    /// padded.
    trim: Option<bool>,
    /// Whether to look for a title and for padding, and to read other spellings of numbers and dates than the plain
    /// ones. By default `true`, except under `rules: datastage`.
    lenient: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Formatted {
    /// The long form of an entry, for a date, time or timestamp.
    r#type: Text,
    /// How its values are written, such as `"%dd/%mm/%yyyy"`, in the [tags](functions.md#date-and-time-formats) of
    /// `StringToDate`.
    format: Option<Text>,
}

impl ReadFormat for ReadDelimited {
    fn plan(&self, request: &ReadRequest) -> Result<Option<ReadPlan>> {
        let splitter = splitter(request.path, &self.delimiter, &self.quote, &self.null_text)?;
        let columns = self.declared_columns(request.path)?;
        // A lone column may have any of those characters in its name.
        let one_odd_name = columns.len() == 1 && columns[0].name.contains([';', '|', '\t']);
        let lenient = self.lenient.unwrap_or(request.rules != Rules::DataStage);
        let mut format = Delimited {
            dialect: splitter.dialect,
            delimiter: splitter.delimiter,
            finds_delimiter: self.delimiter.is_none() && !one_odd_name && (self.header || lenient),
            finds_quoted_nulls: lenient && self.null_text.is_none(),
            header: self.header,
            skip_lines: self.skip_lines,
            encoding: self.encoding.as_ref().map(encoding_name).transpose()?,
            decimal_mark: self.decimal_mark.as_ref().map(decimal_mark).transpose()?,
            date_order: self.date_order,
            formats: self.formats(&columns)?,
            trim: self.trim,
            lenient,
            whole_header: columns.is_empty(),
            columns,
        };
        match request.first.as_ref().filter(|first| self.header && (format.whole_header || !first.is_pipe())) {
            None if format.whole_header => return Ok(None),
            None => {}
            Some(first) if format.whole_header => format.columns = self.columns_from(first, &format)?,
            Some(first) => {
                let found = header_of(first, &format)?.map(|header| header.positions(&format.columns, &format.dialect));
                found.transpose().map_err(|error| error.context(first.name()).with_kind(ErrorKind::Invalid))?;
            }
        }
        Ok(Some(ReadPlan::new(format.columns.clone(), Decoding::Records(Arc::new(format)))))
    }
}

impl ReadDelimited {
    /// Empty if the job has none.
    fn declared_columns(&self, path: &Text) -> Result<Schema> {
        let Some(columns) = self.columns.as_ref() else {
            let error = path.error("without a header, the columns must be declared").help("add `columns:`");
            return if self.header { Ok(Schema::default()) } else { Err(error) };
        };
        let short =
            |(name, Either::Short(ty) | Either::Long(Formatted { r#type: ty, .. })): (&Text, &Either<Text, _>)| {
                (name.clone(), ty.clone())
            };
        flat_columns(&columns.iter().map(short).collect(), path)
    }

    fn formats(&self, columns: &Schema) -> Result<BTreeMap<String, String>> {
        let mut formats = BTreeMap::new();
        for (entry, column) in self.columns.iter().flat_map(IndexMap::values).zip(columns.iter()) {
            if let Either::Long(Formatted { format: Some(format), .. }) = entry {
                check_format(format, &column.ty).map_err(|fault| format.error(fault))?;
                formats.insert(column.name.clone(), format.text.clone());
            }
        }
        Ok(formats)
    }

    fn columns_from(&self, file: &FirstFile, format: &Delimited) -> Result<Schema> {
        let name = file.name();
        let Some(header) = header_of(file, format)? else {
            let message = format!("{name} has no header, so its columns are unknown");
            return Err(Error::failed(message).help("declare `columns`"));
        };
        if let Some(advice) = header.delimiter_advice(&format.dialect).filter(|_| self.delimiter.is_none()) {
            let message = format!("{name}: the header does not show which delimiter the file has");
            return Err(
                Error::failed(message).help(format!("{advice}; if one column is right, set `delimiter: \",\"`"))
            );
        }
        header.check_names().map_err(|error| error.context(name))?;
        Ok(header.named().iter().map(|name| Column::new(name, Type::STRING)).collect())
    }
}

fn header_of(file: &FirstFile, format: &Delimited) -> Result<Option<Header>> {
    let encoding = format.encoding(&file.head(4)?);
    let opening = with_enough_head(file.name(), |bytes| {
        let head = file.text_head(bytes, encoding)?;
        format.opening(&head, head.len() < bytes).map_err(|error| error.context(file.name()))
    })?;
    Ok(opening.preamble.header)
}

fn check_format(text: &str, ty: &Type) -> Result<(), String> {
    if !is_moment(ty) {
        return Err(format!("only a date, time or timestamp has a `format`, and this column is {ty}"));
    }
    let format = DateFormat::parse(text, None)?;
    match ty {
        Type::Time { .. } if format.has_date_tags() => Err("a time's format has no date; the minute is %nn".into()),
        Type::Date | Type::Timestamp { .. } if !format.has_whole_date() => {
            Err("the format must give a whole date".into())
        }
        _ => format.check_readable(true),
    }
}

fn encoding_name(label: &Text) -> Result<String> {
    tutti_formats::encoding_named(label).map(|encoding| encoding.name().to_owned()).ok_or_else(|| {
        label.error(format!("unknown encoding `{label}`")).help(
            "use a name from the WHATWG Encoding Standard, such as `windows-1252`, `iso-8859-2`, `utf-16le` or `shift_jis`",
        )
    })
}

fn decimal_mark(text: &Text) -> Result<u8> {
    match text.as_str() {
        "." | "point" => Ok(b'.'),
        "," | "comma" => Ok(b','),
        _ => Err(text.error(format!("`{text}` is not a decimal mark")).help("write \".\" or \",\"")),
    }
}

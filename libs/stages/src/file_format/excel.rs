//! Excel workbooks.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_connectors::Content;
use tutti_formats::excel::{Book, Layout, Reader};
use tutti_record::{Error, ErrorKind, Result, Text};

use super::{Decoded, Decoding, PartFormat, Parts, ReadFormat, ReadPlan, ReadRequest, Wanted};
use crate::dialect::yes;
use crate::typed_columns;

/// One sheet of an Excel workbook. A reject's `line` is its row in the sheet. See [Formats](formats.md#excel).
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadExcel {
    /// Its name, or its number among those that are not hidden. By default the first of those, unless another has rows of
    /// the declared columns too, or any rows if none are declared.
    sheet: Option<Text>,
    /// `name: type` entries. They are found by name in the header, or from column A on if there is none; `column_C` is
    /// column C. Left out, the columns and their types come from the first rows.
    columns: Option<IndexMap<Text, Text>>,
    /// Whether a row names the columns.
    #[serde(default = "yes")]
    header: bool,
    /// Rows to pass over before the header, empty ones included. By default the header is looked for below any title.
    skip_rows: Option<u64>,
    /// The number of the last row to read, where totals or notes follow the data.
    last_row: Option<u64>,
    /// Reads `#N/A`, `#DIV/0!` and the like as null. By default their rows are bad records.
    #[serde(default)]
    errors_are_null: bool,
}

impl ReadFormat for ReadExcel {
    fn plan(&self, request: &ReadRequest) -> Result<Option<ReadPlan>> {
        let declared = self.columns.as_ref().map(|columns| typed_columns(columns.iter(), request.path)).transpose()?;
        if let Some(column) = declared.iter().flat_map(|columns| columns.iter()).find(|column| column.ty.is_nested()) {
            return Err(request.path.error(format!("a cell cannot hold `{}`, which is a {}", column.name, column.ty)));
        }
        let Self { header, skip_rows, last_row, errors_are_null, .. } = *self;
        let (sheet, strict) = (self.sheet.as_ref().map(|sheet| sheet.text.clone()), declared.is_none());
        let mut layout = Layout {
            sheet,
            header,
            skip_rows,
            last_row,
            errors_are_null,
            columns: declared.unwrap_or_default(),
            strict,
        };
        match request.first.filter(|first| strict || !first.is_pipe()) {
            None if strict => return Ok(None),
            None => {}
            Some(first) => {
                let in_file = |error: Error| error.context(first.name());
                let mut book = Book::open(first.ranges()?.into(), first.max_expansion()).map_err(in_file)?;
                if strict {
                    layout.columns = Reader::sample(&mut book, &layout).map_err(in_file)?;
                } else {
                    Reader::new(&mut book, &layout, &layout.columns).map_err(in_file)?;
                }
            }
        }
        let plan = ReadPlan::new(layout.columns.clone(), Decoding::Parts(Arc::new(Workbooks(layout))));
        Ok(Some(ReadPlan { unit: "row", ..plan }))
    }
}

#[derive(Serialize, Deserialize)]
struct Workbooks(Layout);

#[typetag::serde]
impl PartFormat for Workbooks {
    fn open(&self, file: &Content, wanted: &Wanted) -> Result<Box<dyn Parts>> {
        let mut book = Book::open(file.ranges()?, file.unpacking.max_expansion)?;
        // The job has been accepted by now, so a header that does not fit is this file's fault.
        let reader = Reader::new(&mut book, &self.0, &wanted.columns[0]).map_err(|error| match error.kind {
            ErrorKind::Invalid => error.with_kind(ErrorKind::Failed),
            _ => error,
        })?;
        Ok(Box::new(SheetRows { reader, most: (wanted.sizes.batch_rows, wanted.sizes.batch_bytes) }))
    }
}

struct SheetRows {
    reader: Reader<'static>,
    /// The rows and bytes of a batch.
    most: (usize, usize),
}

impl Parts for SheetRows {
    fn next(&mut self, _: usize, out: &mut Decoded) -> Result<bool> {
        Ok(out.take(self.reader.read(self.most.0, self.most.1)?))
    }
}

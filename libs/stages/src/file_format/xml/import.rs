//! XML documents that a column holds or names.

use std::io::{Cursor, Read};

use arrow_array::{Array, RecordBatch, UInt32Array};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_formats::layout::Unwritable;
use tutti_formats::xml::{Layout, Reader};
use tutti_record::batch::{self, Coalescer, Projection};
use tutti_record::gather::offsets_and_bytes;
use tutti_record::{ColumnSet, IoContext, Result, Schema, Text, Type};

use super::read::{declare, layout_of, text_of};
use crate::column_text::rejects_of;
use crate::file_format::paths::LocatedColumns;
use crate::file_format::records::{BadRows, Fate, IfBad};
use crate::reshaping::reshaped;
use crate::{Composer, Context, Input, MAIN, Need, Operator, Out, REJECTS, Resource, Sizes, Stage, Step, Stream, Use};
use crate::{Want, only, wanted_and};

/// Makes a row of each repeating element in the XML document that a column holds or names. It has the input's other
/// columns, and then the new ones. Paths are [as in a file](formats.md#xml).
///
/// A document gives all its rows or none. One that is null, is not well formed or has a bad value goes to the `rejects`
/// output, which has the input's columns and `reject_reason`; if nothing reads that, the run fails.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct XmlImport {
    input: Input,
    /// The string or raw column.
    from: Text,
    /// Whether that has the path of a file on the stage's own host, in place of the document.
    #[serde(default)]
    is_path: bool,
    /// Whether the output keeps that column.
    #[serde(default)]
    keep: bool,
    /// The repeating element: `order` at any depth, or `/orders/order`. By default each child of the root.
    record: Option<Text>,
    /// `name: type` entries, or `name: {type: T, path: customer/@id}`.
    columns: LocatedColumns,
    /// `prefix: URI` entries, for the prefixes in paths.
    #[serde(default)]
    namespaces: IndexMap<Text, Text>,
    /// If nothing reads `rejects`, whether a bad document makes the run `fail`, or is saved with the run and counted:
    /// `drop`. By default `fail`, but under DataStage's rules `drop`.
    if_bad: Option<IfBad>,
}

impl Stage for XmlImport {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn uses(&self) -> Vec<Use> {
        Vec::from_iter(self.is_path.then(|| Use::reads(Resource::File, &format!("(named in `{}`)", self.from))))
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let input = composer.arrange(only(inputs)?, Need::Rows)?;
        let from = input.schema.find(&self.from)?.clone();
        if !matches!(from.ty, Type::String(_) | Type::Raw(_)) {
            return Err(self.from.error(format!("`{}` is {}, and not a string or raw column", from.name, from.ty)));
        }
        let mut layout = Layout { may_lack_records: true, ..layout_of(self.record.as_ref(), &self.namespaces)? };
        let columns = declare(&mut layout, &self.columns, &self.namespaces, &self.from)?;
        let used = if self.keep { &[] } else { std::slice::from_ref(&from) };
        let outputs =
            vec![(MAIN, reshaped(&input, used, &columns, self.columns.keys())?), (REJECTS, rejects_of(&input))];
        let is_decoded = !self.is_path && matches!(from.ty, Type::String(_));
        let step = ReadDocuments {
            from: from.name,
            is_path: self.is_path,
            is_decoded,
            layout,
            columns,
            fate: Fate::new(self.if_bad, composer),
            input: input.schema.clone(),
        };
        composer.finish(step, vec![input], outputs);
        Ok(())
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct ReadDocuments {
    from: String,
    is_path: bool,
    /// A string is in UTF-8, whatever its declaration says.
    is_decoded: bool,
    layout: Layout,
    columns: Schema,
    fate: Fate,
    input: Schema,
}

#[typetag::serde]
impl Step for ReadDocuments {
    fn describe(&self) -> String {
        format!("read the XML of {}", self.from)
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, self.fate.saves(&self.input).iter().chain([&self.from]))
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (input, sizes) = (&context.inputs[0], context.sizes);
        let repeated: Schema =
            context.output(0).iter().filter(|own| self.columns.get(&own.name).is_none()).cloned().collect();
        let output = repeated.with(self.columns.to_vec());
        Ok(Box::new(DocumentReader {
            plan: self.clone(),
            from: input.index_of(&self.from)?,
            repeated: Projection::new(input, &repeated)?,
            made: Coalescer::new(&output, sizes.batch_rows, sizes.batch_bytes),
            output,
            bad: BadRows::new(&self.fate, 1, context)?,
            sizes,
            rest: None,
            long: None,
            singly: 0,
        }))
    }
}

/// At most this many documents are read together.
const TOGETHER: usize = 64;

struct DocumentReader {
    plan: ReadDocuments,
    from: usize,
    repeated: Projection,
    output: Schema,
    made: Coalescer,
    bad: BadRows,
    sizes: Sizes,
    /// The input rows that are not finished.
    rest: Option<RecordBatch>,
    /// The first one's document, if it is being read for the second time.
    long: Option<Reader<'static>>,
    /// How many of them are to be read one by one, because they could not be read together.
    singly: usize,
}

impl DocumentReader {
    fn open(&self, row: &RecordBatch) -> Result<Reader<'static>> {
        Ok(Reader::new(self.document(row, 0)?, &self.plan.layout, &self.plan.columns))
    }

    fn document(&self, rows: &RecordBatch, row: usize) -> Result<Box<dyn Read>> {
        let column = rows.column(self.from);
        if column.is_null(row) {
            return Err(tutti_record::Error::failed("it is null"));
        }
        let (offsets, bytes) = offsets_and_bytes(column);
        let bytes = bytes[offsets[row] as usize..offsets[row + 1] as usize].to_vec();
        let source: Box<dyn Read> = if self.plan.is_path {
            let name = String::from_utf8_lossy(&bytes);
            // A fixed-length column pads it.
            let path = name.trim_matches([' ', '\0', '\r']);
            Box::new(
                std::fs::File::open(path.strip_prefix("file://").unwrap_or(path)).cannot(|| format!("read {path}"))?,
            )
        } else {
            Box::new(Cursor::new(bytes))
        };
        let encoding = self.plan.is_decoded.then(|| "utf-8".to_owned());
        text_of(source, &encoding)
    }

    /// Reads some of the first documents at once, which is far quicker if they are short. Gives how many, if all were good.
    fn read_together(&mut self, rest: &RecordBatch, out: &mut Out) -> Result<Option<usize>> {
        if self.singly > 0 || self.plan.is_path {
            return Ok(None);
        }
        let some = rest.slice(0, TOGETHER.min(rest.num_rows()));
        let documents = (0..some.num_rows()).map(|row| self.document(&some, row));
        let enough = self.sizes.rows_of(batch::size(&some) / some.num_rows());
        let Some((rows, counts)) = Reader::read_together(documents, &self.plan.layout, &self.plan.columns, enough)
        else {
            self.singly = some.num_rows();
            return Ok(None);
        };
        out.filtered(counts.iter().filter(|&&count| count == 0).count());
        let owners = (0..).zip(&counts).flat_map(|(owner, &count)| std::iter::repeat_n(owner, count));
        self.give(&some, &UInt32Array::from_iter_values(owners), &rows, out)?;
        Ok(Some(counts.len()))
    }

    /// Reads on in the first document. Gives 1 if it is finished.
    fn read_alone(&mut self, rest: &RecordBatch, out: &mut Out) -> Result<usize> {
        let row = rest.slice(0, 1);
        if let Some(rows) = self.step(&row, out)? {
            self.give(&row, &UInt32Array::from_value(0, rows.num_rows()), &rows, out)?;
        }
        let done = usize::from(self.long.is_none());
        self.singly = self.singly.saturating_sub(done);
        Ok(done)
    }

    /// `owners` has, for each of the new `rows`, the row of `input` that it came from.
    fn give(&mut self, input: &RecordBatch, owners: &UInt32Array, rows: &RecordBatch, out: &mut Out) -> Result<()> {
        let repeated = batch::take(&self.repeated.apply(input)?, owners)?;
        let rows = batch::extended(&self.output, &repeated, rows.columns().to_vec())?;
        self.made.push(rows)?.into_iter().for_each(|full| out.rows(0, full));
        Ok(())
    }

    fn next(&self, reader: &mut Reader, row: &RecordBatch) -> Result<Option<RecordBatch>> {
        let most = self.sizes.rows_of(batch::size(&self.repeated.apply(row)?));
        let Some(rows) = reader.read(most, self.sizes.batch_bytes)? else { return Ok(None) };
        match rows.bad.first() {
            None => Ok(Some(rows.batch)),
            Some((line, _, bad)) => {
                let column = bad.column.as_ref().map_or(String::new(), |name| format!(", column `{name}`"));
                Err(tutti_record::Error::failed(format!("line {line}{column}: {}", bad.fault.reason)))
            }
        }
    }

    /// Reads a whole document to see that it is good. Returns its rows if they make one batch, and else starts it again.
    fn begin(&mut self, row: &RecordBatch) -> Result<Option<RecordBatch>> {
        let mut reader = self.open(row)?;
        let first = self.next(&mut reader, row)?;
        if first.is_none() || self.next(&mut reader, row)?.is_none() {
            return Ok(first);
        }
        while self.next(&mut reader, row)?.is_some() {}
        let mut reader = self.open(row)?;
        let first = self.next(&mut reader, row)?;
        self.long = Some(reader);
        Ok(first)
    }

    /// The next rows of the first unfinished document. It is finished unless `long` is left set.
    fn step(&mut self, row: &RecordBatch, out: &mut Out) -> Result<Option<RecordBatch>> {
        if let Some(mut reader) = self.long.take() {
            let rows = self.next(&mut reader, row)?;
            self.long = rows.as_ref().map(|_| reader);
            return Ok(rows);
        }
        match self.begin(row) {
            Ok(rows) => {
                out.filtered(usize::from(rows.is_none()));
                Ok(rows)
            }
            Err(error) => {
                let bad = Unwritable {
                    row: 0,
                    column: None,
                    reason: error.message.clone(),
                    advice: "mend the document".into(),
                };
                self.bad.take(row, &[bad], &format!("cannot read the XML of `{}`", self.plan.from), out).map(|()| None)
            }
        }
    }
}

impl Operator for DocumentReader {
    fn wants(&self) -> Want {
        if self.rest.is_some() { Want::Work } else { Want::Any }
    }

    fn push(&mut self, _: usize, rows: RecordBatch, _: &mut Out) -> Result<()> {
        self.rest = Some(rows);
        Ok(())
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        let Some(rest) = self.rest.take() else { return Ok(()) };
        let done = match self.read_together(&rest, out)? {
            Some(done) => done,
            None => self.read_alone(&rest, out)?,
        };
        self.rest = batch::split(rest, done).1;
        if self.rest.is_none() {
            self.made.flush()?.into_iter().for_each(|last| out.rows(0, last));
        }
        Ok(())
    }

    fn end_input(&mut self, _: usize, out: &mut Out) -> Result<()> {
        self.bad.finish(out)
    }
}

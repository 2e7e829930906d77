//! One partition's share of some files.
//!
//! Each file is cut into blocks of equal size, dealt to the partitions in turn. A block owns the records that start
//! in it. Only the block before it can tell where the first of those is, because a line end may be inside quotes.
//! So a partition surveys its block from the start that it is told, and tells the next partition where the survey
//! ended; it never guesses. Surveying is many times quicker than converting and runs one block ahead, so nobody waits.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, Int64Array, RecordBatch, StringArray};
use serde::{Deserialize, Serialize};
use tutti_connectors::Source;
use tutti_formats::delimited::{Decoder, Dialect, Field, Preamble, Reject, Surveyed, survey};
use tutti_record::{Column, Error, Length, Result, Schema, Type, batch};

use super::window::Window;
use super::{MAX_RECORD_BYTES, Read, reject_schema, too_long};
use crate::{Context, Operator, Origin, Out, Severity, Want, heard};

/// How far past its end a block is read at first, in the hope of finding the end of its last record.
const OVERHANG: u64 = 4096;

pub struct Reader {
    plan: Read,
    /// The columns to convert.
    converted: Schema,
    keeps_rejects: bool,
    partition: usize,
    partitions: usize,
    batch_rows: usize,
    block_bytes: u64,
    /// The file and the place in it of the next block to load, and that block's number in the stream.
    cursor: (usize, u64),
    block_number: u64,
    open: Option<Rc<OpenFile>>,
    /// For the file of that number.
    decoder: Option<(usize, Decoder)>,
    /// Where our coming blocks start, as the partition before us has told.
    starts: VecDeque<Start>,
    ahead: Option<Block>,
    current: Option<Block>,
    spare: Vec<Window>,
    last_given: Option<Given>,
}

/// A batch that was passed on, and where its text starts.
struct Given {
    batch: RecordBatch,
    block: u64,
    file: Rc<OpenFile>,
    offset: u64,
    counted: Start,
}

struct OpenFile {
    number: usize,
    file: File,
    preamble: Preamble,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Start {
    offset: u64,
    line: u64,
}

struct Block {
    number: u64,
    file: Rc<OpenFile>,
    window: Window,
    /// The bytes in which its records start.
    dealt: Range<u64>,
    records: Option<Records>,
}

/// What is left to convert of a surveyed block.
struct Records {
    bytes: Range<u64>,
    /// A place at or before `bytes.start`. Lines are counted only when a reject needs one.
    counted: Start,
    /// The file ends inside quotes, in a record that starts at `bytes.end`.
    unclosed: bool,
    is_last: bool,
}

impl Reader {
    pub fn new(plan: Read, context: &Context) -> Self {
        let padded = |column: &Column| match column.ty {
            Type::String(Length::Fixed(length)) | Type::Raw(Length::Fixed(length)) => length as usize,
            _ => 0,
        };
        let padded_bytes: usize = plan.columns.iter().map(padded).sum();
        let mut reader = Self {
            converted: if plan.validate_all { plan.columns.clone() } else { context.output(0) },
            plan,
            keeps_rejects: context.is_connected(1),
            partition: context.partition,
            partitions: context.partitions,
            batch_rows: (context.sizes.batch_bytes / padded_bytes.max(1)).clamp(1, context.sizes.batch_rows),
            block_bytes: context.sizes.block_bytes as u64,
            cursor: (0, 0),
            block_number: 0,
            open: None,
            decoder: None,
            starts: VecDeque::new(),
            ahead: None,
            current: None,
            spare: Vec::new(),
            last_given: None,
        };
        reader.skip_blocks(context.partition);
        reader
    }

    fn skip_blocks(&mut self, count: usize) {
        for _ in 0..count {
            let Some(source) = self.plan.sources.get(self.cursor.0) else { return };
            let next = self.cursor.1 + self.block_bytes;
            let in_this_file = source.stamp.is_none_or(|stamp| next < stamp.bytes);
            self.cursor = if in_this_file { (self.cursor.0, next) } else { (self.cursor.0 + 1, 0) };
            self.block_number += 1;
        }
    }

    fn source(&self, file: &OpenFile) -> &Source {
        &self.plan.sources[file.number]
    }

    fn can_load(&self) -> bool {
        // Alone, a partition has nobody to be ahead for.
        self.ahead.is_none()
            && self.cursor.0 < self.plan.sources.len()
            && (self.partitions > 1 || self.current.is_none())
    }

    fn load(&mut self) -> Result<Block> {
        let (number, offset) = self.cursor;
        let (source, mut window) = (&self.plan.sources[number], self.spare.pop().unwrap_or_default());
        let file = match self.open.take().filter(|open| open.number == number) {
            Some(open) => open,
            None => {
                let file = source.open()?;
                window.reset(0);
                let preamble = self.plan.layout.preamble(source, |bytes| {
                    window.fill(&file, source, bytes as u64)?;
                    Ok(window.from(0).to_vec())
                })?;

                Rc::new(OpenFile { number, file, preamble })
            }
        };
        match source.stamp {
            _ if offset == 0 => {}
            Some(_) => window.reset(offset),
            None => window.advance(offset),
        }
        let dealt = offset..offset + self.block_bytes;
        window.fill(&file.file, source, dealt.end + OVERHANG)?;
        let block = Block { number: self.block_number, file: file.clone(), window, dealt, records: None };
        self.open = Some(file);
        self.skip_blocks(self.partitions);
        Ok(block)
    }

    /// Finds the block's records, if its start is known, and passes on where they end.
    fn survey(&mut self, block: &mut Block, out: &mut Out) -> Result<()> {
        let Block { file, window, dealt, .. } = block;
        let first = Start { offset: file.preamble.bytes as u64, line: file.preamble.lines + 1 };
        let Some(start) = (dealt.start == 0).then_some(first).or_else(|| self.starts.pop_front()) else {
            return Ok(());
        };
        let (source, mut overhang, mut unclosed) = (self.source(file), OVERHANG, false);
        if dealt.start == 0 && self.plan.layout.header && file.preamble.header.is_none() {
            out.log(Severity::Warning, format!("{} is empty: it does not even have a header", source.name));
        }
        let surveyed = loop {
            window.terminate(file.preamble.dialect.line_end.last_byte());
            let text = window.from(start.offset);
            let wanted = (dealt.end.saturating_sub(start.offset) as usize).min(text.len());
            if wanted == 0 {
                break Surveyed::default();
            }
            if let Some(surveyed) = survey(text, wanted, &file.preamble.dialect) {
                break surveyed;
            }
            if window.at_end() {
                unclosed = true;
                break whole_records(text, &file.preamble.dialect);
            }
            if overhang >= MAX_RECORD_BYTES as u64 {
                return Err(too_long(source, start.line + whole_records(text, &file.preamble.dialect).lines));
            }
            overhang *= 4;
            window.fill(&file.file, source, dealt.end + overhang)?;
        };
        let bytes = start.offset..start.offset + surveyed.bytes as u64;
        let is_last = match source.stamp {
            Some(stamp) => dealt.end >= stamp.bytes,
            None => window.at_end() && dealt.end >= window.end(),
        };
        if !is_last {
            let next = Start { offset: if unclosed { u64::MAX } else { bytes.end }, line: start.line + surveyed.lines };
            out.tell((self.partition + 1) % self.partitions, &next)?;
        } else if source.stamp.is_none() {
            self.cursor = (file.number + 1, 0);
        }
        block.records = Some(Records { bytes, counted: start, unclosed, is_last });
        Ok(())
    }

    fn decoder(&mut self, file: &OpenFile) -> Result<&mut Decoder> {
        let decoder = match self.decoder.take().filter(|(number, _)| *number == file.number) {
            Some(decoder) => decoder,
            None => (file.number, self.new_decoder(file).map_err(|error| error.context(&self.source(file).name))?),
        };
        Ok(&mut self.decoder.insert(decoder).1)
    }

    fn new_decoder(&self, file: &OpenFile) -> Result<Decoder> {
        let columns = &self.plan.columns;
        let (positions, width) = match &file.preamble.header {
            Some(header) => {
                let positions = header.positions(columns, &file.preamble.dialect)?;
                if let Some(extra) =
                    (0..header.names.len()).find(|at| self.plan.whole_header && !positions.contains(at))
                {
                    let message =
                        format!("the header has a column `{}` that the first file lacks", header.names[extra]);
                    return Err(Error::failed(message).help("declare the `columns` to read"));
                }
                (positions, header.names.len())
            }
            None => ((0..columns.len()).collect(), columns.len()),
        };
        let fields = columns.iter().zip(positions).filter(|(column, _)| self.converted.get(&column.name).is_some());
        let fields = fields.map(|(column, position)| Field { position, column: column.clone() });
        Ok(Decoder::new(file.preamble.dialect.clone(), width, fields.collect()).for_columns(columns))
    }

    /// Converts one batch of a block, and says whether the block has more.
    fn convert(&mut self, block: &mut Block, out: &mut Out) -> Result<bool> {
        let Block { number, file, window, records: Some(records), .. } = block else { return Ok(true) };
        let (batch_rows, start) = (self.batch_rows, records.bytes.start);
        let (decoder, text) = (self.decoder(file)?, window.from(start));
        let rejects = if !records.bytes.is_empty() {
            let decoded = decoder.decode(&text[..(records.bytes.end - start) as usize], batch_rows)?;
            records.bytes.start += decoded.bytes as u64;
            out.tally.read += decoded.batch.num_rows() as u64;
            out.rows(0, decoded.batch.clone());
            self.last_given = Some(Given {
                batch: decoded.batch,
                block: *number,
                file: file.clone(),
                offset: start,
                counted: records.counted,
            });
            decoded.rejects
        } else if std::mem::take(&mut records.unclosed) {
            vec![unclosed_quote(text)]
        } else {
            Vec::new()
        };
        if !rejects.is_empty() {
            let line_of = |reject: &Reject| {
                let (counted, offset) = (&mut records.counted, start + reject.text.start as u64);
                let passed = &window.from(counted.offset)[..(offset - counted.offset) as usize];
                counted.line += memchr::memchr_iter(file.preamble.dialect.line_end.last_byte(), passed).count() as u64;
                counted.offset = offset;
                counted.line as i64
            };
            self.reject(self.source(file), &rejects, rejects.iter().map(line_of).collect(), text, out)?;
        }
        let more = !records.bytes.is_empty() || records.unclosed;
        if !more && records.is_last {
            self.source(file).check_unchanged()?;
        }
        Ok(more)
    }

    fn reject(&self, source: &Source, rejects: &[Reject], lines: Vec<i64>, text: &[u8], out: &mut Out) -> Result<()> {
        if !self.keeps_rejects {
            source.check_unchanged()?;
        }
        out.tally.read += rejects.len() as u64;
        out.rows(1, set_aside(&source.name, rejects, lines, text, self.keeps_rejects)?);
        Ok(())
    }
}

/// Some rejects as rows of the `rejects` output; or, unless that `is_read`, the first as an error.
pub fn set_aside(name: &str, rejects: &[Reject], lines: Vec<i64>, text: &[u8], is_read: bool) -> Result<RecordBatch> {
    if !is_read {
        let Reject { column, reason, advice, .. } = &rejects[0];
        let column = column.as_ref().map(|column| format!(", column `{column}`")).unwrap_or_default();
        return Err(Error::failed(format!("{name}, line {}{column}: {reason}", lines[0]))
            .help(format!("{advice}. To set bad records aside and go on, read this stage's `rejects` output")));
    }
    let columns: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from_iter_values(rejects.iter().map(|_| name))),
        Arc::new(Int64Array::from(lines)),
        Arc::new(rejects.iter().map(|reject| reject.column.as_ref()).collect::<StringArray>()),
        Arc::new(StringArray::from_iter_values(rejects.iter().map(|reject| &reject.reason))),
        Arc::new(BinaryArray::from_iter_values(rejects.iter().map(|reject| &text[reject.text.clone()]))),
    ];
    batch::new(&reject_schema(), columns, rejects.len())
}

/// The reject for `text`, a last record that does not end, with the line end that was added to it.
pub fn unclosed_quote(text: &[u8]) -> Reject {
    let reason = "a quote is never closed, so the record runs to the end of the file".into();
    let advice = "close the quote, or set `quote: none` if quotes are ordinary characters here".into();
    Reject { text: 0..text.len() - 1, column: None, reason, advice }
}

/// Everything in `text` before the record that does not end.
pub fn whole_records(text: &[u8], dialect: &Dialect) -> Surveyed {
    let mut whole = Surveyed::default();
    while let Some(record) = survey(&text[whole.bytes..], 1, dialect) {
        whole = Surveyed { bytes: whole.bytes + record.bytes, lines: whole.lines + record.lines };
    }
    whole
}

impl Operator for Reader {
    fn wants(&self) -> Want {
        match &self.ahead {
            _ if self.current.is_some() || self.can_load() => Want::Work,
            Some(block) if block.records.is_none() && self.starts.is_empty() => Want::Peers,
            Some(_) => Want::Work,
            None => Want::Any,
        }
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        if self.can_load() {
            self.ahead = Some(self.load()?);
        }
        if let Some(mut block) = self.ahead.take() {
            let was_surveyed = block.records.is_some();
            if !was_surveyed {
                self.survey(&mut block, out).map_err(|error| error.in_block(block.number))?;
            }
            let is_surveyed = block.records.is_some();
            *(if is_surveyed && self.current.is_none() { &mut self.current } else { &mut self.ahead }) = Some(block);
            // Returning now lets the next partition hear from us before we convert anything.
            if is_surveyed && !was_surveyed {
                return Ok(());
            }
        }
        if let Some(mut block) = self.current.take() {
            if self.convert(&mut block, out).map_err(|error| error.in_block(block.number))? {
                self.current = Some(block);
            } else {
                self.spare.push(block.window);
                out.end_block();
            }
        }
        Ok(())
    }

    fn hear(&mut self, _: usize, message: &[u8], _: &mut Out) -> Result<()> {
        self.starts.push_back(heard(message)?);
        Ok(())
    }

    /// Lines are not counted while all goes well, so this reads the start of the block again.
    fn locate(&self, batch: &RecordBatch, row: usize) -> Option<Origin> {
        let (given, (number, decoder)) = (self.last_given.as_ref()?, self.decoder.as_ref()?);
        let is_given =
            |column: &ArrayRef| given.batch.columns().iter().any(|own| own.to_data().ptr_eq(&column.to_data()));
        (*number == given.file.number && batch.columns().iter().any(is_given)).then_some(())?;
        let mut before = vec![0; (given.offset - given.counted.offset) as usize + decoder.start_of(row)?];
        given.file.file.read_exact_at(&mut before, given.counted.offset).ok()?;
        let lines = memchr::memchr_iter(given.file.preamble.dialect.line_end.last_byte(), &before).count() as u64;
        Some(Origin {
            place: format!("{}, line {}", self.source(&given.file).name, given.counted.line + lines),
            block: given.block,
        })
    }
}

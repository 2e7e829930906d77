//! Records that arrive piece by piece, as from a command.

use std::io::{self, Read};

use tutti_formats::cells::{MAX_RECORD_BYTES, too_long};
use tutti_record::{Error, Result};

use super::Source;
use crate::feed::take_ready;
use crate::file_format::{BadRecords, Decoded, Opened, RecordFormat, Wanted};
use crate::read_file::set_aside;
use crate::{Context, Out};

pub struct RecordFeed {
    source: Source,
    wanted: Wanted,
    /// `None` until any header has been passed.
    opened: Option<Opened>,
    bad: Box<dyn BadRecords>,
    text: Vec<u8>,
    /// `text[..used]` has been decoded.
    used: usize,
    /// How much must be left before it is worth looking for the end of a long record again.
    retry_at: usize,
    /// The record at `used`.
    line: u64,
    pub has_ended: bool,
}

impl RecordFeed {
    pub fn new(source: &Source, context: &Context) -> Self {
        let wanted = Wanted { columns: vec![source.layout.records[0].columns.clone()], sizes: context.sizes };
        let (opened, text, used, retry_at, has_ended) = Default::default();
        Self {
            source: source.clone(),
            wanted,
            opened,
            bad: source.set_aside(context, 1),
            text,
            used,
            retry_at,
            line: 1,
            has_ended,
        }
    }

    /// Call it once `decode` has nothing.
    pub fn fill_from(&mut self, source: &mut impl Read, bytes: usize) -> io::Result<()> {
        self.text.drain(..std::mem::take(&mut self.used));
        take_ready(source, bytes, &mut self.text).map(|has_ended| self.has_ended = has_ended)
    }

    /// Passes on some records, and says whether there were any. `name` is that of their source.
    pub fn decode(&mut self, name: &str, out: &mut Out) -> Result<bool> {
        let in_source = |error: Error| error.context(name);
        // A byte order mark may be only partly here.
        if self.opened.is_none() && (self.has_ended || self.text.len() > 3) {
            self.opened = self.source.open(&self.text, self.has_ended, &self.wanted).map_err(in_source)?;
            if let Some(Opened { preamble, .. }) = &self.opened {
                (self.used, self.line) = (preamble.bytes, preamble.lines + 1);
            }
        }
        let (text, mut decoded) = (&self.text[self.used..], Decoded { first_line: self.line, ..Decoded::default() });
        let Some(Opened { records, .. }) =
            self.opened.as_mut().filter(|_| !text.is_empty() && (self.has_ended || text.len() >= self.retry_at))
        else {
            return self.check_length(name).map(|()| false);
        };
        let whole = [text.len().min(self.wanted.sizes.batch_bytes).div_ceil(2), 1]
            .into_iter()
            .find_map(|least| records.survey(text, least).transpose());
        let (bytes, lines) = match whole.transpose().map_err(in_source)? {
            Some(whole) => {
                let bytes = records
                    .decode(&text[..whole.bytes], self.wanted.sizes.batch_rows, &mut decoded)
                    .map_err(in_source)?;
                (bytes, records.survey(&text[..bytes], bytes)?.map_or(0, |used| used.lines))
            }
            None if self.has_ended => {
                records.unfinished(text, &mut decoded).map(|()| (text.len(), 1)).map_err(in_source)?
            }
            None => {
                self.retry_at = text.len() + text.len() / 2;
                return self.check_length(name).map(|()| false);
            }
        };
        for (port, rows) in decoded.batches {
            out.tally.read += rows.num_rows() as u64;
            out.rows(port, rows);
        }
        if !decoded.rejects.is_empty() {
            out.tally.read += decoded.rejects.len() as u64;
            self.bad.take(set_aside(name, &decoded.rejects, decoded.lines, text, true)?, out)?;
        }
        (self.used, self.line, self.retry_at) = (self.used + bytes, self.line + lines, 0);
        Ok(true)
    }

    fn check_length(&self, name: &str) -> Result<()> {
        if self.text.len() - self.used <= MAX_RECORD_BYTES {
            return Ok(());
        }
        Err(Error::failed(format!("{name}, {} {}: {}", self.source.unit(), self.line, too_long("the record"))))
    }

    pub fn finish(&mut self, out: &mut Out) -> Result<()> {
        self.bad.finish(out)
    }
}

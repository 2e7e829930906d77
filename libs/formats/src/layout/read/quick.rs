//! Finds the fields of the two commonest kinds of record a column at a time. Each way gives up on any run of records
//! that a [`Walk`](super::walk::Walk) might read differently.

use super::Track;
use crate::delimited::{Dialect, Index, Level, LineEnd};
use crate::layout::field::{Delimiter, Measure};
use crate::layout::{Framing, Layout, Node, Record, Span};

/// Every field has an offset of its own.
pub struct Columns {
    places: Vec<Span>,
    size: usize,
}

impl Columns {
    pub fn of(record: &Record) -> Option<Self> {
        let (offsets, true) = record.offsets() else { return None };
        let place = |(offset, field): (Option<usize>, &crate::layout::Field)| {
            Some([offset? as u32, (offset? + field.width()?) as u32])
        };
        Some(Self {
            places: offsets.into_iter().zip(&record.fields).map(place).collect::<Option<_>>()?,
            size: record.extent()?.end,
        })
    }

    pub fn find(&self, records: &[Span], may_be_longer: bool, wanted: &[bool], tracks: &mut [Track]) -> bool {
        let fits = |&[start, end]: &Span| {
            (end - start) as usize == self.size || may_be_longer && (end - start) as usize > self.size
        };
        let all_fit = records.iter().all(fits);
        for ((track, [from, to]), _) in
            tracks.iter_mut().zip(&self.places).zip(wanted).filter(|(_, wanted)| all_fit && **wanted)
        {
            track.spans.extend(records.iter().map(|[start, _]| [start + from, start + to]));
        }
        all_fit
    }
}

/// Lines of fields with one delimiter of one byte, and at most one kind of quote.
pub struct Lines {
    dialect: Dialect,
    /// The carriage return before a line feed is no part of the record.
    drops_return: bool,
    needs_return: bool,
    index: Index,
}

impl Lines {
    pub fn of(layout: &Layout) -> Option<Self> {
        let ([record], Framing::Delimited(ending)) = (&layout.records[..], &layout.framing) else { return None };
        let (last, others) = record.fields.split_last()?;
        let (&[delimiter], quote) = (&last.after_quote[..], record.fields.iter().find_map(|field| field.quote)) else {
            return None;
        };
        let is_usable = |byte: u8| {
            byte.is_ascii()
                && !b"\r\n".contains(&byte)
                && !record.fields.iter().any(|field| field.charset.can_hide(byte))
        };
        let fits = record.nodes.iter().all(|node| matches!(node, Node::Field(_)))
            && record
                .fields
                .iter()
                .all(|field| field.measure == Measure::Delimited && field.quote.is_none_or(|own| Some(own) == quote))
            && others.iter().all(|field| matches!(&field.delimiter, Delimiter::Bytes(mark) if *mark == [delimiter]))
            && !others.is_empty()
            && last.delimiter == Delimiter::End
            && record.tests.is_empty()
            && is_usable(delimiter)
            && quote.is_none_or(|[opening, closing]| opening == closing && opening != delimiter && is_usable(opening))
            && matches!(&ending[..], b"\n" | b"\r\n");
        let dialect =
            Dialect { delimiter, quote: quote.map(|[both, _]| both), line_end: LineEnd::Lf, ..Dialect::default() };
        let needs_return = ending.len() == 2;
        fits.then(|| Self {
            dialect,
            drops_return: needs_return || layout.tidies_lines || layout.drops_return,
            needs_return,
            index: Index::default(),
        })
    }

    /// Finds up to `most` records at the start of `text`, and returns their bytes.
    pub fn split(&mut self, record: &Record, text: &[u8], most: usize, records: &mut Vec<Span>) -> Option<usize> {
        self.index.build(Level::best(), text, &self.dialect, most, text.len());
        let (index, width) = (&self.index, record.fields.len());
        let (starts, count) = (index.starts(), index.records.min(most));
        if count == 0
            || index.has_doubled_quotes
            || !index.misplaced.is_empty()
            || starts.len() - 1 != index.records * width
        {
            return None;
        }
        let ends = || (1..=count).map(|line| starts[line * width] as usize - 1);
        let has_return = |end: usize| text[end - 1] == b'\r';
        let has_one_return = |end: usize| has_return(end) && !text[..end - 1].ends_with(b"\r");
        if !ends().all(|end| text[end] == b'\n' && (!self.needs_return || has_one_return(end))) {
            return None;
        }
        let bytes = starts[count * width] as usize;
        if index.has_quotes {
            let is_quoted = |field: usize| {
                (0..count).any(|line| Some(text[starts[line * width + field] as usize]) == self.dialect.quote)
            };
            if memchr::memchr_iter(b'\n', &text[..bytes]).count() != count
                || (0..width).any(|field| record.fields[field].quote.is_none() && is_quoted(field))
            {
                return None;
            }
        }
        let span = |(line, end): (usize, usize)| {
            [starts[line * width], (end - usize::from(self.drops_return && has_return(end))) as u32]
        };
        records.extend(ends().enumerate().map(span));
        Some(bytes)
    }

    /// One field of the `records` that were just split.
    pub fn find(&self, record: &Record, field: usize, text: &[u8], records: &[Span], spans: &mut Vec<Span>) {
        let (width, quote) = (record.fields.len(), record.fields[field].quote.filter(|_| self.index.has_quotes));
        let bounds = self.index.starts()[field..].chunks(width).zip(records);
        let bare = bounds.map(|(starts, &[_, end])| [starts[0], if field + 1 == width { end } else { starts[1] - 1 }]);
        match quote {
            None => spans.extend(bare),
            Some([quote, _]) => spans.extend(bare.map(|[start, end]| {
                let quoted = u32::from(text[start as usize] == quote);
                let stray_return = u32::from(field + 1 == width && quoted == 1 && text[end as usize - 1] == b'\r');
                [start + quoted, end - quoted - stray_return]
            })),
        }
    }
}

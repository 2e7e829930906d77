//! Finds the fields of any record, one after another.

use super::{ABSENT, Track};
use crate::layout::field::{Delimiter, Field, Form, Measure};
use crate::layout::{Count, Framing, Layout, Node, Record, Span, overlaid, range};

/// Why a record does not have its layout, and at which field if at any.
pub struct Misfit {
    pub field: Option<usize>,
    pub reason: String,
    pub advice: &'static str,
    /// More bytes might have mended it.
    pub is_short: bool,
}

type Walked<T = ()> = Result<T, Box<Misfit>>;

#[cold]
fn misfit<T>(field: Option<usize>, reason: impl Into<String>, advice: &'static str) -> Walked<T> {
    Err(Box::new(Misfit { field, reason: reason.into(), advice, is_short: false }))
}

#[cold]
fn short<T>(field: Option<usize>, reason: &str, advice: &'static str) -> Walked<T> {
    Err(Box::new(Misfit { field, reason: reason.into(), advice, is_short: true }))
}

const ENDS: &str = "the record ends before this field does";
const CHECK: &str = "check the widths and delimiters, and how records end";

pub struct Walk<'a> {
    layout: &'a Layout,
    record: &'a Record,
    /// Ends with the record.
    text: &'a [u8],
    start: usize,
    at: usize,
    /// A field has ended with the record, not with its delimiter.
    pub is_exhausted: bool,
    in_characters: bool,
    /// Elements can be empty, so nothing else bounds the work that nested counts ask for.
    elements_left: usize,
    row: u32,
    /// Those of the fields, and then those of the lists.
    tracks: &'a mut [Track],
    furthest: usize,
}

impl<'a> Walk<'a> {
    pub fn new(
        layout: &'a Layout,
        record: &'a Record,
        text: &'a [u8],
        span: Span,
        row: u32,
        tracks: &'a mut [Track],
    ) -> Self {
        let (std::ops::Range { start, end }, is_exhausted) = (range(span), false);
        let in_characters = layout.counts_characters && !text[start..end].is_ascii();
        let (text, elements_left) = (&text[..end], 65_536 + 8 * (end - start));
        Self {
            layout,
            record,
            text,
            start,
            at: start,
            is_exhausted,
            in_characters,
            elements_left,
            row,
            tracks,
            furthest: start,
        }
    }

    /// Returns where the fields end.
    pub fn run(&mut self) -> Walked<usize> {
        let line = &self.text[self.start..];
        if self.in_characters
            && !self.layout.unit_is_stated
            && self.record.extent().is_some_and(|size| size.is_exact && size.end == line.len())
            && str::from_utf8(line).is_ok()
        {
            let advice = "set `width_in: bytes` or `width_in: characters` under `layout`";
            return misfit(None, "the line has the right length in bytes, but widths count characters", advice);
        }
        self.nodes(&self.record.nodes).map(|()| self.furthest.max(self.at))
    }

    #[inline(always)]
    fn push(&mut self, track: usize, span: Span) {
        self.tracks[track].spans.push(span);
        self.tracks[track].rows.push(self.row);
    }

    #[inline(always)]
    fn after(&self, from: usize, width: usize) -> Option<usize> {
        if !self.in_characters {
            return Some(from + width).filter(|end| *end <= self.text.len());
        }
        (from..=self.text.len()).filter(|&at| self.text.get(at).is_none_or(|&byte| byte as i8 >= -64)).nth(width)
    }

    /// A record may lack the fillers at its end.
    fn pass(&mut self, from: usize, width: usize) -> Walked {
        self.furthest = self.furthest.max(self.at);
        self.at = match self.after(from, width) {
            None if self.layout.framing == Framing::Implicit => return short(None, "the record is too short", CHECK),
            end => end.unwrap_or(self.text.len()),
        };
        Ok(())
    }

    fn nodes(&mut self, nodes: &[Node]) -> Walked {
        for node in nodes {
            match node {
                Node::Field(index) => {
                    let span = self.field(*index, &self.record.fields[*index])?;
                    self.push(*index, span);
                }
                Node::Whole(index) => self.push(*index, [self.start as u32, self.text.len() as u32]),
                Node::Skip(width) => self.pass(self.at, *width)?,
                Node::At(offset) => {
                    self.is_exhausted = false;
                    self.pass(self.start, *offset)?;
                }
                Node::Overlay(views) => overlaid(self, views, |own| &mut own.at, Self::nodes)?,
                Node::Vector { list, count, element } => {
                    let (wanted, mut found) = (self.count(*count)?, 0);
                    while wanted.map_or(self.at < self.text.len(), |wanted| found < wanted) {
                        let Some(left) = self.elements_left.checked_sub(1) else {
                            return misfit(None, "the record has far more elements than bytes", CHECK);
                        };
                        (self.elements_left, found) = (left, found + 1);
                        self.nodes(element)?;
                    }
                    self.push(self.record.fields.len() + list, [0, found as u32]);
                }
                Node::Unrolled { count, elements } => {
                    let (present, absent) = elements.split_at(self.count(*count)?.unwrap_or(0).min(elements.len()));
                    present.iter().try_for_each(|element| self.nodes(element))?;
                    absent.iter().flatten().for_each(|node| node.visit_fields(&mut |field| self.push(field, ABSENT)));
                }
                Node::Tagged { list, tag, cases } => {
                    let tag = self.count(*tag)?.unwrap_or(0);
                    let Some(case) = cases.get(tag) else {
                        return misfit(None, format!("no case has the tag {tag}"), "cases are numbered from 0");
                    };
                    self.push(self.record.fields.len() + list, [0, tag as u32]);
                    self.nodes(case)?;
                }
            }
        }
        Ok(())
    }

    fn linked(&self, field: usize) -> Option<i64> {
        self.record.fields[field].integer(self.text.get(range(self.tracks[field].latest(self.row)?))?)
    }

    fn count(&mut self, count: Count) -> Walked<Option<usize>> {
        Ok(Some(match count {
            Count::Rest => return Ok(None),
            Count::Fixed(count) => count,
            Count::Prefix(prefix) => {
                let Some(count) = prefix.read(&self.text[self.at..]) else {
                    return short(None, "the record is too short", CHECK);
                };
                self.at += prefix.bytes;
                count
            }
            Count::Field { field, least, most } => match self.linked(field) {
                Some(count) if (least as i64..=most as i64).contains(&count) => count as usize,
                Some(count) => {
                    return misfit(Some(field), format!("the count is {count}, not {least} to {most}"), CHECK);
                }
                None => return misfit(Some(field), "the count is not a number", CHECK),
            },
        }))
    }

    #[inline(always)]
    fn field(&mut self, index: usize, field: &Field) -> Walked<Span> {
        let (text, named) = (self.text, Some(index));
        if self.is_exhausted {
            return short(named, "the record has too few fields", CHECK);
        }
        if field.delimiter == Delimiter::Blanks && field.measure == Measure::Delimited {
            self.at = text.len() - text[self.at..].trim_ascii_start().len();
        }
        let (start, rest) = (self.at, &text[self.at..]);
        let span = |start: usize, end: usize| [start as u32, end as u32];
        let (value, end) = match (field.quote, field.measure) {
            (Some([opening, closing]), _) if rest.first() == Some(&opening) => {
                let Some(length) = quoted_length(&rest[1..], closing, field) else {
                    return short(
                        named,
                        "a quote is never closed",
                        "close it; a record's delimiter cannot stand inside quotes",
                    );
                };
                (span(start + 1, start + 1 + length), start + length + 2)
            }
            (_, Measure::Width(width)) => match (self.after(start, width), &field.delimiter) {
                (Some(end), Delimiter::Bytes(mark)) if text[end..].starts_with(mark) => (span(start, end), end),
                (_, Delimiter::Bytes(_)) if !field.is_binary() => return Ok(self.delimited(field)),
                (Some(end), _) => (span(start, end), end),
                (None, _) if self.may_be_short(field, rest) => (span(start, text.len()), text.len()),
                (None, _) if !field.views.is_empty() && self.layout.framing != Framing::Implicit => {
                    (ABSENT, text.len())
                }
                (None, _) if self.layout.tidies_lines && !field.is_binary() => {
                    return short(
                        named,
                        ENDS,
                        "check the widths; if numbers start at the left, give them `align=left`",
                    );
                }
                (None, _) => return short(named, ENDS, CHECK),
            },
            (_, Measure::Delimited) => return Ok(self.delimited(field)),
            (_, measure) => {
                let (length, start) = match measure {
                    Measure::Prefix(prefix) => (prefix.read(rest), start + prefix.bytes),
                    Measure::Reference(link) => match self.linked(link).and_then(|length| u32::try_from(length).ok()) {
                        None => return misfit(Some(link), "the length is not a number of bytes", CHECK),
                        length => (length.map(|length| length as usize), start),
                    },
                    _ => (None, start),
                };
                match (length, field.nulls.length) {
                    (Some(length), Some([null, bytes])) if length == null && start + bytes <= text.len() => {
                        (ABSENT, start + bytes)
                    }
                    (Some(length), _)
                        if field.is_binary()
                            && length != field.size_of_form
                            && !field.nulls.texts.iter().any(|null| null.len() == length) =>
                    {
                        return misfit(
                            named,
                            format!("the value has {length} bytes, not {}", field.size_of_form),
                            CHECK,
                        );
                    }
                    (Some(length), _) if start + length <= text.len() => (span(start, start + length), start + length),
                    _ => return short(named, ENDS, CHECK),
                }
            }
        };
        self.at = end;
        match &field.delimiter {
            Delimiter::Bytes(mark) if text[end..].starts_with(mark) => self.at += mark.len(),
            Delimiter::Bytes(_) if text[end..].trim_ascii().is_empty() => self.is_exhausted = true,
            Delimiter::Bytes(_) => return misfit(named, "the field is not followed by its delimiter", CHECK),
            Delimiter::Blanks => self.at += usize::from(text.get(end).is_some_and(u8::is_ascii_whitespace)),
            _ => {}
        }
        Ok(value)
    }

    /// Editors and COBOL programs drop the blanks at the end of a line. But a number that is cut short is another number.
    fn may_be_short(&self, field: &Field, rest: &[u8]) -> bool {
        if !self.layout.tidies_lines {
            return self.layout.bends && field.delimiter == Delimiter::End && !field.is_string() && !field.is_binary();
        }
        let is_on_left = matches!(field.form, Form::Edited(_)) || !field.is_binary() && !field.padding.on_left;
        field.is_string() || is_on_left || field.is_text() && rest.iter().all(|&byte| byte == field.padding.blank)
    }

    #[inline(always)]
    fn delimited(&mut self, field: &Field) -> Span {
        let (start, rest) = (self.at, &self.text[self.at..]);
        let found = match &field.delimiter {
            Delimiter::Bytes(mark) => field.charset.find(rest, mark).map(|length| (length, mark.len())),
            Delimiter::Blanks => rest.iter().position(u8::is_ascii_whitespace).map(|length| (length, 1)),
            _ => None,
        };
        let whole = if field.delimiter == Delimiter::BlanksAtEnd { rest.trim_ascii_end().len() } else { rest.len() };
        let (length, mark) = found.unwrap_or((whole, rest.len() - whole));
        // Under Tutti's rules, the last field does not swallow any that are too many.
        let extra = match &field.after_quote[..] {
            _ if self.layout.bends || field.delimiter != Delimiter::End => None,
            b" " => None,
            between => field.charset.find(rest, between),
        };
        (self.at, self.is_exhausted) = (start + extra.unwrap_or(length + mark), found.is_none());
        [start as u32, (start + extra.unwrap_or(length)) as u32]
    }
}

/// Nothing escapes a quote, so the closing one is the first that ends the field: the reading that loses no text.
#[inline(always)]
fn quoted_length(inside: &[u8], closing: u8, field: &Field) -> Option<usize> {
    let ends_field = |&at: &usize| {
        let after = &inside[at + 1..];
        after.starts_with(&field.after_quote)
            || after.starts_with(field.delimiter.written()) && field.delimiter != Delimiter::End
            || after.trim_ascii_start().is_empty()
    };
    let next = |from: usize| Some(from + field.charset.find(&inside[from..], &[closing])?);
    let first = next(0);
    std::iter::successors(first, |at| next(at + 1)).find(ends_field).or(first)
}

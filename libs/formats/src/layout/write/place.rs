//! Puts the fields of any record in their places, one after another.

use super::Unwritable;
use super::cells::Cells;
use super::dress::NULL;
use super::scatter::Scattered;
use super::texts::Texts;
use crate::layout::field::Measure;
use crate::layout::{Count, Layout, Node, Record, overlaid};

type Placed<T = ()> = Result<T, Box<Unwritable>>;

pub struct Placer<'a> {
    layout: &'a Layout,
    record: &'a Record,
    cells: &'a [Cells],
    texts: Vec<Option<Texts<'a>>>,
    scattered: &'a Scattered,
    /// How many values of each field, and then of each list, have been used.
    used: Vec<usize>,
    row: usize,
    bytes: Vec<u8>,
    at: usize,
    /// Which of `bytes` a field has given, if fields may overlap.
    given: Option<Vec<bool>>,
}

impl<'a> Placer<'a> {
    /// Only the fields that `have_cells` are written.
    pub fn new(layout: &'a Layout, cells: &'a [Cells], have_cells: &[bool], scattered: &'a Scattered) -> Self {
        let record = &layout.records[0];
        let may_overlap = !record.overlays.is_empty() || record.nodes.iter().any(|node| matches!(node, Node::At(_)));
        let texts = cells.iter().zip(have_cells).map(|(cells, has)| has.then(|| cells.texts())).collect();
        let (used, given) = (vec![0; record.fields.len() + record.lists], may_overlap.then(Vec::new));
        Self { layout, record, cells, texts, scattered, used, row: 0, bytes: Vec::new(), at: 0, given }
    }

    /// Rows must come in turn.
    pub fn record(&mut self, row: usize) -> Placed<&[u8]> {
        self.bytes.clear();
        self.given.iter_mut().for_each(Vec::clear);
        (self.row, self.at) = (row, 0);
        if let Err(fault) = self.nodes(&self.record.nodes) {
            let leaves = self.scattered.leaves.iter().map(|leaf| leaf.as_ref().map(|leaf| &leaf.owners));
            let owners = leaves.chain(self.scattered.lists.iter().map(|list| list.as_ref().map(|(_, owners)| owners)));
            for (used, owners) in self.used.iter_mut().zip(owners) {
                *used = owners
                    .and_then(Option::as_ref)
                    .map_or(row + 1, |rows| rows.partition_point(|&own| own as usize <= row));
            }
            return Err(fault);
        }
        self.bytes.resize(self.bytes.len().max(self.at), self.layout.fill);
        if let Some([own, last]) = self.record.ending.as_ref().filter(|[own, _]| self.bytes.ends_with(own)) {
            self.bytes.splice(self.bytes.len() - own.len().., last.iter().copied());
        }
        Ok(&self.bytes)
    }

    #[cold]
    fn fault<T>(&self, field: Option<usize>, reason: String, advice: &'static str) -> Placed<T> {
        let column = field.map(|field| self.record.fields[field].name.clone());
        Err(Box::new(Unwritable { row: self.row, column, reason, advice: advice.into() }))
    }

    /// Says whether it agrees with anything that stood there.
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) -> bool {
        let (start, end) = (self.at, self.at + bytes.len());
        self.at = end;
        let mut agrees = true;
        if let Some(given) = &mut self.given {
            given.resize(given.len().max(end), false);
            agrees = (start..end).all(|at| !given[at] || self.bytes[at] == bytes[at - start]);
            given[start..end].fill(true);
        }
        if start == self.bytes.len() {
            self.bytes.extend_from_slice(bytes);
        } else {
            self.bytes.resize(self.bytes.len().max(end), self.layout.fill);
            self.bytes[start..end].copy_from_slice(bytes);
        }
        agrees
    }

    /// The value of a field that has been placed.
    fn linked(&self, link: usize) -> Option<i64> {
        let (field, texts, index) = (&self.record.fields[link], self.texts[link]?, self.used[link].checked_sub(1)?);
        let quotes = usize::from(field.quote != self.cells[link].quotes(field));
        let value = texts.get(index.min(texts.len().checked_sub(1)?));
        field.integer(value.get(quotes..value.len().checked_sub(quotes)?)?)
    }

    /// Takes a field's next value, and says whether it is null. One that is generated may have too few, all alike.
    #[inline(always)]
    fn take(&mut self, field: usize) -> Option<(&'a [u8], bool)> {
        let texts = self.texts[field]?;
        let index = self.used[field].min(texts.len().checked_sub(1)?);
        self.used[field] += 1;
        Some((texts.get(index), self.cells[field].nulls.as_ref().is_some_and(|nulls| nulls.is_null(index))))
    }

    #[inline(always)]
    fn field(&mut self, index: usize) -> Placed {
        let (field, cells) = (&self.record.fields[index], &self.cells[index]);
        let Some((value, is_null)) = self.take(index).filter(|(_, is_null)| !is_null || field.views.is_empty()) else {
            self.at += field.size().unwrap_or(0);
            return Ok(());
        };
        if is_null && !cells.holds_null(field) {
            return self.fault(Some(index), format!("null {}", NULL.0), NULL.1);
        }
        if let Measure::Reference(link) = field.measure {
            let length = field.nulls.length.filter(|_| is_null).map_or(value.len(), |[length, _]| length);
            self.agree(Count::Field { field: link, least: 0, most: u32::MAX as usize }, Some(length))?;
        }
        let (quotes, delimiter) = (cells.quotes(field), field.delimiter.written());
        let agrees = quotes.is_none_or(|[opening, _]| self.put(&[opening]))
            && self.put(value)
            && quotes.is_none_or(|[_, closing]| self.put(&[closing]))
            && (delimiter.is_empty() || self.put(delimiter));
        if agrees {
            return Ok(());
        }
        let advice = "of columns that share bytes, give one and leave the others null or out";
        self.fault(Some(index), "the value differs from another column's that has the same bytes".into(), advice)
    }

    /// The count or tag, which is the `own` one of any column that has one. A prefix is written.
    fn agree(&mut self, count: Count, own: Option<usize>) -> Placed<usize> {
        let advice = "make the count and the elements agree";
        let (stated, field) = match count {
            Count::Fixed(count) => (count, None),
            Count::Rest => (own.unwrap_or(0), None),
            Count::Prefix(prefix) => {
                let mut bytes = Vec::new();
                if !(prefix.write(own.unwrap_or(0), &mut bytes) && self.put(&bytes)) {
                    return self.fault(
                        None,
                        "a vector has more elements than its prefix can count".into(),
                        "widen `vector_prefix`",
                    );
                }
                (own.unwrap_or(0), None)
            }
            Count::Field { field, least, most } => {
                match self.linked(field).and_then(|count| usize::try_from(count).ok()) {
                    Some(count) if (least..=most).contains(&count) => (count, Some(field)),
                    _ => return self.fault(Some(field), format!("the count is not from {least} to {most}"), advice),
                }
            }
        };
        match own.filter(|own| *own != stated) {
            Some(own) => {
                self.fault(field, format!("the layout has the count or tag {stated}, but the row has {own}"), advice)
            }
            None => Ok(stated),
        }
    }

    fn next_of_list(&mut self, list: usize) -> Option<usize> {
        let used = &mut self.used[self.record.fields.len() + list];
        *used += 1;
        self.scattered.lists[list].as_ref()?.0.get(*used - 1).copied()
    }

    fn nodes(&mut self, nodes: &[Node]) -> Placed {
        for node in nodes {
            match node {
                Node::Field(field) | Node::Whole(field) => self.field(*field)?,
                Node::Skip(width) => self.at += width,
                Node::At(offset) if self.layout.counts_characters && !self.bytes.is_ascii() => {
                    let starts = || (0..self.bytes.len()).filter(|&at| self.bytes[at] as i8 >= -64);
                    self.at = starts().nth(*offset).unwrap_or_else(|| self.bytes.len() + offset - starts().count());
                }
                Node::At(offset) => self.at = *offset,
                Node::Overlay(views) => overlaid(self, views, |own| &mut own.at, Self::nodes)?,
                Node::Vector { list, count, element } => {
                    let own = self.next_of_list(*list);
                    (0..self.agree(*count, own)?).try_for_each(|_| self.nodes(element))?;
                }
                Node::Unrolled { count, elements } => {
                    let (present, absent) = elements.split_at(self.agree(*count, None)?.min(elements.len()));
                    present.iter().try_for_each(|element| self.nodes(element))?;
                    let mut spare = None;
                    for node in absent.iter().flatten() {
                        node.visit_fields(&mut |field| {
                            spare = spare.or(self.take(field).filter(|(_, is_null)| !is_null).map(|_| field))
                        });
                    }
                    if spare.is_some() {
                        let reason = format!("the value has no place, since the count is {}", present.len());
                        return self.fault(spare, reason, "raise the count, or make the value null");
                    }
                }
                Node::Tagged { list, tag, cases } => {
                    let own = self.next_of_list(*list);
                    let tag = self.agree(*tag, own)?;
                    cases.get(tag).map_or(Ok(()), |case| self.nodes(case))?;
                }
            }
        }
        Ok(())
    }
}

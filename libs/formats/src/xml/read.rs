//! A document's records as rows.
//!
//! A record becomes a row as soon as it closes, unless a column asks an open ancestor for something that it has not
//! shown yet. Then that record, and those after it, wait for the ancestor to close. So a value that follows the
//! records is never taken to be missing.

use std::collections::VecDeque;
use std::io::Read;
use std::ops::Range;

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};
use tutti_record::{Error, Result, Schema, Type, suggest, suggest_near};

use super::fill::{FieldNames, Manner, fill};
use super::infer::{Sample, path_to};
use super::path::{Filter, Path, Step};
use super::select::{Route, select, select_named};
use super::tokens::{Token, Tokens};
use super::tree::{DOCUMENT, Tree};
use crate::cells::{BadRow, Builder, Fault, MAX_RECORD_BYTES, Rows, settle};

#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    pub record: Path,
    /// By the name of their column.
    pub paths: Vec<(String, Path)>,
    /// The columns came from the first records, so no other may have more.
    pub strict: bool,
    /// Whether a document may have content and no record.
    pub may_lack_records: bool,
}

struct Column {
    name: String,
    route: Route,
    /// `None` if nobody wants it.
    builder: Option<(Builder, FieldNames)>,
    found: Vec<usize>,
    /// The ancestor that `found` came from, and how many tokens had been read.
    found_at: (usize, u64),
    was_ever_found: bool,
}

pub struct Reader<'a> {
    tokens: Tokens<'a>,
    buffer: Vec<u8>,
    tokens_read: u64,
    tree: Tree,
    layout: Layout,
    record: Route,
    columns: Vec<Column>,
    schema: Schema,
    /// Outside records, elements of these names are kept, and with `true` all that they hold. `None` stands for any.
    kept_names: hashbrown::HashMap<Option<u32>, bool>,
    /// The open record, and the open element that is being kept whole.
    open_record: Option<usize>,
    open_kept: Option<usize>,
    /// The last element that is known to hold a record, or whose ancestors are.
    last_record: usize,
    /// Closed records with their places in the feed, and the ancestor that they wait for.
    closed: VecDeque<(usize, Range<u64>)>,
    awaited: Option<usize>,
    /// To drop once `closed` is empty.
    spent: Option<usize>,
    has_records: bool,
    has_content: bool,
}

impl<'a> Reader<'a> {
    pub fn new(source: Box<dyn Read + 'a>, layout: &Layout, wanted: &Schema) -> Self {
        let (mut tree, mut columns, mut kept_names) = (Tree::new(), Vec::new(), hashbrown::HashMap::new());
        for (name, path) in layout.paths.iter().filter(|(name, _)| layout.strict || wanted.get(name).is_some()) {
            let (route, column) = (Route::new(path, &mut tree), wanted.get(name));
            let is_whole = path.all_text || column.is_some_and(|column| column.ty.is_nested());
            for (nth, step) in
                route.steps.iter().enumerate().filter(|(_, step)| route.may_leave_record() && !step.is_attribute)
            {
                *kept_names.entry(step.name).or_default() |= is_whole && nth + 1 == route.steps.len();
                if let Some(Filter::Equals(tested, _)) = &step.filter {
                    kept_names.entry(tested.name).or_default();
                }
            }
            let builder = column.map(|column| (Builder::new(column.declared()), FieldNames::of(&column.ty, &mut tree)));
            columns.push(Column {
                name: name.clone(),
                route,
                builder,
                found: Vec::new(),
                found_at: (0, 0),
                was_ever_found: false,
            });
        }
        Self {
            tokens: Tokens::new(source),
            buffer: Vec::new(),
            tokens_read: 0,
            record: Route::new(&layout.record, &mut tree),
            tree,
            layout: layout.clone(),
            columns,
            schema: wanted.clone(),
            kept_names,
            open_record: None,
            open_kept: None,
            last_record: DOCUMENT,
            closed: VecDeque::new(),
            awaited: None,
            spent: None,
            has_records: false,
            has_content: false,
        }
    }

    /// The columns that the records in about the first `bytes` have.
    pub fn sample(&mut self, bytes: u64) -> Result<Schema> {
        let mut sample = Sample::default();
        while let Some((record, place)) = self.next_record()? {
            sample.add(&self.tree, record);
            self.tokens.feed().release();
            if place.end > bytes {
                break;
            }
        }
        Ok(sample.columns())
    }

    /// Up to that many rows, from about that many bytes. `None` at the end.
    pub fn read(&mut self, most_rows: usize, most_bytes: usize) -> Result<Option<Rows>> {
        let (mut places, mut malformed, mut bytes) = (Vec::new(), Vec::new(), 0);
        while places.len() < most_rows && bytes < most_bytes {
            match self.take_ready() {
                Some((record, place)) => {
                    malformed.extend(self.add_row(record, places.len()));
                    // An ancestor's value is copied to each of its rows.
                    let shared = self
                        .columns
                        .iter()
                        .filter(|column| column.route.may_leave_record())
                        .flat_map(|column| &column.found);
                    bytes += (place.end - place.start) as usize
                        + shared.map(|&node| self.tree.text(node).1.len() + 4).sum::<usize>();
                    places.push(place);
                }
                None if !places.is_empty() && self.tokens.feed().kept_bytes() >= most_bytes => break,
                None if self.advance()? => {}
                None => break,
            }
        }
        let (batch, bad) = self.take_rows(places.len(), malformed)?;
        let bad = self.tokens.feed().locate(bad, &places);
        if let Some(start) = self.closed.front().map(|(_, place)| place.start).or(self.tokens.record_start) {
            self.tokens.feed().keep_from(start);
        }
        Ok((!places.is_empty()).then_some(Rows { batch, bad }))
    }

    /// Reads whole documents until they have given `enough` rows. Returns those, and how many came from each.
    /// `None` if any is bad, or has more than that by itself.
    pub fn read_together(
        documents: impl Iterator<Item = Result<Box<dyn Read + 'a>>>,
        layout: &Layout,
        wanted: &Schema,
        enough: usize,
    ) -> Option<(RecordBatch, Vec<usize>)> {
        let (mut reader, mut counts, mut rows) = (Self::new(Box::new(std::io::empty()), layout, wanted), Vec::new(), 0);
        for document in documents {
            reader.start_again(document.ok()?);
            let mut count = 0;
            while let Some((record, _)) = reader.next_record().ok()? {
                if count == enough || reader.add_row(record, rows + count).is_some() {
                    return None;
                }
                count += 1;
            }
            counts.push(count);
            rows += count;
            if rows >= enough {
                break;
            }
        }
        let (batch, bad) = reader.take_rows(rows, Vec::new()).ok()?;
        bad.is_empty().then_some((batch, counts))
    }

    /// After the end of a document, when no record is open or waiting.
    fn start_again(&mut self, source: Box<dyn Read + 'a>) {
        self.tokens = Tokens::new(source);
        self.tree.clear();
        (self.last_record, self.has_records, self.has_content) = (DOCUMENT, false, false);
    }

    fn take_rows(&mut self, rows: usize, malformed: Vec<Fault>) -> Result<(RecordBatch, Vec<BadRow>)> {
        let columns =
            self.columns.iter_mut().filter_map(|column| column.builder.as_mut()).map(|(builder, _)| builder.finish());
        settle(&self.schema, columns.collect::<Result<_>>()?, rows, malformed)
    }

    fn next_record(&mut self) -> Result<Option<(usize, Range<u64>)>> {
        loop {
            match self.take_ready() {
                None if self.advance()? => {}
                record => return Ok(record),
            }
        }
    }

    #[inline]
    fn take_ready(&mut self) -> Option<(usize, Range<u64>)> {
        if self.awaited.is_none() { self.closed.pop_front() } else { None }
    }

    /// Reads a token, or all of those that are left of a record. False at the end.
    fn advance(&mut self) -> Result<bool> {
        self.spent.take().inspect(|&element| self.tree.discard(element));
        let mut buffer = std::mem::take(&mut self.buffer);
        loop {
            self.tokens_read += 1;
            if self.open_record.is_none() {
                self.check_held()?;
            }
            match self.tokens.next(&mut buffer)? {
                Token::Start(tag) => {
                    self.tree.open(&tag, &mut self.tokens)?;
                    if self.open_record.is_none() {
                        self.opened();
                    }
                }
                Token::Text(text) if self.open_record.is_some() => self.tree.add_text(&text),
                Token::Text(text) => {
                    let current = &self.tree.nodes[self.tree.current];
                    self.has_content |= !text.trim().is_empty();
                    if self.open_kept.is_some() || (!current.has_children && self.keeping(current.name).is_some()) {
                        self.tree.add_text(&text);
                    }
                }
                Token::End => {
                    let element = self.tree.close();
                    if self.open_record.is_none_or(|record| record == element) {
                        self.was_closed(element);
                    }
                }
                Token::Other => {}
                Token::Finish => return self.check_has_records().map(|()| false),
            }
            if self.open_record.is_none() {
                self.buffer = buffer;
                return Ok(true);
            }
        }
    }

    fn keeping(&self, name: u32) -> Option<bool> {
        self.kept_names.get(&Some(name)).max(self.kept_names.get(&None)).copied()
    }

    fn opened(&mut self) {
        let (element, start) = (self.tree.current, self.tokens.start);
        self.has_content |= self.tokens.depth > 1 && self.tree.nodes.len() > element + 1;
        if self.record.ends_at(&self.tree, element) {
            (self.open_record, self.open_kept, self.last_record, self.has_records) =
                (Some(element), None, element, true);
            self.tokens.record_start = Some(start);
            self.tokens.feed().keep_from(start);
        } else if self.keeping(self.tree.nodes[element].name) == Some(true) {
            self.open_kept.get_or_insert(element);
        }
    }

    fn was_closed(&mut self, element: usize) {
        self.open_kept.take_if(|kept| *kept == element);
        if let (Some(_), Some(start)) = (self.open_record.take(), self.tokens.record_start.take()) {
            self.closed.push_back((element, start..self.tokens.feed().position()));
        }
        let (name, holds_record) = (self.tree.nodes[element].name, self.last_record >= element);
        if holds_record {
            self.last_record = self.tree.current;
        }
        if self.awaited.is_none_or(|awaited| awaited == element) {
            self.awaited = (0..self.closed.len()).filter_map(|nth| self.lacks(self.closed[nth].0)).min();
        }
        let is_container = self.record.steps.iter().any(|step| step.name == Some(name) && step.filter.is_none());
        let is_kept = !holds_record && (self.open_kept.is_some() || (self.keeping(name).is_some() && !is_container));
        self.spent = (self.awaited.is_none() && !is_kept).then_some(element);
    }

    /// The outermost open ancestor that may yet show something that a record needs.
    fn lacks(&mut self, record: usize) -> Option<usize> {
        let outward = self.columns.iter_mut().filter(|column| column.route.may_leave_record());
        let lacking = outward.filter_map(|column| {
            let (anchor, steps) = column.route.anchor(&self.tree, record);
            let may_follow =
                anchor != DOCUMENT && self.tree.is_open(anchor) && steps.first().is_some_and(|step| !step.is_attribute);
            let takes_all =
                column.builder.as_ref().is_some_and(|(builder, _)| matches!(builder.of.ty, Type::Vector { .. }));
            (may_follow && (takes_all || column.find(&self.tree, record, self.tokens_read).is_empty()))
                .then_some(anchor)
        });
        lacking.min()
    }

    fn check_held(&mut self) -> Result<()> {
        let waited = self.closed.front().map_or(0, |(_, place)| self.tokens.start.saturating_sub(place.start));
        if self.tree.held_bytes().max(waited as usize) <= MAX_RECORD_BYTES {
            return Ok(());
        }
        let what = match self.awaited {
            Some(awaited) => {
                format!("the records that wait for a value from the rest of `{}`", self.tree.name_of(awaited).text)
            }
            None => "the values that paths take from outside the records".into(),
        };
        let error = self.tokens.error(format!("{what} exceed the limit of {} MiB", MAX_RECORD_BYTES >> 20));
        Err(error.help("check the paths that start with `..` or `/`; such a value is best written before the records"))
    }

    fn add_row(&mut self, record: usize, row: usize) -> Option<Fault> {
        let tree = &self.tree;
        let mut is_read = vec![false; if self.layout.strict { tree.end_of(record) - record } else { 0 }];
        for column in &mut self.columns {
            column.was_ever_found |= !column.find(tree, record, self.tokens_read).is_empty();
            column.found.iter().filter(|_| self.layout.strict).for_each(|&node| is_read[node - record] = true);
            if let Some((builder, names)) = &mut column.builder {
                let Path { is_name, all_text, .. } = column.route.path;
                fill(builder, names, tree, &column.found, Manner { is_name, all_text });
            }
        }
        let unread =
            (record..record + is_read.len()).find(|&node| tree.nodes[node].has_text && !is_read[node - record])?;
        let reason =
            format!("`{}` is not in the first records, which the columns came from", path_to(tree, record, unread));
        Some(Fault::new(row, reason, "declare the `columns` to read"))
    }

    fn names_in_document(&self) -> impl Iterator<Item = &str> {
        self.tree.names.iter().filter(|name| name.is_in_document).map(|name| &*name.text)
    }

    fn check_has_records(&self) -> Result<()> {
        if self.has_records || !self.has_content || self.layout.may_lack_records {
            return Ok(());
        }
        let wanted = self.layout.record.steps.last().and_then(|step| step.name.as_deref()).unwrap_or("*");
        let choices = match self.names_in_document().any(|name| name == wanted) {
            true => "check the rest of the path, and its namespaces".into(),
            false => suggest(wanted, self.names_in_document()).unwrap_or_default(),
        };
        let help =
            format!("{}. If that is as it should be, set `may_lack_records: true`", choices.trim_end_matches('.'));
        Err(Error::failed("no element is at the path of `record`").help(help.replace("?.", "?")))
    }

    /// At the end: the columns that were null throughout, and seem to have the wrong path.
    pub fn warnings(&self) -> Vec<String> {
        let warning = |column: &Column| {
            let Step { name, .. } = column.route.path.steps.last()?;
            let near = suggest_near(name.as_ref()?, self.names_in_document())?;
            let advice =
                if self.names_in_document().any(|own| Some(own) == name.as_deref()) { "check its path" } else { &near };
            Some(format!("no record has a value for `{}`; {advice}", column.name))
        };
        self.columns
            .iter()
            .filter(|column| self.has_records && !self.layout.strict && !column.was_ever_found)
            .filter_map(warning)
            .collect()
    }
}

impl Column {
    /// Records that waited together share what their ancestor has.
    #[inline]
    fn find(&mut self, tree: &Tree, record: usize, tokens_read: u64) -> &[usize] {
        let (anchor, steps) = self.route.anchor(tree, record);
        if std::mem::replace(&mut self.found_at, (anchor, tokens_read)) != self.found_at {
            self.found.clear();
            match steps {
                [Step { name: Some(name), .. }] if self.route.path.is_name => {
                    select_named(tree, anchor, *name, &mut self.found)
                }
                _ => select(tree, anchor, steps, &mut self.found),
            }
        }
        &self.found
    }
}

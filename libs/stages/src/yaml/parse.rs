//! From YAML events to the tree, within limits of size and depth.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError, Span, StrInput};
use tutti_record::{Error, Place, Result, Text};

use super::diagnose::{RETYPE_BLANKS, syntax_error, with_quoted_line};
use super::{Node, Value};

pub const MAX_JOB_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 64;
/// Aliases count as what they stand for, so that a small file cannot unfold into a huge one.
const MAX_UNFOLDED_BYTES: usize = 4 * MAX_JOB_BYTES;
const BYTES_PER_NODE: usize = 32;

/// Parses the one document in `source`, which has no byte order mark.
pub fn parse(file: &str, source: &str) -> Result<Node> {
    let mut builder = Builder {
        events: Parser::new_from_str(source),
        file: file.into(),
        source,
        cursor: (0, 0),
        anchors: HashMap::new(),
        unfolded: 0,
    };
    let mut root = None;
    loop {
        match builder.next()? {
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (Event::StreamEnd, _) => {
                let help = "it needs `key: value` lines, such as a job's `stages:`; `tutti new DIR` makes an example";
                return root.ok_or_else(|| Error::invalid(format!("{file} is empty")).help(help));
            }
            (event, span) => match builder.node(event, span, 0)? {
                node if matches!(*node.value, Value::Empty) => {}
                node if root.is_some() => return Err(node.error("a second YAML document starts here")),
                node => root = Some(node),
            },
        }
    }
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    file: Arc<str>,
    source: &'a str,
    /// A character index and its byte offset. The parser counts characters.
    cursor: (usize, usize),
    anchors: HashMap<usize, (Node, usize)>,
    unfolded: usize,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span)> {
        match self.events.next_event() {
            Some(Ok(event)) => Ok(event),
            Some(Err(error)) => Err(self.syntax_error(&error)),
            None => Err(Error::invalid(format!("{} ends too soon", self.file))),
        }
    }

    fn offset(&mut self, marker: Marker) -> usize {
        let ((index, offset), wanted) = (self.cursor, marker.index());
        let offset = if wanted >= index {
            offset + self.source[offset..].chars().take(wanted - index).map(char::len_utf8).sum::<usize>()
        } else {
            offset - self.source[..offset].chars().rev().take(index - wanted).map(char::len_utf8).sum::<usize>()
        };
        self.cursor = (wanted, offset);
        offset
    }

    fn place(&mut self, span: Span) -> Place {
        let (start, end) = (self.offset(span.start), self.offset(span.end));
        Place {
            file: self.file.clone(),
            line: span.start.line(),
            column: span.start.col() + 1,
            bytes: start..end.max(start),
        }
    }

    fn node(&mut self, event: Event, span: Span, depth: usize) -> Result<Node> {
        let (mut place, unfolded_before) = (self.place(span), self.unfolded);
        self.unfolded += BYTES_PER_NODE;
        if depth > MAX_DEPTH {
            return Err(Error::invalid(format!("a job may nest at most {MAX_DEPTH} levels deep")).at(place));
        }
        if self.unfolded > MAX_UNFOLDED_BYTES {
            return Err(Error::invalid("the job is too large once its aliases are written out").at(place));
        }
        let (value, anchor) = match event {
            Event::Alias(anchor) => {
                let known = self.anchors.get(&anchor);
                let (node, size) = known.ok_or_else(|| Error::invalid("an alias cannot contain itself").at(place))?;
                self.unfolded += size;
                return Ok(node.clone());
            }
            Event::Scalar(.., Some(_)) | Event::SequenceStart(_, Some(_)) | Event::MappingStart(_, Some(_)) => {
                let error = Error::invalid("YAML reads `!` here as a tag, and jobs have no tags").at(place);
                return Err(with_quoted_line(self.source, error));
            }
            Event::Scalar(text, style, anchor, None) => {
                self.unfolded += text.len();
                let spelling = &self.source[place.bytes.clone()];
                if style != ScalarStyle::Plain
                    && let Some(at) = spelling.find(text.trim_end_matches('\n')).filter(|&at| at <= 1)
                {
                    let end = (place.bytes.start + at + text.len()).min(place.bytes.end);
                    (place.column, place.bytes) = (place.column + at, place.bytes.start + at..end);
                }
                let unwritten = style == ScalarStyle::Plain && (text.is_empty() || text == "~");
                (if unwritten { Value::Empty } else { Value::Scalar(text.into_owned()) }, anchor)
            }
            Event::SequenceStart(anchor, None) => (self.list(depth + 1)?, anchor),
            Event::MappingStart(anchor, None) => (self.map(depth + 1)?, anchor),
            other => return Err(Error::internal(format!("unexpected YAML event {other:?}")).at(place)),
        };
        let node = Node { value: Rc::new(value), place };
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), self.unfolded - unfolded_before));
        }
        Ok(node)
    }

    fn list(&mut self, depth: usize) -> Result<Value> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Value::List(items)),
                (event, span) => items.push(self.node(event, span, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Value> {
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        // The entries of `<<: *other`, each with the position where they go.
        let mut merged = None;
        loop {
            let key = match self.next()? {
                (Event::MappingEnd, _) => break,
                (event, span) => self.node(event, span, depth)?,
            };
            let Value::Scalar(name) = &*key.value else {
                return Err(with_quoted_line(
                    self.source,
                    key.error(format!("a key must be a name, not {}", key.describe())),
                ));
            };
            let name = Text { text: name.clone(), place: Some(key.place.clone()) };
            if name.starts_with('\u{A0}') && self.source[..key.place.bytes.start].trim_end_matches(' ').ends_with('\n')
            {
                return Err(name.error("this line is indented with no-break spaces").help(RETYPE_BLANKS));
            }
            if !seen.insert(name.text.clone()) {
                return Err(name
                    .error(format!("`{name}` is given twice"))
                    .help("rename or remove one of them, or check the indentation of the keys above"));
            }
            let (event, span) = self.next()?;
            let mut value = self.node(event, span, depth)?;
            if !matches!(*value.value, Value::Scalar(_)) {
                value.place = key.place;
            }
            if name.as_str() == "<<" {
                merged = Some((entries.len(), value));
            } else {
                entries.push((name, value));
            }
        }
        if let Some((at, other)) = merged {
            entries.splice(at..at, other.entries()?.iter().filter(|(key, _)| !seen.contains(&key.text)).cloned());
        }
        Ok(Value::Map(entries))
    }

    fn syntax_error(&mut self, error: &ScanError) -> Error {
        let place = self.place(Span::empty(*error.marker()));
        syntax_error(self.source, place, error.info())
    }
}

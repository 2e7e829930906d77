//! Records whose fields are found by their widths, lengths and delimiters: fixed-width text, mainframe files and
//! DataStage's formats.
//!
//! Properties, a schema file and a copybook all become one [`Layout`]. Its [`Framing`] cuts a file into records. A
//! record's [`Node`]s say where its fields stand, each [`Field`] how its bytes spell a value, and its [`Shape`]s how
//! the fields make columns. Reading finds the bytes of every field first, and then converts a column at a time;
//! writing does the same backwards.

mod c_format;
mod charset;
mod code_pages;
mod copybook;
mod describe;
mod field;
mod framing;
mod notes;
mod numbers;
mod picture;
mod properties;
mod read;
mod schema;
mod syntax;
#[cfg(test)]
mod tests;
mod write;

use serde::{Deserialize, Serialize};
use tutti_record::Schema;

pub use charset::Charset;
pub use copybook::{Arrays, Copybook};
pub use describe::{Condition, Description, Settings, Variety};
use field::{Field, Prefix};
pub use framing::{Framing, Segments};
pub use notes::Notes;
pub use properties::{Properties, Value};
pub use read::{Decoded, Decoder};
pub use schema::{RecordSchema, SchemaField, parse_schema};
pub use write::{Encoder, Unwritable};

/// The start and end of some bytes in a text, which is under 4 GiB.
pub type Span = [u32; 2];

#[inline(always)]
fn range([start, end]: Span) -> std::ops::Range<usize> {
    start as usize..end as usize
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub framing: Framing,
    /// A record is of the first type whose tests it passes.
    pub records: Vec<Record>,
    /// What does not fit is cut and counted, as DataStage does. Otherwise its record is bad.
    pub bends: bool,
    /// Records are lines of text as people save them: perhaps with CRLF, blank, or without their trailing blanks.
    pub tidies_lines: bool,
    /// A carriage return before a line's end is not data. In DataStage it is, once the job names the delimiter.
    pub drops_return: bool,
    /// A byte order mark at the start of a file is passed over.
    pub strips_mark: bool,
    pub is_utf8_text: bool,
    /// Widths count the characters of UTF-8.
    counts_characters: bool,
    /// The job has said what they count.
    unit_is_stated: bool,
    /// Of the bytes that no field covers.
    fill: u8,
    /// A record that names the columns.
    names: Vec<u8>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub columns: Schema,
    /// One for each column.
    shapes: Vec<Shape>,
    nodes: Vec<Node>,
    fields: Vec<Field>,
    /// How many vectors and tagged fields it has.
    lists: usize,
    /// How many alternatives each [`Node::Overlay`] has.
    overlays: Vec<usize>,
    tests: Vec<Test>,
    /// Bytes may follow the last field.
    is_partial: bool,
    /// When the last field is in a vector or tagged field: its delimiter, and what is written in its place.
    ending: Option<[Vec<u8>; 2]>,
}

/// One step along a record. Fields and lists are known by their numbers.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Node {
    Field(usize),
    /// A field that is the whole record.
    Whole(usize),
    Skip(usize),
    /// To this offset in the record.
    At(usize),
    /// Views of the same bytes. The longest says where the next node starts.
    Overlay(Vec<Vec<Node>>),
    Vector {
        list: usize,
        count: Count,
        element: Vec<Node>,
    },
    /// A vector whose elements have fields of their own. Those past the count take no bytes, and are null.
    Unrolled {
        count: Count,
        elements: Vec<Vec<Node>>,
    },
    Tagged {
        list: usize,
        tag: Count,
        cases: Vec<Vec<Node>>,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Count {
    Fixed(usize),
    Prefix(Prefix),
    /// The value of an earlier field.
    Field {
        field: usize,
        least: usize,
        most: usize,
    },
    /// As many as the record has left.
    Rest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Shape {
    Field(usize),
    Subrecord(Vec<Shape>),
    Vector(usize, Box<Shape>),
    Tagged(usize, Vec<Shape>),
}

/// That a field, which may be another type of record's, has a value in one of some ranges.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Test {
    record: usize,
    field: usize,
    ranges: Vec<[Key; 2]>,
}

#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
enum Key {
    Number(i64),
    /// Without padding.
    Bytes(Vec<u8>),
}

impl Node {
    fn visit_fields(&self, visit: &mut impl FnMut(usize)) {
        match self {
            Self::Field(field) | Self::Whole(field) => visit(*field),
            Self::Skip(_) | Self::At(_) => {}
            Self::Vector { element, .. } => element.iter().for_each(|node| node.visit_fields(visit)),
            Self::Overlay(all) | Self::Unrolled { elements: all, .. } | Self::Tagged { cases: all, .. } => {
                all.iter().flatten().for_each(|node| node.visit_fields(visit));
            }
        }
    }
}

impl Shape {
    fn visit_fields(&self, visit: &mut impl FnMut(usize)) {
        match self {
            Self::Field(field) => visit(*field),
            Self::Vector(_, element) => element.visit_fields(visit),
            Self::Subrecord(members) | Self::Tagged(_, members) => members.iter().for_each(|m| m.visit_fields(visit)),
        }
    }
}

/// Where some nodes end, at most.
#[derive(Clone, Copy)]
struct Reach {
    end: usize,
    is_exact: bool,
}

impl Record {
    /// Whether its fields may be only some of those that it has.
    fn picks_fields(&self) -> bool {
        self.is_partial || self.nodes.iter().any(|node| matches!(node, Node::At(_)))
    }

    /// `None` if there is no limit.
    fn reach(&self, nodes: &[Node], start: usize) -> Option<Reach> {
        nodes.iter().try_fold(Reach { end: start, is_exact: true }, |before, node| {
            let exactly = |end| Some(Reach { end, is_exact: true });
            let longest = |views: &[Vec<Node>]| {
                let reaches = views.iter().map(|view| self.reach(view, before.end)).collect::<Option<Vec<_>>>()?;
                Some((reaches.iter().map(|reach| reach.end).max()?, reaches))
            };
            let after = match node {
                Node::Field(field) => exactly(before.end.checked_add(self.fields[*field].size()?)?),
                Node::Whole(_) => exactly(before.end),
                Node::Skip(bytes) => exactly(before.end.checked_add(*bytes)?),
                Node::At(offset) => exactly(*offset),
                Node::Overlay(views) => {
                    longest(views).map(|(end, all)| Reach { end, is_exact: all.iter().all(|reach| reach.is_exact) })
                }
                Node::Vector { count, element, .. } => {
                    let (one, is_fixed) = (self.reach(element, 0)?, matches!(count, Count::Fixed(_)));
                    let (Count::Fixed(most) | Count::Field { most, .. }) = count else { return None };
                    let end = before.end.checked_add(one.end.checked_mul(*most)?)?;
                    Some(Reach { end, is_exact: one.is_exact && is_fixed })
                }
                Node::Unrolled { elements, .. } => {
                    let end = elements.iter().try_fold(before.end, |at, element| Some(self.reach(element, at)?.end))?;
                    Some(Reach { end, is_exact: false })
                }
                Node::Tagged { tag, cases, .. } => longest(cases).map(|(end, all)| Reach {
                    end: end + if let Count::Prefix(prefix) = tag { prefix.bytes } else { 0 },
                    is_exact: all.iter().all(|reach| reach.is_exact && reach.end == end),
                }),
            }?;
            Some(Reach { end: after.end, is_exact: before.is_exact && after.is_exact })
        })
    }

    /// The size of a record, at most.
    fn extent(&self) -> Option<Reach> {
        let places = self.nodes.split_inclusive(|node| matches!(node, Node::At(_)));
        let (mut start, mut whole) = (0, Reach { end: 0, is_exact: true });
        for run in places {
            let (next, run) = if let [run @ .., Node::At(offset)] = run { (*offset, run) } else { (0, run) };
            let reach = self.reach(run, start)?;
            (start, whole) =
                (next, Reach { end: whole.end.max(reach.end), is_exact: whole.is_exact && reach.is_exact });
        }
        Some(whole)
    }

    /// The offsets of the fields that stand at the same place in every record, and whether those are all.
    fn offsets(&self) -> (Vec<Option<usize>>, bool) {
        fn place(record: &Record, nodes: &[Node], mut at: usize, offsets: &mut [Option<usize>]) -> bool {
            nodes.iter().all(|node| {
                let is_plain = match node {
                    Node::Field(field) if record.fields[*field].is_plain_width() => {
                        offsets[*field] = Some(at);
                        true
                    }
                    Node::Overlay(views) => views.iter().all(|view| place(record, view, at, offsets)),
                    _ => matches!(node, Node::Skip(_) | Node::At(_)),
                };
                at = record.reach(std::slice::from_ref(node), at).map_or(0, |reach| reach.end);
                is_plain
            })
        }
        let mut offsets = vec![None; self.fields.len()];
        let are_all = place(self, &self.nodes, 0, &mut offsets);
        (offsets, are_all)
    }
}

/// Takes a reader or writer through each view of an overlay from one start, and leaves it `at` the furthest end.
#[inline(always)]
fn overlaid<W, E>(
    walker: &mut W,
    views: &[Vec<Node>],
    at: impl Fn(&mut W) -> &mut usize,
    walk: impl Fn(&mut W, &[Node]) -> Result<(), E>,
) -> Result<(), E> {
    let start = *at(walker);
    let mut end = start;
    for view in views {
        *at(walker) = start;
        walk(walker, view)?;
        end = end.max(*at(walker));
    }
    *at(walker) = end;
    Ok(())
}

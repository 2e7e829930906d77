//! Job text as a tree that keeps each scalar's spelling and place, and `serde` over that tree.

mod de;
mod diagnose;
mod parse;

use std::rc::Rc;

use tutti_record::{Error, Place, Result, Text};

pub use de::{read, substitute_with};
pub use parse::{MAX_JOB_BYTES, parse};

const MAX_SHOWN_BYTES: usize = 80;

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Rc<Value>,
    /// Of a scalar, its text. Of anything else, the key that it stands under, or its first character.
    pub place: Place,
}

#[derive(Debug)]
pub enum Value {
    /// Nothing was written.
    Empty,
    Scalar(String),
    List(Vec<Node>),
    Map(Vec<(Text, Node)>),
}

impl Node {
    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::invalid(message).at(self.place.clone())
    }

    pub fn entries(&self) -> Result<&[(Text, Node)]> {
        match &*self.value {
            Value::Map(entries) => Ok(entries),
            Value::Empty => Ok(&[]),
            other => {
                let error = self.error(format!("expected `key: value` entries, but found {}", self.describe()));
                Err(error.help(match other {
                    Value::List(_) => "write each as `name: ...` on a line of its own, with no `-`",
                    _ => "write them on indented lines below, or as `{key: value, key: value}`",
                }))
            }
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().ok()?.iter().find(|(name, _)| name.as_str() == key).map(|(_, node)| node)
    }

    /// What is written at a place in one of the scalars here.
    pub fn text_at(&self, place: &Place) -> Option<&str> {
        match &*self.value {
            Value::Scalar(text) if *place == self.place => Some(text),
            Value::Scalar(text) if place.file == self.place.file && text.len() == self.place.bytes.len() => {
                let start = place.bytes.start.checked_sub(self.place.bytes.start)?;
                text.get(start..start + place.bytes.len())
            }
            Value::List(items) => items.iter().find_map(|item| item.text_at(place)),
            Value::Map(entries) => entries.iter().find_map(|(_, node)| node.text_at(place)),
            _ => None,
        }
    }

    /// The entries whose keys are among `keys`, and the others.
    pub fn split(&self, keys: &[&str]) -> Result<[Node; 2]> {
        let (among, others) = self.entries()?.iter().cloned().partition(|(key, _)| keys.contains(&key.as_str()));
        Ok([among, others].map(|entries| Node { value: Rc::new(Value::Map(entries)), place: self.place.clone() }))
    }

    fn describe(&self) -> String {
        match &*self.value {
            Value::Empty => "nothing".into(),
            Value::Scalar(text) if text.len() > MAX_SHOWN_BYTES => {
                format!("`{}...`", &text[..text.floor_char_boundary(MAX_SHOWN_BYTES)])
            }
            Value::Scalar(text) => format!("`{text}`"),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "`key: value` entries".into(),
        }
    }
}

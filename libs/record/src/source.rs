//! Text from a job file that remembers where it stood.

use std::borrow::{Borrow, Cow};
use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Error;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub file: Arc<str>,
    /// Counted from 1.
    pub line: usize,
    /// Counted from 1, in characters.
    pub column: usize,
    /// The bytes of the file.
    pub bytes: Range<usize>,
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// A name, path or expression with its place. Equality and hashing ignore the place.
#[derive(Clone, Debug, Default)]
pub struct Text {
    pub text: String,
    pub place: Option<Place>,
}

impl Text {
    /// The newtype name by which a deserialiser knows to hand over `(text, place)`.
    pub const SERDE_NAME: &str = "$Text";

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The place of some bytes of the text, or of all of it if the file spells it otherwise (escapes, folded lines).
    pub fn place_of(&self, part: Range<usize>) -> Option<Place> {
        let whole = self.place.clone()?;
        match self.text.get(..part.start) {
            Some(before) if whole.bytes.len() == self.text.len() && part.end <= self.text.len() => Some(Place {
                column: whole.column + before.chars().count(),
                bytes: whole.bytes.start + part.start..whole.bytes.start + part.end,
                ..whole
            }),
            _ => Some(whole),
        }
    }

    /// Some bytes of the text, with their own place.
    pub fn part(&self, part: Range<usize>) -> Text {
        Text { text: self.text.get(part.clone()).unwrap_or_default().to_owned(), place: self.place_of(part) }
    }

    /// An invalid-job error that points here.
    pub fn error(&self, message: impl Display) -> Error {
        Error::invalid(message).at(self.place.clone())
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self { text: text.to_owned(), place: None }
    }
}

impl Deref for Text {
    type Target = str;
    fn deref(&self) -> &str {
        &self.text
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

impl Borrow<str> for Text {
    fn borrow(&self) -> &str {
        &self.text
    }
}

impl Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Text {}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(Self::SERDE_NAME, &(&self.text, &self.place))
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Text;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("text")
            }
            fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Text, D::Error> {
                Deserialize::deserialize(inner).map(|(text, place)| Text { text, place })
            }
        }
        deserializer.deserialize_newtype_struct(Self::SERDE_NAME, Visitor)
    }
}

impl schemars::JsonSchema for Text {
    fn schema_name() -> Cow<'static, str> {
        "text".into()
    }
    fn inline_schema() -> bool {
        true
    }
    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": ["string", "number", "boolean"] })
    }
}

//! Column types, their spelling in job files, and their Arrow layout.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;

use arrow_schema::{DataType, Field, TimeUnit, UnionFields, UnionMode};
use serde::{Deserialize, Serialize};

use crate::{Column, ColumnType, Error, Result};

/// The most digits that a decimal value holds. Wider declarations are accepted; wider values overflow.
pub const MAX_DECIMAL_DIGITS: u8 = 38;
/// Decimals up to this precision are 64-bit.
pub const MAX_NARROW_DECIMAL_DIGITS: u8 = 18;
const MAX_NESTING: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float32,
    Float64,
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// Unicode text; its length counts characters.
    String(Length),
    /// Bytes in no particular encoding.
    Raw(Length),
    /// Days since 1970-01-01.
    Date,
    /// Microseconds since midnight; whole seconds unless `microseconds`.
    Time {
        microseconds: bool,
    },
    /// Microseconds since 1970-01-01 00:00:00, in no zone; whole seconds unless `microseconds`.
    Timestamp {
        microseconds: bool,
    },
    Vector {
        element: Box<ColumnType>,
        length: Length,
    },
    Subrecord(Vec<Column>),
    /// Each row holds exactly one of the cases.
    Tagged(Vec<Column>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Length {
    Unbounded,
    Max(u32),
    Fixed(u32),
}

const PLAIN_NAMES: [(&str, Type); 15] = [
    ("bool", Type::Bool),
    ("int8", Type::Int8),
    ("int16", Type::Int16),
    ("int32", Type::Int32),
    ("int64", Type::Int64),
    ("uint8", Type::UInt8),
    ("uint16", Type::UInt16),
    ("uint32", Type::UInt32),
    ("uint64", Type::UInt64),
    ("float32", Type::Float32),
    ("float64", Type::Float64),
    ("date", Type::Date),
    ("boolean", Type::Bool),
    ("sfloat", Type::Float32),
    ("dfloat", Type::Float64),
];

/// Names from SQL and other tools, for the "did you mean".
const FOREIGN_NAMES: [(&[&str], &str); 7] = [
    (&["int", "integer", "bigint", "long"], "int64"),
    (&["float", "double", "real"], "float64"),
    (&["varchar", "char", "text", "str"], "string"),
    (&["numeric", "number", "money"], "decimal[12,2]"),
    (&["datetime"], "timestamp"),
    (&["bytes", "binary", "blob"], "raw"),
    (&["smallint", "short"], "int16"),
];

impl Type {
    pub const STRING: Type = Type::String(Length::Unbounded);
    pub const RAW: Type = Type::Raw(Length::Unbounded);

    pub fn arrow(&self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int8 => DataType::Int8,
            Self::Int16 => DataType::Int16,
            Self::Int32 => DataType::Int32,
            Self::Int64 => DataType::Int64,
            Self::UInt8 => DataType::UInt8,
            Self::UInt16 => DataType::UInt16,
            Self::UInt32 => DataType::UInt32,
            Self::UInt64 => DataType::UInt64,
            Self::Float32 => DataType::Float32,
            Self::Float64 => DataType::Float64,
            &Self::Decimal { precision, scale } if precision <= MAX_NARROW_DECIMAL_DIGITS => {
                DataType::Decimal64(precision, scale as i8)
            }
            &Self::Decimal { precision, scale } => DataType::Decimal128(precision.min(MAX_DECIMAL_DIGITS), scale as i8),
            Self::String(_) => DataType::Utf8,
            Self::Raw(_) => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time { .. } => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp { .. } => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Vector { element, .. } => {
                DataType::List(Arc::new(Field::new_list_field(element.ty.arrow(), element.nullable)))
            }
            Self::Subrecord(fields) => DataType::Struct(fields.iter().map(Column::arrow).collect()),
            Self::Tagged(cases) => {
                let cases: UnionFields = (0..=i8::MAX).zip(cases.iter().map(|case| Arc::new(case.arrow()))).collect();
                DataType::Union(cases, UnionMode::Dense)
            }
        }
    }

    /// The least and greatest value of an integer type.
    pub fn integer_range(&self) -> Option<(i128, i128)> {
        Some(match self {
            Self::Int8 => (i8::MIN.into(), i8::MAX.into()),
            Self::Int16 => (i16::MIN.into(), i16::MAX.into()),
            Self::Int32 => (i32::MIN.into(), i32::MAX.into()),
            Self::Int64 => (i64::MIN.into(), i64::MAX.into()),
            Self::UInt8 => (0, u8::MAX.into()),
            Self::UInt16 => (0, u16::MAX.into()),
            Self::UInt32 => (0, u32::MAX.into()),
            Self::UInt64 => (0, u64::MAX.into()),
            _ => return None,
        })
    }

    pub fn is_integer(&self) -> bool {
        self.integer_range().is_some()
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::Float32 | Self::Float64)
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Vector { .. } | Self::Subrecord(_) | Self::Tagged(_))
    }

    /// The precision and scale of the smallest decimal that holds every value of an integer or decimal type.
    pub fn exact_digits(&self) -> Option<(u8, u8)> {
        match *self {
            Self::Decimal { precision, scale } => Some((precision.min(MAX_DECIMAL_DIGITS), scale)),
            _ => self.integer_range().map(|(_, max)| (max.ilog10() as u8 + 1, 0)),
        }
    }

    pub(crate) fn parse(text: &str, depth: usize) -> Result<Self> {
        if depth > MAX_NESTING {
            return Err(Error::invalid(format!("a type may nest at most {MAX_NESTING} levels deep")));
        }
        let text = text.trim();
        let (name, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric()).unwrap_or(text.len()));
        let (name, rest) = (name.to_ascii_lowercase(), rest.trim());
        let inside = rest.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).map(str::trim);
        let malformed = |example: &str| {
            Error::invalid(format!("`{text}` is not a valid type")).help(format!("write it like {example}"))
        };
        match name.as_str() {
            "decimal" => parse_decimal(inside).ok_or_else(|| {
                malformed("`decimal[12,2]`: 12 digits, 2 of them after the point (at most 38). Inside { }, quote it")
            }),
            "string" | "ustring" | "raw" => {
                let length = if rest.is_empty() { Some(Length::Unbounded) } else { inside.and_then(parse_length) };
                let length = length.ok_or_else(|| malformed(&format!("`{name}`, `{name}[max=20]` or `{name}[5]`")))?;
                Ok(if name == "raw" { Self::Raw(length) } else { Self::String(length) })
            }
            "time" | "timestamp" => {
                let microseconds = inside == Some("microseconds");
                if !microseconds && !rest.is_empty() {
                    return Err(malformed(&format!("`{name}` or `{name}[microseconds]`")));
                }
                Ok(if name == "time" { Self::Time { microseconds } } else { Self::Timestamp { microseconds } })
            }
            "vector" => {
                let parts = split_outside_brackets(inside.unwrap_or_default());
                let (element, length) = match parts[..] {
                    [element] if !element.is_empty() => Some((element, Length::Unbounded)),
                    [element, length] => parse_length(length).map(|length| (element, length)),
                    _ => None,
                }
                .ok_or_else(|| malformed("`vector[int32]` or `vector[int32, 3]`"))?;
                Ok(Self::Vector { element: Box::new(ColumnType::parse(element, depth + 1)?), length })
            }
            "subrecord" | "tagged" => {
                let malformed = || malformed(&format!("`{name}[city string, zip nullable int32]`"));
                let mut fields = Vec::new();
                for field in split_outside_brackets(inside.ok_or_else(malformed)?) {
                    let (name, declared) = field.split_once(' ').ok_or_else(malformed)?;
                    fields.push(ColumnType::parse(declared, depth + 1)?.named(name));
                }
                match name.as_str() {
                    "subrecord" => Ok(Self::Subrecord(fields)),
                    _ if fields.len() > 128 => Err(Error::invalid("a tagged type has at most 128 cases")),
                    _ => Ok(Self::Tagged(fields)),
                }
            }
            _ => match PLAIN_NAMES.iter().find(|(plain, _)| *plain == name) {
                Some((_, ty)) if rest.is_empty() => Ok(ty.clone()),
                Some((plain, _)) => Err(malformed(&format!("`{plain}` or `nullable {plain}`"))),
                None => Err(unknown_type(&name)),
            },
        }
    }
}

fn unknown_type(name: &str) -> Error {
    match FOREIGN_NAMES.iter().find(|(foreign, _)| foreign.contains(&name)) {
        Some((_, ours)) => Error::invalid(format!("unknown type `{name}`")).help(format!("did you mean `{ours}`?")),
        None => {
            let with_arguments = ["decimal", "string", "raw", "time", "timestamp", "nullable"];
            Error::unknown("type", name, PLAIN_NAMES[..12].iter().map(|(plain, _)| *plain).chain(with_arguments))
        }
    }
}

fn parse_decimal(inside: Option<&str>) -> Option<Type> {
    let (precision, scale) = inside?.split_once(',').unwrap_or((inside?, "0"));
    let (precision, scale): (u8, u8) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
    (precision > 0 && scale <= precision.min(MAX_DECIMAL_DIGITS)).then_some(Type::Decimal { precision, scale })
}

fn parse_length(text: &str) -> Option<Length> {
    // Fixed-length values are padded, so their length is bounded by what a batch can hold.
    const MAX_FIXED: u32 = 65_535;
    match text.split_once('=') {
        Some((key, max)) if key.trim() == "max" => max.trim().parse().ok().map(Length::Max),
        _ => text.parse().ok().filter(|length| (1..=MAX_FIXED).contains(length)).map(Length::Fixed),
    }
}

fn split_outside_brackets(text: &str) -> Vec<&str> {
    let mut depth = 0_isize;
    let at_top_comma = |c| {
        depth += isize::from(c == '[') - isize::from(c == ']');
        c == ',' && depth == 0
    };
    text.split(at_top_comma).map(str::trim).collect()
}

impl FromStr for Type {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, 0)
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let length = |length: &Length, open: &str, close: &str| match length {
            Length::Unbounded => String::new(),
            Length::Max(max) => format!("{open}max={max}{close}"),
            Length::Fixed(fixed) => format!("{open}{fixed}{close}"),
        };
        let fraction = |microseconds: &bool| if *microseconds { "[microseconds]" } else { "" };
        let fields = |fields: &[Column]| {
            fields.iter().map(|field| format!("{} {}", field.name, field.declared())).collect::<Vec<_>>().join(", ")
        };
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal[{precision},{scale}]"),
            Self::String(limit) => write!(f, "string{}", length(limit, "[", "]")),
            Self::Raw(limit) => write!(f, "raw{}", length(limit, "[", "]")),
            Self::Time { microseconds } => write!(f, "time{}", fraction(microseconds)),
            Self::Timestamp { microseconds } => write!(f, "timestamp{}", fraction(microseconds)),
            Self::Vector { element, length: limit } => write!(f, "vector[{element}{}]", length(limit, ", ", "")),
            Self::Subrecord(columns) => write!(f, "subrecord[{}]", fields(columns)),
            Self::Tagged(cases) => write!(f, "tagged[{}]", fields(cases)),
            plain => f.write_str(PLAIN_NAMES.iter().find(|(_, ty)| ty == plain).map_or("", |(name, _)| name)),
        }
    }
}

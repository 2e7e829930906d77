//! `serde` over the tree. Every error points at the innermost node that it arose in.
//!
//! A scalar has no type of its own: it is read as whatever the option wants, after parameters are put in.

use std::fmt::{self, Display};

use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};
use tutti_record::{Error, Reason, Text, secrets};

use super::{MAX_JOB_BYTES, Node, Value};
use crate::Parameter;

/// Reads `node` as a `T`, with each `${name}` replaced by that parameter's value.
pub fn read<T: DeserializeOwned>(node: &Node, parameters: &[Parameter]) -> tutti_record::Result<T> {
    Reader { node, parameters: Some(parameters) }.seed(std::marker::PhantomData).map_err(|Fault(error)| error)
}

#[derive(Debug)]
struct Fault(Error);

type Result<T> = std::result::Result<T, Fault>;

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Fault {}

impl de::Error for Fault {
    fn custom<T: Display>(message: T) -> Self {
        Self(Error::invalid(message))
    }
    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self(Error::unknown("key", key, known))
    }
    fn unknown_variant(choice: &str, known: &'static [&'static str]) -> Self {
        Self(Error::unknown("choice", choice, known))
    }
    fn missing_field(key: &'static str) -> Self {
        Self(Error::invalid(format!("the key `{key}` is missing")).help(format!("add `{key}:` here")))
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    node: &'a Node,
    /// `None` where text is taken as written.
    parameters: Option<&'a [Parameter]>,
}

impl<'a> Reader<'a> {
    fn seed<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self).map_err(|Fault(error)| Fault(error.at(self.node.place.clone())))
    }

    fn expected<T>(self, what: &str) -> Result<T> {
        Err(Fault(Error::invalid(format!("expected {what}, but found {}", self.node.describe()))))
    }

    fn text(self) -> Result<String> {
        match (&*self.node.value, self.parameters) {
            (Value::Scalar(text), Some(parameters)) => {
                substitute(&Text { text: text.clone(), place: Some(self.node.place.clone()) }, parameters)
                    .map_err(Fault)
            }
            (Value::Scalar(text), None) => Ok(text.clone()),
            (Value::Empty, _) => Err(Fault(
                Error::invalid("this has no value")
                    .help("give it one, or remove the key; a value that starts with `#` needs quotes"),
            )),
            (Value::List(_), _) => self.expected("a single value").map_err(|Fault(error)| {
                Fault(error.help("give just one, with no `-` or `[ ]`; text that starts with `[` needs quotes"))
            }),
            (Value::Map(_), _) => self.expected("a single value").map_err(|Fault(error)| {
                Fault(error.help("give it on the key's own line; text that starts with `{` needs quotes"))
            }),
        }
    }

    /// Masks the text, and each parameter in it, from the moment that the job is loaded and before any of it is recorded.
    fn keep_secret(self) -> Result<()> {
        let keep = |value: &str| {
            // The stand-in for a missing value is the job's own text.
            if !(value.starts_with("${") && value.ends_with('}')) {
                secrets::register(value);
            }
        };
        let written = Reader { parameters: None, ..self }.text()?;
        let written = Text { text: written, place: Some(self.node.place.clone()) };
        let whole = substitute_with(&written, self.parameters.unwrap_or_default(), |_, parameter| {
            keep(&parameter.value);
            Ok(parameter.value.clone())
        });
        whole.map(|whole| keep(&whole)).map_err(Fault)
    }

    fn parsed<T: std::str::FromStr>(self, what: &str) -> Result<T> {
        let text = self.text()?;
        text.to_lowercase().parse().map_err(|_| Fault(Error::invalid(format!("expected {what}, but found `{text}`"))))
    }
}

fn substitute(text: &Text, parameters: &[Parameter]) -> tutti_record::Result<String> {
    substitute_with(text, parameters, |_, parameter| Ok(parameter.value.clone()))
}

/// Replaces each `${name}` by what `spell` makes of the text so far and the parameter, which is never read again.
/// `$${` stands for `${` itself.
pub fn substitute_with(
    text: &Text,
    parameters: &[Parameter],
    mut spell: impl FnMut(&str, &Parameter) -> tutti_record::Result<String>,
) -> tutti_record::Result<String> {
    let (mut result, mut done) = (String::new(), 0);
    while let Some(start) = text[done..].find("${").map(|at| done + at) {
        if text[done..start].ends_with('$') {
            result.extend([&text[done..start], "{"]);
            done = start + 2;
            continue;
        }
        let unclosed =
            || text.part(start..start + 2).error("this `${` has no `}`").help("write `$${` to mean the characters");
        let end = start + text[start..].find('}').ok_or_else(unclosed)?;
        let name = text[start + 2..end].trim();
        let parameter = parameters.iter().find(|parameter| parameter.name == name).ok_or_else(|| {
            let mut error = Error::unknown("parameter", name, parameters.iter().map(|parameter| &parameter.name));
            error.help.get_or_insert_with(|| match name.contains(char::is_lowercase) {
                true => "declare it under `parameters:`".into(),
                false => {
                    format!("declare it under `parameters:`; an environment variable as `{name}: {{env: {name}}}`")
                }
            });
            error.because(Reason::Undeclared(name.to_owned())).at(text.place_of(start..end + 1))
        })?;
        result += &text[done..start];
        let spelled = spell(&result, parameter).map_err(|error| error.at(text.place_of(start..end + 1)))?;
        result += &spelled;
        if result.len() > MAX_JOB_BYTES {
            return Err(text.error(format!("with its parameters put in, this is over {} MiB", MAX_JOB_BYTES >> 20)));
        }
        done = end + 1;
    }
    Ok(result + &text[done..])
}

macro_rules! parsed {
    ($($method:ident $visit:ident $what:literal,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(self.parsed($what)?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match &*self.node.value {
            Value::Empty => visitor.visit_unit(),
            Value::Scalar(_) => self.deserialize_string(visitor),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    parsed! {
        deserialize_bool visit_bool "`true` or `false`",
        deserialize_u8 visit_u64 "a whole number",
        deserialize_u16 visit_u64 "a whole number",
        deserialize_u32 visit_u64 "a whole number",
        deserialize_u64 visit_u64 "a whole number",
        deserialize_i8 visit_i64 "an integer",
        deserialize_i16 visit_i64 "an integer",
        deserialize_i32 visit_i64 "an integer",
        deserialize_i64 visit_i64 "an integer",
        deserialize_f32 visit_f64 "a number",
        deserialize_f64 visit_f64 "a number",
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_string(self.text()?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_string(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        // A key that is written but empty is a mistake (`where: # note`), not a wish for the default.
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value> {
        match name {
            Text::SERDE_NAME => {
                let parts = serde_json::json!([self.text()?, self.node.place]);
                visitor.visit_newtype_struct(parts).map_err(de::Error::custom)
            }
            "$Formula" => visitor.visit_newtype_struct(Reader { parameters: None, ..self }),
            "$Secret" => self.keep_secret().and_then(|()| visitor.visit_newtype_struct(self)),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let items = match &*self.node.value {
            Value::List(items) => items,
            Value::Empty => return self.expected("a list"),
            _ => std::slice::from_ref(self.node),
        };
        visitor.visit_seq(Items { items: items.iter(), reader: self })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_map(Entries { entries: self.node.entries().map_err(Fault)?, reader: self })
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, keys: &[&str], visitor: V) -> Result<V::Value> {
        if let (Err(error), Value::Scalar(_), [_, ..]) = (self.node.entries(), &*self.node.value, keys) {
            return Err(Fault(
                error.help(format!("write `{{key: value, ...}}`; the keys are `{}`", keys.join("`, `"))),
            ));
        }
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, name: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        match (name, &*self.node.value) {
            ("$Either", Value::Map(_)) => visitor.visit_enum(Form { name: "Long", reader: self }),
            ("$Either", _) => visitor.visit_enum(Form { name: "Short", reader: self }),
            _ => visitor.visit_enum(self.text()?.into_deserializer()),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! { char bytes byte_buf unit unit_struct tuple tuple_struct identifier }
}

struct Items<'a> {
    items: std::slice::Iter<'a, Node>,
    reader: Reader<'a>,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Fault;
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.items.next().map(|node| Reader { node, ..self.reader }.seed(seed)).transpose()
    }
}

struct Entries<'a> {
    entries: &'a [(Text, Node)],
    reader: Reader<'a>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some((key, value)) = self.entries.first() else { return Ok(None) };
        let place = key.place.clone().unwrap_or_else(|| value.place.clone());
        let node = Node { value: Value::Scalar(key.text.clone()).into(), place };
        let read = Reader { node: &node, parameters: None }.seed(seed);
        read.map(Some).map_err(|Fault(error)| match *value.value {
            // `{type: decimal[12,2]}` is two entries to YAML, the second a key with no value.
            Value::Empty if key.ends_with([')', ']']) => {
                Fault(error.help("inside { }, quote a value that has a comma"))
            }
            _ => Fault(error),
        })
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let (_, node) =
            self.entries.split_off_first().ok_or_else(|| Fault(Error::internal("a value without a key")))?;
        Reader { node, ..self.reader }.seed(seed)
    }
}

/// Presents a node as the variant of `Either` that its form calls for.
struct Form<'a> {
    name: &'static str,
    reader: Reader<'a>,
}

impl<'de, 'a> de::EnumAccess<'de> for Form<'a> {
    type Error = Fault;
    type Variant = Reader<'a>;
    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Reader<'a>)> {
        Ok((seed.deserialize(de::value::StrDeserializer::<Fault>::new(self.name))?, self.reader))
    }
}

impl<'de> de::VariantAccess<'de> for Reader<'_> {
    type Error = Fault;
    fn unit_variant(self) -> Result<()> {
        self.expected("nothing")
    }
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        self.seed(seed)
    }
    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        de::Deserializer::deserialize_seq(self, visitor)
    }
    fn struct_variant<V: Visitor<'de>>(self, _: &'static [&'static str], visitor: V) -> Result<V::Value> {
        de::Deserializer::deserialize_map(self, visitor)
    }
}

//! The options that describe a layout, wherever they stand.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tutti_formats::layout::{
    Arrays, Charset, Condition, Copybook, Description, Layout, Properties, SchemaField, Settings, Value, Variety,
    parse_schema,
};
use tutti_record::{Error, ErrorKind, Reason, Result, Schema, Text};

use crate::transformer::environment;
use crate::{Composer, Either, Names};

const MAX_DESCRIPTION_BYTES: usize = 4 << 20;

pub type Entries = IndexMap<Text, Text>;

/// Declares a stage's or format's options, and after them those of a layout.
macro_rules! with_layout {
    ($(#[$attribute:meta])* pub struct $name:ident { $($field:tt)* }) => {
        $(#[$attribute])*
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($field)*
            /// The record's [properties](record-layouts.md#properties), and those that all its fields have.
            layout: Option<$crate::file_format::records::Entries>,
            /// A DataStage schema file, in place of `layout` and `columns`.
            schema_file: Option<tutti_record::Text>,
            /// A COBOL copybook: a file, or its text if that has a line break. `columns` then amends its items.
            copybook: Option<tutti_record::Text>,
            /// Which of the copybook's records is meant, or which of the views that REDEFINES gives.
            record: Option<$crate::Names>,
            /// What OCCURS becomes: a column for each element, with `flatten`, the default; or a `vector`.
            arrays: Option<tutti_formats::layout::Arrays>,
            /// Of a layout's text, such as `windows-1252` or `cp037`. By default UTF-8.
            encoding: Option<tutti_record::Text>,
            /// If nothing reads `rejects`, whether a record that does not fit its layout makes the run `fail`, or is saved
            /// with the run and counted: `drop`. By default `fail`, but under DataStage's rules `drop`.
            if_bad: Option<$crate::file_format::records::IfBad>,
        }

        impl $name {
            fn spec<'a>(
                &'a self,
                columns: Option<&'a $crate::file_format::records::Entries>,
            ) -> $crate::file_format::records::Spec<'a> {
                $crate::file_format::records::Spec {
                    columns,
                    records: None,
                    layout: self.layout.as_ref(),
                    schema_file: self.schema_file.as_ref(),
                    copybook: self.copybook.as_ref(),
                    record: self.record.as_ref(),
                    arrays: self.arrays,
                    encoding: self.encoding.as_ref(),
                    if_bad: self.if_bad,
                }
            }
        }
    };
}
pub(crate) use with_layout;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RecordType {
    /// Its record or view in the copybook. By default the entry's name.
    record: Option<Names>,
    /// Its fields, if there is no copybook.
    columns: Option<Entries>,
    /// `field: value` entries that tell it, where a value may be a list; or a name at level 88. Without this, it has all
    /// the records that no entry above it has.
    when: Option<Either<Text, IndexMap<Text, Names>>>,
}

#[derive(Clone, Copy)]
pub struct Spec<'a> {
    pub columns: Option<&'a Entries>,
    pub records: Option<&'a IndexMap<Text, RecordType>>,
    pub layout: Option<&'a Entries>,
    pub schema_file: Option<&'a Text>,
    pub copybook: Option<&'a Text>,
    pub record: Option<&'a Names>,
    pub arrays: Option<Arrays>,
    pub encoding: Option<&'a Text>,
    pub if_bad: Option<super::IfBad>,
}

#[derive(Clone, Copy, Default)]
pub struct Purpose<'a> {
    pub variety: Variety,
    /// The columns to write; `None` for reading.
    pub input: Option<&'a Schema>,
    pub is_of_column: bool,
}

fn at(text: &Text) -> impl Fn(Error) -> Error {
    |error| error.at(text.place.clone())
}

/// An error of kind `Failed` means that the file cannot be seen yet.
fn text_of(path: &Text, composer: &dyn Composer) -> Result<String> {
    let catalogue = composer.catalogue();
    let bytes = match &catalogue.sources(path).map_err(at(path))?[..] {
        [only] => catalogue.head(only, MAX_DESCRIPTION_BYTES + 1).map_err(at(path))?,
        _ => return Err(path.error(format!("{path} must name one file"))),
    };
    if bytes.len() > MAX_DESCRIPTION_BYTES {
        return Err(path.error(format!("{path} is larger than the limit of {} MiB", MAX_DESCRIPTION_BYTES >> 20)));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

impl Spec<'_> {
    /// Whether a stage has a layout in place of plain delimited text, whose options are `plain`.
    pub fn replaces(&self, plain: [&Option<Text>; 3]) -> Result<bool> {
        match plain.into_iter().flatten().next().filter(|_| self.is_given()) {
            Some(option) => Err(option
                .error("this does not apply to a record layout")
                .help("set `delim`, `quote` or `null_field` under `layout`")),
            None => Ok(self.is_given()),
        }
    }

    fn is_given(&self) -> bool {
        let has_properties =
            self.columns.is_some_and(|columns| columns.values().any(|declared| declared.contains('{')));
        has_properties
            || self.layout.is_some()
            || self.schema_file.or(self.copybook).or(self.encoding).is_some()
            || self.if_bad.is_some()
    }

    pub fn charset(&self) -> Result<Charset> {
        self.encoding.map_or(Ok(Charset::Utf8), |name| Charset::named(name).map_err(at(name)))
    }

    fn settings(&self, purpose: Purpose, composer: &dyn Composer) -> Result<Settings> {
        let runtime = tutti_expr::Runtime::new(environment(composer), Default::default());
        let setting = |name| runtime.setting(name).filter(|value| !value.is_empty());
        let is_on = |value: &str| !["0", "false"].contains(&value.to_lowercase().as_str());
        Ok(Settings {
            rules: composer.rules(),
            variety: if self.copybook.is_some() { Variety::Cobol } else { purpose.variety },
            // A file in UTF-16 is turned into UTF-8 whole.
            charset: Some(self.charset()?)
                .filter(|charset| purpose.is_of_column || !charset.is_utf16())
                .unwrap_or_default(),
            is_reading: purpose.input.is_none(),
            is_of_column: purpose.is_of_column,
            string_pad: runtime.pad()?,
            rejects_overruns: setting("APT_IMPORT_REJECT_STRING_FIELD_OVERRUNS").is_some_and(is_on),
            century: setting("APT_DATE_CENTURY_BREAK_YEAR").and_then(|year| year.trim().parse().ok()),
            formats: ["PXDateFormat", "PXTimeFormat", "PXTimeStampFormat"].map(|name| setting(name).map(str::to_owned)),
        })
    }

    fn properties(&self) -> Result<Properties> {
        let mut properties = Properties::default();
        for (name, value) in self.layout.into_iter().flatten() {
            properties.push_entry(name, value).map_err(at(name))?;
        }
        Ok(properties)
    }

    /// `None` if the file that describes it cannot be seen yet, which has been reported.
    pub fn layout_if_seen(
        &self,
        purpose: Purpose,
        stage: &Text,
        composer: &mut dyn Composer,
    ) -> Result<Option<Layout>> {
        match self.layout(purpose, stage, composer) {
            Err(error) if error.kind == ErrorKind::Failed => composer.defer(error).map(|()| None),
            layout => layout.map(Some),
        }
    }

    /// Errors that have no better place point at `stage`. One of kind `Failed` may be deferred.
    pub fn layout(&self, purpose: Purpose, stage: &Text, composer: &dyn Composer) -> Result<Layout> {
        let (settings, mut properties) = (self.settings(purpose, composer)?, self.properties()?);
        let schema = match (self.schema_file, self.copybook) {
            (Some(path), None) if self.records.is_none() => {
                Some(parse_schema(&text_of(path, composer)?).map_err(|error| at(path)(error.context(path)))?)
            }
            (Some(path), _) => {
                return Err(path.error("a schema file describes one record, with no `copybook` or `records`"));
            }
            (None, None) if self.record.is_some() || self.arrays.is_some() => {
                return Err(stage.error("`record` and `arrays` apply only to a `copybook`"));
            }
            (None, _) => None,
        };
        if let Some(schema) = schema.as_ref().filter(|schema| !schema.properties.is_empty()) {
            properties.0.retain(|(name, _)| name == "stripbom");
            properties.0.extend(schema.properties.0.clone());
        }
        let place = self.schema_file.or(self.layout.and_then(|layout| layout.keys().next())).unwrap_or(stage);
        let mut description = Description::new(settings, properties).map_err(at(place))?;
        let copybook = self.copybook.map(|source| {
            let (text, name) = if source.contains('\n') {
                (source.text.clone(), "the copybook")
            } else {
                (text_of(source, composer)?, source.as_str())
            };
            let in_copybook = move |error: Error| at(source)(error.context(name));
            Ok::<_, Error>((Copybook::parse(&text).map_err(in_copybook)?, in_copybook))
        });
        let copybook = copybook.transpose()?;

        let mut add = |name: &Text, chosen: &[Text], columns: Option<&Entries>| match (&copybook, &schema) {
            (Some((copybook, in_copybook)), _) => {
                let amended = self.columns.into_iter().chain(columns).flatten();
                let amended: Vec<_> =
                    amended.rev().map(|(name, declared)| (name.as_str(), declared.as_str())).collect();
                let chosen: Vec<_> = chosen.iter().map(Text::as_str).collect();
                copybook
                    .describe(&mut description, name, &chosen, self.arrays.unwrap_or_default(), &amended)
                    .map_err(in_copybook)
            }
            (_, Some(schema)) => {
                description.add_fields(name, &schema.fields).map_err(|error| at(place)(error.context(place)))
            }
            _ => {
                let declared: Vec<_> = self.columns.into_iter().chain(columns).flatten().collect();
                let fields = fields(&declared, purpose.input, stage)?;
                description.add_fields(name, &fields).map_err(|error| {
                    let named =
                        declared.iter().find(|(name, _)| error.reason == Some(Reason::BadColumn(name.to_string())));
                    at(named.map_or(stage, |(_, declared)| declared))(error)
                })
            }
        };
        match self.records.filter(|records| !records.is_empty()) {
            None => add(&Text::default(), self.record.map_or(&[], |names| &names.0), None)?,
            Some(records) => records.iter().try_for_each(|(name, record)| {
                let chosen = record.record.as_ref().map_or(std::slice::from_ref(name), |names| &names.0);
                add(name, &[self.record.map_or(&[][..], |names| &names.0), chosen].concat(), record.columns.as_ref())
            })?,
        }
        for (index, (name, record)) in self.records.into_iter().flatten().enumerate() {
            if record.when.is_none() && Some(index + 1) != self.records.map(IndexMap::len) {
                return Err(name.error("only the last type of record can do without `when`"));
            }
            for (place, condition) in record.conditions(copybook.as_ref().map(|(copybook, _)| copybook))? {
                description.add_condition(index, &condition).map_err(at(place))?;
            }
        }
        description.finish().map_err(at(place))
    }
}

fn fields(declared: &[(&Text, &Text)], input: Option<&Schema>, stage: &Text) -> Result<Vec<SchemaField>> {
    crate::distinct(declared.iter().map(|(name, _)| *name))?;
    let field = |(name, declared): &(&Text, &Text)| {
        let known = input.filter(|_| declared.trim_start().starts_with('{') || declared.trim() == "nullable");
        let known = known.map(|input| input.find(name).map(|column| column.declared())).transpose()?;
        SchemaField::declared(name, declared, known.as_ref()).map_err(at(declared))
    };
    match input {
        _ if !declared.is_empty() => declared.iter().map(field).collect(),
        Some(input) => Ok(input.iter().map(SchemaField::plain).collect()),
        None => {
            Err(stage.error("nothing describes the records").help("add `columns`, a `copybook` or a `schema_file`"))
        }
    }
}

impl RecordType {
    fn conditions(&self, copybook: Option<&Copybook>) -> Result<Vec<(&Text, Condition)>> {
        match (&self.when, copybook) {
            (None, _) => Ok(Vec::new()),
            (Some(Either::Short(name)), Some(copybook)) => {
                Ok(vec![(name, copybook.condition(name).map_err(at(name))?)])
            }
            (Some(Either::Short(name)), None) => {
                Err(name.error("expected `field: value` entries").help("write it like `{kind: H}`"))
            }
            (Some(Either::Long(tests)), _) => Ok(Vec::from_iter(tests.iter().map(|(field, values)| {
                let ranges = values.0.iter().map(|value| [Value::unescaped(value), Value::unescaped(value)]).collect();
                (field, Condition { field: field.text.clone(), ranges })
            }))),
        }
    }
}

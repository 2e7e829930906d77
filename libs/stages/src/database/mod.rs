//! The stages that read and write databases, and what their options share.

mod connections;
mod emptying;
mod keys;
mod read;
mod relay;
mod sparse;
mod write;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::Path;

use emptying::{note_read, refuse_emptying_a_source};
use indexmap::IndexMap;
pub use keys::{KeyQuery, KeySequence, Sequence, StartQuery};
pub use read::ReadDatabase;
use schemars::JsonSchema;
use serde::Deserialize;
pub use sparse::{Sparse, SparseLookup};
use tutti_connectors::database::{Binding, Connection, Described, Leniency, Naming, Script, Session, Sql, TableName};
use tutti_record::{ColumnType, Error, Result, RuleTable, Schema, Text, Type, secrets};
pub use write::WriteDatabase;

use crate::yaml::{MAX_JOB_BYTES, substitute_with};
use crate::{Access, Composer, Either, Parameter, Resource, Use};

/// SQL. It keeps its `${name}`s until they are bound.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename = "$Formula")]
#[schemars(rename = "SQL", inline)]
pub struct Statements(Text);

/// It is a secret, whether or not its parameter says so.
#[derive(Clone, Deserialize)]
#[serde(rename = "$Secret")]
struct Password(Text);

type ScriptOption = Option<Either<Statements, LongScript>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "SQL script")]
struct LongScript {
    /// One or more statements.
    sql: Option<Statements>,
    /// A file of statements, in place of `sql`.
    file: Option<Text>,
    /// For a statement that the database refuses: `fail` the run, or `warn` and go on.
    #[serde(default)]
    on_error: OnError,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum OnError {
    #[default]
    Fail,
    Warn,
}

/// How a stage speaks to its database. The defaults are safe; the other choices are DataStage's.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "database style")]
struct Style {
    /// The kind of database that the stage was written for, such as `oracle`. A connection can stand for all of a kind.
    designed_for: Option<Text>,
    /// Whether a `${name}` in SQL is a `bound` value, or is pasted in as `text`.
    parameters: Parameters,
    /// Whether the names of tables and new columns are `quoted`, or go `as_written` for the database to fold.
    names: Naming,
    /// Whether empty strings are `kept`, or are `nulls` as in Oracle.
    empty_strings: EmptyStrings,
    /// Whether the blanks at the end of a string are `kept` or `trimmed` when it is written.
    trailing_blanks: TrailingBlanks,
    /// For a string that is read and is longer than its declared type: `fail`, or `cut` it.
    long_strings: LongStrings,
}

macro_rules! choices {
    ($($name:ident: $usual:ident or $other:ident;)*) => {$(
        #[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
        #[serde(rename_all = "lowercase")]
        enum $name {
            #[default]
            $usual,
            $other,
        }
    )*};
}

choices! {
    Parameters: Bound or Text;
    EmptyStrings: Kept or Nulls;
    TrailingBlanks: Kept or Trimmed;
    LongStrings: Fail or Cut;
}

/// A database, as one stage names it.
#[derive(Clone, Copy)]
struct Named<'a> {
    connection: &'a Text,
    style: &'a Style,
    login: (Option<&'a Text>, Option<&'a Password>),
}

impl Named<'_> {
    fn uses(self, access: Access, resource: Resource, name: &str) -> Use {
        Use::new(access, resource, name).on(self.connection, self.style.designed_for.as_deref())
    }

    fn runs<'s>(self, scripts: impl IntoIterator<Item = &'s ScriptOption>) -> Vec<Use> {
        let parts = scripts.into_iter().flatten().map(parts_of);
        parts.flat_map(|(sql, file, _)| self.runs_either(sql, file)).collect()
    }

    fn runs_either(self, sql: Option<&Statements>, file: Option<&Text>) -> impl Iterator<Item = Use> {
        let from_file =
            file.map(|file| read_sql(file).map_or_else(|_| format!("-- the statements in {file}"), |sql| sql.text));
        let texts = sql.map(|sql| sql.0.text.clone()).into_iter().chain(from_file);
        texts.map(move |text| self.uses(Access::Runs, Resource::Sql, &text))
    }
}

fn parts_of(script: &Either<Statements, LongScript>) -> (Option<&Statements>, Option<&Text>, OnError) {
    match script {
        Either::Short(sql) => (Some(sql), None, OnError::Fail),
        Either::Long(LongScript { sql, file, on_error }) => (sql.as_ref(), file.as_ref(), *on_error),
    }
}

fn read_text(path: &Path) -> Result<String> {
    tutti_record::inputs::read_text(std::fs::File::open(path), path, MAX_JOB_BYTES)
}

fn read_sql(file: &Text) -> Result<Text> {
    let text = read_text(Path::new(file.as_str())).map_err(|error| error.at(file.place.clone()))?;
    Ok(Text { text, place: file.place.clone() })
}

/// A stage's database while the stage is planned.
struct Database<'a> {
    named: Named<'a>,
    connection: Connection,
    is_defined: bool,
    parameters: Vec<Parameter>,
    rules: &'static RuleTable,
    /// Whether any SQL so far has had a secret put into it.
    uses_secret: Cell<bool>,
}

impl<'a> Database<'a> {
    fn new(named: Named<'a>, composer: &mut dyn Composer) -> Result<Self> {
        let (mut connection, is_defined) =
            match connections::find(named.connection, named.style.designed_for.as_deref())? {
                Ok(connection) => (connection, true),
                Err(undefined) => {
                    composer.defer(undefined).map(|()| (connections::undefined(named.connection), false))?
                }
            };
        if let Some(file) = connection.file().filter(|_| is_defined) {
            composer.shares_with_conductor(file).map_err(|error| error.at(named.connection.place.clone()))?;
        }
        let login = [named.login.0, named.login.1.map(|password| &password.0)];
        let login = login.map(|given| given.map(|given| given.as_str()).filter(|given| !given.is_empty()));
        connection.log_in_as(login);
        let (parameters, rules) = (composer.parameters().to_vec(), composer.rules().table());
        Ok(Self { named, connection, is_defined, parameters, rules, uses_secret: Cell::new(login[1].is_some()) })
    }

    /// `None` if what the database would say has been deferred.
    fn reach(&self, composer: &mut dyn Composer) -> Result<Option<Session>> {
        if !self.is_defined {
            return Ok(None);
        }
        reach(&self.connection, self.named.connection).map(Some).or_else(|error| composer.defer(error).map(|()| None))
    }

    /// Keeps the stage within the sessions that the database allows it.
    fn limit_partitions(&self, composer: &mut dyn Composer) {
        if self.connection.is_embedded() {
            composer.run_sequentially("SQLite works on one thread");
        } else if composer.partitions() > self.connection.max_partitions {
            composer.run_in_partitions(self.connection.max_partitions);
        }
    }

    fn leniency(&self) -> Leniency {
        let style = self.named.style;
        Leniency {
            rounds: self.rules.bends_values,
            cuts_strings: style.long_strings == LongStrings::Cut,
            empty_is_null: style.empty_strings == EmptyStrings::Nulls,
            trims_blanks: style.trailing_blanks == TrailingBlanks::Trimmed,
        }
    }

    fn table(&self, name: &Text) -> Result<TableName> {
        TableName::parse(name, self.named.style.names)
    }

    /// The text with its parameters put in, and the type of the last of them.
    fn substitute(&self, text: &Text) -> Result<(Type, String)> {
        let mut ty = Type::STRING;
        let text = substitute_with(text, &self.parameters, |_, parameter| {
            self.uses_secret.set(self.uses_secret.get() || secrets::mask(&parameter.value) != parameter.value);
            ty = parameter.ty.clone();
            Ok(parameter.value.clone())
        })?;
        Ok((ty, text))
    }

    fn statements(&self, text: &Text, row: Option<(&Schema, &[Text])>) -> Result<Vec<Sql>> {
        if self.named.style.parameters == Parameters::Bound {
            return Script::parse(text, Binding { parameters: Some(&|part| self.substitute(part)), row });
        }
        let pasted = Text { text: self.substitute(text)?.1, place: text.place.clone() };
        Script::parse(&pasted, Binding { parameters: None, row })
    }

    fn statement(&self, text: &Text, row: Option<(&Schema, &[Text])>) -> Result<Sql> {
        match <[Sql; 1]>::try_from(self.statements(text, row)?) {
            Ok([sql]) => Ok(sql),
            Err(all) => Err(text
                .error(format!("this must be one statement, and it is {}", all.len()))
                .help("statements that come first belong in `before_sql`")),
        }
    }

    /// The text of an option or of its file. `None` if the file is not there yet, which has been deferred.
    fn text(sql: Option<&Statements>, file: Option<&Text>, composer: &mut dyn Composer) -> Result<Option<Text>> {
        match (sql, file) {
            (Some(_), Some(file)) => Err(file.error("give the SQL or its file, not both")),
            (None, Some(file)) => read_sql(file).map(Some).or_else(|error| composer.defer(error).map(|()| None)),
            (sql, None) => Ok(sql.map(|sql| sql.0.clone())),
        }
    }

    fn script(
        &self,
        name: &str,
        option: &ScriptOption,
        row: Option<(&Schema, &[Text])>,
        composer: &mut dyn Composer,
    ) -> Result<Script> {
        let (sql, file, on_error) = option.as_ref().map_or((None, None, OnError::Fail), parts_of);
        let statements = Self::text(sql, file, composer)?.map(|text| self.statements(&text, row)).transpose()?;
        Ok(Script {
            name: name.to_owned(),
            statements: statements.unwrap_or_default(),
            goes_on: on_error == OnError::Warn,
        })
    }
}

fn reach(connection: &Connection, named_at: &Text) -> Result<Session> {
    thread_local! {
        /// Checking many jobs waits only once for a server that does not answer.
        static UNREACHABLE: RefCell<HashMap<String, Error>> = RefCell::default();
    }
    tutti_connectors::offline::may_reach(named_at)?;
    let key = format!("{connection:?}");
    let known = UNREACHABLE.with_borrow(|known| known.get(&key).cloned());
    known.map_or_else(|| Ok(connection.open()?), Err).map_err(|error| {
        UNREACHABLE.with_borrow_mut(|known| known.insert(key, error.clone()));
        error.at(named_at.place.clone())
    })
}

/// The columns that a job declares, or else those that the database has.
fn columns_of(
    declared: Option<&IndexMap<Text, Text>>,
    found: Option<&[Described]>,
    at: &Text,
) -> Result<Option<Schema>> {
    let schema: Schema = match (declared, found) {
        (Some(declared), _) => {
            declared.iter().map(|(name, ty)| Ok(ColumnType::declared(ty)?.named(name))).collect::<Result<_>>()?
        }
        (None, Some(found)) => {
            let own = |described: &Described| {
                Described::find(found, &described.column.name).map(|_| described.column.clone())
            };
            found.iter().map(own).collect::<Result<_>>().map_err(|error| error.at(at.place.clone()))?
        }
        (None, None) => return Ok(None),
    };
    if schema.is_empty() {
        return Err(at.error("there are no columns to read"));
    }
    Ok(Some(schema))
}

//! The ODBC driver. Values travel as text, which every driver converts exactly.

mod api;
mod parameters;
mod results;

use std::ptr::{null, null_mut};

use api::{CONNECTION, ENVIRONMENT, Handle, STATEMENT};
use parameters::Prepared;
use tutti_record::{Column, Error, Type};

use super::fetch::Fetch;
use super::session::{Argument, Control, Driver};
use super::{Described, Dialect, Failure, Outcome, Reading, Setting, TableName, as_text, lex, sqlite};

const ATTR_ODBC_VERSION: i32 = 200;
const ATTR_AUTOCOMMIT: i32 = 102;
const ATTR_LOGIN_TIMEOUT: i32 = 103;
const INFO_DBMS_NAME: u16 = 17;
const COMMIT: i16 = 0;
const ROLLBACK: i16 = 1;

pub(super) struct Odbc {
    connection: Handle,
    _environment: Handle,
    dialect: Dialect,
}

pub(super) fn connect(
    string: &Setting,
    user: &Option<Setting>,
    password: &Option<Setting>,
    seconds: u32,
) -> Outcome<Odbc> {
    let (user, password) = (user.as_ref().map(Setting::value), password.as_ref().map(Setting::secret));
    let mut string = string.secret()?.trim().trim_end_matches(';').to_owned();
    for (keyword, value) in [("UID", user.transpose()?), ("PWD", password.transpose()?)] {
        let is_plain = |value: &str| value.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        let value =
            value.map(|value| if is_plain(&value) { value } else { format!("{{{}}}", value.replace('}', "}}")) });
        string.extend(value.map(|value| format!(";{keyword}={value}")));
    }
    let odbc = open(&string, seconds)?;
    // MySQL counts the rows that an UPDATE changed, unless this asks for those that it matched.
    if odbc.dialect == Dialect::MySql && !string.to_lowercase().contains("option=") {
        return open(&format!("{string};OPTION=2"), seconds);
    }
    Ok(odbc)
}

fn open(string: &str, seconds: u32) -> Outcome<Odbc> {
    let environment = Handle::new(ENVIRONMENT, None)?;
    let (api, string) = (environment.api, environment.wide(string));
    let length = i16::try_from(string.len()).map_err(|_| Error::failed("its connection string is too long"))?;
    // SAFETY: the attribute is a number.
    environment.check(unsafe { (api.set_environment)(environment.raw, ATTR_ODBC_VERSION, 3, 0) })?;
    let (connection, mut product) = (Handle::new(CONNECTION, Some(&environment))?, [0; 129]);
    // SAFETY: the attribute is a number, the string has that length, no output is asked for, and 0 forbids a dialog.
    connection.check(unsafe {
        (api.set_connection)(connection.raw, ATTR_LOGIN_TIMEOUT, seconds as usize, 0);
        (api.connect)(connection.raw, null_mut(), string.as_ptr(), length, null_mut(), 0, &mut 0, 0)
    })?;
    let mut odbc = Odbc { connection, _environment: environment, dialect: Dialect::Standard };
    // SAFETY: the buffer has more than 128 units, whether the driver counts those or bytes.
    let status = unsafe { (api.get_info)(odbc.connection.raw, INFO_DBMS_NAME, product.as_mut_ptr(), 128, &mut 0) };
    odbc.connection.check(status)?;
    odbc.dialect = Dialect::of_product(&odbc.connection.narrow(&product));
    odbc.connection.try_unicode();
    Ok(odbc)
}

impl Odbc {
    fn statement(&self) -> Outcome<Handle> {
        Handle::new(STATEMENT, Some(&self.connection))
    }

    /// These drivers end a string at its first zero, whatever its length is said to be.
    fn refuse_zeros(&self, arguments: &[Argument]) -> Outcome<()> {
        let has_zero = |argument: &Argument| {
            matches!(argument.ty, Type::String(_)) && argument.values.iter().flatten().any(|text| text.contains(&0))
        };
        match matches!(self.dialect, Dialect::Postgres | Dialect::Sqlite) && arguments.iter().any(has_zero) {
            true => Err(Failure::new("22021", 0, "text has the character 0, which this driver cannot send")),
            false => Ok(()),
        }
    }

    /// The same query, with PostgreSQL spelling out the values that its driver would change, if it has any.
    fn spelled_by_server(&self, sql: &str, arguments: &[Argument]) -> Outcome<Option<String>> {
        if self.dialect != Dialect::Postgres {
            return Ok(None);
        }
        let mut words = lex::tokens(sql).into_iter().filter(|token| token.text.starts_with(char::is_alphabetic));
        // A change cannot be a subquery, and nothing may come before the export of a snapshot in its transaction.
        if !words.next().is_some_and(|first| first.is(&["select", "with", "table", "values"]))
            || words.any(|word| word.is(&["returning", "pg_export_snapshot"]))
        {
            return Ok(None);
        }
        self.with(sql, |statement| {
            statement.bind(arguments, 0..1)?;
            results::with_casts(&statement.handle, sql)
        })
    }

    /// Does some work with a statement. SQLite's driver gives every error one state, so we supply the usual ones.
    fn with<T>(&self, sql: &str, work: impl FnOnce(&mut Prepared) -> Outcome<T>) -> Outcome<T> {
        work(&mut Prepared::new(self.statement()?, sql, self.dialect)).map_err(|failure| match self.dialect {
            Dialect::Sqlite if !failure.state.is_empty() => {
                let state = sqlite::state(failure.number, &failure.error.message);
                Failure { state: state.into(), ..failure }
            }
            _ => failure,
        })
    }
}

impl Driver for Odbc {
    fn dialect(&self) -> Dialect {
        self.dialect
    }

    fn execute(&mut self, sql: &str, arguments: &[Argument], rows: usize, counted: bool) -> Outcome<Vec<u64>> {
        self.refuse_zeros(arguments)?;
        self.with(sql, |statement| statement.execute_for(arguments, rows, counted))
    }

    fn describe(&mut self, sql: &str, arguments: &[Argument]) -> Outcome<Vec<Described>> {
        self.with(sql, |statement| {
            statement.bind(arguments, 0..1)?;
            results::describe(&statement.handle, self.dialect)
        })
    }

    fn query(&mut self, sql: &str, arguments: &[Argument], fetch: &mut Fetch) -> Outcome<()> {
        self.refuse_zeros(arguments)?;
        let exact = self.spelled_by_server(sql, arguments)?;
        self.with(exact.as_deref().unwrap_or(sql), |statement| {
            statement.run(arguments, 0..1)?;
            results::read(&statement.handle, self.dialect, fetch)
        })
    }

    fn control(&mut self, control: Control) -> Outcome<()> {
        let Handle { api, raw, .. } = self.connection;
        if control != Control::Begin {
            let how = if control == Control::Commit { COMMIT } else { ROLLBACK };
            // SAFETY: the connection is open.
            self.connection.check(unsafe { (api.end_transaction)(CONNECTION, raw, how) })?;
        }
        // SAFETY: the attribute is a number.
        self.connection
            .check(unsafe { (api.set_connection)(raw, ATTR_AUTOCOMMIT, (control != Control::Begin).into(), 0) })
            .map(drop)
    }

    fn referring(&mut self, table: &TableName) -> Outcome<Vec<(Option<String>, String)>> {
        let (statement, (schema, name)) = (self.statement()?, table.stored(self.dialect));
        let (schema, name) = (schema.map(|schema| statement.wide(&schema)), statement.wide(&name));
        let length = |name: &[u16]| i16::try_from(name.len()).unwrap_or(0);
        let (schema, schema_length) = schema.as_ref().map_or((null(), 0), |schema| (schema.as_ptr(), length(schema)));
        // SAFETY: each name is null, or has at least the length that follows it.
        statement.check(unsafe {
            let (raw, find, none) = (statement.raw, statement.api.foreign_keys, null());
            find(raw, none, 0, schema, schema_length, name.as_ptr(), length(&name), none, 0, none, 0, none, 0)
        })?;
        // The sixth and seventh columns of the result are the schema and the name of the table that has the key.
        let columns = (1..=7).map(|number: u8| Column::new(&number.to_string(), Type::STRING).nullable(true)).collect();
        let (reading, mut tables) = (Reading::of(columns), Vec::new());
        let mut deliver = |rows: arrow_array::RecordBatch| {
            let text = |name: Option<&[u8]>| {
                name.filter(|name| !name.is_empty()).map(|name| String::from_utf8_lossy(name).into_owned())
            };
            let (schemas, names) = (as_text(rows.column(5), &Type::STRING)?, as_text(rows.column(6), &Type::STRING)?);
            tables.extend(schemas.iter().zip(&names).filter_map(|(schema, name)| Some((text(schema), text(name)?))));
            Ok(())
        };
        let mut fetch = Fetch::new(&reading, &mut deliver);
        results::read(&statement, self.dialect, &mut fetch)?;
        fetch.flush()?;
        Ok(tables)
    }
}

impl Drop for Odbc {
    fn drop(&mut self) {
        let Handle { api, raw, .. } = self.connection;
        // SAFETY: the connection is open, and none of its statements outlives a call. Some drivers would commit here.
        unsafe {
            (api.end_transaction)(CONNECTION, raw, ROLLBACK);
            (api.disconnect)(raw);
        }
    }
}

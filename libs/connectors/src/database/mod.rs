//! Databases, behind one synchronous [`Session`]: PostgreSQL, SQLite, and whatever has an ODBC driver.

mod connection;
mod convert;
mod dialect;
mod failure;
mod fetch;
mod lex;
pub mod load;
mod nested;
mod odbc;
mod postgres;
mod script;
mod session;
mod sql;
mod sqlite;
mod views;
mod writers;

pub use connection::{Connection, Postgres, Server, Setting, Tls};
pub use convert::{Leniency, as_text};
pub use dialect::{Dialect, Naming, TableName};
pub use failure::{Failure, Outcome};
pub use fetch::{Matching, Reading};
pub use lex::words;
pub use script::{Binding, Script};
pub use session::{Described, Holds, Session};
pub use sql::Sql;
pub use views::{Mentions, Whereabouts};
pub use writers::Writers;

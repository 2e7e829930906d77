//! Where the SQL of one database differs from that of the next.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use tutti_record::{Length, MAX_DECIMAL_DIGITS, Result, Text, Type};

use super::sqlite::EXACT_DIGITS;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Dialect {
    Postgres,
    Sqlite,
    Oracle,
    Db2,
    SqlServer,
    MySql,
    Standard,
}

/// How a job's table and column names reach the database.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Naming {
    #[default]
    Quoted,
    AsWritten,
}

/// The name of a table or sequence, with any schema before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableName {
    /// Each says whether it is to be quoted.
    parts: Vec<(String, bool)>,
}

impl TableName {
    /// Dots part the names, except between double quotes.
    pub fn parse(text: &Text, naming: Naming) -> Result<Self> {
        let mut is_inside = false;
        let at_dot = |c| {
            is_inside ^= c == '"';
            c == '.' && !is_inside
        };
        let part = |part: &str| match part.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(inside) => (inside.replace("\"\"", "\""), true),
            None => (part.to_owned(), naming == Naming::Quoted),
        };
        let parts: Vec<_> = text.trim().split(at_dot).map(part).collect();
        if parts.iter().any(|(name, is_quoted)| name.is_empty() && (*is_quoted || parts.len() == 1)) {
            return Err(text.error(format!("`{text}` is not a name")).help("write it as `table` or `schema.table`"));
        }
        Ok(Self { parts })
    }

    /// Without its schema.
    pub fn bare(&self) -> &str {
        self.parts.last().map_or("", |(name, _)| name)
    }

    /// Whether the two may be one table. A wrong yes only orders statements that needed no order.
    pub fn resembles(&self, bare: &str) -> bool {
        self.bare().eq_ignore_ascii_case(bare)
    }

    /// Like `resembles`, but tables whose schemas are both given, and differ, are told apart.
    pub fn may_be(&self, other: &Self) -> bool {
        self.parts.iter().rev().zip(other.parts.iter().rev()).all(|(one, other)| one.0.eq_ignore_ascii_case(&other.0))
    }

    /// In `schema`, unless it names one.
    pub fn within(&self, schema: &str) -> Self {
        if self.parts.len() > 1 { self.clone() } else { Self::beside(None, Some(schema), self.bare().to_owned()) }
    }

    /// The table `name` in `schema`, or else in the schema of `neighbour`.
    pub(super) fn beside(neighbour: Option<&Self>, schema: Option<&str>, name: String) -> Self {
        let mut parts = match (schema, neighbour.and_then(|neighbour| neighbour.parts.split_last())) {
            (Some(schema), _) => vec![(schema.to_owned(), true)],
            (None, qualified) => qualified.map(|(_, schema)| schema.to_vec()).unwrap_or_default(),
        };
        parts.push((name, true));
        Self { parts }
    }

    pub fn sql(&self, dialect: Dialect) -> String {
        let spell = |(name, is_quoted): &(String, bool)| if *is_quoted { dialect.quote(name) } else { name.clone() };
        self.parts.iter().map(spell).collect::<Vec<_>>().join(".")
    }

    /// The schema and the table, as the database's catalogue spells them.
    pub(super) fn stored(&self, dialect: Dialect) -> (Option<String>, String) {
        let mut names = self.parts.iter().rev().map(|(name, is_quoted)| match dialect {
            Dialect::Postgres if !is_quoted => name.to_lowercase(),
            Dialect::Oracle | Dialect::Db2 | Dialect::Standard if !is_quoted => name.to_uppercase(),
            _ => name.clone(),
        });
        let table = names.next().unwrap_or_default();
        (names.next(), table)
    }
}

impl Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.parts.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join("."))
    }
}

impl Dialect {
    /// By the name that an ODBC driver gives for its database.
    pub(super) fn of_product(name: &str) -> Self {
        let known = [
            ("postgres", Self::Postgres),
            ("sqlite", Self::Sqlite),
            ("oracle", Self::Oracle),
            ("db2", Self::Db2),
            ("sql server", Self::SqlServer),
            ("mysql", Self::MySql),
            ("mariadb", Self::MySql),
        ];
        let name = name.to_lowercase();
        known.into_iter().find(|(word, _)| name.contains(word)).map_or(Self::Standard, |(_, dialect)| dialect)
    }

    pub fn quote(self, name: &str) -> String {
        let mark = if self == Self::MySql { "`" } else { "\"" };
        format!("{mark}{}{mark}", name.replace(mark, &mark.repeat(2)))
    }

    pub fn name(self, name: &str, naming: Naming) -> String {
        if naming == Naming::Quoted { self.quote(name) } else { name.to_owned() }
    }

    /// Whether a rollback undoes CREATE and DROP. Elsewhere they commit the transaction that they are in.
    pub fn undoes_definitions(self) -> bool {
        matches!(self, Self::Postgres | Self::Sqlite | Self::Db2 | Self::SqlServer)
    }

    /// What every session starts with.
    pub(super) fn settings(self, lock_seconds: u32) -> Vec<String> {
        let milliseconds = lock_seconds.saturating_mul(1000).min(i32::MAX as u32);
        match self {
            // The last setting lets the server give up the work of a client that was killed.
            Self::Postgres => vec![format!(
                "SELECT set_config('TimeZone', 'UTC', false), set_config('DateStyle', 'ISO', false), \
                 set_config('extra_float_digits', '3', false), set_config('lock_timeout', '{milliseconds}', false), \
                 CASE WHEN current_setting('client_connection_check_interval', true) = '0' \
                 AND version() LIKE '%linux%' THEN set_config('client_connection_check_interval', '1000', false) END"
            )],
            Self::Sqlite => vec![format!("PRAGMA busy_timeout = {milliseconds}"), "PRAGMA foreign_keys = ON".into()],
            Self::SqlServer => vec![format!("SET LOCK_TIMEOUT {milliseconds}")],
            Self::MySql => vec![format!(
                "SET time_zone = '+00:00', lock_wait_timeout = {lock_seconds}, innodb_lock_wait_timeout = {lock_seconds}, \
                 sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES')"
            )],
            Self::Oracle | Self::Db2 | Self::Standard => Vec::new(),
        }
    }

    /// The statement that keeps a session from changing anything.
    pub(super) fn read_only(self) -> Option<&'static str> {
        match self {
            Self::Postgres => Some("SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY"),
            Self::MySql => Some("SET SESSION TRANSACTION READ ONLY"),
            Self::Sqlite => Some("PRAGMA query_only = ON"),
            Self::Oracle | Self::Db2 | Self::SqlServer | Self::Standard => None,
        }
    }

    /// The statements that set a savepoint inside `depth` others, go back to it, and let it go.
    pub(super) fn savepoint(self, depth: usize) -> Option<(String, String, Option<String>)> {
        let name = format!("tutti_{depth}");
        let (set, back) = (format!("SAVEPOINT {name}"), format!("ROLLBACK TO SAVEPOINT {name}"));
        let release = Some(format!("RELEASE SAVEPOINT {name}"));
        match self {
            Self::Postgres | Self::Sqlite | Self::MySql => Some((set, back, release)),
            Self::Oracle => Some((set, back, None)),
            Self::Db2 => Some((set + " ON ROLLBACK RETAIN CURSORS", back, release)),
            Self::SqlServer => Some((
                format!("IF @@TRANCOUNT = 0 BEGIN TRANSACTION; SAVE TRANSACTION {name}"),
                format!("ROLLBACK TRANSACTION {name}"),
                None,
            )),
            Self::Standard => None,
        }
    }

    /// What a SELECT of constants must end with.
    pub(super) fn no_table(self) -> &'static str {
        match self {
            Self::Oracle | Self::MySql => " FROM DUAL",
            Self::Db2 => " FROM SYSIBM.SYSDUMMY1",
            _ => "",
        }
    }

    /// What goes after SELECT, and at the end, for at most that many rows.
    pub fn limit(self, rows: u64) -> (String, String) {
        let rows = rows.min(i64::MAX as u64);
        match self {
            Self::SqlServer => (format!("TOP {rows} "), String::new()),
            Self::Postgres | Self::Sqlite | Self::MySql => (String::new(), format!(" LIMIT {rows}")),
            _ => (String::new(), format!(" FETCH FIRST {rows} ROWS ONLY")),
        }
    }

    pub fn remainder(self, dividend: &str, divisor: usize) -> String {
        match self {
            Self::Sqlite | Self::SqlServer => format!("({dividend} % {divisor})"),
            _ => format!("MOD({dividend}, {divisor})"),
        }
    }

    /// A query for `count` new values of a sequence, or for just one where the database has no way to ask for more.
    pub fn next_values(self, sequence: &str, count: usize) -> String {
        match self {
            Self::Postgres => {
                format!("SELECT nextval('{}') FROM generate_series(1, {count})", sequence.replace('\'', "''"))
            }
            Self::Oracle => format!("SELECT {sequence}.NEXTVAL FROM DUAL CONNECT BY LEVEL <= {count}"),
            _ => format!("SELECT NEXT VALUE FOR {sequence}{}", self.no_table()),
        }
    }

    /// The type of a new column that holds every value of `ty`.
    pub(super) fn column_type(self, ty: &Type) -> String {
        use Dialect::*;
        let plain = match (ty, self) {
            (Type::Bool, Oracle) => "NUMBER(1)",
            (Type::Bool, SqlServer) => "BIT",
            (Type::Bool, Db2 | Standard) => "SMALLINT",
            (Type::Bool, _) => "BOOLEAN",
            (Type::Int8 | Type::UInt8 | Type::Int16, _) => "SMALLINT",
            (Type::UInt16 | Type::Int32, Sqlite) => "INT",
            (Type::UInt16 | Type::Int32, _) => "INTEGER",
            (Type::UInt32 | Type::Int64, Oracle) => "NUMBER(19)",
            (Type::UInt32 | Type::Int64, _) => "BIGINT",
            (Type::UInt64, _) => return self.column_type(&Type::Decimal { precision: 20, scale: 0 }),
            (Type::Float32, Oracle) => "BINARY_FLOAT",
            (Type::Float32, Postgres | Db2 | SqlServer | Standard) => "REAL",
            (Type::Float64, Oracle) => "BINARY_DOUBLE",
            (Type::Float32 | Type::Float64, _) => "DOUBLE PRECISION",
            (&Type::Decimal { precision, scale }, _) => {
                // SQLite would keep a longer number as a float, unless the name of its type has `TEXT` in it.
                let name = if self == Sqlite && precision > EXACT_DIGITS { "DECIMAL_TEXT" } else { "DECIMAL" };
                return format!("{name}({},{scale})", precision.min(MAX_DECIMAL_DIGITS));
            }
            (Type::String(length), _) => return self.text_type(*length),
            (Type::Raw(_), Postgres) => "BYTEA",
            (Type::Raw(_), SqlServer) => "VARBINARY(MAX)",
            (Type::Raw(_), MySql) => "LONGBLOB",
            (Type::Raw(_), _) => "BLOB",
            (Type::Date, _) => "DATE",
            (Type::Time { .. }, Oracle) | (Type::Time { microseconds: true }, Db2) => "VARCHAR(15)",
            (Type::Time { .. }, Db2) => "TIME",
            (Type::Time { microseconds }, _) => return format!("TIME({})", 6 * u8::from(*microseconds)),
            (Type::Timestamp { microseconds }, _) => {
                let name = match self {
                    SqlServer => "DATETIME2",
                    MySql => "DATETIME",
                    _ => "TIMESTAMP",
                };
                return format!("{name}({})", 6 * u8::from(*microseconds));
            }
            (Type::Vector { .. } | Type::Subrecord(_) | Type::Tagged(_), Postgres) => "JSON",
            (Type::Vector { .. } | Type::Subrecord(_) | Type::Tagged(_), _) => {
                return self.text_type(Length::Unbounded);
            }
        };
        plain.to_owned()
    }

    fn text_type(self, length: Length) -> String {
        use Dialect::*;
        match (length, self) {
            (Length::Fixed(length @ ..=255), Postgres | Sqlite | Standard) => format!("CHAR({length})"),
            (Length::Fixed(length) | Length::Max(length), _) if (1..=4000).contains(&length) => match self {
                Oracle => format!("VARCHAR2({length} CHAR)"),
                Db2 => format!("VARCHAR({length} CODEUNITS32)"),
                SqlServer => {
                    format!("NVARCHAR({})", if length > 2000 { "MAX".into() } else { (2 * length).to_string() })
                }
                _ => format!("VARCHAR({length})"),
            },
            (_, Postgres | Sqlite) => "TEXT".into(),
            (_, MySql) => "LONGTEXT".into(),
            (_, SqlServer) => "NVARCHAR(MAX)".into(),
            (Length::Unbounded, _) => self.text_type(Length::Max(4000)),
            _ => "CLOB".into(),
        }
    }
}

//! The statements that we write for a load: for one row, and for a whole staging table.

use super::{Layout, Load, Mode, Verb};
use crate::database::{Dialect, Sql};

pub(super) struct Statements<'a> {
    load: &'a Load,
    dialect: Dialect,
    pub table: String,
    /// Names in the load, and in the table's SQL.
    all: Vec<(&'a str, &'a str)>,
    keys: Vec<(&'a str, &'a str)>,
    values: Vec<(&'a str, &'a str)>,
}

fn joined(columns: &[(&str, &str)], separator: &str, spell: impl Fn(&str, &str) -> String) -> String {
    columns.iter().map(|(own, name)| spell(own, name)).collect::<Vec<_>>().join(separator)
}

impl<'a> Statements<'a> {
    pub fn new(load: &'a Load, layout: &'a Layout, dialect: Dialect) -> Self {
        let (keys, values) = layout.named().partition(|(own, _)| load.keys.iter().any(|key| key == own));
        let table = load.table.as_ref().map(|table| table.sql(dialect)).unwrap_or_default();
        Self { load, dialect, table, all: layout.named().collect(), keys, values }
    }

    fn names(&self) -> String {
        joined(&self.all, ", ", |_, name| name.to_owned())
    }

    pub fn for_a_row(&self, verb: Verb) -> Sql {
        let Self { load, table, .. } = self;
        let equal = |columns: &[(&str, &str)], separator| {
            Sql::default()
                .list(columns.iter().map(|(own, name)| Sql::from(format!("{name} = ")).column(own)), separator)
        };
        let (matched, values) =
            (equal(&self.keys, " AND "), self.all.iter().map(|(own, _)| Sql::default().column(own)));
        let insert = Sql::from(format!("INSERT INTO {table} ({}) ", self.names()));
        match verb {
            Verb::Update => {
                let set = equal(if self.values.is_empty() { &self.keys } else { &self.values }, ", ");
                Sql::from(format!("UPDATE {table} SET ")).then(&set).text(" WHERE ").then(&matched)
            }
            Verb::Delete => Sql::from(format!("DELETE FROM {table} WHERE ")).then(&matched),
            _ if load.mode == Mode::InsertNew && load.is_atomic => {
                let absent = format!("{} WHERE NOT EXISTS (SELECT 1 FROM {table} WHERE ", self.dialect.no_table());
                insert.text("SELECT ").list(values, ", ").text(absent).then(&matched).text(")")
            }
            _ => {
                // Skipping is much quicker than failing and going back to a savepoint.
                let skips = load.skips_repeated_keys() && matches!(self.dialect, Dialect::Postgres | Dialect::Sqlite);
                insert.text("VALUES (").list(values, ", ").text(if skips { ") ON CONFLICT DO NOTHING" } else { ")" })
            }
        }
    }

    fn staged(&self, own: &str) -> String {
        format!("s.{}", self.dialect.quote(own))
    }

    /// That a staged row `s` has the keys of the table's row `t`.
    fn matching(&self) -> String {
        joined(&self.keys, " AND ", |own, name| format!("t.{name} = {}", self.staged(own)))
    }

    /// Asks for one key of one row of `staging` that matches none of the table's.
    pub fn any_unmatched(&self, staging: &str, key: &str) -> String {
        let (key, (top, end)) = (self.staged(key), self.dialect.limit(1));
        format!("SELECT {top}{key} FROM {staging} s{}{end}", self.only_unmatched())
    }

    fn only_unmatched(&self) -> String {
        let (table, on) = (&self.table, self.matching());
        self.keys
            .first()
            .map(|(_, key)| format!(" LEFT JOIN {table} t ON {on} WHERE t.{key} IS NULL"))
            .unwrap_or_default()
    }

    /// Does with every row of `staging` what `verb` does with one. `order` is empty or an ORDER BY on `s`.
    pub fn for_all_rows(&self, verb: Verb, staging: &str, order: &str) -> Option<String> {
        let Self { dialect, table, .. } = self;
        let (staged, on) = (|own: &str| self.staged(own), self.matching());
        let set = |prefix: &str| joined(&self.values, ", ", |own, name| format!("{prefix}{name} = {}", staged(own)));
        Some(match (verb, dialect) {
            (Verb::Update, _) if self.values.is_empty() => return None,
            (Verb::Update, Dialect::Postgres | Dialect::Sqlite) => {
                format!("UPDATE {table} AS t SET {} FROM {staging} s WHERE {on}", set(""))
            }
            (Verb::Update, Dialect::MySql) => format!("UPDATE {table} t JOIN {staging} s ON {on} SET {}", set("t.")),
            (Verb::Update, Dialect::SqlServer) => {
                format!("UPDATE t SET {} FROM {table} t JOIN {staging} s ON {on}", set(""))
            }
            (Verb::Update, _) => {
                format!("MERGE INTO {table} t USING {staging} s ON ({on}) WHEN MATCHED THEN UPDATE SET {}", set(""))
            }
            (Verb::Delete, Dialect::SqlServer | Dialect::MySql) => {
                format!("DELETE t FROM {table} t JOIN {staging} s ON {on}")
            }
            (Verb::Delete, _) => {
                let keys = joined(&self.keys, ", ", |_, name| name.to_owned());
                let theirs = joined(&self.keys, ", ", |own, _| staged(own));
                format!("DELETE FROM {table} WHERE ({keys}) IN (SELECT {theirs} FROM {staging} s)")
            }
            (Verb::Insert | Verb::Run, _) => {
                let only_new = self.load.mode.matches_keys() && self.load.mode != Mode::DeleteThenInsert;
                let absent = if only_new { self.only_unmatched() } else { String::new() };
                let values = joined(&self.all, ", ", |own, _| staged(own));
                format!("INSERT INTO {table} ({}) SELECT {values} FROM {staging} s{absent}{order}", self.names())
            }
        })
    }
}

impl Load {
    /// Whether an insert that breaks a unique constraint has merely inserted nothing.
    pub(super) fn skips_repeated_keys(&self) -> bool {
        match self.mode {
            Mode::InsertNew => !self.is_atomic || !self.given.is_empty(),
            mode => mode == Mode::InsertThenUpdate,
        }
    }
}

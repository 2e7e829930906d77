//! What a statement really reads: which database its session is in, and the tables behind the names that it uses.
//!
//! A catalogue that is not ours to see counts as empty.

use tutti_record::Type;

use super::{Dialect, Outcome, Session, Sql, TableName};

/// More than any job reads through.
const MOST_NAMES: usize = 1000;

/// The names in some SQL through which it may read rows.
#[derive(Clone, Default)]
pub struct Mentions {
    pub tables: Vec<TableName>,
    /// Without their schemas, and among words such as `IN` that only look like a call.
    pub functions: Vec<String>,
    /// Whether it may read others too: by SQL that is built at run time, by compiled code, or over a link.
    pub hides_some: bool,
}

/// The same for all sessions of one database, however they reached it.
#[derive(Clone)]
pub struct Whereabouts {
    pub database: String,
    /// Where a table is if its name does not say.
    pub schema: String,
}

impl Session {
    pub fn whereabouts(&mut self) -> Outcome<Option<Whereabouts>> {
        let [database, schema] = match self.dialect {
            Dialect::Postgres => {
                ["SELECT current_database() || ' ' || pg_postmaster_start_time()", "SELECT current_schema()::text"]
            }
            Dialect::Sqlite => ["SELECT file FROM pragma_database_list WHERE name = 'main'", "SELECT 'main'"],
            Dialect::MySql => ["SELECT CONCAT_WS(' ', @@hostname, @@port, @@datadir)", "SELECT DATABASE()"],
            Dialect::SqlServer => ["SELECT @@SERVERNAME + ' ' + DB_NAME()", "SELECT SCHEMA_NAME()"],
            Dialect::Oracle => [
                "SELECT SYS_CONTEXT('USERENV', 'SERVER_HOST') || ' ' || SYS_CONTEXT('USERENV', 'DB_UNIQUE_NAME') \
                 || ' ' || SYS_CONTEXT('USERENV', 'DB_NAME') FROM dual",
                "SELECT SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA') FROM dual",
            ],
            Dialect::Db2 => [
                "SELECT host_name || ' ' || inst_name || ' ' || CURRENT SERVER \
                 FROM sysibmadm.env_sys_info, sysibmadm.env_inst_info",
                "VALUES TRIM(CURRENT SCHEMA)",
            ],
            Dialect::Standard => return Ok(None),
        };
        let (database, schema) = (self.ask_catalogue(database.into())?, self.ask_catalogue(schema.into())?);
        Ok((!database.is_empty() && !schema.is_empty()).then_some(Whereabouts { database, schema }))
    }

    /// What is mentioned, and what is behind that: through views, partitions, synonyms and functions.
    pub fn tables_behind(&mut self, mentions: Mentions) -> Outcome<Mentions> {
        let (mut seen, mut open) = (Mentions::default(), vec![mentions]);
        while let Some(Mentions { tables, functions, hides_some }) = open.pop() {
            let (mut queries, is_deep) = (Vec::new(), seen.tables.len() + seen.functions.len() > MOST_NAMES);
            seen.hides_some |= hides_some || is_deep;
            for table in tables {
                if !seen.tables.contains(&table) {
                    queries.extend([Some(view(self.dialect, &table)), stand_ins(self.dialect, &table)]);
                    seen.tables.push(table);
                }
            }
            for name in functions {
                if !seen.functions.contains(&name) {
                    queries.push(function(self.dialect, &name));
                    seen.functions.push(name);
                }
            }
            for query in queries.into_iter().flatten().filter(|_| !is_deep) {
                open.push(Sql::from(self.ask_catalogue(query)?).mentions());
            }
        }
        Ok(seen)
    }

    /// The columns of every table with this name, in whichever schema.
    pub(super) fn columns_in_any_schema(&mut self, name: &str) -> Outcome<Vec<String>> {
        let query = match self.dialect {
            Dialect::Sqlite => "SELECT name FROM pragma_table_info(?)",
            Dialect::Postgres => {
                "SELECT attname::text FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE relname::text = ?"
            }
            Dialect::Oracle => "SELECT column_name FROM all_tab_columns WHERE table_name = ?",
            Dialect::Db2 => "SELECT colname FROM syscat.columns WHERE tabname = ?",
            _ => "SELECT column_name FROM information_schema.columns WHERE table_name = ?",
        };
        Ok(self.ask_catalogue(about(name, query))?.lines().map(str::to_owned).collect())
    }

    /// A line for each row.
    fn ask_catalogue(&mut self, query: Sql) -> Outcome<String> {
        match self.values(query, &Type::STRING) {
            Err(failure) if !failure.is_connection_lost() => Ok(String::new()),
            found => Ok(found?.into_iter().flatten().collect::<Vec<_>>().join("\n")),
        }
    }
}

/// `query` has one `?`.
fn about(name: &str, query: &str) -> Sql {
    let (before, after) = query.split_once('?').unwrap_or((query, ""));
    Sql::from(before).value(&Type::STRING, name).text(after)
}

/// Asks for its definition. That of a foreign table is as good as built at run time.
fn view(dialect: Dialect, view: &TableName) -> Sql {
    let query = match dialect {
        Dialect::Postgres => {
            "SELECT CASE relkind WHEN 'v' THEN pg_get_viewdef(oid) WHEN 'f' THEN 'EXECUTE it' END FROM pg_class \
             WHERE oid = to_regclass(?)"
        }
        Dialect::Sqlite => "SELECT sql FROM sqlite_master WHERE type = 'view' AND UPPER(name) = UPPER(?)",
        Dialect::Oracle => "SELECT text FROM all_views WHERE UPPER(view_name) = UPPER(?)",
        Dialect::Db2 => "SELECT text FROM syscat.views WHERE UPPER(viewname) = UPPER(?)",
        _ => "SELECT view_definition FROM information_schema.views WHERE UPPER(table_name) = UPPER(?)",
    };
    about(&if dialect == Dialect::Postgres { view.sql(dialect) } else { view.bare().to_owned() }, query)
}

/// Asks for a FROM clause with each partition of a table, or with the table that a synonym means.
fn stand_ins(dialect: Dialect, table: &TableName) -> Option<Sql> {
    let query = match dialect {
        Dialect::Postgres => "SELECT 'FROM ' || inhrelid::regclass FROM pg_inherits WHERE inhparent = to_regclass(?)",
        Dialect::SqlServer => "SELECT 'FROM ' + base_object_name FROM sys.synonyms WHERE object_id = OBJECT_ID(?)",
        Dialect::Oracle => {
            "SELECT 'FROM ' || table_owner || '.' || table_name FROM all_synonyms WHERE db_link IS NULL \
             AND UPPER(REPLACE(?, '\"')) IN (owner || '.' || synonym_name, CASE WHEN owner = USER OR owner = 'PUBLIC' \
             AND synonym_name NOT IN (SELECT object_name FROM user_objects) THEN synonym_name END)"
        }
        Dialect::Db2 => {
            "SELECT 'FROM ' || TRIM(base_tabschema) || '.' || base_tabname FROM syscat.tables WHERE type = 'A' \
             AND UPPER(REPLACE(?, '\"', '')) IN (TRIM(tabschema) || '.' || tabname, \
             CASE WHEN tabschema = CURRENT SCHEMA THEN tabname END)"
        }
        Dialect::Sqlite | Dialect::MySql | Dialect::Standard => return None,
    };
    Some(about(&table.sql(dialect), query))
}

/// Asks for its body. One that is not SQL is as good as built at run time, unless it is declared to read nothing.
fn function(dialect: Dialect, name: &str) -> Option<Sql> {
    let query = match dialect {
        Dialect::Postgres => {
            "SELECT CASE WHEN prosrc = '' THEN pg_get_functiondef(p.oid) WHEN lanname IN ('sql', 'plpgsql') THEN prosrc \
             WHEN provolatile <> 'i' THEN 'EXECUTE it' END FROM pg_proc p JOIN pg_language l ON l.oid = prolang \
             WHERE pronamespace <> 'pg_catalog'::regnamespace AND UPPER(proname) = UPPER(?)"
        }
        Dialect::Sqlite => return None,
        Dialect::Oracle => {
            "SELECT text FROM all_source WHERE type = 'FUNCTION' AND name = UPPER(?) ORDER BY owner, line"
        }
        Dialect::Db2 => "SELECT text FROM syscat.routines WHERE routinename = UPPER(?)",
        _ => "SELECT routine_definition FROM information_schema.routines WHERE UPPER(routine_name) = UPPER(?)",
    };
    Some(about(name, query))
}

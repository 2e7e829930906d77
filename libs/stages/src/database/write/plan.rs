//! Checking a write's options, and choosing how its rows reach the database.

use std::sync::Arc;

use tutti_connectors::database::load::{Layout, Load, Mode, TableAction, Verb};
use tutti_connectors::{Target, WriteMode};
use tutti_record::{Column, Error, Result, Schema, Text};

use super::repeats::Repeats;
use super::{CommitWhen, Rejects, UnmatchedColumns, Write, WriteDatabase};
use crate::database::{Database, OnError, refuse_emptying_a_source};
use crate::matching::IfRepeated;
use crate::selection::{Chosen, choose};
use crate::{Composer, Need, REJECTS, Stream};

impl WriteDatabase {
    pub(super) fn plan(&self, input: Option<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let database = Database::new(self.named(), composer)?;
        let schema = input.as_ref().map(|input| input.schema.clone()).unwrap_or_default();
        let mut chosen = choose(self.columns.as_ref(), &schema)?;
        let load = self.load(&database, &mut chosen, composer)?;
        let before_node = database.script("before_node_sql", &self.before_node_sql, None, composer)?;
        let after_node = database.script("after_node_sql", &self.after_node_sql, None, composer)?;
        if load.is_atomic {
            self.check_atomic(&load, &database)?;
            self.check_table(&load, &database, composer)?;
        }
        let repeats_rows =
            matches!(load.action, TableAction::Append | TableAction::CreateIfMissing) && !load.mode.matches_keys();
        let name = match &load.table {
            Some(table) => format!("{table} in {}", load.connection.name),
            None => format!("the database {}", load.connection.name),
        };
        let mode = if repeats_rows && input.is_some() { WriteMode::Append } else { WriteMode::Replace };
        let target =
            Target { immediate: !load.is_atomic, mode, load: Some(Arc::new(load.clone())), ..Target::elsewhere(&name) };
        composer.writes(target.clone(), &self.connection)?;
        refuse_emptying_a_source(self.table.as_ref().unwrap_or(&self.connection), composer)?;

        let rejects = Rejects::new(self, &schema, composer)?;
        database.limit_partitions(composer);
        let input = match input {
            Some(_) if chosen.is_empty() => return Err(self.connection.error("there are no columns to write")),
            Some(input) => Some(self.arrange(input, &load, &chosen, !rejects.when.is_empty(), composer)?),
            None => {
                composer.run_sequentially("it only runs SQL");
                None
            }
        };
        let shape =
            |input: &Stream| (REJECTS, input.derived(rejects.schema(&input.schema), |name| Some(name.to_owned())));
        let (outputs, is_ordered) =
            (input.iter().map(shape).collect(), input.as_ref().is_some_and(|input| input.ordered));
        let commit_every = self.commit_every.filter(|rows| *rows > 0);
        let step = Write {
            load,
            target,
            chosen,
            is_ordered,
            rejects,
            commit_every,
            before_node,
            after_node,
            loads: Vec::new(),
        };
        composer.finish(step, Vec::from_iter(input), outputs);
        Ok(())
    }

    fn load(&self, database: &Database, chosen: &mut Vec<Chosen>, composer: &mut dyn Composer) -> Result<Load> {
        let columns = |chosen: &[Chosen]| chosen.iter().map(|chosen| chosen.column.clone()).collect::<Schema>();
        let (all, at, is_atomic) = (columns(chosen), &self.connection, self.commit == CommitWhen::Atomic);
        let mode = self.mode.unwrap_or(if self.sql.is_some() { Mode::Sql } else { Mode::Insert });
        let mut given = Vec::new();
        for (verb, name, script) in self.row_scripts().into_iter().filter(|(_, _, script)| script.is_some()) {
            if !mode.verbs().contains(&verb) || self.input.is_none() {
                let help = if self.input.is_none() {
                    "SQL that runs once is `before_sql`"
                } else {
                    "remove it, or change `mode`"
                };
                return Err(at.error(format!("`{name}` would never run")).help(help));
            }
            given.push((verb, database.script(name, script, Some((&all, &self.positional.0)), composer)?));
        }
        let keys: Vec<String> = self.keys.keys(&all)?.into_iter().map(|key| key.name).collect();
        if mode == Mode::Delete && given.is_empty() && !self.table_action.creates() && !keys.is_empty() {
            chosen.retain(|chosen| keys.contains(&chosen.column.name));
        }
        let column_type =
            |(name, ty): (&Text, &Text)| match ty.chars().all(|c| c.is_alphanumeric() || " _.,()[]".contains(c)) {
                true => Ok((all.find(name)?.name.clone(), ty.text.clone())),
                false => Err(ty
                    .error(format!("`{ty}` is not the name of a type"))
                    .help("write the whole table in `create_sql`")),
            };
        // The job's own statements may mean to match nulls, and only an UPDATE says how many rows it touched.
        let is_strict = !database.rules.drops_failed_rows;
        let needs_whole_keys =
            is_strict && given.is_empty() && mode.matches_keys() && mode.verbs().contains(&Verb::Insert);
        let only_updates =
            given.iter().flat_map(|(_, script)| &script.statements).all(|sql| sql.first_word() == "UPDATE");
        let must_update = is_strict && mode == Mode::Update && only_updates && self.reject_when.is_none();
        let mut script = |name, script| database.script(name, script, None, composer);
        let mut load = Load {
            connection: database.connection.clone(),
            is_atomic,
            table: self.table.as_ref().map(|table| database.table(table)).transpose()?,
            is_reshaped: false,
            naming: self.style.names,
            columns: columns(chosen),
            keys,
            // With one transaction for all the rows, only their keys can say which of the two a row needs.
            mode: if mode == Mode::InsertThenUpdate && is_atomic && given.is_empty() { Mode::Upsert } else { mode },
            given,
            keys_repeat: self.if_repeated == IfRepeated::All && mode.matches_keys(),
            must_update,
            needs_whole_keys,
            drops_unmatched: self.unmatched_columns == UnmatchedColumns::Drop,
            leniency: database.leniency(),
            pad: database.rules.pad,
            action: self.table_action,
            action_goes_first: self.table_action_first,
            column_types: self.column_types.iter().map(column_type).collect::<Result<_>>()?,
            create: script("create_sql", &self.create_sql)?,
            drop: script("drop_sql", &self.drop_sql)?,
            truncate: script("truncate_sql", &self.truncate_sql)?,
            before: script("before_sql", &self.before_sql)?,
            after: script("after_sql", &self.after_sql)?,
            stage: composer.stage_name().to_owned(),
            number: composer.targets().len(),
        };
        load.is_reshaped =
            load.table.as_ref().is_some_and(|table| so_far(&load, composer).any(|load| load.reshapes(table)));

        let generates = |verb| load.generates_statements() && load.given.iter().all(|(own, _)| *own != verb);
        let only_inserts = load.mode == Mode::InsertNew && !is_atomic;
        let needs_keys = load.mode.matches_keys()
            && !only_inserts
            && load
                .mode
                .verbs()
                .iter()
                .any(|&verb| generates(verb) && (verb != Verb::Insert || load.mode == Mode::InsertNew));
        if mode == Mode::Sql && load.given.is_empty() && self.input.is_some() {
            Err(at.error("`mode: sql` needs `sql`"))
        } else if load.table.is_none() && load.generates_statements() {
            Err(at.error("there is no table to write to").help("add `table:`, or statements of your own in `sql:`"))
        } else if load.table.is_none()
            && self.table_action != TableAction::Append
            && load.create.statements.is_empty()
            && load.truncate.statements.is_empty()
        {
            Err(at.error("`table_action` needs a `table`"))
        } else if self.table_action.creates() && self.input.is_none() && self.create_sql.is_none() {
            Err(at.error("without an `input`, there are no columns for a new table").help("add `create_sql:`"))
        } else if load.keys.is_empty()
            && (needs_keys || matches!(self.if_repeated, IfRepeated::First | IfRepeated::Last))
        {
            Err(at
                .error("there are no `keys` to match rows by")
                .help("name the columns that identify a row, as in `keys: [id]`"))
        } else {
            Ok(load)
        }
    }

    fn check_atomic(&self, load: &Load, database: &Database) -> Result<()> {
        let own_commit = load.scripts().flat_map(|script| &script.statements).find(|sql| sql.controls_transaction());
        let what = match own_commit {
            Some(sql) => format!("`{}`", sql.excerpt()),
            None if self.commit_every.is_some() => "`commit_every`".into(),
            None if self.before_node_sql.is_some() || self.after_node_sql.is_some() => "SQL for each node".into(),
            None if self.on_row_error == OnError::Warn => "`on_row_error: warn`".into(),
            None if load.scripts().any(|script| script.goes_on) => "`on_error: warn`".into(),
            None if database.uses_secret.get() => "a secret, which would be stored until the commit,".into(),
            None => return Ok(()),
        };
        let error = self.connection.error(format!("{what} has no place in a load that is one transaction"));
        Err(error.help("remove it, or give up all-or-nothing with `commit: immediate`"))
    }

    /// Finds now what would otherwise fail only when all the rows are staged.
    fn check_table(&self, load: &Load, database: &Database, composer: &mut dyn Composer) -> Result<()> {
        let Some((table, name)) = load.table.as_ref().zip(self.table.as_ref()).filter(|_| !load.is_reshaped) else {
            return Ok(());
        };
        let at_table = |error: Error| error.at(name.place.clone());
        let (found, dialect) = match database.connection.is_absent() {
            true => (None, None),
            false => match database.reach(composer)? {
                Some(mut session) => {
                    (session.table(table).map_err(|failure| at_table(failure.into()))?, Some(session.dialect))
                }
                None => return Ok(()),
            },
        };
        match found.zip(dialect) {
            None if so_far(load, composer).any(|load| load.may_create(table)) => Ok(()),
            None => composer.defer(at_table(load.missing_table())),
            Some(_) if load.action == TableAction::Create => composer.defer(at_table(
                Error::failed(format!("the table {table} already exists"))
                    .help("use `table_action: create_if_missing` or `replace`"),
            )),
            Some((columns, dialect)) if load.generates_statements() => {
                Layout::new(load, dialect, Some(&columns)).map(drop).map_err(at_table)
            }
            Some(_) => Ok(()),
        }
    }

    fn arrange(
        &self,
        input: Stream,
        load: &Load,
        chosen: &[Chosen],
        rejects: bool,
        composer: &mut dyn Composer,
    ) -> Result<Stream> {
        let source = |key: &String| {
            chosen.iter().find(|chosen| chosen.column.name == *key).map(|chosen| chosen.column.renamed(&chosen.from))
        };
        let keys: Vec<Column> = load.keys.iter().filter_map(source).collect();
        let in_groups = Need::InOrder { partition_by: keys.clone(), order_by: Vec::new() };
        let is_chosen = matches!(self.if_repeated, IfRepeated::First | IfRepeated::Last);
        let is_checked = self.if_repeated == IfRepeated::Fail && load.mode.matches_keys() && !keys.is_empty();
        let order_matters = !load.given.is_empty() || load.mode.matches_keys();
        if load.is_atomic && (rejects || !load.given.is_empty() || load.keys_repeat) {
            composer.run_sequentially("one transaction takes the rows in turn");
        }
        if is_chosen || is_checked {
            let input = composer.arrange(input, in_groups)?;
            let shape = input.shape.clone();
            return Ok(composer.chain(Repeats { keys, choice: self.if_repeated }, input, shape));
        }
        let need = match () {
            () if load.is_atomic && (rejects || order_matters) => Need::IN_SEQUENCE,
            () if load.is_atomic => Need::Rows,
            // Two partitions that had rows of one key could wait for each other's locks.
            () if !keys.is_empty() && (composer.per_partition() || !order_matters) => Need::Grouped(keys),
            () if order_matters && !composer.per_partition() => in_groups,
            () => Need::Rows,
        };
        composer.arrange(input, need)
    }
}

/// This load, and those before it in the same database.
fn so_far<'a>(load: &'a Load, composer: &'a dyn Composer) -> impl Iterator<Item = &'a Load> {
    let earlier = composer.targets().into_iter().filter_map(|target| target.load.as_deref());
    earlier.filter(|earlier| earlier.connection.server == load.connection.server).chain([load])
}

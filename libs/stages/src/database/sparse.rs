//! The sparse lookup, which asks the database about the rows that it has rather than holding a whole table.
//!
//! The queries for a batch's distinct keys are joined by UNION ALL, each tagged with its number. So it is always the
//! database that says which rows match, by its own rules of comparison.

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, RecordBatch, UInt32Array};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_connectors::database::{Connection, Leniency, Matching, Reading, Session, Sql};
use tutti_record::keys::{KeyTable, canonical};
use tutti_record::{Column, ColumnSet, Error, Result, Schema, Text, Type, batch};

use super::read::Select;
use super::{Database, Named, Password, Statements, Style, relay};
use crate::matching::{CHOOSE_A_REPEAT, HELD, IfMissing, IfRepeated, Match, Origin, STREAMED, describe_key, filled};
use crate::{Access, Composer, Context, Feed, Names, Operator, Out, Provenance, Resource, Step, Stream, Use};

const USUAL_BATCH: usize = 100;
/// SQLite joins no more queries than this.
const LARGEST_BATCH: usize = 500;
/// Nor does SQL Server take many more values in one statement.
const MOST_VALUES: usize = 2000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "sparse reference")]
pub struct Sparse {
    /// The name of a connection.
    pub connection: Text,
    /// A table or view, which is searched by the reference's `keys`.
    table: Option<Text>,
    /// A query, in place of `table`. It can use the row's values as `:column` or `ORCHESTRATE.column`.
    query: Option<Statements>,
    /// A file that holds the query.
    query_file: Option<Text>,
    /// `name: type` entries. Left out, the database is asked.
    columns: Option<IndexMap<Text, Text>>,
    /// How `columns` are found among those of a query: by `name`, `position` or `name_or_position`.
    #[serde(default)]
    match_columns: Matching,
    /// The columns that the query's `?`s stand for. Left out, all of the input's in order.
    #[serde(default)]
    positional: Names,
    /// How many keys are looked up in one statement; by default 100. With 1, the query runs as written for every row.
    batch: Option<usize>,
    /// Unless it is empty, replaces the connection's user.
    user: Option<Text>,
    /// Unless it is empty, replaces the connection's password. Give it as a secret parameter.
    #[schemars(with = "Option<Text>")]
    password: Option<Password>,
    #[serde(default)]
    style: Style,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SparseLookup {
    connection: Connection,
    select: Select,
    pub columns: Schema,
    matching: Matching,
    leniency: Leniency,
    batch: usize,
    plan: Match,
    #[serde(skip)]
    uses: Vec<Use>,
}

impl Sparse {
    fn named(&self) -> Named<'_> {
        Named { connection: &self.connection, style: &self.style, login: (self.user.as_ref(), self.password.as_ref()) }
    }

    pub fn name(&self) -> &Text {
        self.table.as_ref().unwrap_or(&self.connection)
    }

    pub fn is_table(&self) -> bool {
        self.table.is_some()
    }

    pub fn uses(&self) -> Vec<Use> {
        let table = self.table.iter().map(|table| self.named().uses(Access::Reads, Resource::Table, table));
        table.chain(self.named().runs_either(self.query.as_ref(), self.query_file.as_ref())).collect()
    }

    /// `None` if the columns cannot be known yet, which has been deferred.
    pub fn plan(&self, input: &Schema, composer: &mut dyn Composer) -> Result<Option<SparseLookup>> {
        let (database, batch) = (Database::new(self.named(), composer)?, self.batch.unwrap_or(USUAL_BATCH));
        if !(1..=LARGEST_BATCH).contains(&batch) {
            return Err(self.name().error(format!("`batch` must be from 1 to {LARGEST_BATCH}")));
        }
        let flat: Schema = input.iter().filter(|column| !column.ty.is_nested()).cloned().collect();
        let (query, row) = ((self.query.as_ref(), self.query_file.as_ref()), Some((&flat, &self.positional.0[..])));
        let mut select = Select::new(&database, self.table.as_ref(), query, row, composer)?;
        let columns = select.settle(
            database.reach(composer)?.as_mut(),
            self.columns.as_ref(),
            (self.match_columns, false),
            composer,
        )?;
        if !composer.per_partition() && composer.partitions() > database.connection.max_partitions {
            composer.run_in_partitions(database.connection.max_partitions);
        }
        let (leniency, connection, matching) = (database.leniency(), database.connection, self.match_columns);
        Ok(columns.map(|columns| SparseLookup {
            connection,
            select,
            columns,
            matching,
            leniency,
            batch,
            plan: Match::default(),
            uses: self.uses(),
        }))
    }
}

impl SparseLookup {
    /// Adds the step on an arranged input. Returns the rows that go on, and the rejected ones.
    pub fn add(mut self: Box<Self>, plan: Match, input: Stream, composer: &mut dyn Composer) -> [Stream; 2] {
        self.plan = Match { pad: composer.rules().table().pad, ..plan };
        let shapes = self.plan.shapes(&input).into();
        let outputs = composer.add(self, vec![input], shapes);
        [outputs[0].clone(), outputs[1].clone()]
    }

    /// The input's columns whose values go to the database.
    fn arguments(&self) -> ColumnSet {
        self.select
            .query
            .columns()
            .chain(self.plan.keys.sides[STREAMED].iter().map(|key| key.name.as_str()))
            .map(str::to_owned)
            .collect()
    }
}

#[typetag::serde]
impl Step for SparseLookup {
    fn describe(&self) -> String {
        let how = if self.batch == 1 { "a row".into() } else { format!("{} keys", self.batch) };
        format!("look up in {}, {how} at a time: {}", self.connection.name, self.select.shown(&self.columns, None))
    }

    fn provenance(&self) -> Vec<Provenance> {
        let mut all = self.plan.provenance();
        for feed in all.iter_mut().flat_map(|column| &mut column.from) {
            if let (Feed::Input(HELD, name), Some(used)) = (&*feed, self.uses.first()) {
                *feed = Feed::Stored(used.clone(), name.clone(), self.columns.position(name).unwrap_or_default());
            }
        }
        all
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        self.plan.reads(STREAMED, wanted).into_iter().chain(self.arguments()).collect()
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let wanted: Vec<_> = context.outputs.iter().map(|output| output.as_ref().map(Schema::name_set)).collect();
        let step = Self { plan: self.plan.pruned(&wanted), ..self.clone() };
        let (arguments, input) = (context.inputs[0].keep(&self.arguments()), context.inputs[0].clone());
        let is_added = |column: &&Column| {
            step.plan.outputs.iter().any(|(_, origin)| *origin == Origin::Column(HELD, column.name.clone()))
        };
        let fetched = self.columns.iter().filter(is_added).cloned().collect();
        Ok(Box::new(Looker { step, input, arguments, fetched, session: None, bent: 0 }))
    }
}

struct Looker {
    step: SparseLookup,
    input: Schema,
    arguments: Schema,
    fetched: Schema,
    /// Opened at the first row.
    session: Option<Session>,
    bent: usize,
}

impl Looker {
    /// The rows that the database has for `asked`, and for each of those rows the numbers of its own.
    fn ask(&mut self, rows: &RecordBatch, asked: &[usize]) -> Result<(RecordBatch, Vec<Vec<u32>>)> {
        let SparseLookup { select, columns, matching, leniency, batch: size, plan, connection, .. } = &mut self.step;
        let session = match &mut self.session {
            Some(session) => session,
            None => self.session.insert(connection.open()?),
        };
        let seen = select.see(session, columns, *matching)?;
        let equal = |(ours, theirs): (&Column, &Column)| {
            Ok(Sql::from(format!("{} = ", seen.name(&theirs.name)?)).column(&ours.name))
        };
        let keys =
            plan.keys.sides[STREAMED].iter().zip(&plan.keys.sides[HELD]).map(equal).collect::<Result<Vec<_>>>()?;
        let names = self.fetched.names().map(|name| seen.name(name)).collect::<Result<Vec<_>>>()?;
        let (one, is_tagged) = (select.rows(&names, keys.clone(), None, seen.dialect), *size > 1);
        let reading = match is_tagged {
            true => Reading::of(self.fetched.with([Column::new(" tag", Type::Int32)])),
            false => select.reading(columns, &self.fetched, *matching),
        };
        let (reading, size) = (
            Reading { leniency: *leniency, ..reading },
            (*size).min(MOST_VALUES / one.columns().count().max(1)).max(1),
        );

        let (mut batches, mut matches, mut count) = (Vec::new(), vec![Vec::new(); asked.len()], 0);
        for (chunk, first) in asked.chunks(size).zip((0..).step_by(size)) {
            let tagged = |(tag, &row): (usize, &usize)| {
                let what = names.iter().cloned().chain([format!("{tag} AS tutti_tag")]).collect::<Vec<_>>().join(", ");
                select.of(&what, keys.clone(), seen.dialect).for_row(row)
            };
            let sql = if is_tagged {
                Sql::default().list(chunk.iter().enumerate().map(tagged), " UNION ALL ")
            } else {
                one.for_row(chunk[0])
            };
            let (found, bent) = session
                .all_rows(&sql, Some((&self.input, rows)), &reading)
                .map_err(|failure| failure.context("the lookup failed"))?;
            self.bent += bent;
            for found in found {
                let tags = found.columns().last().filter(|_| is_tagged).map(|tags| tags.as_primitive::<Int32Type>());
                for row in 0..found.num_rows() {
                    matches[first + tags.map_or(0, |tags| tags.value(row) as usize)].push(count);
                    count += 1;
                }
                batches.push(found);
            }
        }
        Ok((arrow_select::concat::concat_batches(reading.wanted.arrow(), &batches)?, matches))
    }

    /// For each row that is to be looked up, its number among `asked`: the rows whose values go to the database.
    fn questions(&self, rows: &RecordBatch) -> Result<(Vec<Option<usize>>, Vec<usize>)> {
        let column = |column: &Column| canonical(rows.column(self.input.index_of(&column.name)?), &column.ty);
        let groups: Vec<u32> = match self.step.batch {
            1 => (0..rows.num_rows() as u32).collect(),
            _ if self.arguments.is_empty() => vec![0; rows.num_rows()],
            _ => KeyTable::new(&self.arguments)
                .insert(&self.arguments.iter().map(column).collect::<Result<Vec<_>>>()?, rows.num_rows())?,
        };
        let condition = self
            .step
            .plan
            .condition
            .as_ref()
            .map(|(name, _)| canonical(rows.column(self.input.index_of(name)?), &Type::Bool));
        let (condition, mut numbers, mut asked) = (condition.transpose()?, hashbrown::HashMap::new(), Vec::new());
        let is_met =
            |row| condition.as_ref().is_none_or(|truths| truths.is_valid(row) && truths.as_boolean().value(row));
        let mut number = |row: usize| {
            *numbers.entry(groups[row]).or_insert_with(|| {
                asked.push(row);
                asked.len() - 1
            })
        };
        Ok(((0..rows.num_rows()).map(|row| is_met(row).then(|| number(row))).collect(), asked))
    }

    fn refusal(&self, what: &str, rows: &RecordBatch, row: usize, out: &mut Out) -> Result<Error> {
        out.blame(rows, Some(row));
        let key = if self.arguments.is_empty() {
            "the query".into()
        } else {
            describe_key(self.arguments.iter(), rows, row)?
        };
        Ok(Error::failed(format!("`{}` has {what} for {key}", self.step.plan.names[HELD])))
    }
}

impl Operator for Looker {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let (questions, asked) = self.questions(&rows)?;
        let (found, matches) = self.ask(&rows, &asked)?;
        let (plan, mut pairs, mut rejected) = (&self.step.plan, Vec::new(), Vec::new());
        for (row, question) in questions.into_iter().enumerate() {
            let chosen = match (question.map_or(&[][..], |number| &matches[number]), plan.if_repeated) {
                ([_, _, ..], IfRepeated::Fail) => {
                    return Err(self.refusal("more than one row", &rows, row, out)?.help(CHOOSE_A_REPEAT));
                }
                ([one, ..], IfRepeated::First) | ([.., one], IfRepeated::Last) => std::slice::from_ref(one),
                (all, _) => all,
            };
            pairs.extend(chosen.iter().map(|&held| (row as u32, Some(held))));
            let unmet = plan.condition.as_ref().filter(|_| question.is_none()).map(|(_, action)| *action);
            match unmet.unwrap_or(plan.if_missing) {
                _ if !chosen.is_empty() => {}
                IfMissing::Continue => pairs.push((row as u32, None)),
                IfMissing::Drop => out.filtered(1),
                IfMissing::Reject => rejected.push(row as u32),
                IfMissing::Fail => {
                    let (what, option) = if unmet.is_some() {
                        ("a condition that is not met", "if_unmet")
                    } else {
                        ("no row", "if_missing")
                    };
                    let help = format!("say what to do with such rows: `{option}: reject`, `continue` or `drop`");
                    return Err(self.refusal(what, &rows, row, out)?.help(help));
                }
            }
        }
        let (streamed, held): (Vec<u32>, Vec<Option<u32>>) = pairs.into_iter().unzip();
        let (streamed, held) = (batch::take(&rows, &streamed.into())?, UInt32Array::from(held));
        let column = |(column, origin): &(Column, Origin)| match origin {
            Origin::Column(STREAMED, name) => Ok(streamed.column(self.input.index_of(name)?).clone()),
            Origin::Column(_, name) => filled(
                arrow_select::take::take(found.column(self.fetched.index_of(name)?), &held, None)?,
                column,
                plan.pad,
            ),
            _ => Err(Error::internal("a lookup has a column that only a join can make")),
        };
        out.rows(0, batch::new(&plan.schema(), plan.outputs.iter().map(column).collect::<Result<_>>()?, held.len())?);
        let sources = self.input.indexes_of(plan.rejected.iter().map(|chosen| &chosen.from))?;
        out.rows(
            1,
            batch::Projection::of(sources, &plan.rejected_schema()).apply(&batch::take(&rows, &rejected.into())?)?,
        );
        Ok(())
    }

    fn end_input(&mut self, _: usize, out: &mut Out) -> Result<()> {
        relay::report_bent(self.bent, out);
        Ok(())
    }
}

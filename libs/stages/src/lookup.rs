//! The Lookup stage.

use schemars::JsonSchema;
use serde::Deserialize;
use tutti_record::{Error, Result, Schema, Text, Type};

use crate::database::{Sparse, SparseLookup};
use crate::matching::{
    Bound, CHOOSE_A_REPEAT, HELD, IfClash, IfMissing, IfRepeated, KeyPairs, Keys, Match, Origin, STREAMED,
    added_columns, matching_options, put_sparing,
};
use crate::selection::{Chosen, Selection, choose};
use crate::transformer::Transforming;
use crate::{Composer, Formula, Input, MAIN, Names, Need, REJECTS, Stage, Stream, Use, funnel};

/// Adds columns from references, which every partition holds in memory, or on scratch disks if they do not fit. Rows
/// keep their order.
///
/// A null key matches nothing. The `rejects` output has the input's columns.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    input: Input,
    /// Looked up in turn, so a later one's keys and condition can use what an earlier one added.
    references: Vec<Reference>,
}

matching_options! {
    struct Reference {
        /// The stage that has the reference's rows.
        input: Option<Input>,
        /// In place of `input`: a [database](databases.md#sparse-lookup) that is asked about the keys as they come.
        sparse: Option<Sparse>,
        /// `input_column: reference_column` entries, or a list of names that both have. Needed unless there are
        /// `ranges`, or a sparse query uses the input's columns.
        keys: Option<Keys>,
        /// Comparisons of an input column with a reference column that a match must also meet, such as `[day >=
        /// valid_from, day < valid_to]`. A null meets none.
        #[serde(default)]
        ranges: Names,
        /// The columns to add: a list, or `new_name: reference_column` entries. Left out, all but the keys.
        columns: Option<Selection>,
        /// For a row with no match: `fail` the run, `continue` with nulls, `drop` the row, or `reject` it.
        #[serde(default)]
        if_missing: IfMissing,
        /// Looks up only the rows for which this expression is true.
        condition: Option<Formula>,
        /// For a row that does not meet `condition`: `fail`, `continue`, `drop` or `reject`, as above.
        #[serde(default)]
        if_unmet: IfMissing,
        /// For a key that the reference has more than once, or with `ranges` a row that has several matches: `fail`, or
        /// use the `first`, the `last` or `all` of them.
        #[serde(default)]
        if_repeated: IfRepeated,
        /// For an added column whose name is taken: `fail`, `keep` the input's, or `replace` it.
        #[serde(default)]
        if_clash: IfClash,
    }
}

enum Source {
    Held(Stream),
    Sparse(Box<SparseLookup>),
}

impl Source {
    fn schema(&self) -> &Schema {
        match self {
            Self::Held(stream) => &stream.schema,
            Self::Sparse(lookup) => &lookup.columns,
        }
    }
}

const CONDITION: &str = " condition";

impl Stage for Lookup {
    fn inputs(&self) -> Vec<&Input> {
        [&self.input].into_iter().chain(self.references.iter().flat_map(|reference| &reference.input)).collect()
    }

    fn follows_main_input(&self) -> bool {
        true
    }

    fn uses(&self) -> Vec<Use> {
        self.references.iter().flat_map(|reference| &reference.sparse).flat_map(Sparse::uses).collect()
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let mut inputs = inputs.into_iter();
        let input = inputs.next().ok_or_else(|| Error::internal("a lookup lost its input"))?;
        if self.references.is_empty() {
            return Err(Error::invalid("`references` is empty"));
        }
        // All are found before any step is added, since a stage whose columns are deferred may have none.
        let (mut known, mut sources) = (input.schema.clone(), Vec::new());
        for reference in &self.references {
            let Some(source) = reference.source(&mut inputs, &known, composer)? else { return Ok(()) };
            let added = choose(reference.columns.as_ref(), source.schema()).unwrap_or_default().into_iter();
            known = known.with(added.map(|added| added.column).filter(|column| known.get(&column.name).is_none()));
            sources.push(source);
        }
        let mut stream = composer.arrange(input.clone(), Need::Rows)?;
        let (mut originals, mut rejects) = (choose(None, &input.schema)?, Vec::new());
        for (number, (reference, source)) in self.references.iter().zip(sources).enumerate() {
            let is_last = number + 1 == self.references.len();
            let mut plan = reference.plan(&stream, source.schema(), &mut originals, composer)?;
            plan.outputs.retain(|(column, _)| !is_last || !column.is_hidden());
            if let Some(Formula(condition)) = &reference.condition {
                stream = with_condition(stream, condition, composer)?;
            }
            let [pairs, rejected] = match source {
                Source::Sparse(lookup) => lookup.add(plan, stream, composer),
                Source::Held(held) => {
                    let in_order = reference.if_repeated != IfRepeated::Fail;
                    let held = composer.arrange(held, Need::Entire { in_order })?;
                    let matched = plan.add([stream, held], composer);
                    [matched.pairs, matched.rejected]
                }
            };
            if reference.may(IfMissing::Reject) || (is_last && rejects.is_empty()) {
                rejects.push(rejected);
            }
            stream = pairs;
        }
        let rejects = if rejects.len() == 1 { rejects.swap_remove(0) } else { funnel::as_they_come(rejects, composer) };
        composer.publish(MAIN, stream);
        composer.publish(REJECTS, rejects);
        Ok(())
    }
}

fn with_condition(stream: Stream, condition: &Text, composer: &mut dyn Composer) -> Result<Stream> {
    let columns = vec![(CONDITION.into(), condition.clone())];
    let stream = Transforming::derive("test the condition", columns, stream, composer)?;
    match &stream.schema[stream.schema.index_of(CONDITION)?].ty {
        ty if *ty == Type::Bool || ty.is_integer() => Ok(stream),
        ty => Err(condition.error(format!("a condition must be true or false, but this is {ty}"))),
    }
}

impl Reference {
    fn may(&self, action: IfMissing) -> bool {
        self.if_missing == action || (self.condition.is_some() && self.if_unmet == action)
    }

    /// `None` if its columns cannot be known yet. `known` are those that the rows have by then.
    fn source(
        &self,
        inputs: &mut impl Iterator<Item = Stream>,
        known: &Schema,
        composer: &mut dyn Composer,
    ) -> Result<Option<Source>> {
        match (&self.input, &self.sparse) {
            (Some(_), None) => Ok(inputs.next().map(Source::Held)),
            (None, Some(sparse)) if self.ranges.0.is_empty() && self.ignore_case.0.is_empty() && !self.nulls_match => {
                Ok(sparse.plan(known, composer)?.map(|lookup| Source::Sparse(Box::new(lookup))))
            }
            (None, Some(sparse)) => Err(sparse
                .name()
                .error("a sparse reference has no `ranges`, `ignore_case` or `nulls_match`")
                .help("write the comparison in its `query`")),
            _ => Err(Error::invalid("a reference needs either `input` or `sparse`")),
        }
    }

    /// `originals` says where the stage's input columns are now.
    fn plan(
        &self,
        streamed: &Stream,
        held: &Schema,
        originals: &mut [Chosen],
        composer: &dyn Composer,
    ) -> Result<Match> {
        let name = self.input.as_ref().map(|input| &input.0.from).or(self.sparse.as_ref().map(Sparse::name));
        let (name, schemas) =
            (name.ok_or_else(|| Error::internal("a reference has no source"))?, [&streamed.schema, held]);
        self.if_missing.check("with no match", "if_missing", name, composer)?;
        self.if_unmet.check("that do not meet the condition", "if_unmet", name, composer)?;
        if self.condition.is_none() && self.if_unmet != IfMissing::Fail {
            return Err(name.error("`if_unmet` is set, but there is no `condition`"));
        }
        let keys = match &self.keys {
            Some(keys) => KeyPairs::new(keys, &self.ignore_case, self.nulls_match, schemas, name)?,
            None if !self.ranges.0.is_empty() && self.ignore_case.0.is_empty() => KeyPairs::default(),
            None if self.sparse.as_ref().is_some_and(|sparse| !sparse.is_table()) => KeyPairs::default(),
            None => return Err(name.error("this reference needs `keys`").help("name the columns that must be equal")),
        };
        let bounds = self.ranges.0.iter().map(|range| Bound::parse(range, schemas, name)).collect::<Result<_>>()?;

        let (rejected, mut outputs) = (originals.to_vec(), Match::carrying(STREAMED, &streamed.schema));
        let other = (held, &keys.sides[HELD][..]);
        for added in added_columns(&streamed.schema, other, self.columns.as_ref(), self.if_clash, name)? {
            let column = self.fill.declare(&added.column, self.may(IfMissing::Continue));
            put_sparing(&mut outputs, (column, Origin::Column(HELD, added.from)), originals);
        }
        Ok(Match {
            description: format!("look up {name}"),
            names: [String::new(), name.text.clone()],
            keys,
            bounds,
            condition: self.condition.as_ref().map(|_| (CONDITION.to_owned(), self.if_unmet)),
            outputs,
            rejected,
            if_missing: self.if_missing,
            if_repeated: self.if_repeated,
            repeat_advice: [String::new(), CHOOSE_A_REPEAT.into()],
            keeps_order: streamed.ordered || !streamed.sorted_by.is_empty() || composer.per_partition(),
            ..Match::default()
        })
    }
}

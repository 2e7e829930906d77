//! The Slowly Changing Dimension stage.
//!
//! Each input row looks up its current dimension row. The rows are then sorted by business key, so that following a
//! key's changes takes only one version in memory, and new surrogate keys do not depend on the number of nodes.

mod versions;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tutti_expr::arguments_of;
use tutti_expr::functions::NEXT_KEY;
use tutti_expr::transform::{Derivation, Source};
use tutti_record::keys::SortKey;
use tutti_record::{Column, Error, Result, Rules, Schema, Text, Type};

use crate::database::KeySequence;
use crate::key_supply::KeySource;
use crate::matching::{HELD, IfMissing, KeyPairs, Keys, Match, Origin, STREAMED, name_pairs};
use crate::selection::{Selection, choose};
use crate::transformer::Transforming;
use crate::{Composer, Either, Formula, Input, MAIN, Names, Need, Shape, Stage, Stream, Use, distinct};
use versions::{FOUND, Purpose, Purposes, Versioning, expired_name, new_name, old_name};

/// Keeps a dimension table up to date from a stream, and gives each row of the stream its surrogate key. A row sees the
/// changes of the rows before it. Null equals null. The result is sorted by the business keys, and the keys
/// are handed out on one node.
///
/// The `changes` output has the dimension's columns, and the last state of each row that is new or changed, in the same
/// order. It is meant for an upsert on the surrogate key.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SlowlyChangingDimension {
    input: Input,
    /// The stage that has all the dimension's rows.
    dimension: Input,
    /// The business keys: `input_column: dimension_column` entries, or a list of names that both have.
    keys: Keys,
    /// The dimension's column of whole numbers that identifies a row. New keys follow the greatest in it, unless
    /// `new_rows` gives them.
    surrogate_key: Text,
    /// The dimension columns to add to the stream, as they are once the row has taken effect: a list, or
    /// `new_name: dimension_column` entries. Left out, the surrogate key.
    columns: Option<Selection>,
    /// Columns whose changes overwrite the current row: `dimension_column: expression` entries, or a list of names that
    /// both have.
    type_1: Option<Values>,
    /// Columns whose changes expire the current row and add one, written likewise.
    type_2: Option<Values>,
    /// What else a new row gets, such as its effective date and current indicator, written likewise. Any other column is
    /// as in the row that it succeeds, or null. `PrevSKChain(end)` and `NextSKChain(end)` link a key's versions.
    new_rows: Option<Values>,
    /// What an expired row gets, as `dimension_column: expression` entries over the input row that expires it.
    expire: Option<Values>,
    /// An expression over the dimension's columns that is true of its current rows. Left out, all are.
    current: Option<Formula>,
    /// A dimension column that gets, in a new row, the surrogate key of the row that it succeeds.
    previous_key: Option<Text>,
    /// The order in which a business key's rows take effect, as in a sort. Ties keep the source's order.
    #[serde(default)]
    order_by: Names,
    /// A file that remembers which keys are taken, as in `surrogate_key`. Without it or a `sequence`, runs that
    /// write the changes to one table [take turns](databases.md#surrogate-keys).
    state: Option<Text>,
    /// In place of `state`: a database sequence to take the keys from.
    sequence: Option<KeySequence>,
    /// Makes the state or sequence if it does not exist. Otherwise that fails the run.
    #[serde(default)]
    create: bool,
    /// The least key to hand out.
    start: Option<u64>,
}

type Values = Either<Names, IndexMap<Text, Formula>>;

const CHANGES: &str = "changes";

fn sources(values: Option<&Values>) -> Vec<(&Text, Source)> {
    match values {
        None => Vec::new(),
        Some(Either::Short(Names(names))) => names.iter().map(|name| (name, Source::Column(name.clone()))).collect(),
        Some(Either::Long(entries)) => {
            entries.iter().map(|(name, formula)| (name, Source::Expression(formula.0.clone()))).collect()
        }
    }
}

impl Stage for SlowlyChangingDimension {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input, &self.dimension]
    }

    fn uses(&self) -> Vec<Use> {
        self.key_source().uses()
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let [input, dimension] = &inputs[..] else { return Err(Error::internal("a dimension lost an input")) };
        let (columns, derivations) = self.purposes(&dimension.schema, composer.rules())?;
        let selection = self.columns.clone().unwrap_or_else(|| Either::Short(Names(vec![self.surrogate_key.clone()])));
        let (added, at) = (choose(Some(&selection), &dimension.schema)?, &self.dimension.0.from);
        if let Some(name) = added.iter().map(|chosen| &chosen.column.name).find(|name| input.schema.get(name).is_some())
        {
            return Err(at
                .error(format!("both the input and `{at}` have a column `{name}`"))
                .help(format!("rename what is added, as in `columns: {{other_{name}: {name}}}`")));
        }
        if !composer.is_connected(CHANGES) {
            return Err(Error::invalid("nothing reads the changes, so new keys would be lost")
                .help(format!("add a stage with `input: {}.{CHANGES}`", composer.stage_name())));
        }
        let new_keys = self.key_source().plan_or_count(composer)?;

        let stream = composer.arrange(input.clone(), Need::Rows)?;
        let stream = Transforming::derive_where("derive the dimension's values", derivations, None, stream, composer)?;
        let stream = self.look_up(stream, dimension.clone(), composer)?;
        let keys: Vec<_> = name_pairs(&self.keys).iter().map(|[_, key]| SortKey::ascending(&new_name(key))).collect();
        let order_by = [keys.clone(), self.order_by.sort_keys(&input.schema)?].concat();
        if composer.per_partition() {
            composer.run_sequentially("it hands out keys");
        }
        let stream = composer.arrange(stream, Need::InOrder { partition_by: Vec::new(), order_by })?;
        let in_use = composer.arrange(dimension.clone(), Need::Entire { in_order: false })?;

        let keyed = stream.derived(input.schema.with(added.iter().map(|chosen| chosen.column.clone())), |_| None);
        let changes =
            Shape { schema: dimension.schema.clone(), ordered: true, bytes: dimension.bytes, ..Shape::default() };
        let (surrogate_key, are_keys_given) =
            (self.surrogate_key.text.clone(), stream.schema.get(&new_name(&self.surrogate_key)).is_some());
        let step = Versioning { columns, added, keys, surrogate_key, new_keys, are_keys_given };
        composer.finish(step, vec![stream, in_use], vec![(MAIN, keyed), (CHANGES, changes)]);
        Ok(())
    }
}

impl SlowlyChangingDimension {
    fn key_source(&self) -> KeySource {
        let (state, sequence) = (self.state.clone(), self.sequence.clone());
        KeySource { state, sequence, after: None, create: self.create, start: self.start }
    }

    /// What each of the dimension's columns is for, and the hidden columns that give them their values.
    fn purposes(&self, dimension: &Schema, rules: Rules) -> Result<(Purposes, Vec<Derivation>)> {
        let keys = name_pairs(&self.keys).into_iter().map(|[ours, theirs]| (theirs, Source::Column(ours.clone())));
        let (mut new_rows, mut chains) = (Vec::new(), Vec::new());
        for (name, source) in sources(self.new_rows.as_ref()) {
            let call = |function| match &source {
                Source::Expression(text) => arguments_of(function, text, rules),
                _ => None,
            };
            let links = [("PrevSKChain", Purpose::PreviousKey), ("NextSKChain", Purpose::NextKey)];
            let link = links
                .into_iter()
                .find_map(|(function, purpose)| Some((<[_; 1]>::try_from(call(function)?).ok()?, purpose)));
            if let Some(([end], purpose)) = link {
                chains.push((name, purpose));
                new_rows.push((name, Source::Expression(end)));
            } else if *name != self.surrogate_key || call(NEXT_KEY).is_none_or(|arguments| !arguments.is_empty()) {
                new_rows.push((name, source));
            }
        }
        let given = [
            (Purpose::Set, keys.collect()),
            (Purpose::Type1, sources(self.type_1.as_ref())),
            (Purpose::Type2, sources(self.type_2.as_ref())),
            (Purpose::Set, new_rows),
        ];
        let expire = sources(self.expire.as_ref());
        let numbered = || [&self.surrogate_key].into_iter().chain(&self.previous_key);
        let gives_keys = given[3].1.iter().any(|(name, _)| **name == self.surrogate_key);
        if gives_keys && (self.state.is_some() || self.sequence.is_some()) {
            let at = self.state.as_ref().unwrap_or(&self.surrogate_key);
            return Err(at.error("`new_rows` gives the surrogate keys, so there is no use for `state` or `sequence`"));
        }
        let generated = numbered().skip(gives_keys.into());
        distinct(given.iter().flat_map(|(_, sources)| sources).map(|(name, _)| *name).chain(generated))?;
        let keyed = numbered().zip([Purpose::SurrogateKey, Purpose::PreviousKey]).chain(chains).collect::<Vec<_>>();
        distinct(expire.iter().map(|(name, _)| *name).chain(keyed.iter().map(|(name, _)| *name)))?;
        if given[2].1.is_empty() != expire.is_empty() || (!expire.is_empty() && self.current.is_none()) {
            return Err(Error::invalid("`type_2` goes with `expire` and `current`")
                .help("say how a row is expired, and how the current ones are told from such rows"));
        }

        let mut columns: Vec<_> = dimension.iter().map(|column| (column.clone(), Purpose::Inherited)).collect();
        for (name, purpose) in keyed {
            let column = dimension.find(name)?;
            if !matches!(column.ty.exact_digits(), Some((_, 0))) {
                return Err(name.error(format!("`{name}` is {}, and keys are whole numbers", column.ty)));
            }
            columns[dimension.index_of(name)?].1 = purpose;
        }
        let mut derivations = Vec::new();
        let mut derive = |name: &Text, hidden: String, source: Source| {
            let (column, name) = (dimension.find(name)?, Text { text: hidden, place: name.place.clone() });
            let (ty, nullable) = (Some(column.ty.clone()), Some(column.nullable));
            derivations.push(Derivation { ty, nullable, ..Derivation::new(name, source) });
            dimension.index_of(&column.name)
        };
        for (purpose, sources) in given {
            for (name, source) in sources {
                let index = derive(name, new_name(name), source)?;
                if columns[index].1 == Purpose::Inherited {
                    columns[index].1 = purpose;
                }
            }
        }
        for (name, source) in expire {
            derive(name, expired_name(name), source)?;
        }
        let may_be_null = |(column, purpose): &&(Column, Purpose)| {
            *purpose == Purpose::Inherited || self.previous_key.as_ref().is_some_and(|name| name.text == column.name)
        };
        match columns.iter().filter(may_be_null).find(|(column, _)| !column.nullable) {
            Some((column, _)) => Err((self.dimension.0.from)
                .error(format!("a new row has no value for `{}`, which is not nullable", column.name))
                .help("make it nullable, or name it in `type_1`, `type_2` or `new_rows`")),
            None => Ok((columns, derivations)),
        }
    }

    /// Adds the current dimension row, as it was before the run.
    fn look_up(&self, stream: Stream, mut dimension: Stream, composer: &mut dyn Composer) -> Result<Stream> {
        if let Some(Formula(current)) = &self.current {
            let (all, current) = (composer.arrange(dimension, Need::Rows)?, Source::Expression(current.clone()));
            dimension = Transforming::derive_where("keep the current rows", Vec::new(), Some(current), all, composer)?;
        }
        let hidden = |[_, key]: [&Text; 2]| (Text { text: new_name(key), ..key.clone() }, key.clone());
        let (keys, name) =
            (Either::Long(name_pairs(&self.keys).into_iter().map(hidden).collect()), &self.dimension.0.from);
        let old = |column: &Column| {
            (column.renamed(&old_name(&column.name)).nullable(true), Origin::Column(HELD, column.name.clone()))
        };
        let mut outputs = Match::carrying(STREAMED, &stream.schema);
        outputs.extend(dimension.schema.iter().map(old).chain([(Column::new(FOUND, Type::Bool), Origin::Has(HELD))]));
        let plan = Match {
            description: format!("look up {name}"),
            names: [String::new(), name.text.clone()],
            keys: KeyPairs::new(&keys, &Names::default(), true, [&stream.schema, &dimension.schema], name)?,
            outputs,
            if_missing: IfMissing::Continue,
            repeat_advice: ["", "a business key can have only one row of which `current` is true"].map(Into::into),
            keeps_order: true,
            ..Match::default()
        };
        let held = composer.arrange(dimension, Need::Entire { in_order: false })?;
        Ok(plan.add([stream, held], composer).pairs)
    }
}

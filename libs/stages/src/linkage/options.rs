//! The options of the Match stage, and their checks.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tutti_record::{Error, Result, Schema, Text, Type};

use super::levels::Tolerance;
use super::plan::{Comparison, Cutoff, Field, IfOversized, LinkKind, MatchRows};
use super::spelling::Kind;
use super::table::MAX_COMPARISONS;
use crate::selection::Selection;
use crate::{Either, Formula, Input, Names, distinct};

const MAX_TOLERANCES: usize = 6;
const MAX_BLOCK: usize = 2000;
/// Without passes of the job's own, a block is all the rows that share one value, and most blocks say little.
const MAX_BLOCK_OF_ONE_COLUMN: usize = 200;

/// Finds the rows that are about the same person or thing, within the input or in a `reference`, though they are spelt
/// differently. Every row comes out once, in order, with its verdict. The output `pairs` explains each pair column by
/// column, `model` has the weights, and `unmatched_references` the rows of the reference that nothing matched.
/// See [Matching](matching.md).
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Match {
    pub(super) input: Input,
    /// A second source. Rows are then matched with its rows, and not with each other.
    pub(super) reference: Option<Input>,
    /// The columns that are evidence: a list, or `column: comparison` entries.
    compare: Either<Names, IndexMap<Text, Either<Kind, Compared>>>,
    /// Only rows that are equal in all the keys of some pass are compared. A key is a column or an expression. Left
    /// out, each compared column is a pass.
    pub(super) passes: Option<Vec<Pass>>,
    /// The least probability of a match, or `{weight: bits}`. Left out, 0.5.
    match_at: Option<Either<f64, ByWeight>>,
    /// The same for a pair that someone should look at. Left out, 0.1.
    clerical_at: Option<Either<f64, ByWeight>>,
    /// The chance that two rows taken at random match. Left out, it is estimated.
    prior: Option<f64>,
    /// The most rows in a block that is compared in full. Left out, 2000, or 200 without `passes`.
    max_block: Option<u32>,
    /// For a larger block, `split` compares the rows that also agree in a compared column. It and `skip` warn.
    #[serde(default)]
    if_oversized: IfOversized,
    /// With a `reference`: whether several rows may match one of its rows.
    link: Option<LinkKind>,
    /// With a `reference`: its columns that a matched row gets, as a list or `new_name: old_name` entries. Left out,
    /// all of them, as `reference_NAME`.
    pub(super) columns: Option<Selection>,
    /// Columns that `pairs` has besides the compared ones, such as an identifier.
    #[serde(default)]
    pub(super) show: Names,
    /// The output of a [`match_frequency`](#match_frequency) over more rows than are matched here.
    pub(super) frequencies: Option<Input>,
    /// The start of the names of the added columns. Left out, `match_`.
    prefix: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(with = "Either<Formula, Vec<Formula>>", inline)]
#[serde(transparent)]
pub struct Pass(pub Vec<Formula>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ByWeight {
    /// The sum of the columns' weights, in bits.
    weight: f64,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[schemars(with = "Either<f64, Vec<f64>>", inline)]
#[serde(transparent)]
struct Chances(Vec<f64>);

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Compared {
    /// Left out, `text` for a string, `code` for an integer, `number`, `date`, or else `exact`.
    #[serde(rename = "as")]
    kind: Option<Kind>,
    /// The column's name in the reference, if it has another.
    with: Option<Text>,
    /// Values that stand for no value, such as `unknown`.
    #[serde(default)]
    missing: Names,
    /// For a `number`, amounts or percentages, tightest first; left out, `[1%, 10%]`. For a `date`, days.
    within: Option<Names>,
    /// A compared column whose values may have changed places with this one's. If just two columns are compared as
    /// `name`, they are taken to be such a pair.
    swaps_with: Option<Text>,
    /// The chance that a true pair is equal here; or a list, for the first levels. Left out, it is estimated.
    #[serde(default)]
    m: Chances,
    /// The same for any other pair.
    #[serde(default)]
    u: Chances,
    /// Whether agreeing on a rare value weighs more than on a common one. Left out, it does unless `u` is given.
    frequency: Option<bool>,
}

impl Match {
    /// All but the passes and the columns that are passed on.
    pub(super) fn plan(&self, schemas: &[Schema]) -> Result<MatchRows> {
        if self.reference.is_none() && (self.link.is_some() || self.columns.is_some()) {
            return Err(Error::invalid("`link` and `columns` are for a match with a `reference`"));
        }
        let compared = self.compared()?;
        let planned = compared.iter().map(|(name, options)| options.plan(name, schemas));
        let (fields, mut comparisons): (Vec<_>, Vec<_>) = planned.collect::<Result<_>>()?;
        pair_swaps(&compared, &mut comparisons)?;
        for ((name, _), comparison) in compared.iter().zip(&comparisons) {
            check_chances(name, comparison)?;
        }
        let match_at = cutoff(&self.match_at, "match_at", 0.5)?;
        let clerical_at = cutoff(&self.clerical_at, "clerical_at", 0.1)?;
        if let (Cutoff::Probability(upper), Cutoff::Probability(lower)) | (Cutoff::Weight(upper), Cutoff::Weight(lower)) =
            (match_at, clerical_at)
            && lower > upper
            && self.clerical_at.is_some()
        {
            return Err(Error::invalid(format!("`clerical_at` is above `match_at`, which is {upper}")));
        }
        let usual_block = if self.passes.is_some() { MAX_BLOCK } else { MAX_BLOCK_OF_ONE_COLUMN };
        let max_block = self.max_block.map_or(usual_block, |rows| rows as usize);
        if max_block < 2 {
            return Err(Error::invalid("`max_block` must be at least 2"));
        }
        Ok(MatchRows {
            fields,
            comparisons,
            passes: Vec::new(),
            max_block,
            if_oversized: self.if_oversized,
            match_at,
            clerical_at,
            prior: self.prior.map(|prior| probability(prior, "prior")).transpose()?,
            link: self.reference.as_ref().map(|_| self.link.unwrap_or_default()),
            prefix: self.prefix.as_deref().unwrap_or("match_").to_owned(),
            shown: Default::default(),
            added: Vec::new(),
        })
    }

    fn compared(&self) -> Result<Vec<(&Text, Compared)>> {
        let spelt_out = |options: &Either<Kind, Compared>| match options {
            Either::Short(kind) => Compared { kind: Some(*kind), ..Compared::default() },
            Either::Long(options) => options.clone(),
        };
        let compared: Vec<_> = match &self.compare {
            Either::Short(names) => names.0.iter().map(|name| (name, Compared::default())).collect(),
            Either::Long(entries) => entries.iter().map(|(name, options)| (name, spelt_out(options))).collect(),
        };
        distinct(compared.iter().map(|&(name, _)| name))?;
        if !(1..=MAX_COMPARISONS).contains(&compared.len()) {
            return Err(Error::invalid(format!("`compare` takes 1 to {MAX_COMPARISONS} columns")));
        }
        Ok(compared)
    }
}

impl Compared {
    fn plan(&self, name: &Text, schemas: &[Schema]) -> Result<(Field, Comparison)> {
        let own = schemas[0].find_key(name)?;
        let (mut columns, mut kind) = (vec![own.name.clone()], Kind::usual_for(&own.ty));
        match (schemas.get(1), &self.with) {
            (None, Some(with)) => return Err(with.error("`with` names a column of the `reference`, and there is none")),
            (None, None) => {}
            (Some(reference), with) => {
                let other = reference.find_key(with.as_ref().unwrap_or(name));
                let other = other.map_err(|error| error.context("in the reference"))?;
                columns.push(other.name.clone());
                // The type that says more about how values are spelt decides.
                let others = Kind::usual_for(&other.ty);
                if matches!(own.ty, Type::String(_)) || matches!(others, Kind::Number | Kind::Date) {
                    kind = others;
                }
            }
        }
        let kind = self.kind.unwrap_or(kind);
        let within = match (&self.within, kind) {
            (None, Kind::Number) => vec![Tolerance::Percent(1.0), Tolerance::Percent(10.0)],
            (None, _) => Vec::new(),
            (Some(Names(all)), Kind::Number | Kind::Date) if all.len() <= MAX_TOLERANCES => {
                all.iter().map(|text| tolerance(text, kind)).collect::<Result<_>>()?
            }
            (Some(_), _) => {
                return Err(
                    name.error(format!("`within` takes up to {MAX_TOLERANCES} values, for a `number` or `date`"))
                );
            }
        };
        let missing = self.missing.0.iter().map(|value| kind.spell(value)).collect();
        let (m, u) = (self.m.0.clone(), self.u.0.clone());
        let by_frequency = self.frequency.unwrap_or(u.is_empty());
        Ok((
            Field { label: name.text.clone(), columns, kind, missing },
            Comparison { kind, within, m, u, by_frequency, swaps_with: None },
        ))
    }
}

fn tolerance(text: &Text, kind: Kind) -> Result<Tolerance> {
    let percent = text.strip_suffix('%').filter(|_| kind == Kind::Number);
    match percent.unwrap_or(text).trim().parse::<f64>() {
        Ok(size) if size > 0.0 && size.is_finite() && percent.is_some() => Ok(Tolerance::Percent(size)),
        Ok(size) if size > 0.0 && size.is_finite() => Ok(Tolerance::Amount(size)),
        _ if kind == Kind::Date => Err(text.error("expected a number of days")),
        _ => Err(text.error("expected an amount above 0, or a percentage such as `5%`")),
    }
}

fn pair_swaps(compared: &[(&Text, Compared)], comparisons: &mut [Comparison]) -> Result<()> {
    let mut pairs: Vec<[usize; 2]> = Vec::new();
    for (own, name) in compared.iter().enumerate().filter_map(|(own, (_, it))| Some((own, it.swaps_with.as_ref()?))) {
        let other = compared.iter().position(|&(other, _)| other == name).filter(|&other| other != own);
        let other = other.ok_or_else(|| name.error(format!("`{name}` is not another compared column")))?;
        let pair = [own.min(other), own.max(other)];
        if pairs.iter().any(|earlier| *earlier != pair && earlier.iter().any(|column| pair.contains(column))) {
            return Err(name.error("a column can swap with only one other"));
        }
        pairs.push(pair);
    }
    let names: Vec<usize> = (0..comparisons.len()).filter(|&at| comparisons[at].kind == Kind::Name).collect();
    if let [first, second] = names[..]
        && !pairs.as_flattened().iter().any(|column| names.contains(column))
    {
        pairs.push([first, second]);
    }
    pairs.into_iter().for_each(|[first, second]| comparisons[first].swaps_with = Some(second));
    Ok(())
}

fn check_chances(name: &Text, comparison: &Comparison) -> Result<()> {
    let levels = comparison.level_names();
    for (key, chances) in [("m", &comparison.m), ("u", &comparison.u)] {
        chances
            .iter()
            .try_for_each(|&chance| probability(chance, key).map(drop).map_err(|it| it.at(name.place.clone())))?;
        let rest = 1.0 - chances.iter().sum::<f64>();
        if chances.len() > levels.len() || if chances.len() == levels.len() { rest.abs() > 0.01 } else { rest <= 0.0 } {
            return Err(name
                .error(format!("`{key}` must add up to 1 over all the levels of `{name}`"))
                .help(format!("its levels are {}; any that are left out share the rest", levels.join(", "))));
        }
    }
    Ok(())
}

fn probability(chance: f64, key: &str) -> Result<f64> {
    match chance > 0.0 && chance < 1.0 {
        true => Ok(chance),
        false => Err(Error::invalid(format!("`{key}` is a probability, above 0 and below 1, and not {chance}"))),
    }
}

fn cutoff(given: &Option<Either<f64, ByWeight>>, key: &str, usual: f64) -> Result<Cutoff> {
    match *given {
        None => Ok(Cutoff::Probability(usual)),
        Some(Either::Short(chance)) => probability(chance, key)
            .map(Cutoff::Probability)
            .map_err(|error| error.help(format!("for a weight, write `{key}: {{weight: {chance}}}`"))),
        Some(Either::Long(ByWeight { weight })) if weight.is_finite() => Ok(Cutoff::Weight(weight)),
        Some(Either::Long(_)) => Err(Error::invalid(format!("the weight of `{key}` must be a number"))),
    }
}

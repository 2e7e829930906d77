//! The step that turns pairs of rows into a change stage's output.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, Int8Array, RecordBatch, StructArray, UInt32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_ord::ord::{DynComparator, make_comparator};
use arrow_schema::SortOptions;
use serde::{Deserialize, Serialize};
use tutti_record::gather::take;
use tutti_record::keys::{canonical, widened};
use tutti_record::{Column, ColumnSet, Result, Schema, Type, batch};

use super::apply::Applying;
use super::capture::Capturing;
use super::compare::Comparing;
use super::{NEW, OLD, Pairs};
use crate::matching::{describe_key, filled, folded};
use crate::{Composer, Context, MAIN, Operator, Out, Provenance, Severity, Shape, Step, Stream, all_wanted};

/// A column of both sides, with the type that it is compared in.
#[derive(Clone, Serialize, Deserialize)]
pub struct Compared {
    pub column: Column,
    pub ignores_case: bool,
}

/// An output column.
#[derive(Clone, Serialize, Deserialize)]
pub enum Drawn {
    /// The column of this name, from the side that the verdict picks if both `sides` have such a column.
    Either {
        column: Column,
        sides: [bool; 2],
    },
    /// A column of one side.
    Side {
        column: Column,
        side: usize,
        from: String,
    },
    /// A subrecord of some of one side's columns.
    Whole {
        column: Column,
        side: usize,
    },
    Code(Column),
}

impl Drawn {
    pub fn column(&self) -> &Column {
        let (Self::Either { column, .. } | Self::Side { column, .. } | Self::Whole { column, .. } | Self::Code(column)) =
            self;
        column
    }

    fn reads(&self) -> Vec<String> {
        match self {
            Self::Either { column, .. } => [OLD, NEW].map(|side| Pairs::column(side, &column.name)).into(),
            Self::Side { side, from, .. } => vec![Pairs::column(*side, from)],
            Self::Whole { column, side } => fields(column).iter().map(|own| Pairs::column(*side, &own.name)).collect(),
            Self::Code(_) => Vec::new(),
        }
    }
}

fn fields(column: &Column) -> &[Column] {
    if let Type::Subrecord(fields) = &column.ty { fields } else { &[] }
}

/// What a stage makes of its pairs.
#[derive(Clone, Serialize, Deserialize)]
pub enum Rule {
    Capture(Capturing),
    Apply(Applying),
    Compare(Comparing),
}

/// The rows that a batch of pairs gives.
#[derive(Default)]
pub struct Verdicts {
    rows: Vec<u32>,
    takes_new: Vec<bool>,
    codes: Vec<i8>,
    pub dropped: usize,
    /// How many pairs were worth a warning, and that of the first.
    warnings: (usize, String),
}

impl Verdicts {
    pub fn emit(&mut self, row: usize, side: usize, code: i8) {
        self.rows.push(row as u32);
        self.takes_new.push(side == NEW);
        self.codes.push(code);
    }

    pub fn warn(&mut self, message: impl FnOnce() -> Result<String>) -> Result<()> {
        if self.warnings.0 == 0 {
            self.warnings.1 = message()?;
        }
        self.warnings.0 += 1;
        Ok(())
    }
}

/// A batch of pairs.
pub struct Judged<'a> {
    rows: &'a RecordBatch,
    schema: &'a Schema,
    compared: &'a [Compared],
    pub has: [BooleanBuffer; 2],
}

impl Judged<'_> {
    pub fn count(&self) -> usize {
        self.rows.num_rows()
    }

    pub fn column(&self, side: usize, name: &str) -> Result<&ArrayRef> {
        Ok(self.rows.column(self.schema.index_of(&Pairs::column(side, name))?))
    }

    fn comparable(&self, Compared { column, ignores_case }: &Compared) -> Result<[ArrayRef; 2]> {
        let side = |side| {
            let values = self.column(side, &column.name)?;
            if *ignores_case { Ok(folded(values)) } else { canonical(values, &column.ty) }
        };
        Ok([side(OLD)?, side(NEW)?])
    }

    /// For each pair, whether any compared column differs. Null equals null.
    pub fn differs(&self) -> Result<BooleanBuffer> {
        self.compared.iter().try_fold(BooleanBuffer::new_unset(self.count()), |differs, compared| {
            let [old, new] = self.comparable(compared)?;
            if compared.column.ty.is_nested() {
                let compare = make_comparator(&old, &new, SortOptions::default())?;
                return Ok(&differs | &BooleanBuffer::collect_bool(self.count(), |row| compare(row, row).is_ne()));
            }
            Ok(&differs | arrow_ord::cmp::distinct(&old, &new)?.values())
        })
    }

    /// For each compared column, the order of the old value against the new. Null is the least.
    pub fn comparators(&self) -> Result<Vec<DynComparator>> {
        let comparator = |[old, new]: [ArrayRef; 2]| Ok(make_comparator(&old, &new, SortOptions::default())?);
        self.compared.iter().map(|compared| comparator(self.comparable(compared)?)).collect()
    }

    /// `a = 1, b = "x"`, for a message.
    pub fn describe(&self, side: usize, names: &[String], row: usize) -> Result<String> {
        let indexes = self.schema.indexes_of(names.iter().map(|name| Pairs::column(side, name)))?;
        let schema: Schema = indexes.iter().zip(names).map(|(&index, name)| self.schema[index].renamed(name)).collect();
        describe_key(schema.iter(), &batch::new(&schema, batch::columns(self.rows, &indexes), self.count())?, row)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Judge {
    rule: Rule,
    compared: Vec<Compared>,
    outputs: Vec<Drawn>,
    pad: char,
}

impl Judge {
    /// Adds the step, and publishes its output.
    pub fn add(rule: Rule, compared: Vec<Compared>, outputs: Vec<Drawn>, pairs: Stream, composer: &mut dyn Composer) {
        let shape: Shape = pairs.derived(outputs.iter().map(|drawn| drawn.column().clone()).collect(), |_| None);
        let step = Self { rule, compared, outputs, pad: composer.rules().table().pad };
        composer.finish(step, vec![pairs], vec![(MAIN, shape)]);
    }
}

#[typetag::serde]
impl Step for Judge {
    fn describe(&self) -> String {
        match self.rule {
            Rule::Capture(_) => "tell what has changed",
            Rule::Apply(_) => "apply the changes",
            Rule::Compare(_) => "compare",
        }
        .into()
    }

    fn provenance(&self) -> Vec<Provenance> {
        let of = |drawn: &Drawn| match drawn {
            Drawn::Code(column) => Provenance::new(0, &column.name, self.reads(0, &[])).by(self.describe()),
            _ => Provenance::new(0, &drawn.column().name, drawn.reads()),
        };
        self.outputs.iter().map(of).collect()
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        let wanted = all_wanted(wanted);
        let mut names = if let Rule::Apply(rule) = &self.rule { rule.reads() } else { ColumnSet::new() };
        names.extend(self.outputs.iter().filter(|drawn| wanted.contains(&drawn.column().name)).flat_map(Drawn::reads));
        for side in [OLD, NEW] {
            names.extend(self.compared.iter().map(|compared| Pairs::column(side, &compared.column.name)));
            names.insert(Pairs::flag(side).into());
        }
        names
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let output = context.output(0);
        let wanted = self.outputs.iter().filter(|drawn| output.get(&drawn.column().name).is_some());
        let judge = Self {
            rule: self.rule.clone(),
            compared: self.compared.clone(),
            outputs: wanted.cloned().collect(),
            ..*self
        };
        Ok(Box::new(Judging { judge, input: context.inputs[0].clone(), output, warnings: Default::default() }))
    }
}

struct Judging {
    judge: Judge,
    input: Schema,
    output: Schema,
    warnings: (usize, String),
}

impl Operator for Judging {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let has = |side| self.input.index_of(Pairs::flag(side)).map(|at| rows.column(at).as_boolean().values().clone());
        let pairs =
            Judged { rows: &rows, schema: &self.input, compared: &self.judge.compared, has: [has(OLD)?, has(NEW)?] };
        let mut verdicts = Verdicts { warnings: std::mem::take(&mut self.warnings), ..Verdicts::default() };
        match &self.judge.rule {
            Rule::Capture(rule) => rule.judge(&pairs, &mut verdicts)?,
            Rule::Apply(rule) => rule.judge(&pairs, &mut verdicts)?,
            Rule::Compare(rule) => rule.judge(&pairs, &mut verdicts)?,
        }
        out.filtered(verdicts.dropped);
        self.warnings = verdicts.warnings;

        let (picked, takes_new) = (UInt32Array::from(verdicts.rows), BooleanArray::from(verdicts.takes_new));
        let codes: ArrayRef = Arc::new(Int8Array::from(verdicts.codes));
        let gather = |side, name: &str, ty: &Type| widened(&take(pairs.column(side, name)?, &picked)?, ty);
        let fill = |values, column: &Column| filled(values, column, self.judge.pad);
        let draw = |drawn: &Drawn| match drawn {
            Drawn::Either { column, sides: [true, true] } => {
                let side = |side| gather(side, &column.name, &column.ty);
                Ok(arrow_select::zip::zip(&takes_new, &side(NEW)?, &side(OLD)?)?)
            }
            Drawn::Either { column, sides } => fill(gather(usize::from(sides[NEW]), &column.name, &column.ty)?, column),
            Drawn::Side { column, side, from } => fill(gather(*side, from, &column.ty)?, column),
            Drawn::Whole { column, side } => {
                let values = fields(column).iter().map(|own| fill(gather(*side, &own.name, &own.ty)?, own));
                let has = picked.values().iter().map(|&row| pairs.has[*side].value(row as usize));
                let (layout, nulls) = (fields(column).iter().map(Column::arrow).collect(), NullBuffer::from_iter(has));
                let values = values.collect::<Result<_>>()?;
                let whole =
                    StructArray::try_new_with_length(layout, values, column.nullable.then_some(nulls), picked.len());
                Ok(Arc::new(whole?) as ArrayRef)
            }
            Drawn::Code(_) => Ok(codes.clone()),
        };
        out.rows(
            0,
            batch::new(&self.output, self.judge.outputs.iter().map(draw).collect::<Result<_>>()?, picked.len())?,
        );
        Ok(())
    }

    fn end_input(&mut self, _: usize, out: &mut Out) -> Result<()> {
        match std::mem::take(&mut self.warnings) {
            (0, _) => {}
            (1, first) => out.log(Severity::Warning, first),
            (count, first) => out.log(Severity::Warning, format!("{first}, and {} more such rows", count - 1)),
        }
        Ok(())
    }
}

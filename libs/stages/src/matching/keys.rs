//! The keys of a match: checking them, bringing equal ones to one partition, and reading them from rows.

use arrow_array::{ArrayRef, RecordBatch};
use serde::{Deserialize, Serialize};
use tutti_record::keys::{Collation, canonical, common_type};
use tutti_record::text::excerpt_of;
use tutti_record::{Column, ColumnSet, Result, Schema, Text, Type, batch};

use super::{Keys, name_pairs};
use crate::copy::CopyColumns;
use crate::selection::choose;
use crate::{Composer, Context, Names, Need, Operator, Out, Step, Stream, wanted_and};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KeyPairs {
    /// The columns of each side, under their own names and with their common types. Nullable if a null can match.
    pub sides: [Vec<Column>; 2],
    ignores_case: Vec<bool>,
}

/// Two columns under their own names, with the type that they are compared in. `at` names the second one's stream.
pub fn comparable([ours, theirs]: [&Text; 2], schemas: [&Schema; 2], at: &Text) -> Result<[Column; 2]> {
    let other = schemas[1].find_key(theirs).map_err(|error| error.context(format!("in `{at}`")))?;
    let columns = [schemas[0].find_key(ours)?, other];
    let ty = common_type(&columns[0].ty, &columns[1].ty).ok_or_else(|| {
        theirs
            .error(format!("`{ours}` is {}, but `{theirs}` of `{at}` is {}", columns[0].ty, columns[1].ty))
            .help("declare both with one type, or convert one in a transformer")
    })?;
    Ok(columns.map(|column| Column { ty: ty.clone(), ..column.clone() }))
}

impl KeyPairs {
    /// `ignore_case` names keys of the first side.
    pub fn new(keys: &Keys, ignore_case: &Names, nulls_match: bool, schemas: [&Schema; 2], at: &Text) -> Result<Self> {
        let pairs = name_pairs(keys);
        if pairs.is_empty() {
            return Err(at.error("`keys` is empty").help("name the columns that must be equal"));
        }
        let mut keys = Self::default();
        for names in pairs {
            let columns = comparable(names, schemas, at)?;
            let nullable = nulls_match && columns.iter().any(|column| column.nullable);
            keys.sides.iter_mut().zip(columns).for_each(|(side, column)| side.push(column.nullable(nullable)));
            keys.ignores_case.push(ignore_case.0.contains(names[0]));
        }
        let is_text_key = |name: &str| keys.sides[0].iter().any(|key| key.name == name && is_text(key));
        match ignore_case.0.iter().find(|name| !is_text_key(name)) {
            Some(name) => Err(name.error(format!("`{name}` is not a key of type string, so it has no case to ignore"))),
            None => Ok(keys),
        }
    }

    pub fn swapped(mut self) -> Self {
        self.sides.reverse();
        self
    }

    /// The key columns of some rows of a side, with one spelling for keys that are equal.
    pub fn read(&self, side: usize, rows: &RecordBatch, schema: &Schema) -> Result<Vec<ArrayRef>> {
        let read = |(key, &ignores_case): (&Column, &bool)| {
            let column = rows.column(schema.index_of(&key.name)?);
            if ignores_case { Ok(folded(column)) } else { canonical(column, &key.ty) }
        };
        self.sides[side].iter().zip(&self.ignores_case).map(read).collect()
    }

    /// Arranges two streams so that rows with equal keys meet. For a side that is wanted `in_order`, each key's rows
    /// come in the same order on any number of nodes.
    pub fn meet(&self, sides: [Stream; 2], in_order: [bool; 2], composer: &mut dyn Composer) -> Result<[Stream; 2]> {
        let as_designed = composer.per_partition() && sides.iter().all(|side| composer.is_partitioned_by_hand(side));
        let (mut sides, mut keys) = (sides, self.sides.clone());
        for ((stream, keys), in_order) in sides.iter_mut().zip(&mut keys).zip(in_order) {
            if self.ignores_case.contains(&true) && !as_designed {
                *stream = fold_keys(stream.clone(), keys, &self.ignores_case, composer)?;
            }
            if in_order && !composer.per_partition() {
                let need = Need::InOrder { partition_by: keys.clone(), order_by: Vec::new() };
                let sorted = composer.arrange(stream.clone(), need)?;
                // A stream is arranged once for each step, and `pair` comes next.
                let (copy, shape) = (CopyColumns { chosen: choose(None, &sorted.schema)? }, sorted.shape.clone());
                *stream = composer.chain(copy, sorted, shape);
            }
        }
        composer.pair(sides, [&keys[0], &keys[1]])
    }
}

/// Adds a hidden column for each key whose case is ignored, and puts it in that key's place.
pub fn fold_keys(
    stream: Stream,
    keys: &mut [Column],
    ignores_case: &[bool],
    composer: &mut dyn Composer,
) -> Result<Stream> {
    let mut columns = Vec::new();
    for (number, key) in keys.iter_mut().enumerate().filter(|&(number, _)| ignores_case[number]) {
        let hidden = Column::new(&format!(" folded key {}", number + 1), Type::STRING).nullable(true);
        columns.push((std::mem::replace(key, hidden.clone()).name, hidden));
    }
    let (input, step) = (composer.arrange(stream, Need::Rows)?, FoldKeys { columns, output: Schema::default() });
    let shape = input.derived(step.output(&input.schema), |name| Some(name.to_owned()));
    Ok(composer.chain(step, input, shape))
}

pub fn is_text(column: &Column) -> bool {
    matches!(column.ty, Type::String(_))
}

/// A string column with one spelling for values that differ only in case.
pub fn folded(column: &ArrayRef) -> ArrayRef {
    Collation { ignore_case: true, ..Collation::default() }.apply(column)
}

/// `a = 1, b = "x"`, for a message.
pub fn describe_key<'a>(keys: impl IntoIterator<Item = &'a Column>, rows: &RecordBatch, row: usize) -> Result<String> {
    let part = |key: &Column| {
        let column = rows.column(rows.schema_ref().index_of(&key.name)?);
        Ok(format!("{} = {}", key.name, excerpt_of(&canonical(&column.slice(row, 1), &key.ty)?, &key.ty, 0)?))
    };
    Ok(keys.into_iter().map(part).collect::<Result<Vec<_>>>()?.join(", "))
}

#[derive(Clone, Serialize, Deserialize)]
struct FoldKeys {
    /// Each key, and the column that gets its folded form.
    columns: Vec<(String, Column)>,
    /// Known once it has started.
    #[serde(skip)]
    output: Schema,
}

impl FoldKeys {
    fn output(&self, input: &Schema) -> Schema {
        input.with(self.columns.iter().map(|(_, column)| column.clone()))
    }
}

#[typetag::serde]
impl Step for FoldKeys {
    fn describe(&self) -> String {
        "fold the case of the keys".into()
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, self.columns.iter().map(|(key, _)| key))
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        Ok(Box::new(Self { output: self.output(&context.inputs[0]), ..self.clone() }))
    }
}

impl Operator for FoldKeys {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let keys = self.output.indexes_of(self.columns.iter().map(|(key, _)| key))?;
        out.rows(0, batch::extended(&self.output, &rows, keys.into_iter().map(|key| folded(rows.column(key))))?);
        Ok(())
    }
}

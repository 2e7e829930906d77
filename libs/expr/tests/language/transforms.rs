//! Whole Transformers over small tables.

use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, Int32Array, ListArray, RecordBatch, StringArray, StructArray, UnionArray};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use tutti_expr::transform::{Derivation, Loop, Output, Produced, Program, Source, Spec, Transform, Wanted};
use tutti_expr::{Environment, Run};
use tutti_record::spill::{Scratch, SpillQueue};
use tutti_record::text::{format_value, parse_column};
use tutti_record::{Budget, ColumnType, Result, Rules, Schema, batch};

pub type Row = Vec<Option<String>>;

pub fn schema(columns: &[(&str, &str)]) -> Result<Schema> {
    columns.iter().map(|(name, ty)| Ok(ty.parse::<ColumnType>()?.named(name))).collect()
}

pub fn table(schema: &Schema, rows: &[Row]) -> Result<RecordBatch> {
    let column = |index: usize| {
        let (mut text, mut fields) = (String::new(), Vec::new());
        for value in rows.iter().map(|row| row[index].as_deref().unwrap_or("1")) {
            fields.push(text.len()..text.len() + value.len());
            text.push_str(value);
        }
        let nulls = schema[index].nullable.then(|| rows.iter().map(|row| row[index].is_some()).collect::<NullBuffer>());
        let parsed = parse_column(text.as_bytes(), fields.into_iter(), nulls, &schema[index].ty)?;
        assert_eq!(parsed.failures, []);
        Ok(parsed.array)
    };
    batch::new(schema, (0..schema.len()).map(column).collect::<Result<_>>()?, rows.len())
}

pub fn derivations(list: &[(&str, &str)]) -> Vec<Derivation> {
    list.iter().map(|&(name, text)| Derivation::new(name.into(), Source::Expression(text.into()))).collect()
}

/// The rows of the first output, and the rejected rows.
pub fn run(spec: &Spec, rules: Rules, input: &RecordBatch, batch_rows: usize) -> Result<[Vec<Row>; 2]> {
    let program = Program::compile(spec.clone(), Environment { rules, ..Environment::default() }, Run::default())?;
    let schemas = [program.schema(0), program.reject_schema()];
    let wanted = Wanted { outputs: vec![Some(schemas[0].name_set())], rejects: Some(schemas[1].name_set()) };
    // With no memory, saved rows spill.
    let queue = SpillQueue::new(Budget::new(0), Scratch::new(Vec::new()));
    let mut transform = Transform::new(program, &spec.input, wanted, batch_rows, queue)?;
    let mut rows = [Vec::new(), Vec::new()];
    let mut keep = |produced: Produced| -> Result<()> {
        for (port, batch) in produced.batches.into_iter().chain(produced.rejects.map(|batch| (1, batch))) {
            batch.columns().iter().try_for_each(|column| column.to_data().validate_full())?;
            for row in 0..batch.num_rows() {
                let values = batch.columns().iter().zip(schemas[port].iter());
                rows[port]
                    .push(values.map(|(array, column)| format_value(array, &column.ty, row)).collect::<Result<_>>()?);
            }
        }
        Ok(())
    };
    let starts = (0..input.num_rows()).step_by(batch_rows);
    let batches: Vec<_> = starts.map(|start| input.slice(start, batch_rows.min(input.num_rows() - start))).collect();
    for (index, batch) in batches.iter().enumerate() {
        keep(transform.push(batch, batches.get(index + 1))?)?;
        while transform.is_busy() {
            keep(transform.resume()?)?;
        }
    }
    keep(transform.finish()?)?;
    Ok(rows)
}

fn rows(text: &str) -> Vec<Row> {
    text.split(';').map(|row| row.split(',').map(|value| (value != "_").then(|| value.to_owned())).collect()).collect()
}

#[test]
fn one_carried_variable_leaves_twenty_plain_ones_to_the_columns() {
    let plain: Vec<_> = (0..20).map(|n| (format!("v{n}"), format!("{} + {n}", ["amount", "total"][n / 10]))).collect();
    let mut list: Vec<_> = plain.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    list.insert(10, ("total", "total + NullToZero(amount)"));
    let columns =
        [("label", "UpCase(Trim(key)) || '/' || RowNumber()"), ("v3", "v3"), ("v19", "v19"), ("last", "LastRow()")];
    let spec = Spec {
        input: schema(&[("key", "string"), ("amount", "nullable decimal[5,2]")]).unwrap(),
        variables: derivations(&list),
        outputs: vec![Output { columns: derivations(&columns), ..Output::default() }],
        partition_by: vec!["key".into()],
        ..Spec::default()
    };
    let program = Program::compile(spec.clone(), Environment::default(), Run::default()).unwrap();
    assert_eq!(program.row_wise(), ["total"]);
    let input = table(&spec.input, &rows("a,1.50;a,_;a,2; b,4")).unwrap();
    for batch_rows in 1..5 {
        let [output, _] = run(&spec, Rules::Tutti, &input, batch_rows).unwrap();
        assert_eq!(output, rows("A/1,4.50,20.50,false;A/2,_,20.50,false;A/3,5.00,22.50,true;B/1,7.00,23.00,true"));
    }
}

#[test]
fn saved_rows_come_back_in_order_across_batches_and_from_disk() {
    let sizes = [1, 40, 2, 7, 1, 13];
    let groups = (0..).zip(sizes).flat_map(|(key, size)| (1..=size).map(move |n| (key, n, size)));
    let text = |show: fn((i32, i32, i32)) -> String| rows(&groups.clone().map(show).collect::<Vec<_>>().join(";"));
    let condition = Source::Expression("LastRow() And Iteration() <= saved".into());
    let spec = Spec {
        input: schema(&[("key", "int32"), ("n", "int32")]).unwrap(),
        variables: derivations(&[("saved", "SaveInputRecord()"), ("total", "total + n")]),
        looping: Some(Loop {
            condition,
            variables: derivations(&[("at", "GetSavedInputRecord()")]),
            max_iterations: 1,
        }),
        outputs: vec![Output {
            columns: derivations(&[("n", "n"), ("at", "at"), ("total", "total")]),
            ..Output::default()
        }],
        partition_by: vec!["key".into()],
        ..Spec::default()
    };
    let input = table(&spec.input, &text(|(key, n, _)| format!("{key},{n}"))).unwrap();
    for batch_rows in [1, 3, 16, 100] {
        let [output, _] = run(&spec, Rules::Tutti, &input, batch_rows).unwrap();
        assert_eq!(output, text(|(_, n, size)| format!("{n},{n},{}", size * (size + 1) / 2)));
    }
}

#[test]
fn vectors_subrecords_and_tagged_values_are_taken_apart() {
    let columns = [
        ("list", "nullable vector[nullable int32]"),
        ("home", "subrecord[city string]"),
        ("id", "tagged[n int32, s string]"),
    ];
    let input = schema(&columns).unwrap();
    let (DataType::Struct(fields), DataType::Union(cases, _)) = (input[1].ty.arrow(), input[2].ty.arrow()) else {
        panic!("these are not nested");
    };
    let cities: ArrayRef = Arc::new(StringArray::from(vec!["Oslo", "Lima", "Pune"]));
    let children = vec![Arc::new(Int32Array::from(vec![7, 8])) as ArrayRef, cities.clone()];
    let lists = [Some(vec![Some(1), Some(2)]), None, Some(vec![Some(3)])];
    let arrays: Vec<ArrayRef> = vec![
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists)),
        Arc::new(StructArray::new(fields, vec![cities], None)),
        Arc::new(UnionArray::try_new(cases, vec![0, 1, 0].into(), Some(vec![0, 1, 1].into()), children).unwrap()),
    ];
    let batch = batch::new(&input, arrays, 3).unwrap();
    let columns = [
        ("length", "GetVectorLength(list)"),
        ("second", "list[1]"),
        ("first", "ElementAt(If id.n = 7 Then SetNull() Else list, 0)"),
        ("city", "home.city || NullToEmpty(id.s)"),
        ("before", "before"),
        ("resized", "GetVectorLength(SetVectorLength(list, 2)) || NullToValue(SetVectorLength(list, 2)[1], 0)"),
    ];
    let mut variables = derivations(&[("before", "held.city"), ("held", "If IsNull(id.n) Then held Else home")]);
    (variables[1].ty, variables[1].initial) = (Some(input[1].ty.clone()), Some(Source::Expression("SetNull()".into())));
    let outputs = vec![Output { columns: derivations(&columns), ..Output::default() }];
    for batch_rows in 1..4 {
        let spec =
            Spec { input: input.clone(), variables: variables.clone(), outputs: outputs.clone(), ..Spec::default() };
        let [output, _] = run(&spec, Rules::Tutti, &batch, batch_rows).unwrap();
        assert_eq!(output, rows("2,2,_,Oslo,_,22;_,_,_,LimaLima,Oslo,_;1,_,3,Pune,Oslo,20"));
    }
}

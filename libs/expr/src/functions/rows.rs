//! System variables, key breaks, the row cache and DataStage's macros.

use tutti_record::{Error, Result, Type};

use crate::adapter::{Call, Form, Function, Purity, scalar, writer};
use crate::expr::{Expr, Op, Slot};

pub const FUNCTIONS: &[Function] = &[
    Function::special("True()", |_, _, _| Ok(Expr::truth(true)))
        .aliases(&["@TRUE"])
        .help("Also written `true`.")
        .datastage_examples(&[("@TRUE", "1")]),
    Function::special("False()", |_, _, _| Ok(Expr::truth(false)))
        .aliases(&["@FALSE"])
        .help("Also written `false`.")
        .datastage_examples(&[("@FALSE", "0")]),
    Function::special("RowNumber()", |_, _, _| state(Op::Slot(Slot::RowNumber), Type::Int64))
        .aliases(&["@INROWNUM"])
        .help("The number of the input row, from 1. It starts again in each `partition_by` group."),
    Function::special("OutputRowNumber()", |_, _, _| state(Op::Slot(Slot::OutputRowNumber), Type::Int64))
        .aliases(&["@OUTROWNUM"])
        .help("The number that this row has, or would have, on its output. It starts again in each group. In a variable it is the first output's, and the stage then takes one row at a time."),
    Function::special("Iteration()", |_, _, _| state(Op::Slot(Slot::Iteration), Type::Int64))
        .aliases(&["@ITERATION"])
        .help("The pass of the loop, from 1 for each input row."),
    Function::special("LastRow()", |_, _, _| state(Op::Slot(Slot::LastRow), Type::Bool))
        .help("Whether this is the last row of the input, or of its `partition_by` group."),
    Function::special("LastRowInGroup(column)", |checker, parts, _| match checker.check(&parts[0])? {
        Expr { op: Op::Slot(Slot::Input(index)), ty, .. } if !ty.is_nested() => {
            state(Op::Slot(Slot::LastInGroup(index)), Type::Bool)
        }
        _ => Err(checker.at(&parts[0], Error::invalid("this must be an input column that can be a key"))),
    })
    .help("Whether this is the last row, or the next differs in this column or in a sort key before it."),
    Function::special("SaveInputRecord()", |_, _, _| state(Op::Save, Type::Int64))
        .help("In a variable: adds the input row to the row cache, and returns how many rows the cache holds."),
    Function::special("GetSavedInputRecord()", |_, _, _| state(Op::Fetch, Type::Int64)).help(
        "In a loop variable: takes the oldest row from the cache, and returns its number, from 1. \
         Input columns then refer to that row.",
    ),
    Function::new("PartitionNumber()", || per_run(scalar(|call: Call| call.run.partition as i32)))
        .aliases(&["@PARTITIONNUM", "GetPartitionNum"])
        .help("The partition that evaluates this row, from 0.")
        .examples(&[("PartitionNumber()", "0")]),
    Function::new("PartitionCount()", || per_run(scalar(|call: Call| call.run.partitions.max(1) as i32)))
        .aliases(&["@NUMPARTITIONS", "GetNumOfPartitions"])
        .help("How many partitions the stage has.")
        .examples(&[("PartitionCount()", "1")]),
    Function::new("DSJobName()", || text(|call| call.run.job.clone()))
        .aliases(&["DSFlowName", "DSFlowId", "DSJobId"])
        .help("The job's name. Macros, whose names start with `DS`, need no parentheses."),
    Function::new("DSStageName()", || text(|call| call.run.stage.clone())).help("The stage's name."),
    Function::new("DSJobRunId()", || text(|call| call.run.token.clone())).help("Text that is unique to this run."),
    Function::new("DSJobStartDate()", || text(|call| started(call, "%Y-%m-%d")))
        .help("The local date at which the run started, as text."),
    Function::new("DSJobStartTime()", || text(|call| started(call, "%H:%M:%S")))
        .help("The local time at which the run started, as text."),
    Function::new("DSJobStartTimestamp()", || text(|call| started(call, "%Y-%m-%d %H:%M:%S")))
        .help("Both, with a blank between them."),
    Function::new("DSHostName()", || text(|_| rustix::system::uname().nodename().to_string_lossy().into_owned()))
        .help("The name of the host that evaluates this row."),
    Function::new("DSProjectName()", || text(|_| String::new()))
        .aliases(&["DSProjectId", "DSJobInvocationId", "DSJobController"])
        .help("Empty, unless the job has a parameter of the same name.")
        .examples(&[("DSProjectName", "")]),
    Function::special("DSJobWaveNo()", |_, _, _| Ok(Expr::integer(0)))
        .help("Zero, unless the job has a parameter of the same name.")
        .examples(&[("DSJobWaveNo", "0")]),
];

fn state(op: Op, ty: Type) -> Result<Expr> {
    Ok(Expr::leaf(op, ty, false))
}

fn per_run(form: Form) -> Vec<Form> {
    vec![form.purity(Purity::PerRun)]
}

fn text(make: fn(Call) -> String) -> Vec<Form> {
    per_run(writer(move |out: &mut String, call: Call| out.push_str(&make(call))))
}

fn started(call: Call, format: &str) -> String {
    let instant = jiff::Timestamp::from_microsecond(call.run.started).unwrap_or_default();
    instant.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

//! What the author of a job probably meant, where the nearest spelling would mislead or there is none.

use tutti_record::{Error, Text, suggest_near};
use tutti_stages::STAGE_TYPES;
use tutti_stages::yaml::{Node, Value};

use crate::job::Outline;

/// What SQL and other tools call our stages.
const FOREIGN_TYPES: [(&[&str], &str); 11] = [
    (&["csv", "file", "parquet", "json", "excel", "sequential_file"], "`read_file` or `write_file`"),
    (&["read", "source", "input", "extract", "read_csv", "read_parquet", "read_json", "read_excel"], "`read_file`"),
    (
        &["write", "sink", "target", "output", "load", "to_csv", "write_csv", "write_parquet", "write_json"],
        "`write_file`",
    ),
    (
        &["sql", "query", "table", "database", "postgres", "sqlite", "mysql", "odbc"],
        "`read_database` or `write_database`",
    ),
    (&["select", "map", "derive", "project", "rename", "assign", "with_columns", "where"], "`transformer`"),
    (&["group", "group_by", "groupby", "summarize"], "`aggregator`"),
    (&["union", "union_all", "concat", "append"], "`funnel`"),
    (&["distinct", "dedupe", "deduplicate", "unique", "drop_duplicates"], "`remove_duplicates`"),
    (&["order", "order_by"], "`sort`"),
    (&["limit", "top", "take"], "`head`"),
    (&["print", "show", "log"], "`peek`"),
];

/// The same for keys. The first of ours that the stage has is meant.
const FOREIGN_KEYS: [(&[&str], &[&str]); 6] = [
    (&["from", "source", "in", "depends_on"], &["input", "inputs"]),
    (&["inputs", "left", "right", "on"], &["with", "references"]),
    (&["file", "filename", "url", "output", "to"], &["path"]),
    (&["by", "order_by", "on", "columns"], &["keys", "group_by"]),
    (&["condition", "filter", "if"], &["where"]),
    (&["schema", "fields", "select", "types"], &["columns"]),
];

/// For a file that has failed to load: refuses one that is no job, or whose stages are not under `stages`.
pub fn check_outline(root: &Node) -> Result<(), Error> {
    let file = &root.place.file;
    let Value::Map(entries) = &*root.value else {
        return Err(Error::invalid(format!("{file} is not a job"))
            .help("a job is a YAML file with `stages:`, or a DataStage export; `tutti new DIR` makes one"));
    };
    let has_stages = root.get("stages").is_some();
    let other_kinds = [
        ("container", "this is a container, not a job", "use it in a stage of `type: container`"),
        ("project", "this is a project's file, not a job", "`tutti project jobs` lists its jobs"),
        ("then", "this is a test, not a job", "run it with `tutti test`"),
    ];
    for (key, what, help) in other_kinds {
        if let Some(node) = root.get(key).filter(|_| key == "container" || !has_stages) {
            return Err(node.error(what).help(help));
        }
    }
    let is_stage = |node: &Node| node.get("type").is_some();
    let holds_stages = |node: &Node| node.entries().is_ok_and(|entries| entries.iter().any(|(_, own)| is_stage(own)));
    let unknown = |key: &Text| key.error(format!("unknown key `{key}`"));
    let known = crate::preamble::keys::<Outline>();
    match entries.iter().find(|(key, _)| !known.contains(&key.text)) {
        Some((key, node)) if is_stage(node) => Err(unknown(key).help("if it is a stage, indent it under `stages:`")),
        Some((key, node)) if !has_stages && holds_stages(node) => Err(unknown(key).help("did you mean `stages`?")),
        _ => Ok(()),
    }
}

pub fn unknown_type(name: &Text) -> Error {
    let error = Error::unknown("stage type", name, STAGE_TYPES.iter().map(|kind| kind.name)).at(name.place.clone());
    match FOREIGN_TYPES.iter().find(|(foreign, _)| foreign.contains(&name.to_lowercase().as_str())) {
        Some((_, ours)) => error.help(format!("did you mean {ours}?")),
        None if suggest_near(name, STAGE_TYPES.iter().map(|kind| kind.name)).is_some() => error,
        None => error.help(
            "common ones are `read_file`, `transformer`, `lookup`, `join`, `aggregator`, `sort` and `write_file`; \
             `tutti reference stages` describes them all",
        ),
    }
}

/// `above` is the entry before the key.
pub fn unknown_key(key: &Text, above: Option<&(Text, Node)>, known: &[&str]) -> Error {
    let error = Error::unknown("key", key, known).at(key.place.clone());
    let foreign = FOREIGN_KEYS.iter().filter(|(foreign, _)| foreign.contains(&key.as_str()));
    match (above, foreign.flat_map(|(_, ours)| *ours).find(|ours| known.contains(ours))) {
        (Some((parent, node)), _) if matches!(*node.value, Value::Empty) && !key.ends_with([')', ']']) => {
            error.help(format!("if it belongs to `{parent}`, indent it further than that"))
        }
        (_, Some(ours @ (&"with" | &"references"))) => {
            error.help(format!("write `input: one` and `{ours}: {{input: other, keys: [column]}}`"))
        }
        (_, Some(ours)) => error.help(format!("did you mean `{ours}`?")),
        _ => error,
    }
}

//! The Sequential File.

use super::external::{add_source, add_target};
use super::layout::{bad_records, format, raw_rejects, rows};
use super::prelude::*;
use crate::lower::expression::column;
use crate::lower::text::Piece;

pub const KINDS: &[StageKind] =
    &[StageKind::new(&["PxSequentialFile"], sequential_file).sequential(|_| true).picking_columns()];

fn sequential_file(stage: &mut Context) -> Done {
    stage.ignore(&["schema", "nocleanup", "keepPartitions", "sequential", "columnNameCheck"]);
    if stage.stage.inputs.is_empty() { read(stage) } else { write(stage) }
}

fn paths(stage: &Context, name: &str) -> Vec<String> {
    stage.all(name).iter().map(|path| path.text().to_owned()).collect()
}

/// A pattern is given to a shell, so it can be several, or name variables and commands.
fn words_of(stage: &Context, patterns: &[String]) -> Done<Vec<String>> {
    let is_code = |pattern: &String| {
        let pattern = stage.named(pattern);
        let mut pieces = stage.job.parameters.pieces(&stage.stage.name, &pattern).into_iter();
        pieces.any(|piece| matches!(piece, Piece::Text(text) if text.contains(['$', '`', '{', '"', '\''])))
    };
    if patterns.iter().any(is_code) {
        return Err(Obstacle::unsupported("a file pattern with a shell's variables, commands, braces or quotes"));
    }
    // A blank in a Windows path is part of it.
    let words = |pattern: &String| match pattern.contains('\\') {
        true => vec![pattern.clone()],
        false => pattern.split_whitespace().map(str::to_owned).collect(),
    };
    Ok(patterns.iter().flat_map(words).collect())
}

/// A command that filters each file, or all that some patterns match. It fails for one that cannot be opened.
fn filtering(filter: &str, paths: &[String], are_patterns: bool, is_optional: bool) -> String {
    let reading = |command: &str, path: &str| {
        let excuse = if is_optional { format!("[ ! -e \"{path}\" ] || ") } else { String::new() };
        format!("{excuse}({command}) < \"{path}\" || exit")
    };
    let all = paths.join(" ");
    match are_patterns {
        true => format!("for file in {all}; do {}; done\ncat {all} | {filter}", reading(":", "$file")),
        false => paths.iter().map(|path| reading(filter, path)).collect::<Vec<_>>().join("\n"),
    }
}

fn read(stage: &mut Context) -> Done {
    let (plain, rejects) = stage.plain_and_rejects();
    let link = stage.output(plain)?;
    rejects.iter().try_for_each(|&port| stage.output(port).map(|link| link.source.ignore_all()))?;
    let is_pattern = stage.choice("selection", &[("", false), ("file", false), ("pattern", true)])?;
    let (files, patterns) = (paths(stage, "file"), paths(stage, "filepattern"));
    let has_patterns = is_pattern || files.is_empty();
    let paths = if has_patterns { words_of(stage, &patterns)? } else { files };
    if paths.is_empty() {
        return Err(Obstacle::design("the stage names no file"));
    }
    let readers = stage.option("readers").is_some_and(|readers| readers != "1");
    stage.parallel |= readers | stage.flag("multinode")? | (paths.len() > 1 && !is_pattern);
    stage.sequential &= !stage.parallel || stage.get("Execmode") == Some("seq");

    let [source_column, number_column] = [stage.word("sourceNameField")?, stage.word("recordNumberField")?]
        .map(|name| Some(name).filter(|name| !name.is_empty()));
    let is_added = |name: &String| [&source_column, &number_column].into_iter().flatten().any(|added| added == name);
    let columns: Vec<_> = link.columns.iter().filter(|column| !is_added(&column.name)).cloned().collect();
    let ((if_bad, _), (saving, rejected)) = (bad_records(stage)?, raw_rejects(stage)?);
    let is_optional = stage.choice("missingFile", &[("", is_pattern), ("error", false), ("okay", true)])?;
    let header = json!({"header": stage.flag("firstLineColumnNames")?});
    let options = joined(joined(header, format(stage, &columns)?), json!({"if_bad": if_bad}));
    let options = joined(options, if rejects.is_some() { saving } else { json!({}) });
    let more =
        json!({"first": stage.option("first"), "source_column": source_column, "record_number_column": number_column});
    let options = joined(options, more);
    match stage.get("filter") {
        Some(_) if !has_patterns && paths.len() > 1 && options["header"] == true => {
            return Err(Obstacle::unsupported("a filter on several files that have column names"));
        }
        Some(filter) => add_source(stage, &filtering(filter, &paths, has_patterns, is_optional), options)?,
        None => {
            let paths: Vec<_> = paths.iter().map(|path| stage.text(path)).collect();
            let path = if let [only] = &paths[..] { json!(only) } else { json!(paths) };
            let file = json!({"path": path, "if_missing": is_optional.then_some("empty"), "format": "records"});
            stage.add("read_file", joined(file, options));
        }
    }
    let added = [&source_column, &number_column].into_iter().flatten().map(|name| Field::unknown(name));
    stage.publish(plain, rows(stage, &columns).with(added))?;
    stage.publish_rejects(rejects, rejected)
}

fn write(stage: &mut Context) -> Done {
    stage.outputs().for_each(|rejects| rejects.source.ignore_all());
    stage.choice("writemethod", &[("", ()), ("specific", ())])?;
    let modes = [("overwrite", None), ("append", Some("append")), ("", Some("create")), ("create", Some("create"))];
    let (mode, paths) = (stage.choice("append\\overwrite", &modes)?, paths(stage, "file"));
    let header = json!({"header": stage.flag("firstLineColumnNames")?});
    let options =
        joined(joined(header, format(stage, &stage.input(0)?.columns)?), json!({"if_bad": bad_records(stage)?.0}));
    let file = |stage: &Context, input: Value, path: &str| {
        joined(json!({"input": input, "path": stage.text(path), "mode": mode, "format": "records"}), options.clone())
    };
    let Inlet { input, flow } = stage.only_inlet()?;
    match (&paths[..], stage.get("filter")) {
        ([], _) => return Err(Obstacle::design("the stage names no file")),
        ([path], None) => stage.add("write_file", file(stage, input, path)),
        ([path], Some(filter)) => {
            let command = match mode {
                Some("append") => format!("({filter}) >> \"{path}\""),
                Some(_) => format!("set -o noclobber\n({filter}) > \"{path}\""),
                None => format!("({filter}) > \"{path}\""),
            };
            add_target(stage, &command, input, options.clone())?;
        }
        (_, None) if stage.stage.outputs.is_empty() => {
            for (number, (share, path)) in shares(stage, &flow, paths.len())?.into_iter().zip(&paths).enumerate() {
                stage.add_helper(&(number + 1).to_string(), "write_file", file(stage, share.into(), path));
            }
        }
        _ => return Err(Obstacle::unsupported("writing several files with a filter or a reject link")),
    }
    stage.publish_rejects(Some(0).filter(|_| !stage.stage.outputs.is_empty()), flow)
}

/// Adds the stage that deals rows to several files as its link's partitioner would, and returns its outputs.
fn shares(stage: &mut Context, flow: &Flow, count: usize) -> Done<Vec<String>> {
    let osh = stage.fixed(stage.input(0)?.target.get("Part/Col").unwrap_or(""))?;
    let (keys, words) = crate::lower::keys::parse(&osh);
    let outputs: Vec<_> = (1..=count).map(|number| format!("file_{number}")).collect();
    stage.per_partition = false;
    let number = match (words.first().copied().unwrap_or("auto"), keys.first()) {
        ("entire", _) => "true".to_owned(),
        ("modulus", Some(key)) => {
            format!("Mod(Mod(NullToZero({}), {count}) + {count}, {count}) = {{}}", column(&key.name))
        }
        ("hash", Some(key)) => {
            let options =
                json!({"input": flow.from, "selector": key.name, "by_hash": outputs, "ignore_case": key.ignore_case});
            stage.add("switch", options);
            return Ok(outputs.iter().map(|output| format!("{}.{output}", stage.name)).collect());
        }
        ("auto" | "roundrobin" | "random", _) => format!("Mod(@INROWNUM - 1, {count}) = {{}}"),
        (method, _) => return Err(Obstacle::unsupported(format!("dealing rows to several files by `{method}`"))),
    };
    let share =
        |(at, output): (usize, &String)| (output.clone(), json!({"where": number.replace("{}", &at.to_string())}));
    stage.add(
        "transformer",
        json!({"input": flow.from, "outputs": outputs.iter().enumerate().map(share).collect::<Map<_, _>>()}),
    );
    Ok(outputs.iter().map(|output| format!("{}.{output}", stage.name)).collect())
}

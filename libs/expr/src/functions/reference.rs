//! The function reference, as Markdown.

use super::{FAMILIES, Family};
use crate::adapter::Function;

const INTRODUCTION: &str = "\
# Functions

<!-- Generated from the functions' declarations: TUTTI_RECORD=1 cargo test -p tutti-expr reference -->

These are the functions of the [expression language](expressions.md). Names may be written in any case, arguments in
`[brackets]` may be left out, and a null argument gives a null result unless the entry says otherwise. Try one with
`tutti eval \"UpCase('café')\"`. Examples marked † hold under `rules: datastage`.

A value that a function cannot use, such as an impossible date or text that is not a number, fails its row with the
reason. Under `rules: datastage` the result is instead an invalid date or time, zero or the empty string, and the run's
summary counts it. [Compatibility](compatibility.md) lists where DataStage's behaviour had to be chosen.
";

pub fn reference() -> String {
    let link = |family: &Family| {
        let anchor = family.title.to_lowercase().replace(',', "").replace(' ', "-");
        format!("- [{}](#{anchor})\n", family.title)
    };
    let contents: String = FAMILIES.iter().map(link).collect();
    format!("{INTRODUCTION}\n{contents}{}", FAMILIES.iter().map(section).collect::<String>())
}

fn section(family: &Family) -> String {
    let notes = if family.notes.is_empty() { String::new() } else { format!("{}\n", family.notes) };
    let rows: String = family.functions.iter().map(row).collect();
    format!("\n## {}\n\n{notes}| Function | Result | Examples |\n|---|---|---|\n{rows}", family.title)
}

fn row(function: &Function) -> String {
    let aliases: String = function.aliases.iter().map(|alias| format!("<br>or `{alias}`")).collect();
    let example = |mark: &'static str| {
        move |(text, result): &(&str, &str)| match *result {
            "" => format!("`{text}` is empty{mark}"),
            "\\N" => format!("`{text}` is null{mark}"),
            _ => format!("`{text}` is `{result}`{mark}"),
        }
    };
    let examples =
        function.examples.iter().map(example("")).chain(function.datastage_examples.iter().map(example(" †")));
    let cells =
        [format!("`{}`{aliases}", function.signature), function.help.into(), examples.collect::<Vec<_>>().join("<br>")];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}

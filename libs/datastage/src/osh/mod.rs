//! OSH scripts, and the Generic stage, which holds a command of one. Each operator becomes the stage that would have
//! generated it, so the lowering knows nothing of OSH.

mod bridge;
mod graph;
mod operators;
mod options;
mod syntax;
mod wiring;

use std::path::Path;

use tutti_record::{Error, Result, inputs};

use crate::{Design, Export, read};
use graph::Graph;
use syntax::{Command, Script};

const MAX_SCRIPT_BYTES: usize = 16 << 20;
const MAX_COMMANDS: usize = 2000;

pub fn recognises(path: &Path, start: &[u8]) -> bool {
    // A Transformer's `.trx.osh` only compiles it.
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_generated = start.starts_with(b"#") && String::from_utf8_lossy(start).contains("\n#### STAGE: ");
    (name.ends_with(".osh") || is_generated) && !name.ends_with(".trx.osh")
}

pub fn open(path: &Path) -> Result<Export> {
    read::refuse_utf16(path)?;
    read::refuse_bare_returns(path)?;
    let text = inputs::read_text(inputs::open(path), path, MAX_SCRIPT_BYTES)?;
    let mut design = design(&Script { file: path.display().to_string().into(), text: &text })?;
    design.name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Export { jobs: vec![design.into()], ..Export::default() })
}

fn design(script: &Script) -> Result<Design> {
    let (mut design, commands) = (Design::default(), script.commands(0..script.text.len())?);
    let unwrapped;
    let (script, commands) = match &commands[..] {
        // As it is typed at a shell: `osh [flags] "script"`.
        [Command { operator, arguments, .. }] if operator.text == "osh" => {
            let Some((inner, flags)) = arguments.split_last().filter(|(inner, _)| inner.is_quoted) else {
                return Err(script.error(&operator.bytes, "`osh` must be followed by a script in quotes"));
            };
            let flags: Vec<_> = flags.iter().map(|flag| flag.text.as_str()).collect();
            design.properties.add("AdvancedRuntimeOptions", &flags.join(" "));
            // Blanks stand for what comes before, so that errors keep their places.
            let blank = |byte| if byte == b'\n' { '\n' } else { ' ' };
            unwrapped = script.text.bytes().take(inner.bytes.start + 1).map(blank).collect::<String>() + &inner.text;
            let inner = Script { file: script.file.clone(), text: &unwrapped };
            let commands = inner.commands(0..unwrapped.len())?;
            (inner, commands)
        }
        _ => (Script { file: script.file.clone(), text: script.text }, commands),
    };
    if let Some(command) = commands.get(MAX_COMMANDS) {
        return Err(script.error(&command.operator.bytes, format!("a script has at most {MAX_COMMANDS} operators")));
    } else if commands.is_empty() {
        return Err(Error::invalid(format!("{} has no operators", script.file)));
    }
    wiring::wire(&script, &commands, &mut Graph(&mut design))?;
    Ok(design)
}

/// Turns each Generic stage into the stage that its operator stands for. `fixed` pastes in the parameters of a stage's text.
pub fn expand_generic(design: &mut Design, fixed: &dyn Fn(&str, &str) -> Result<String, String>) {
    for number in 0..design.stages.len() {
        let stage = &mut design.stages[number];
        if !stage.kind.eq_ignore_ascii_case(operators::GENERIC) {
            continue;
        }
        let mut text = stage.properties.get("operator").unwrap_or_default().to_owned();
        for option in stage.properties.all("name") {
            let value = option.children.get("value").unwrap_or_default();
            text += &format!(" -{} {value}", option.text().trim_start_matches('-'));
        }
        stage.properties.0.retain(|own| !["operator", "name"].contains(&own.name.to_lowercase().as_str()));
        let name = stage.name.clone();
        let only = |text: &str| match &(Script { file: "".into(), text }).commands(0..text.len()) {
            Ok(commands) if commands.len() == 1 && commands[0].redirections.is_empty() => Ok(commands[0].clone()),
            Ok(_) => Err("a Generic stage must hold one operator, with no redirections".to_owned()),
            Err(error) => Err(format!("in the operator's text, {}", error.message)),
        };
        let command = only(&text).and_then(|command| match operators::has_parameters_as_code(&command) {
            true => only(&fixed(&name, &text)?),
            false => Ok(command),
        });
        match command {
            Ok(command) => operators::fill(&mut Graph(design), number, &command),
            Err(message) => design.stages[number].refuse("the text of a Generic stage", &message),
        }
    }
}

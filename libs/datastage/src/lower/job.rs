//! What belongs to a job as a whole.

use serde_json::{Value, json};

use super::text::{description, literal};
use super::{Blocker, Done, Lowered, Lowering, Obstacle, Resource, Use, keys, tidy};
use crate::Design;
use crate::design::Parameter;
use crate::properties::is_on;

const WITHOUT_EFFECT: &str = "IdentList ClientCodePage TraceSeq TraceRecords TraceSkip TracePeriod MessageHandler \
    RecordJobPerformanceData NLSLocale JobVersion ControlAfterSubr CompileOptions LinkOptions OptimizedJob";
/// Each setting, and the engine's flag that does the same.
const FORMATS: [(&str, &str); 3] = [
    ("PXDateFormat", "-default_date_format"),
    ("PXTimeFormat", "-default_time_format"),
    ("PXTimeStampFormat", "-default_timestamp_format"),
];
/// The version of designs from releases before 8.5.
const LAST_LEGACY_VERSION: u32 = 50;

#[derive(Default)]
pub struct Settings {
    /// Of files that name none.
    pub encoding: Option<String>,
    pub inserts_no_sorts: bool,
    pub has_legacy_nulls: bool,
    /// The user that the first stage to name each database has.
    pub first_users: std::cell::RefCell<std::collections::HashMap<String, String>>,
    commands: [Option<Value>; 2],
}

impl Lowering<'_> {
    pub(super) fn read_settings(&mut self) -> Vec<Obstacle> {
        let own = &self.design.properties;
        let version = own.get("JobVersion").and_then(|version| version.split('.').next()?.parse::<u32>().ok());
        let is_asked =
            self.parameters.consume("APT_TRANSFORM_COMPILE_OLD_NULL_HANDLING").is_some_and(|own| is_on(&own));
        self.settings.has_legacy_nulls = is_asked || version.is_some_and(|version| version <= LAST_LEGACY_VERSION);
        self.settings.encoding = self.parameters.consume("APT_IMPEXP_CHARSET").map(|name| literal(&name));
        let mut obstacles = Vec::from_iter(self.engine_options().err());
        for (at, name) in ["BeforeSubr", "AfterSubr"].into_iter().enumerate() {
            match self.subroutine(own.get(name).unwrap_or("")) {
                Ok(Some(command)) if at == 1 && !own.is_on("ControlAfterSubr") => {
                    self.settings.commands[at] = Some(json!({"command": command, "always": true}));
                }
                Ok(command) => self.settings.commands[at] = command.map(Value::from),
                Err(obstacle) => obstacles.push(obstacle),
            }
        }
        if own.is_on("TraceMode") {
            obstacles.push(Obstacle::unsupported("compiling in trace mode"));
        }
        if own.get("PXDecimalSeparator").is_some_and(|mark| !["period", ".", "'.'"].contains(&mark)) {
            obstacles.push(Obstacle::unsupported("a job's own decimal separator"));
        }
        own.ignore(&WITHOUT_EFFECT.split_whitespace().collect::<Vec<_>>());
        for name in own.not_understood() {
            let (words, value) = (name.to_lowercase(), own.get(&name).unwrap_or(""));
            if words.contains("map") && (words.contains("nls") || words.contains("charset")) {
                self.settings.encoding = Some(self.parameters.text("", value));
            } else if !((words.contains("collat") || words.contains("locale")) && value.eq_ignore_ascii_case("OFF")) {
                obstacles.push(Obstacle::unsupported(format!("the job option `{name}`")));
            }
        }
        obstacles
    }

    fn engine_options(&mut self) -> Done {
        let own = &self.design.properties;
        let set = |name: &str, value: &str| {
            let default = self.parameters.fixed("", value)?;
            self.parameters.declare(&Parameter { name: name.into(), default, ..Parameter::default() }, true);
            Ok(())
        };
        FORMATS.iter().try_for_each(|(name, _)| own.get(name).map_or(Ok(()), |format| set(name, format)))?;
        let options = self.parameters.fixed("", own.get("AdvancedRuntimeOptions").unwrap_or(""))?;
        let mut words = keys::words(&options).into_iter().peekable();
        while let Some(flag) = words.next() {
            let value =
                std::iter::from_fn(|| words.next_if(|word| !word.starts_with('-'))).collect::<Vec<_>>().join(" ");
            match (flag, FORMATS.iter().find(|(_, own)| *own == flag)) {
                (_, Some((name, _))) => set(name, value.trim_matches('"'))?,
                ("-nosortinsertion", _) => self.settings.inserts_no_sorts = true,
                ("-impexp_charset", _) => self.settings.encoding = Some(literal(&value)),
                ("-collation_sequence", _) if value == "OFF" => {}
                ("-nopartinsertion" | "-echo" | "-dump" | "-schemas" | "-explain", _) => {}
                _ => return Err(Obstacle::unsupported(format!("the engine option `{flag}`"))),
            }
        }
        Ok(())
    }

    /// The command in `DSU.ExecSH\command`.
    fn subroutine(&mut self, call: &str) -> Done<Option<String>> {
        let (routine, argument) = call.split_once('\\').unwrap_or((call, ""));
        match routine.trim_start_matches("DSU.") {
            "" | "(none)" => Ok(None),
            "ExecSH" | "ExecSHSilent" if argument.trim().is_empty() => Ok(None),
            "ExecSH" | "ExecSHSilent" => {
                self.parameters.command("", &argument.replace("#DSJobName#", &self.design.name)).map(Some)
            }
            "DSJobReport" => {
                self.lowered.notes.push("DSJobReport writes no report; `--report` does".into());
                Ok(None)
            }
            routine => Err(Obstacle::unsupported(format!("the before- or after-job routine {routine}"))),
        }
    }

    pub(super) fn finish(mut self, mut obstacles: Vec<Obstacle>) -> Lowered {
        obstacles
            .extend(self.parameters.problems.take().into_iter().map(|problem| Obstacle::new("value file", problem)));
        if !obstacles.is_empty() {
            let (name, stage) = (self.unique_name("job"), self.block(None, obstacles));
            self.stages.insert(name, stage.into());
        }
        let (design, [before, after]) = (self.design, self.settings.commands);
        let parameters = Some(self.parameters.declarations()).filter(|all| !all.is_empty());
        (self.lowered.values, self.lowered.unknown_values) = self.parameters.values();
        self.lowered.job = tidy(json!({
            "name": literal(&design.name),
            "description": description(&design.description),
            "rules": "datastage",
            "parameters": parameters,
            "before": before,
            "after": after,
        }));
        self.lowered.job.insert("stages".into(), self.stages.into());
        self.lowered
    }
}

pub fn other_kind(design: &Design) -> Obstacle {
    let cause = format!("{} jobs", design.kind.name());
    Obstacle { message: format!("{cause} are not supported"), cause }
}

/// A job of which nothing can be carried over.
pub fn blocked(design: &Design, Obstacle { cause, message }: Obstacle) -> Lowered {
    let called = design.stages.iter().filter_map(|stage| Some((stage, stage.properties.get("Jobname")?)));
    let uses =
        called.map(|(stage, name)| Use { stage: stage.name.clone(), resource: Resource::Job, name: name.into() });
    let stages = json!({"job": {"type": "unsupported", "reasons": [message]}});
    Lowered {
        job: tidy(
            json!({"name": literal(&design.name), "description": description(&design.description), "stages": stages}),
        ),
        uses: uses.collect(),
        blockers: vec![Blocker { stage: None, cause, message }],
        ..Lowered::default()
    }
}

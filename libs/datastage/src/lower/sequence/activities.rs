//! The options of each sort of activity.

use serde_json::{Map, Value, json};

use super::spelling::routine_name;
use super::{Lowering, Sort};
use crate::design::Stage;
use crate::lower::text::literal;
use crate::lower::{Done, Obstacle, Resource, Use};
use crate::{Properties, Property};

/// What a job activity passes to leave a parameter at the job's own default.
const DEFAULTS: [&str; 4] = ["", "$PROJDEF", "PROJDEF", "(As pre-defined)"];

/// The members of the collections that `is_wanted`, each with its name and expression. A `.dsx` also has a field for
/// each collection, which names its class.
fn listed<'a>(own: &'a Properties, is_wanted: impl Fn(&str) -> bool) -> Vec<(&'a str, &'a str)> {
    let members = own.0.iter().filter(|member| !member.children.0.is_empty() && is_wanted(&member.name.to_lowercase()));
    let read = |member: &'a Property| (member.text(), member.children.get("value").unwrap_or(""));
    let members: Vec<_> = members.collect();
    let mut collections: Vec<&str> = members.iter().map(|member| member.name.as_str()).collect();
    collections.dedup();
    own.ignore(&collections);
    members.into_iter().map(read).collect()
}

fn required<'a>(stage: &'a Stage, names: &[&str], what: &str) -> Done<&'a str> {
    let found = names.iter().find_map(|name| stage.properties.get(name));
    found.ok_or_else(|| Obstacle::design(format!("the activity has no {what}")))
}

fn only_zero(own: &Properties, name: &str) -> Done {
    match own.get(name) {
        None | Some("0") => Ok(()),
        Some(other) => Err(Obstacle::unsupported(format!("an activity whose {name} is {other}"))),
    }
}

impl Lowering<'_> {
    pub(super) fn options(&mut self, number: usize, sort: Sort) -> Done<Value> {
        let stage = &self.design.stages[number];
        let own = &stage.properties;
        let text = |name: &str| own.get(name).map(|text| self.text(text));
        Ok(match sort {
            Sort::Job => return self.job(stage),
            Sort::Command => {
                only_zero(own, "CmdType")?;
                let words = [Some(self.text(required(stage, &["Path"], "command")?)), text("Parameters")];
                let command = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
                self.uses(stage, Resource::Command, &command);
                json!({"command": command, "paste": true})
            }
            Sort::Routine => {
                let name = routine_name(required(stage, &["RoutineName", "Routine"], "routine")?);
                let argument = |(_, text): (_, &str)| if text.is_empty() { "''".into() } else { self.expression(text) };
                let arguments: Vec<_> = listed(own, |_| true).into_iter().map(argument).collect();
                own.ignore(&["ParameterValues"]);
                json!({"call": format!("{}({})", literal(name), arguments.join(", ")), "zero_is_success": true})
            }
            Sort::Wait => {
                let path = self.text(required(stage, &["Path"], "file")?);
                let timeout = Some(text("Waitperiod").unwrap_or("0".into())).filter(|_| !own.is_on("DontTimeOut"));
                self.uses(stage, Resource::File, &path);
                // It is the number of the button that is chosen, and the first is "appear".
                json!({"path": path, "until": own.is_on("WaitToAppear").then_some("absent"), "timeout": timeout})
            }
            Sort::Mail => {
                only_zero(own, "TransportType")?;
                let files = own.get("Attachments").into_iter().flat_map(|files| files.split([',', ';', '\n']));
                let files: Vec<_> = files.map(|file| self.text(file.trim().trim_matches(['"', '\'']))).collect();
                json!({
                    "to": self.text(required(stage, &["RecipientAddress"], "recipient")?),
                    "from": text("SendersAddress"),
                    "subject": text("Subject"),
                    "body": text("Body").map(|body| body.replace("\r\n", "\n")),
                    "attachments": files,
                    "include_status": own.is_on("IncludeJobReports"),
                    "server": text("Servername").map(|host| json!({"host": host, "tls": "none"})),
                })
            }
            Sort::Loop => self.passes(own)?,
            Sort::EndLoop => {
                let start = self.start_of_loop(number).ok_or_else(|| Obstacle::design("the loop has no start"))?;
                json!({"loop": self.names[start]})
            }
            Sort::Variables => {
                let variable = |(name, text): (&str, &str)| {
                    (name.to_owned(), json!(if text.is_empty() { "''".into() } else { self.expression(text) }))
                };
                own.ignore(&["Variables"]);
                json!({"variables": listed(own, |_| true).into_iter().map(variable).collect::<Map<_, _>>()})
            }
            Sort::Terminate => match own.get("TerminationType").unwrap_or("0") {
                "0" | "1" => json!({"message": text("FinalMessage")}),
                "2" | "3" => json!({"message": text("FinalMessage"), "let_finish": true}),
                other => return Err(Obstacle::unsupported(format!("the termination type {other}"))),
            },
            Sort::Sequencer if own.get("SequencerType").is_some_and(|mode| !["0", "1"].contains(&mode)) => {
                return Err(Obstacle::unsupported("a sequencer that is neither all nor any"));
            }
            Sort::Condition | Sort::Sequencer | Sort::Handler => json!({}),
        })
    }

    fn uses(&mut self, stage: &Stage, resource: Resource, name: &str) {
        self.lowered.uses.push(Use { stage: stage.name.clone(), resource, name: name.to_owned() });
    }

    fn job(&mut self, stage: &Stage) -> Done<Value> {
        let (own, job) = (&stage.properties, required(stage, &["Jobname"], "job")?);
        self.uses(stage, Resource::Job, job);
        // A job that failed can always run again, so "reset if required" has nothing to do.
        let action = match own.get("ExecutionType").unwrap_or("0") {
            "0" | "1" => None,
            "2" => Some("validate"),
            "3" => Some("reset"),
            other => return Err(Obstacle::unsupported(format!("the execution action {other}"))),
        };
        let mut invocation = listed(own, |name| name.contains("invocation")).pop().map(|(_, text)| text);
        for field in own.0.iter().filter(|field| field.name.to_lowercase().contains("invocation")) {
            let is_text = field.children.0.is_empty() && !field.text().starts_with("CParam");
            invocation = invocation.or(own.get(&field.name).filter(|_| is_text));
        }

        let (mut parameters, mut share) = (Map::new(), Vec::new());
        own.ignore(&["ParameterValues"]);
        for (name, text) in listed(own, |name| name == "parametervalues") {
            let (plain, bare) = (name.replace('$', ""), text.trim_matches(['"', '\'']));
            if self.parameters.sets.borrow().contains_key(name) && text == name {
                share.extend(self.members(name));
            } else if bare.starts_with("{iisenc}") {
                self.lowered.notes.push(format!("`{}` passes no `{name}`, since its value is encrypted", stage.name));
            } else if bare == "$ENV" {
                let key = Some(name).filter(|name| self.parameters.slots.borrow().contains_key(*name));
                parameters.extend(key.map(|key| (plain, self.parameters.mention(key).into())));
            } else if !text.is_empty() && (bare.is_empty() || !DEFAULTS.contains(&bare)) {
                parameters.insert(plain, if bare == "$UNSET" { json!("") } else { self.value(text) });
            }
        }
        Ok(json!({
            "job": literal(job),
            "invocation": invocation.filter(|text| !text.is_empty()).map(|text| self.text(text)),
            "action": action,
            "parameters": Some(parameters).filter(|all| !all.is_empty()),
            "share": share,
        }))
    }

    /// Declares the members of a set, and returns what stands for them in `share`.
    fn members(&self, set: &str) -> Vec<String> {
        let prefix = format!("{set}.");
        for (name, _) in self.given.iter().filter(|(name, _)| name.starts_with(&prefix)) {
            self.parameters.find("", name);
        }
        let aliases = self.parameters.aliases.borrow();
        let variables: Vec<_> =
            aliases.iter().filter(|(alias, _)| alias.starts_with(&prefix)).map(|(_, key)| key).collect();
        let mut names = vec![format!("{prefix}*")];
        for (key, slot) in self.parameters.slots.borrow_mut().iter_mut() {
            // One without a value is left to the job, which may have its own way to get it.
            if slot.value.is_some() && (key.starts_with(&prefix) || variables.contains(&key)) {
                slot.is_used = true;
                names.extend(variables.contains(&key).then(|| slot.name.clone()));
            }
        }
        names
    }

    fn passes(&self, own: &Properties) -> Done<Value> {
        let list = own.get("DelimitedLoopValues").unwrap_or("");
        let delimiter = own.entries("Delimiter").first().map(|own| own.value.as_str()).filter(|text| !text.is_empty());
        // Each bound is known by a word of its name.
        let bound = |words: &[&str]| {
            let core = |name: &str| {
                ["loop", "counter", "numeric", "value"]
                    .iter()
                    .fold(name.to_lowercase(), |name, word| name.replace(word, ""))
            };
            let field = own.0.iter().find(|field| words.contains(&core(&field.name).as_str()))?;
            own.get(&field.name).map(|text| self.text(text))
        };
        let (from, step, to) = (
            bound(&["from", "start", "first", "initial"]),
            bound(&["step", "increment"]),
            bound(&["to", "end", "last", "final"]),
        );
        match (own.get("LoopType").unwrap_or("0"), delimiter.unwrap_or(",")) {
            ("1", delimiter) if delimiter.chars().count() == 1 || delimiter.contains('#') => {
                Ok(json!({"values": self.text(list), "delimiter": self.text(delimiter)}))
            }
            ("1", delimiter) => Err(Obstacle::unsupported(format!("the loop delimiter `{delimiter}`"))),
            ("0", _) if from.is_some() && to.is_some() => Ok(json!({"from": from, "step": step, "to": to})),
            ("0", _) => Err(Obstacle::design("the loop has no first or last value")),
            (other, _) => Err(Obstacle::unsupported(format!("the loop type {other}"))),
        }
    }
}

//! A job's parameters: its own, those of its sets and containers, environment variables, and macros.
//!
//! They are known here by DataStage's names. The job file has the same ones without the `$`.

use std::cell::RefCell;
use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::text::{description, literal};
use super::tidy;
use crate::Project;
use crate::design::{Parameter, ParameterKind};

/// The project's settings that change what any job gives.
const PROJECT_SETTINGS: [&str; 6] =
    ["APT_STRING_", "APT_DECIMAL_", "APT_DATE_", "APT_IMP", "APT_NO_", "APT_TRANSFORM_"];
const SECRET_WORDS: [&str; 5] = ["password", "passwd", "pwd", "secret", "apikey"];

#[derive(Clone, Default)]
pub struct Slot {
    /// In the job file.
    pub name: String,
    pub kind: ParameterKind,
    /// As the job file spells it. Without one, the parameter is required.
    pub default: Option<String>,
    /// What it holds in this run, if that is known.
    pub value: Option<String>,
    /// The environment variable that it is in DataStage.
    pub variable: Option<String>,
    /// Its default is what that variable holds here.
    pub inherits: bool,
    /// The expression that gives it.
    pub from: Option<String>,
    pub description: String,
    /// The parameters that its default names.
    pub needs: Vec<String>,
    /// It is declared even if nothing uses it.
    pub is_own: bool,
    pub is_used: bool,
    /// Its value has been written into the job, so it cannot have another.
    pub is_fixed: bool,
    pub is_given: bool,
    /// It names a database's user, or is a password.
    pub is_login: bool,
}

pub struct Parameters<'a> {
    project: &'a Project,
    given: &'a [(String, String)],
    pub(super) slots: RefCell<IndexMap<String, Slot>>,
    /// Other names of slots: a container's for a parameter that it is passed, and a set's for a variable.
    pub(super) aliases: RefCell<IndexMap<String, String>>,
    /// Each with whether its members are known.
    pub(super) sets: RefCell<IndexMap<String, bool>>,
    /// Those of the job file.
    names: RefCell<HashSet<String>>,
    consumed: RefCell<Vec<String>>,
    pub problems: RefCell<Vec<String>>,
}

impl<'a> Parameters<'a> {
    pub fn new(declared: &[Parameter], project: &'a Project, given: &'a [(String, String)]) -> Self {
        let (slots, aliases, sets, names, consumed, problems) = Default::default();
        let parameters = Self { project, given, slots, aliases, sets, names, consumed, problems };
        declared.iter().for_each(|parameter| parameters.declare(parameter, true));
        let mut settings: Vec<_> = project.variables.values().filter(|variable| !variable.default.is_empty()).collect();
        settings.retain(|variable| PROJECT_SETTINGS.iter().any(|start| variable.name.starts_with(start)));
        settings.sort_by_key(|variable| &variable.name);
        for variable in settings {
            parameters.declare(&Parameter { name: format!("${}", variable.name), ..variable.clone() }, false);
        }
        parameters
    }

    pub fn given(&self, names: &[&str]) -> Option<&'a str> {
        self.given.iter().rfind(|(name, _)| names.contains(&name.as_str())).map(|(_, value)| value.as_str())
    }

    /// The value of an environment variable whose effect is written into the job, which then has no such parameter.
    pub fn consume(&self, variable: &str) -> Option<String> {
        let key = format!("${variable}");
        let value = self.value(&key).filter(|value| !value.is_empty())?;
        self.slots.borrow_mut().shift_remove(&key);
        self.consumed.borrow_mut().push(variable.to_owned());
        Some(value)
    }

    /// An earlier parameter of the same name stands.
    pub fn declare(&self, parameter: &Parameter, is_own: bool) {
        if parameter.kind == ParameterKind::Set {
            return self.declare_set(parameter);
        }
        // A set's environment variable is the job's.
        let key = parameter.name.find(".$").map_or(parameter.name.as_str(), |dot| &parameter.name[dot + 1..]);
        if key != parameter.name {
            self.aliases.borrow_mut().insert(parameter.name.clone(), key.to_owned());
        }
        if self.slots.borrow().contains_key(key) {
            return;
        }
        let variable = key.strip_prefix('$');
        let project = variable.and_then(|name| self.project.variables.get(name));
        let (default, inherits) = match parameter.default.trim() {
            "$PROJDEF" | "PROJDEF" if project.is_some() => (project.map(|own| own.default.clone()), false),
            "$PROJDEF" | "PROJDEF" | "$ENV" => (None, variable.is_some()),
            "$UNSET" => (Some(String::new()), false),
            _ => (Some(parameter.default.clone()), false),
        };
        let words = key.to_lowercase().replace('_', "");
        let is_secret =
            [Some(parameter), project].into_iter().flatten().any(|own| own.kind == ParameterKind::Encrypted)
                || default.as_ref().is_some_and(|text| text.starts_with("{iisenc}") || text.starts_with("{dsnextenc}"))
                || SECRET_WORDS.iter().any(|word| words.trim_end_matches(char::is_numeric).ends_with(word));
        let kind = if is_secret { ParameterKind::Encrypted } else { parameter.kind };
        let default = default.filter(|text| !is_secret && (kind == ParameterKind::String || !text.is_empty()));
        let is_setting = variable.is_some_and(|name| name.starts_with("APT_"))
            && default.as_ref().is_some_and(|text| !text.is_empty());
        let slot = Slot {
            kind,
            default: default.as_deref().map(literal),
            value: default,
            variable: variable.map(str::to_owned),
            inherits: inherits || (is_secret && variable.is_some()),
            description: parameter.description.clone(),
            is_own: is_own || is_setting,
            ..Slot::default()
        };
        self.insert(key, &[&parameter.name], slot);
    }

    /// Names the slot, and gives it any value that the command line has for it.
    pub fn insert(&self, key: &str, other_names: &[&str], mut slot: Slot) {
        let mut slots = self.slots.borrow_mut();
        slot.name = key.replace('$', "").replace(|c: char| !c.is_alphanumeric() && c != '.', "_");
        while !self.names.borrow_mut().insert(slot.name.clone()) {
            slot.name.push('_');
        }
        if let Some(value) = self.given(&[&[key, slot.name.as_str()][..], other_names].concat()) {
            (slot.value, slot.is_given) = (Some(value.to_owned()), true);
        }
        slots.insert(key.to_owned(), slot);
    }

    /// Giving the set's own name a value chooses one of its value files.
    fn declare_set(&self, parameter: &Parameter) {
        let (name, set) = (&parameter.name, self.project.parameter_sets.get(&parameter.name));
        if self.sets.borrow_mut().insert(name.clone(), set.is_some()).is_some() {
            return;
        }
        let chosen = self.given(&[name]).filter(|file| !file.starts_with('('));
        let mut files = set.iter().flat_map(|set| &set.value_files);
        let file = files.find(|(file, _)| file == chosen.unwrap_or(&parameter.default));
        if let (Some(chosen), None) = (chosen, file) {
            self.problems.borrow_mut().push(format!("the export has no value file `{chosen}` of the set `{name}`"));
        }
        for member in set.iter().flat_map(|set| &set.parameters).filter(|member| member.kind != ParameterKind::Set) {
            let value = file.and_then(|(_, values)| values.iter().find(|(own, _)| *own == member.name));
            let default = value.map_or(&member.default, |(_, value)| value).clone();
            self.declare(&Parameter { name: format!("{name}.{}", member.name), default, ..member.clone() }, false);
        }
    }

    /// The job file's `parameters`.
    pub fn declarations(&self) -> Map<String, Value> {
        let slots = self.slots.borrow();
        let mut declared: Vec<_> = slots.values().filter(|slot| slot.is_own || slot.is_used || slot.is_given).collect();
        declared.sort_by_key(|slot| !slot.needs.is_empty());
        declared.into_iter().map(|slot| (slot.name.clone(), slot.declaration())).collect()
    }

    /// The command line's values by the job file's names, and the names that mean nothing here.
    pub fn values(&self) -> (Vec<(String, String)>, Vec<String>) {
        let (slots, aliases) = (self.slots.borrow(), self.aliases.borrow());
        let given = slots.values().filter(|slot| slot.is_given);
        let is_known = |name: &String| {
            slots.contains_key(name)
                || aliases.contains_key(name)
                || self.consumed.borrow().iter().any(|variable| variable == name.trim_start_matches('$'))
                || slots.values().any(|slot| slot.name == *name)
                || self
                    .sets
                    .borrow()
                    .get(name.split('.').next().unwrap_or(name))
                    .is_some_and(|known| !known || !name.contains('.'))
        };
        let unknown = self.given.iter().map(|(name, _)| name.clone()).filter(|name| !is_known(name));
        (given.filter_map(|slot| Some((slot.name.clone(), slot.value.clone()?))).collect(), unknown.collect())
    }
}

impl Slot {
    /// Our type, unless a value is none of its.
    fn ty(&self) -> Option<&'static str> {
        let ty = match self.kind {
            ParameterKind::Integer => "int64",
            ParameterKind::Float => "float64",
            ParameterKind::Date => "date",
            ParameterKind::Time => "time",
            _ => return None,
        };
        let fits = |text: &String| ty.parse().is_ok_and(|ty| tutti_record::text::parse_value(text, &ty).is_ok());
        [&self.default, &self.value].into_iter().flatten().all(fits).then_some(ty)
    }

    fn declaration(&self) -> Value {
        let fixed = self.value.as_deref().filter(|_| self.is_fixed).map(literal);
        // A value that nothing uses is not asked for.
        let is_idle = !self.is_used && (self.default.is_none() || self.is_login) && self.from.is_none();
        let long = tidy(json!({
            "type": self.ty().filter(|_| !is_idle),
            "default": is_idle.then(String::new).or(fixed.clone()).or(self.default.clone()),
            "choices": Vec::from_iter(fixed),
            "from": self.from,
            "env": self.variable.as_ref().filter(|_| self.inherits),
            "secret": self.kind == ParameterKind::Encrypted,
            "description": description(&self.description),
        }));
        match long.get("default") {
            Some(default) if long.len() == 1 => default.clone(),
            None if long.is_empty() => json!({"required": true}),
            _ => long.into(),
        }
    }
}

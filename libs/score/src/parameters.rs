//! A job's parameters, and their values for one run.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tutti_expr::{Environment, Run, Runtime, evaluate};
use tutti_record::text::{format_value, parse_value};
use tutti_record::{Error, ErrorKind, Reason, Result, Rules, Text, Type, secrets};
use tutti_stages::yaml::{self, Node, Value};
use tutti_stages::{Either, Formula, Parameter};

pub use crate::arguments::{Arguments, Origin, ParameterValue};
use crate::{functions, supply};

pub(crate) type Declarations = IndexMap<String, Option<Either<Text, Declaration>>>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Declaration {
    /// By default `string`. With `set` it stands for the project's parameter set of its name, and names a value file.
    r#type: Option<Text>,
    /// May refer to the parameters above this one.
    default: Option<Text>,
    /// An expression that gives the default, evaluated once when the run starts.
    from: Option<Formula>,
    /// A parameter with no default is required, whether or not it says so.
    required: Option<bool>,
    /// Shown when the parameter is missing.
    description: Option<Text>,
    /// The only values that it may have.
    #[serde(default)]
    choices: Vec<Text>,
    /// Masks the value in every log, report, score and error.
    #[serde(default)]
    secret: bool,
    /// A variable of the project or the environment that gives the value, if it is set.
    env: Option<Text>,
    /// A file that holds the value, if it exists.
    file: Option<Text>,
}

pub(crate) struct Resolved {
    /// With the parameters and the project's functions added.
    pub environment: Environment,
    /// The parameters that hold only a stand-in.
    pub unset: Vec<String>,
    pub values: Vec<ParameterValue>,
}

pub(crate) fn resolve(
    declared: Option<&Node>,
    arguments: &Arguments,
    mut environment: Environment,
) -> Result<Resolved> {
    let declared = declared.map_or(Ok(&[][..]), Node::entries)?;
    environment.functions = functions::with_shared(environment.functions, &arguments.shared_functions()?);
    let is_undeclared = |own: &&Parameter| declared.iter().all(|(name, _)| name.as_str() != own.name);
    environment.parameters.extend(arguments.built_in.iter().filter(is_undeclared).cloned());
    check_names(declared, arguments)?;
    let mut resolved = Resolved { environment, unset: Vec::new(), values: Vec::new() };
    for (name, node) in declared {
        let declaration = Declaration::read(node, &resolved.environment.parameters)?;
        match is_set(node) {
            true => resolved.add_set(name, declaration, arguments)?,
            false => resolved.add(name, declaration, None, arguments)?,
        }
    }
    Ok(resolved)
}

fn is_set(node: &Node) -> bool {
    node.get("type").is_some_and(|ty| matches!(&*ty.value, Value::Scalar(ty) if ty == "set"))
}

/// Fails if a value is given for what is no parameter.
fn check_names(declared: &[(Text, Node)], arguments: &Arguments) -> Result<()> {
    let mut known: Vec<String> = declared.iter().map(|(name, _)| name.text.clone()).collect();
    for (set, _) in declared.iter().filter(|(_, node)| is_set(node)) {
        known.extend(arguments.project_of(set)?.set(set)?.iter().map(|(member, _)| format!("{set}.{member}")));
    }
    let Some((name, _)) = arguments.values.iter().find(|(name, _)| !known.contains(name)) else { return Ok(()) };
    let mut error = Error::unknown("parameter", name, known).because(Reason::NoParameter(name.clone()));
    error.help.get_or_insert_with(|| "this job has no parameters".into());
    Err(error)
}

impl Resolved {
    /// The set's own value, or else its default, names one of its value files.
    fn add_set(&mut self, set: &Text, declaration: Declaration, arguments: &Arguments) -> Result<()> {
        let project = arguments.project_of(set)?;
        let (members, given) = (project.set(set)?, arguments.given(set));
        let (chosen, origin) = match given {
            Some(given) => given,
            None => supply::supplied(Some(project), declaration.env.as_ref(), declaration.file.as_ref())?
                .unwrap_or_else(|| (declaration.default.map(|name| name.text).unwrap_or_default(), Origin::Default)),
        };
        let absent = || {
            let error = set.error(format!("parameter `{set}`: the set has no value file `{chosen}`"));
            let error = error.because(Reason::BadValue(set.text.clone()));
            error.help(format!("it would be values/{set}/{chosen} in {}", project.directory.display()))
        };
        let (path, values) = match chosen.as_str() {
            "" | "(As pre-defined)" => Default::default(),
            name => project.value_file(set, name)?.ok_or_else(absent)?,
        };
        let names = || members.iter().map(|(name, _)| name);
        if let Some((name, _)) = values.iter().find(|(name, _)| names().all(|known| known.as_str() != name)) {
            return Err(Error::unknown(&format!("member of the set `{set}`"), name, names()).context(path));
        }
        self.values.push(ParameterValue::new(set, "set", chosen, origin));
        for (member, node) in members {
            let name = Text { text: format!("{set}.{member}"), place: member.place.clone() };
            let filed = values.iter().rfind(|(own, _)| own == member.as_str());
            let filed = filed.map(|(_, value)| (value.clone(), Origin::ValueFile(path.clone())));
            self.add(&name, Declaration::read(node, &[])?, filed, arguments)?;
        }
        Ok(())
    }

    /// `filed` is its value in a value file.
    fn add(
        &mut self,
        name: &Text,
        mut declaration: Declaration,
        filed: Option<(String, Origin)>,
        arguments: &Arguments,
    ) -> Result<()> {
        let ty = match &declaration.r#type {
            Some(text) => text.parse().map_err(|error: Error| error.at(text.place.clone()))?,
            None => Type::STRING,
        };
        let (variable, file, project) = (declaration.env.take(), declaration.file.take(), arguments.project.as_deref());
        let (given, origin) = match arguments.given(name).or(filed) {
            Some(given) => Some(given),
            None => supply::supplied(project, variable.as_ref(), file.as_ref())?,
        }
        .unzip();
        let given = given.as_deref();
        if let (Some(Origin::Project(variable)), Some(project)) = (&origin, project) {
            declaration.secret |= project.variables.get(variable).is_some_and(|variable| variable.secret);
        }
        if declaration.secret {
            given.into_iter().chain(declaration.default.as_deref()).for_each(secrets::register);
        }
        let mut origin = origin.unwrap_or(if declaration.from.is_some() { Origin::Computed } else { Origin::Default });
        let written_default =
            declaration.default.as_ref().filter(|_| !declaration.secret).map(|text| text.text.clone());
        if let Some(Formula(from)) = &declaration.from {
            if declaration.default.is_some() {
                return Err(from.error("give `default` or `from`, not both"));
            }
            // It may fail for want of a value that is given here, or will be given to the run.
            declaration.default = match computed(from, &ty, &self.environment) {
                Err(_) if given.is_some() || !self.unset.is_empty() => {
                    self.unset.extend(given.is_none().then(|| name.text.clone()));
                    Some(stand_in(name, &ty).as_str().into())
                }
                default => Some(default.map_err(|error| of_value(name, error))?),
            };
        }
        let value = match declaration.value(name, &ty, given, self.environment.rules)? {
            Some(value) if declaration.secret => {
                secrets::share(&value);
                value
            }
            Some(value) => value,
            None if arguments.checking => {
                self.unset.push(name.text.clone());
                origin = Origin::Missing;
                stand_in(name, &ty)
            }
            None => {
                let about = declaration.description.map(|description| format!(" ({description})")).unwrap_or_default();
                let error = name
                    .error(format!("the parameter `{name}`{about} has no value"))
                    .because(Reason::BadValue(name.text.clone()));
                return Err(error.help(supply::advice(name, declaration.secret, variable.as_ref(), file.as_ref())));
            }
        };
        let shown = match origin {
            Origin::Missing => String::new(),
            _ if declaration.secret => ParameterValue::MASK.into(),
            _ => value.clone(),
        };
        self.values.push(ParameterValue {
            secret: declaration.secret,
            default: written_default,
            description: declaration.description.map(|text| text.text).unwrap_or_default(),
            choices: declaration.choices.into_iter().filter(|_| !declaration.secret).map(|text| text.text).collect(),
            ..ParameterValue::new(name, &ty.to_string(), shown, origin)
        });
        self.environment.parameters.push(Parameter { name: name.text.clone(), ty, value });
        Ok(())
    }
}

fn of_value(name: &str, error: Error) -> Error {
    error.context(format!("parameter `{name}`")).because(Reason::BadValue(name.to_owned()))
}

fn computed(from: &Text, ty: &Type, environment: &Environment) -> Result<Text> {
    let runtime = Runtime::new(environment.clone(), Run::starting_now());
    let (value, _) = evaluate(from, Some(ty), &runtime).map_err(|error| error.with_kind(ErrorKind::Invalid))?;
    let text = value.plain(ty).ok_or_else(|| from.error("the value is null"))?;
    Ok(Text { text, place: from.place.clone() })
}

impl Declaration {
    fn read(node: &Node, earlier: &[Parameter]) -> Result<Self> {
        Ok(match *node.value {
            Value::Empty => Self::default(),
            _ => match yaml::read(node, earlier)? {
                Either::Short(default) => Self { default: Some(default), ..Self::default() },
                Either::Long(declaration) => declaration,
            },
        })
    }

    fn value(&self, name: &Text, ty: &Type, given: Option<&str>, rules: Rules) -> Result<Option<String>> {
        if self.required.is_some_and(|required| required == self.default.is_some()) {
            return Err(name
                .error("a parameter is required exactly when it has no default")
                .help("remove one of the two"));
        }
        let is_choice = |value: &str| self.choices.is_empty() || self.choices.iter().any(|choice| &**choice == value);
        if let Some(value) = given.or(self.default.as_deref()).filter(|value| !is_choice(value)) {
            let error = of_value(name, Error::unknown("choice", value, &self.choices));
            return Err(error.at(name.place.clone()));
        }
        // DataStage pastes a number as it is written, and in SQL or a file's name `2.0` is not `2`.
        let is_pasted = rules == Rules::DataStage && (ty.is_integer() || ty.is_float());
        let keeps_spelling = is_pasted || matches!(ty, Type::Raw(_));
        let plain = |text: &str, at: &Text| {
            let value = parse_value(text, ty).map_err(|error| of_value(name, error).at(at.place.clone()))?;
            if keeps_spelling { Ok(Some(text.to_owned())) } else { format_value(&value, ty, 0) }
        };
        let default = self.default.as_ref().map(|default| plain(default, default)).transpose()?.flatten();
        given.map_or(Ok(default), |given| plain(given, name))
    }
}

pub(crate) fn stand_in(name: &str, ty: &Type) -> String {
    let candidates = [format!("${{{name}}}"), "1".into(), "0".into(), "2000-01-01".into(), "00:00:00".into()];
    candidates.into_iter().find(|text| parse_value(text, ty).is_ok()).unwrap_or_default()
}

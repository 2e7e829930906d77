//! A DataStage job, lowered with its project's value files and variables.

use std::path::PathBuf;

use tutti_datastage::design::{Parameter, ParameterKind};
use tutti_datastage::{Design, Export, Lowered, Project, lower};
use tutti_record::{Error, Reason, Result};
use tutti_score::{Origin, ParameterValue};

use crate::Located;
use crate::exports::{self, Surroundings};
use crate::shared::{Shared, describes_the_server};

pub struct Imported {
    pub design: Design,
    pub project: Project,
}

/// The job file has DataStage's names without the `$`, and a set's environment variable is the job's.
fn plain(name: &str) -> String {
    name.find(".$").map_or(name, |dot| &name[dot + 1..]).replace('$', "")
}

/// Which of two differing copies a job gets must not depend on the names of their files.
fn refuse_rivals<'a>(what: &str, name: &str, mut copies: impl Iterator<Item = (&'a PathBuf, String)>) -> Result<()> {
    let Some((first, contents)) = copies.next() else { return Ok(()) };
    let Some((other, _)) = copies.find(|(_, own)| *own != contents) else { return Ok(()) };
    let (first, other) = (first.display(), other.display());
    Err(Error::invalid(format!("both {first} and {other} hold a {what} `{name}`, and they differ"))
        .help("name the right one with `--library`, or the other under `ignore` in project.yaml"))
}

impl Imported {
    pub fn read(
        located: &Located,
        name: Option<&str>,
        surroundings: &Surroundings,
        shared: Option<&Shared>,
    ) -> Result<Self> {
        let (mut project, export) = (surroundings.project()?, located.opened.open(&located.file)?);
        let others: Vec<_> = located.libraries.iter().filter(|path| **path != located.file).cloned().collect();
        let (design, mut nearest) = (exports::choose(&located.file, &export, name)?.read()?, project.clone());
        nearest.add(&export);
        let libraries = others.iter().map(|path| located.opened.open(path)).collect::<Result<Vec<_>>>()?;
        shared.inspect(|shared| shared.extend(&mut project, &libraries));
        project.add(&export);

        let libraries = || others.iter().zip(&libraries);
        let sets = design.parameters.iter().filter(|own| own.kind == ParameterKind::Set).map(|own| &own.name);
        for name in sets.filter(|name| !nearest.parameter_sets.contains_key(*name)) {
            let of =
                |export: &Export| Some(format!("{:?}", export.parameter_sets.iter().rfind(|own| own.name == *name)?));
            refuse_rivals("parameter set", name, libraries().filter_map(|(path, own)| Some((path, of(own)?))))?;
        }
        let uses = design.stages.iter().filter_map(|stage| stage.container.as_ref()).filter(|own| own.local.is_none());
        for name in uses.map(|own| &own.name).filter(|name| !nearest.containers.contains_key(*name)) {
            let of = |export: &Export| {
                Some(format!("{:?}", export.containers.iter().rfind(|own| own.name == *name)?.read()))
            };
            refuse_rivals("shared container", name, libraries().filter_map(|(path, own)| Some((path, of(own)?))))?;
        }
        Ok(Self { design, project })
    }

    /// Each set is followed by its members, as `Set.Member`.
    pub fn parameters(&self) -> Vec<Parameter> {
        let mut all = Vec::new();
        for own in &self.design.parameters {
            all.push(own.clone());
            let set = self.project.parameter_sets.get(&own.name).filter(|_| own.kind == ParameterKind::Set);
            let members = set.into_iter().flat_map(|set| &set.parameters);
            all.extend(
                members.map(|member| Parameter { name: format!("{}.{}", own.name, member.name), ..member.clone() }),
            );
        }
        all
    }

    /// Also returns the origins that the job file cannot tell, by its names. `macros` are given only where they are used.
    pub fn lower(
        &self,
        given: &[(String, String)],
        macros: &[(String, String)],
        shared: Option<&Shared>,
    ) -> Result<(Lowered, Vec<(String, Origin)>)> {
        let (mut design, mut values) = (self.design.clone(), macros.to_vec());
        let mut given = given.to_vec();
        // Schedulers and sequences pass these words on as values. They mean what they do as defaults.
        given.retain(|(name, value)| {
            let is_special = name.contains('$') && ["$PROJDEF", "$ENV", "$UNSET"].contains(&value.as_str());
            let own = design.parameters.iter_mut().filter(|own| is_special && own.name == *name);
            own.for_each(|own| own.default.clone_from(value));
            !is_special
        });
        let mut origins: Vec<_> = macros.iter().map(|(name, _)| (name.clone(), Origin::Macro)).collect();
        for own in self
            .parameters()
            .iter()
            .chain(&design.parameters)
            .filter(|own| own.default.trim().trim_start_matches('$') == "PROJDEF")
        {
            let name = plain(&own.name);
            origins.extend(self.project.variables.contains_key(&name).then(|| (name.clone(), Origin::Project(name))));
        }
        for set in design.parameters.iter_mut().filter(|own| own.kind == ParameterKind::Set) {
            let chosen =
                given.iter().rfind(|(name, _)| *name == set.name).map_or(&set.default, |(_, file)| file).clone();
            let member = |name: &str| format!("{}.{name}", set.name);
            let Some((path, filed)) =
                shared.map(|own| own.project.value_file(&set.name, &chosen)).transpose()?.flatten()
            else {
                let exported = self.project.parameter_sets.get(&set.name).into_iter().flat_map(|set| &set.value_files);
                let names = exported.filter(|(file, _)| *file == chosen).flat_map(|(_, values)| values);
                origins.extend(names.map(|(name, _)| (plain(&member(name)), Origin::ValueFile(member(&chosen)))));
                continue;
            };
            // What DataStage encrypted or left to the project stays as the set has it.
            let is_value =
                |text: &str| !["{iisenc}", "{dsnextenc}", "$PROJDEF", "$ENV"].iter().any(|own| text.starts_with(own));
            for (name, value) in filed.into_iter().filter(|(_, value)| is_value(value)) {
                origins.push((plain(&member(&name)), Origin::ValueFile(path.clone())));
                values.push((member(&name), value));
            }
            given.retain(|(name, _)| *name != set.name);
            set.default.clear();
        }
        origins.extend(given.iter().map(|(name, _)| (plain(name), Origin::Given)));
        values.extend(given);
        let mut lowered = lower(&design, &self.project, &values);
        lowered.unknown_values.retain(|name| macros.iter().all(|(own, _)| own != name));
        let declared =
            lowered.job.get("parameters").and_then(|all| all.as_object()).into_iter().flat_map(|all| all.keys());
        match lowered.unknown_values.first() {
            Some(name) => Err(Error::unknown("parameter", name, declared).because(Reason::NoParameter(name.clone()))),
            None => Ok((lowered, origins)),
        }
    }

    /// Corrects what loading the job file has taken for given, or for a default.
    pub fn correct(values: &mut [ParameterValue], origins: &[(String, Origin)]) {
        for own in values.iter_mut().filter(|own| matches!(own.origin, Origin::Given | Origin::Default)) {
            origins.iter().rfind(|(name, _)| *name == own.name).inspect(|(_, origin)| own.origin.clone_from(origin));
        }
    }

    /// Gives the values their names in the export. Returns the sets, which the job file knows only by their members.
    pub fn name(&self, values: &mut [ParameterValue], given: &[(String, String)]) -> Vec<ParameterValue> {
        for own in self.parameters().into_iter().rev().filter(|own| own.name.contains('$')) {
            let value = values.iter_mut().find(|value| value.name == plain(&own.name));
            value.into_iter().for_each(|value| value.exported_as = Some(own.name.clone()));
        }
        let set = |own: &Parameter| match given.iter().rfind(|(name, _)| *name == own.name) {
            Some((_, file)) => ParameterValue::new(&own.name, "set", file.clone(), Origin::Given),
            None => ParameterValue::new(&own.name, "set", own.default.clone(), Origin::Default),
        };
        let sets = self.design.parameters.iter().filter(|own| own.kind == ParameterKind::Set);
        sets.filter(|own| values.iter().all(|value| value.name != own.name)).map(set).collect()
    }

    /// What is given for a set that no export has, and is not `used`. Nobody can tell whether it is secret.
    pub fn ignored(&self, given: &[(String, String)], used: &[(String, String)]) -> Vec<String> {
        let is_unknown =
            |name: &str| name.split_once('.').is_some_and(|(set, _)| !self.project.parameter_sets.contains_key(set));
        let ignored = given.iter().filter(|(name, value)| is_unknown(name) && used.iter().all(|(_, own)| own != value));
        ignored.map(|(name, _)| name.clone()).collect()
    }

    /// The names of the parameters that are environment variables too.
    pub fn variables(&self) -> Vec<String> {
        let names = self.parameters().into_iter().filter(|own| own.name.contains('$')).map(|own| plain(&own.name));
        names.filter(|name| !describes_the_server(name)).collect()
    }
}

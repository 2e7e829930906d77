//! What a project's jobs share, gathered from its `project.yaml`, its `DSParams` and what is set where it is installed.

use std::rc::Rc;

use indexmap::IndexMap;
use tutti_datastage::Export;
use tutti_datastage::design::{Parameter, ParameterKind};
use tutti_record::{Result, inputs, secrets};
use tutti_score::{ParameterValue, Project, Variable};

use crate::{Site, VariableEntry};

const DSPARAMS: &str = "DSParams";
/// DataStage's values of these describe the server that it ran on.
const OF_THE_SERVER: [&str; 6] = ["PATH", "LD_LIBRARY_PATH", "LIBPATH", "SHLIB_PATH", "TMPDIR", "HOME"];

pub struct Shared {
    /// With all the variables, wherever they were set.
    pub project: Rc<Project>,
    of_dsparams: tutti_datastage::Project,
}

pub fn describes_the_server(variable: &str) -> bool {
    OF_THE_SERVER.contains(&variable)
}

impl Shared {
    pub fn of(site: &Site) -> Result<Self> {
        let (mut project, mut of_dsparams) = (Project::read(&site.directory)?, tutti_datastage::Project::default());
        let dsparams = site.directory.join(DSPARAMS);
        if inputs::open(&dsparams).is_ok() {
            of_dsparams.read_settings(&dsparams)?;
        }
        let mut variables = IndexMap::new();
        for own in of_dsparams.variables.values().filter(|own| !describes_the_server(&own.name)) {
            // Only DataStage can decrypt its values.
            let secret = own.kind == ParameterKind::Encrypted;
            let value = (!secret).then(|| own.default.clone());
            variables.insert(own.name.clone(), Variable { value, secret, origin: DSPARAMS.into() });
        }
        let config = project.config.iter().map(|path| {
            let value = Some(path.to_string_lossy().into_owned());
            ("APT_CONFIG_FILE".to_owned(), Variable { value, secret: false, origin: Project::FILE.into() })
        });
        for (name, mut variable) in config.chain(project.variables.clone()).chain(site.variables.clone()) {
            variable.secret |= variables.get(&name).is_some_and(|earlier| earlier.secret);
            variable.value.iter().filter(|_| variable.secret).for_each(|value| secrets::share(value));
            variables.insert(name, variable);
        }
        variables.sort_keys();
        (project.variables, project.retention) = (variables, site.retention.or(project.retention));
        Ok(Self { project: project.into(), of_dsparams })
    }

    pub fn values(&self) -> IndexMap<String, String> {
        self.project.variables.iter().filter_map(|(name, own)| Some((name.clone(), own.value.clone()?))).collect()
    }

    pub fn entries(&self) -> Vec<VariableEntry> {
        let entry = |(name, Variable { value, secret, origin }): (&String, &Variable)| {
            let value = value.as_deref().map_or("", |value| if *secret { ParameterValue::MASK } else { value });
            VariableEntry {
                name: name.clone(),
                value: secrets::mask(value).into(),
                secret: *secret,
                origin: origin.clone(),
            }
        };
        self.project.variables.iter().map(entry).collect()
    }

    /// Adds to what DataStage's jobs are given. What `given` already has stands.
    pub fn extend(&self, given: &mut tutti_datastage::Project, libraries: &[Rc<Export>]) {
        let mut all = self.of_dsparams.clone();
        for (name, own) in self.project.variables.iter().filter(|(_, own)| own.value.is_some() || own.secret) {
            let kind = if own.secret { ParameterKind::Encrypted } else { ParameterKind::String };
            let default = own.value.clone().filter(|_| !own.secret).unwrap_or_default();
            all.variables.insert(name.clone(), Parameter { name: name.clone(), kind, default, ..Parameter::default() });
        }
        libraries.iter().for_each(|export| all.add(export));
        let own = std::mem::replace(given, all);
        given.containers.extend(own.containers);
        given.parameter_sets.extend(own.parameter_sets);
        given.variables.extend(own.variables);
    }
}

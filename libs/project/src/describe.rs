//! What a job of a project is, told without values for its parameters.

use std::collections::BTreeSet;
use std::path::Path;

use indexmap::IndexSet;
use tutti_datastage::design::{Parameter, ParameterKind};
use tutti_datastage::{Export, Lowered, Resource};
use tutti_record::{Error, Result};
use tutti_score::{Job, Origin, ParameterValue, Project};
use tutti_stages::yaml::{self, Value};

use crate::imported::Imported;
use crate::opened::Opened;
use crate::{
    Description, Identity, Index, JobEntry, LinkDescription, Loaded, Loading, Located, Nobody, Planner, Purpose,
    Shared, Site, StageDescription, Work,
};

pub fn describe(site: &Site, names: &[String], planner: &dyn Planner) -> Result<Vec<Result<Description>>> {
    let (index, shared, opened) = (Index::of(&Project::read(&site.directory)?)?, Shared::of(site)?, Opened::default());
    let one = |name: &String| {
        let entry = index.find(name)?;
        describe_one(
            &Located { opened: opened.clone(), ..Located::of(site.clone(), &index, &entry) },
            entry,
            &shared,
            planner,
        )
    };
    let masked = |mut error: Error| {
        tutti_record::secrets::mask_error(&mut error);
        error
    };
    Ok(names.iter().map(|name| one(name).map_err(masked)).collect())
}

fn describe_one(located: &Located, entry: JobEntry, shared: &Shared, planner: &dyn Planner) -> Result<Description> {
    let loading = Loading::default();
    let mut described = Description { name: entry.name, kind: entry.kind, file: entry.file, ..Description::default() };
    described.folder = described.file.rsplit_once('/').map_or("", |(folder, _)| folder).to_owned();
    match Loaded::of(located, &loading, &Identity::default(), Purpose::Checking, &mut Nobody) {
        Ok(loaded) => add_loaded(&mut described, loaded, &located.file, planner),
        Err(errors) => described.blockers = errors.iter().map(Error::one_line).collect(),
    }
    if Export::recognises(&located.file) {
        let imported = Imported::read(located, Some(&described.name), &loading.surroundings, Some(shared))?;
        add_design(&mut described, &imported);
        imported.lower(&[], &[], Some(shared)).into_iter().for_each(|(own, _)| add_lowered(&mut described, own));
    }
    let values = described.parameters.iter_mut().flat_map(|own| own.default.iter_mut().chain([&mut own.value]));
    values.chain(&mut described.blockers).for_each(tutti_record::secrets::mask_in_place);
    Ok(described)
}

fn add_loaded(described: &mut Description, loaded: Loaded, file: &Path, planner: &dyn Planner) {
    let root = loaded.texts.first().and_then(|own| yaml::parse(&own.name, &own.text).ok());
    if let Some(Value::Scalar(text)) = root.as_ref().and_then(|root| Some(&*root.get("description")?.value)) {
        described.description.clone_from(text);
    }
    described.parameters = loaded.parameters;
    match loaded.work {
        Work::Job(job) => add_job(described, &job, file, planner),
        Work::Sequence(sequence) => {
            let link = |name: &str| LinkDescription { name: name.to_owned(), from: String::new() };
            described.runs.extend(sequence.jobs().map(|(_, call)| call.job.text.clone()));
            described.stages.extend(sequence.activities.iter().map(|own| StageDescription {
                name: own.name.text.clone(),
                r#type: own.kind.to_owned(),
                inputs: own.after.iter().map(|trigger| link(&trigger.text)).collect(),
                outputs: Vec::new(),
            }));
        }
    }
}

/// A link is named after the output that it comes from.
fn add_job(described: &mut Description, job: &Job, file: &Path, planner: &dyn Planner) {
    let link = |from: &str| LinkDescription { name: from.to_owned(), from: from.to_owned() };
    let read: IndexSet<&str> = job.stages.iter().flat_map(|stage| &stage.sources).map(|from| from.as_str()).collect();
    for stage in &job.stages {
        let is_own = |from: &&&str| from.split('.').next() == Some(stage.name.as_str());
        described.stages.push(StageDescription {
            name: stage.name.text.clone(),
            r#type: stage.kind.to_owned(),
            inputs: stage.sources.iter().map(|from| link(from)).collect(),
            outputs: read.iter().filter(is_own).map(|from| link(from)).collect(),
        });
    }
    described.containers.extend(containers(job, file));
    let plan = || planner.plan(job, Purpose::Checking, &mut Nobody);
    described.blockers.extend(tutti_connectors::offline::during(plan).err().iter().flatten().map(Error::one_line));
}

/// Each by the name of its file, without the extension.
pub fn containers(job: &Job, file: &Path) -> BTreeSet<String> {
    job.stages
        .iter()
        .map(|stage| Path::new(&*stage.node.place.file))
        .filter(|home| *home != file)
        .map(crate::files::stem)
        .collect()
}

fn add_lowered(described: &mut Description, lowered: Lowered) {
    let named =
        |resource| lowered.uses.iter().filter(|own| own.resource == resource).map(|own| own.name.clone()).collect();
    (described.runs, described.containers) = (named(Resource::Job), named(Resource::Container));
    let links =
        |own: Vec<(String, String)>| own.into_iter().map(|(name, from)| LinkDescription { name, from }).collect();
    if !lowered.drawn.is_empty() {
        described.stages.clear();
    }
    described.stages.extend(lowered.drawn.into_iter().map(|stage| StageDescription {
        name: stage.name,
        r#type: stage.kind,
        inputs: links(stage.inputs),
        outputs: links(stage.outputs),
    }));
}

/// In DataStage's own names.
fn add_design(described: &mut Description, imported: &Imported) {
    let loaded = std::mem::take(&mut described.parameters);
    let parameter = |own: Parameter| {
        let is_same = |other: &&ParameterValue| other.name == own.name.replace('$', "");
        let secret = own.kind == ParameterKind::Encrypted || loaded.iter().find(is_same).is_some_and(|own| own.secret);
        let ty = match own.kind {
            ParameterKind::Integer => "int64",
            ParameterKind::Float => "float64",
            ParameterKind::Date => "date",
            ParameterKind::Time => "time",
            ParameterKind::Set => "set",
            _ => "string",
        };
        let default = (!secret).then_some(own.default);
        let value = default.clone().unwrap_or_else(|| ParameterValue::MASK.into());
        let known = ParameterValue::new(&own.name, ty, value, Origin::Default);
        ParameterValue { secret, default, description: own.description, ..known }
    };
    let design = &imported.design;
    described.parameters = imported.parameters().into_iter().map(parameter).collect();
    described.description.clone_from(&design.description);
    described.folder.clone_from(&design.folder);
    let link =
        |&link: &usize| Some(LinkDescription { name: design.links.get(link)?.name.clone(), from: String::new() });
    described.stages.clear();
    described.stages.extend(design.stages.iter().map(|stage| StageDescription {
        name: stage.name.clone(),
        r#type: stage.kind.clone(),
        inputs: stage.inputs.iter().filter_map(link).collect(),
        outputs: stage.outputs.iter().filter_map(link).collect(),
    }));
}

//! Containers, written out in the job. Their stages are named `Use/Stage`, and where a link crosses the edge, a stage
//! that only passes rows on joins its two halves.

use super::parameters::{Parameters, Slot};
use super::text::{Piece, reference};
use super::{Done, Obstacle, Resource, Use, limits};
use crate::design::{ContainerUse, ParameterKind, Stage};
use crate::{Design, Project};

const MAX_DEPTH: usize = 16;
/// The kind of the stage at an edge.
pub const EDGE: &str = "container edge";
/// The property that says why a container stage is still there.
pub const PROBLEM: &str = "problem";

pub fn inline(design: &mut Design, project: &Project, parameters: &Parameters, uses: &mut Vec<Use>) -> Done {
    let (mut number, mut count) = (0, 0);
    while number < design.stages.len() {
        let stage = design.stages[number].clone();
        let Some(used) = &stage.container else {
            number += 1;
            continue;
        };
        count += 1;
        if count > limits::MAX_STAGES || parameters.slots.borrow().len() > limits::MAX_LISTED {
            return Err(Obstacle::unsupported("a job with so many uses of containers"));
        }
        limits::check(design, project)?;
        let inner = contents(&stage, used, project);
        if used.local.is_none() {
            let name = inner.as_ref().map_or(&used.name, |inner| &inner.name).clone();
            uses.push(Use { stage: stage.name.clone(), resource: Resource::Container, name });
        }
        match inner.and_then(|inner| Ok((edges(design, &stage, used, &inner)?, inner))) {
            Ok((edges, inner)) => {
                pass_parameters(&stage.name, used, &inner, parameters);
                let stages = write_out(design, &stage, inner, &edges);
                design.stages.splice(number..=number, stages);
            }
            Err(problem) => {
                design.stages[number].properties.add(PROBLEM, &problem);
                number += 1;
            }
        }
    }
    Ok(())
}

fn contents(stage: &Stage, used: &ContainerUse, project: &Project) -> Result<Design, String> {
    if stage.name.matches('/').count() >= MAX_DEPTH {
        return Err(format!("containers hold themselves, or nest more than {MAX_DEPTH} deep"));
    }
    let inner = match (&used.local, project.containers.get(&used.name)) {
        (Some(local), _) => Ok(Design::clone(local)),
        (None, Some(shared)) => shared.read().map_err(|error| error.to_string()),
        (None, None) => {
            Err(format!("the shared container `{}` is not in the export; name its export with `--library`", used.name))
        }
    }?;
    limits::check(&inner, project).map(|()| inner).map_err(|obstacle| obstacle.message)
}

/// Each link outside with the one inside that continues it, and whether it is an input.
fn edges(
    outer: &Design,
    stage: &Stage,
    used: &ContainerUse,
    inner: &Design,
) -> Result<Vec<(usize, usize, bool)>, String> {
    let mut edges = Vec::new();
    for (is_input, outside) in [(true, &stage.inputs), (false, &stage.outputs)] {
        let is_attached = |link: &usize| {
            inner.stages.iter().any(|own| if is_input { &own.outputs } else { &own.inputs }.contains(link))
        };
        let (mut inside, mut outside): (Vec<_>, _) =
            ((0..inner.links.len()).filter(|link| !is_attached(link)).collect(), outside.clone());
        let names =
            |link: &crate::design::Link| link.columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
        let tests: [&dyn Fn(usize, usize) -> bool; 4] = [
            &|out, own| {
                used.links.iter().any(|(from, to)| *from == outer.links[out].name && *to == inner.links[own].name)
            },
            &|out, own| outer.links[out].name == inner.links[own].name,
            &|out, own| names(&outer.links[out]) == names(&inner.links[own]),
            &|_, _| true,
        ];
        for fits in tests {
            outside.retain(|&out| {
                let fitting: Vec<_> = inside.iter().copied().filter(|&own| fits(out, own)).collect();
                let [own] = fitting[..] else { return true };
                inside.retain(|&other| other != own);
                edges.push((out, own, is_input));
                false
            });
        }
        if let (None, Some(&link)) = (outside.first(), inside.first()) {
            return Err(format!("nothing is attached to the container's link `{}`", inner.links[link].name));
        } else if let Some(link) = outside.first().map(|&link| &outer.links[link]) {
            return Err(format!(
                "the export does not tell which link continues `{}` across the container's edge",
                link.name
            ));
        }
    }
    Ok(edges)
}

fn write_out(design: &mut Design, stage: &Stage, inner: Design, edges: &[(usize, usize, bool)]) -> Vec<Stage> {
    let (offset, mut stages) = (design.links.len(), inner.stages);
    design.links.extend(inner.links);
    for own in &mut stages {
        own.name = format!("{}/{}", stage.name, own.name);
        own.inputs.iter_mut().chain(&mut own.outputs).for_each(|link| *link += offset);
    }
    for &(outside, inside, is_input) in edges {
        let (input, output) = if is_input { (outside, inside + offset) } else { (inside + offset, outside) };
        // The halves are matched by the names of their columns, and the pins at the edge have no options.
        design.links[output].columns.iter_mut().for_each(|column| column.derivation.clear());
        design.links[output].source.ignore_all();
        design.links[input].target.ignore_all();
        design.links[input].propagates |= design.links[output].propagates;
        let (name, kind) = (format!("{}/{}", stage.name, design.links[inside + offset].name), EDGE.to_owned());
        stages.push(Stage { name, kind, inputs: vec![input], outputs: vec![output], ..Stage::default() });
    }
    stages
}

fn pass_parameters(scope: &str, used: &ContainerUse, inner: &Design, parameters: &Parameters) {
    for parameter in &inner.parameters {
        if parameter.kind == ParameterKind::Set {
            parameters.declare(parameter, false);
            continue;
        }
        let passed = used.parameters.iter().find(|(name, _)| *name == parameter.name);
        let (key, text) =
            (format!("{scope}/{}", parameter.name), passed.map_or(&parameter.default, |(_, value)| value));
        let named = reference(text).filter(|(_, length)| *length == text.len()).map_or(text.as_str(), |(name, _)| name);
        let outer =
            Some(named).filter(|_| passed.is_some()).or(parameter.name.starts_with('$').then_some(&parameter.name));
        if let Some(outer) = outer.filter(|name| !name.is_empty()).and_then(|name| parameters.find(scope, name)) {
            parameters.aliases.borrow_mut().insert(key, outer);
        } else if parameter.kind == ParameterKind::Encrypted {
            parameters.insert(&key, &[], Slot { kind: parameter.kind, ..Slot::default() });
        } else {
            let (mut needs, mut value) = (Vec::new(), Some(String::new()));
            for piece in parameters.pieces(scope, text) {
                let part = match piece {
                    Piece::Text(text) => Some(text.to_owned()),
                    Piece::Parameter(key) => parameters.value(needs.push_mut(key)),
                };
                value = value.zip(part).map(|(value, part)| value + &part).filter(|value| value.len() < 1 << 16);
            }
            let (default, description) = (Some(parameters.text(scope, text)), parameter.description.clone());
            parameters.insert(
                &key,
                &[],
                Slot { kind: parameter.kind, default, value, needs, description, ..Slot::default() },
            );
        }
    }
}

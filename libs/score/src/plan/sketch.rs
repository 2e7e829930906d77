//! As much of a plan as can be made, with every column still on its links. It is for lineage, and never runs.

use tutti_connectors::Hosts;
use tutti_record::{Error, Schema};
use tutti_stages::Step;

use super::{Settings, place};
use crate::{Configuration, Job, Link, PlannedStage};

#[derive(Default)]
pub struct Sketch {
    /// Those whose inputs are known, each after its inputs.
    pub stages: Vec<PlannedStage>,
    pub steps: Vec<SketchedStep>,
    pub links: Vec<Link>,
    /// Mistakes, and what cannot be seen.
    pub problems: Vec<Error>,
}

pub struct SketchedStep {
    pub step: Box<dyn Step>,
    pub stage: usize,
    pub inputs: Vec<usize>,
    pub outputs: Vec<Schema>,
}

impl Sketch {
    pub fn of(job: &Job) -> Self {
        let settings = Settings { deferring: true, ..Settings::only_to_look_at() };
        let drafted = || {
            let (nodes, hosts) = (Configuration::local(Some(1))?, Hosts::local());
            let cluster = place::Cluster::new(&nodes, &hosts, &[])?;
            super::draft(job, &cluster, &settings)
        };
        let (draft, errors) = drafted().unwrap_or_else(|errors| (super::Draft::default(), errors));
        let steps = draft.steps.into_iter().map(|own| SketchedStep {
            step: own.step,
            stage: own.stage,
            inputs: own.inputs,
            outputs: own.outputs.into_iter().map(|shape| shape.schema).collect(),
        });
        Self {
            stages: draft.stages,
            steps: steps.collect(),
            links: draft.links,
            problems: [errors, draft.deferred].concat(),
        }
    }
}

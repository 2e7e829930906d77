//! The contract between a stage and the planner.
//!
//! A [`Stage`] is what a job file says. It checks itself against its inputs and composes one or more [`Step`]s,
//! telling the [`Composer`] what it [`Need`]s of each input. A step travels to the players, which start one
//! [`Operator`] for each of its partitions.

use tutti_connectors::data_set::Placement;
use tutti_connectors::database::{Connection, Mentions, TableName};
use tutti_connectors::{Catalogue, Source, StoredSet, Target};
use tutti_expr::transform::Condition;
use tutti_record::keys::SortKey;
use tutti_record::{Column, ColumnSet, Error, Result, Rules, Text};

use crate::{Context, Input, Operator, Parameter, Shape, Stream, Use};

/// The name of the output that a job reads as plain `stage`.
pub const MAIN: &str = "";
/// The name of the output that a job reads as `stage.rejects`. Its rows count towards `max_rejects`.
pub const REJECTS: &str = "rejects";

/// A stage's options. Their doc comments become the reference page and the JSON Schema.
pub trait Stage {
    /// The main input comes first.
    fn inputs(&self) -> Vec<&Input>;

    /// Checks the options, adds the steps and publishes the outputs. `inputs` matches [`Stage::inputs`].
    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()>;

    /// Whether it makes sense for nothing to read the stage's outputs.
    fn may_go_unread(&self) -> bool {
        false
    }

    /// Whether every row that it gives comes from a row of its main input, to which the others only add columns.
    fn follows_main_input(&self) -> bool {
        false
    }

    /// What keeps the job from running, whatever its inputs are.
    fn blockers(&self) -> Vec<Error> {
        Vec::new()
    }

    fn use_of_order(&self) -> UseOfOrder {
        UseOfOrder::Observes
    }

    /// Whether no later run gets the rows that it gives.
    fn gives_rows_once(&self) -> bool {
        false
    }

    /// Whether it leaves out rows for their number or by chance, whatever they hold.
    fn thins_rows(&self) -> bool {
        false
    }

    /// What it touches outside the job. `tutti check` reports these, and `tutti test` runs no stage that has any.
    fn uses(&self) -> Vec<Use> {
        Vec::new()
    }
}

/// What the order of its input means to a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UseOfOrder {
    /// It may show in the stage's result.
    Observes,
    Ignores,
    /// The stage honours [`Shape::postponed_sort`], so a Sort that only it reads need not run.
    TakesOverSort,
}

/// Everything that a player needs to start an operator. It travels as JSON.
#[typetag::serde]
pub trait Step: Send {
    /// A few words for `tutti score`.
    fn describe(&self) -> String;

    /// The columns needed from `input`, given those wanted from each output (`None` if it is not connected).
    /// Names that the input lacks are ignored.
    fn reads(&self, input: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet;

    /// For lineage: the columns whose sources [`Step::reads`] does not tell exactly. Any other is taken to be a copy if
    /// the step asks for it by name, and otherwise to come from all that the step reads for it.
    fn provenance(&self) -> Vec<crate::Provenance> {
        Vec::new()
    }

    /// Whether the operator needs a share of the memory budget.
    fn holds_rows(&self) -> bool {
        false
    }

    /// Whether a run that lost a host may start it again, and do nothing twice.
    fn can_be_repeated(&self) -> bool {
        true
    }

    /// Whether it hands out keys that nothing reserves, so that the run must have their tables to itself.
    fn counts_keys(&self) -> Option<Counting> {
        None
    }

    /// The tables that it is a source of.
    fn tables(&self) -> Vec<TableName> {
        Vec::new()
    }

    /// What a row of its first input must meet to have any effect, given which outputs are connected.
    fn keeps_only(&self, _connected: &[bool]) -> Option<Condition> {
        None
    }

    /// Whether it is a source that could leave out the rows that [`Outlook::kept`] rules out.
    fn can_filter(&self) -> bool {
        false
    }

    /// Called once, when the plan is complete.
    fn learn(&mut self, _outlook: &Outlook) {}

    /// If it holds no rows, whether it could use a small share to work ahead of its peers.
    fn works_ahead(&self) -> bool {
        false
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>>;
}

/// Keys that count on from the greatest in use.
pub struct Counting {
    /// The same for two steps that would start at the same key, if they looked at the same rows.
    pub after: String,
    /// The tables that its query looks at.
    pub tables: Vec<TableName>,
    /// The input that has the keys in use, if it has no query.
    pub input: Option<usize>,
    /// The output whose rows put the keys in use; `None` if any may.
    pub output: Option<usize>,
}

/// What a step can know only when every stage has been planned.
pub struct Outlook<'a> {
    pub wanted: &'a [Option<ColumnSet>],
    /// What a row of its first output must meet to have any effect.
    pub kept: Option<Condition>,
    /// The run's targets, but for those that the rejects of the step's own stage lead to.
    pub targets: Vec<&'a Target>,
}

/// All the columns wanted from any output.
pub fn all_wanted(wanted: &[Option<ColumnSet>]) -> ColumnSet {
    wanted.iter().flatten().flatten().cloned().collect()
}

/// Those, and `more`.
pub fn wanted_and<S: AsRef<str>>(wanted: &[Option<ColumnSet>], more: impl IntoIterator<Item = S>) -> ColumnSet {
    all_wanted(wanted).into_iter().chain(more.into_iter().map(|name| name.as_ref().to_owned())).collect()
}

/// What a step needs of an input. The planner inserts whatever partitioners, collectors and sorts are lacking.
#[derive(Clone, Debug)]
pub enum Need {
    /// Each row in some partition. An ordered stream stays ordered.
    Rows,
    /// Rows with equal keys in one partition.
    Grouped(Vec<Column>),
    /// Every row in every partition; `in_order` if they must come in the same order on any number of nodes.
    Entire { in_order: bool },
    /// One total order over all the partitions, with ties in source order.
    Sorted(Vec<SortKey>),
    /// For a step that looks at neighbouring rows. Each `partition_by` group is in one partition, contiguous, and
    /// in `order_by` order with ties in source order. With no `partition_by`, the stage runs on one node.
    /// The order is the same on any number of nodes, even for a stream that had none.
    InOrder { partition_by: Vec<Column>, order_by: Vec<SortKey> },
}

impl Need {
    /// The whole stream on one node, in its own order.
    pub const IN_SEQUENCE: Self = Self::InOrder { partition_by: Vec::new(), order_by: Vec::new() };
}

/// The planner, as one stage sees it.
pub trait Composer {
    fn stage_name(&self) -> &str;
    fn rules(&self) -> Rules;
    fn parameters(&self) -> &[Parameter];
    fn functions(&self) -> &[tutti_expr::UserFunction];
    fn catalogue(&self) -> &dyn Catalogue;

    /// Whether some stage reads this one's output of that name.
    fn is_connected(&self, output: &str) -> bool;
    /// Whether the job asks for each partition to be treated as a stream of its own.
    fn per_partition(&self) -> bool;
    /// Records, for `tutti check`, how the rows depend on the node count if the stage runs `per_partition`.
    fn depends_on_nodes(&mut self, how: &str);
    /// How many partitions the stage's steps have.
    fn partitions(&self) -> usize;
    /// The bytes of memory that the whole run has on each host. Like `Shape::bytes`, it must not change the rows.
    fn memory(&self) -> u64;
    /// Confines the stage to one node. Call it before arranging any input.
    fn run_sequentially(&mut self, reason: &str);
    /// Gives the stage as many partitions as some stored data has, on its nodes in turn. Call it before arranging.
    fn run_in_partitions(&mut self, count: usize);
    /// Where each of the stage's partitions keeps its segment of `target`. They join those of the set that they `extend`.
    fn placements(
        &mut self,
        target: &Target,
        extend: Option<&StoredSet>,
        disk_pool: Option<&Text>,
    ) -> Result<Vec<Placement>>;

    /// Brings `stream` to this stage's nodes in the form that it needs.
    fn arrange(&mut self, stream: Stream, need: Need) -> Result<Stream>;
    /// Arranges two streams so that rows with equal keys meet. Both key lists have the keys' common types.
    fn pair(&mut self, streams: [Stream; 2], keys: [&[Column]; 2]) -> Result<[Stream; 2]>;
    /// Whether the job itself says how `stream` is partitioned.
    fn is_partitioned_by_hand(&self, stream: &Stream) -> bool;

    /// Whether `Need::Rows` would leave every row of `stream` in its partition.
    fn stays_in_place(&self, stream: &Stream) -> bool;
    /// Adds the [`POSITION`](crate::sort::POSITION) column to a stream that is not arranged yet, where it is.
    fn note_positions(&mut self, stream: Stream) -> Stream;
    /// What the order of the plain output means to each stage that reads it.
    fn uses_of_order(&self) -> Vec<UseOfOrder>;

    /// Adds a step on arranged inputs, and returns its outputs.
    fn add(&mut self, step: Box<dyn Step>, inputs: Vec<Stream>, outputs: Vec<Shape>) -> Vec<Stream>;
    /// Adds a step with one partition on the host of a target, wherever the stage's other steps are.
    fn add_beside(
        &mut self,
        target: &Target,
        step: Box<dyn Step>,
        inputs: Vec<Stream>,
        outputs: Vec<Shape>,
    ) -> Result<Vec<Stream>>;
    /// Whether the stage has any step yet, counting those that `arrange` inserted.
    fn has_steps(&self) -> bool;
    /// Records why the last step was chosen, for `tutti score`.
    fn because(&mut self, reason: String);
    /// Lets other stages read `stream` as `stage.output`.
    fn publish(&mut self, output: &str, stream: Stream);

    /// Declares a file that the run must find unchanged at its end. The stage's own steps run on hosts that see it.
    fn reads(&mut self, source: Source) -> Result<()>;
    /// Gives the stage the partitions of a Data Set, each on a host that has its segments.
    fn reads_set(&mut self, set: &StoredSet) -> Result<()>;
    /// Declares a file that the conductor opens too, to plan or commit. The stage's own steps run on a host that sees it.
    fn shares_with_conductor(&mut self, path: &std::path::Path) -> Result<()>;
    /// Declares a target, for the run to lock and to clean up after. The stage's own steps run on its host.
    fn writes(&mut self, target: Target, named_at: &Text) -> Result<()>;
    /// The tables that stages have said they read, so far.
    fn tables_read(&mut self) -> &mut Vec<(Connection, Mentions)>;
    /// The targets that have been declared so far.
    fn targets(&self) -> Vec<&Target>;
    /// Reports something that cannot be seen yet. `run` fails with it; `check` lists it and goes on.
    /// A stage that cannot go on without it publishes nothing.
    fn defer(&mut self, problem: Error) -> Result<()>;
}

impl dyn Composer + '_ {
    /// Adds a step with one input and one output.
    pub fn chain(&mut self, step: impl Step + 'static, input: Stream, output: Shape) -> Stream {
        self.add(Box::new(step), vec![input], vec![output]).swap_remove(0)
    }

    /// Adds a stage's last step and publishes all its outputs.
    pub fn finish(&mut self, step: impl Step + 'static, inputs: Vec<Stream>, outputs: Vec<(&str, Shape)>) {
        let (names, shapes): (Vec<_>, Vec<_>) = outputs.into_iter().unzip();
        for (name, stream) in names.into_iter().zip(self.add(Box::new(step), inputs, shapes)) {
            self.publish(name, stream);
        }
    }
}

/// The only input of a stage that declares exactly one.
pub fn only(inputs: Vec<Stream>) -> Result<Stream> {
    inputs.into_iter().next().ok_or_else(|| Error::internal("a stage lost its input"))
}

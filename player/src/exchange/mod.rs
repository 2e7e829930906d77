//! Partitioners and collectors. They are ordinary operators: a partitioner has an output for each consumer, and a
//! collector an input for each producer.

mod collect;
mod partition;
mod range;

pub use collect::collector;
pub use partition::partitioner;

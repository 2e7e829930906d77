//! The stored form of a Data Set, which `docs/data-sets.md` specifies.
//!
//! Later releases must open what this one writes. So nothing here serialises a type from another module, and a change
//! of meaning needs a new version.

mod descriptor;
mod segment;

pub use descriptor::{Descriptor, Method, Order, Partitioning, Segment, StoredColumn, TextLayout, Write};
pub use segment::{SegmentDecoder, SegmentEncoder};

//! Readers and writers of file formats. They turn bytes into batches and back, and open no files.

pub mod cells;
pub mod data_set;
pub mod delimited;
mod encodings;
pub mod excel;
pub mod feed;
pub mod json;
pub mod layout;
pub mod parquet;
mod ranges;
pub mod xml;

pub use encodings::encoding_named;
pub use ranges::{RangeReader, Ranges};

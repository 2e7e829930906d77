//! Readers and writers of file formats. They turn bytes into batches and back, and do no I/O.

pub mod delimited;

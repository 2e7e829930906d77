//! Types, schemas, conversions, keys, the memory budget and spilling.

//! The stage and operator contracts, and every stage.

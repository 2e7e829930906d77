//! The Transformer language and its functions.

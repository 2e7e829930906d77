//! Forks and supervises the players of one host.

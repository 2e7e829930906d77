//! Runs operators and exchanges rows with other players.

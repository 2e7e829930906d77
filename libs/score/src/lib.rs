//! The job model, node configuration and the planner.

#!/usr/bin/env bash
# Breaks Compose clusters while they run a job: tests/faults.sh --faults N --seed S. See tests/cluster/README.md.
exec "$(dirname "$0")/cluster/run" faults "$@"

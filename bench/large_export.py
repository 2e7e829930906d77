"""Checks that `tutti check` needs little more memory for a 200 MB export than for a small one of like jobs.

Usage: large_export.py TUTTI
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COLUMNS = 150
SIZES_MB = (2, 200)
MOST_GROWTH_MB = 20


def block(name: str, fields: dict[str, str], inner: str = "") -> str:
    lines = "".join(f'   {key} "{value}"\n' for key, value in fields.items())
    return f"BEGIN {name}\n{lines}{inner}END {name}\n"


def columns(count: int, derivation: str) -> str:
    def column(number: int) -> str:
        name = f"COLUMN_{number}"
        fields = {"Name": name, "SqlType": "12", "Precision": "40", "Nullable": "1", "Description": "x" * 100}
        return block("DSSUBRECORD", fields | {"Derivation": derivation.format(name)})

    return '   Columns "COutputColumn"\n' + "".join(column(number) for number in range(count))


def data_set(number: int) -> str:
    return '   Properties "CCustomProperty"\n' + block(
        "DSSUBRECORD", {"Name": "dataset", "Value": f"/sets/{number}.ds"}
    )


def job(number: int, width: int = COLUMNS) -> str:
    """Reads the Data Set of the job before it, derives every column, and writes its own."""

    def record(identifier: str, kind: str, name: str, inner: str = "", **more: str) -> str:
        return block("DSRECORD", {"Identifier": identifier, "OLEType": kind, "Name": name} | more, inner)

    records = [
        record("ROOT", "CJobDefn", f"Job{number}", JobType="3"),
        record("S1", "CCustomStage", "Source", StageType="PxDataSet", OutputPins="S1P1"),
        record("S1P1", "CCustomOutput", "raw", data_set(number) + columns(width, ""), Partner="S2|S2P1"),
        record("S2", "CTransformerStage", "Clean", StageType="CTransformerStage", InputPins="S2P1", OutputPins="S2P2"),
        record("S2P1", "CTrxInput", "raw", Partner="S1|S1P1"),
        record("S2P2", "CTrxOutput", "clean", columns(width, "UpCase(Trim(raw.{}))"), Partner="S3|S3P1"),
        record("S3", "CCustomStage", "Target", StageType="PxDataSet", InputPins="S3P1"),
        record("S3P1", "CCustomInput", "clean", data_set(number + 1), Partner="S2|S2P2"),
    ]
    return block("DSJOB", {"Identifier": f"Job{number}"}, "".join(records))


def measure(tutti: str, export: Path, megabytes: int) -> float:
    """Returns the peak resident memory in MB."""
    jobs = 0
    with export.open("w") as file:
        file.write(block("HEADER", {"CharacterSet": "CP1252"}))
        while file.tell() < megabytes * 1_000_000:
            file.write(job(jobs))
            jobs += 1
    started = time.monotonic()
    command = [tutti, "check", str(export), "--json", "--html", str(export.with_suffix(".html"))]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as check:
        runnable = sum(b'"runnable":true' in line for line in check.stdout or [])
        peak = os.wait4(check.pid, 0)[2].ru_maxrss / 1000
    if runnable != jobs:
        sys.exit(f"only {runnable} of {jobs} jobs are runnable")
    print(f"{megabytes} MB, {jobs} jobs: {time.monotonic() - started:.1f} s, {peak:.0f} MB at most")
    return peak


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        small, large = (measure(sys.argv[1], Path(directory) / "export.dsx", size) for size in SIZES_MB)
    if large - small > MOST_GROWTH_MB:
        sys.exit(f"memory grew by more than {MOST_GROWTH_MB} MB")


if __name__ == "__main__":
    main()

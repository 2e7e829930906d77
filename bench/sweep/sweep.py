"""Times every stage, format and command at three sizes, and prints a Markdown table.

Exits with 1 if a case fails, or if the whole sweep leaves out a stage, format or command that the binary has.
"""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

import command_cases
import format_cases
import shape_cases
import stage_cases
import tables
from trial import Case, Failed, Measure, adopt_orphans, measure, shell

from engines import TUTTI, remove

GROUPS = {
    "stages": stage_cases.CASES,
    "shapes": shape_cases.CASES,
    "formats": format_cases.CASES,
    "commands": command_cases.CASES,
}
DROP_INS = ["dsjob", "dsadmin", "dssearch", "dscc", "orchadmin", "dsrecords", "osh"]
MOST_GROWTH = 12
# `unsupported` only keeps a job from running. The rest serve until they are stopped, and have benchmarks of their own.
UNTIMED = {"unsupported", "conductor", "section-leader", "health", "ui", "help"}
HEADER = """| Case | Sizes | Small, ms | Large, ms | Ten times, ms | Its CPU, ms | Growth | Peak, MB | Peer, ms | Peer's CPU | Peer / Tutti |
|---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|"""


def row(case: Case, measures: list[Measure]) -> str:
    *_, large, largest = measures
    growth = largest.time.cpu / large.time.cpu
    sizes = f"{', '.join(f'{size:_}'.replace('_000_000', 'M').replace('_000', 'k').replace('_', '') for size in case.sizes)} {case.unit}"
    cells = [case.name, sizes if case.unit else "", *(f"{it.time.wall * 1000:.0f}" for it in measures)]
    cells += [f"{largest.time.cpu * 1000:.0f}", f"**{growth:.1f}**" if growth > MOST_GROWTH else f"{growth:.1f}"]
    cells.append(f"{largest.peak_bytes / 1e6:.0f}" if largest.peak_bytes else "")
    if not largest.peers:
        return f"| {' | '.join(cells)} | | | |"
    name, peer = min(largest.peers.items(), key=lambda it: it[1].wall)
    ratio = peer.wall / largest.time.wall
    cells += [
        f"{name} {peer.wall * 1000:.0f}",
        f"{peer.cpu * 1000:.0f}",
        f"**{ratio:.2f}**" if ratio < 1 else f"{ratio:.2f}",
    ]
    return f"| {' | '.join(cells)} |"


class Sweep:
    def __init__(self, directory: Path, tutti: Path) -> None:
        self.place = directory / "case"
        self.stages_run: set[str] = set()
        self.failures = 0
        for made in ("bin", tables.DIRECTORY.name):
            (directory / made).mkdir(exist_ok=True)
        for name in ["tutti", *DROP_INS]:
            remove(directory / "bin" / name)
            (directory / "bin" / name).symlink_to(tutti)
        for name in [name for name in os.environ if name.startswith(("TUTTI_", "APT_"))]:
            del os.environ[name]
        os.environ.update(PATH=f"{directory / 'bin'}:{os.environ['PATH']}", TUTTI_HOME=str(self.place / ".home"))

    def measure(self, case: Case, size: int) -> Measure:
        os.chdir(self.place.parent)
        remove(self.place)
        self.place.mkdir()
        os.chdir(self.place)
        trial = case.prepare(size)
        for job in self.place.glob("*.yaml"):
            self.stages_run.update(re.findall(r"type: (\w+)", job.read_text()))
        return measure(trial)

    def row(self, case: Case) -> str:
        measures = []
        for size in case.sizes:
            try:
                measures.append(self.measure(case, size))
            except Failed as failure:
                self.failures += 1
                print(f"{case.name}, at {size} {case.unit}: {failure}", file=sys.stderr)
                return f"| {case.name} | **Failed** at {size} {case.unit} |"
        return row(case, measures)

    def left_out(self) -> set[str]:
        reference = shell("tutti reference stages")
        stages = set(re.findall(r"^## ([a-z_]+)$", reference, re.MULTILINE)) - self.stages_run
        formats = {" ".join(it) for it in re.findall(r"^## (read|write)_file, format (\w+)", reference, re.MULTILINE)}
        formats -= {case.name.split(",")[0] for case in format_cases.CASES}
        commands = {*re.findall(r"^  ([a-z][a-z-]+)  ", shell("tutti --help"), re.MULTILINE), *DROP_INS}
        commands -= {case.name.split()[0] for case in command_cases.CASES}
        return (stages | formats | commands) - UNTIMED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression, looked for in `GROUP/CASE UNIT`")
    parser.add_argument("--tutti", type=Path, default=TUTTI)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the tables and the last case's files there")
    options = parser.parse_args()
    adopt_orphans()
    with tempfile.TemporaryDirectory() as temporary:
        directory = (options.keep or Path(temporary)).resolve()
        directory.mkdir(parents=True, exist_ok=True)
        sweep = Sweep(directory, options.tutti.resolve())
        for group, cases in GROUPS.items():
            chosen = [case for case in cases if re.search(options.only, f"{group}/{case.name} {case.unit}")]
            if chosen:
                print(f"\n### {group.capitalize()}\n\n{HEADER}")
            for case in chosen:
                print(sweep.row(case), flush=True)
        if not options.only and (left_out := sweep.left_out()):
            sys.exit(f"no case has {', '.join(sorted(left_out))}")
    if sweep.failures:
        sys.exit(f"{sweep.failures} cases failed")


if __name__ == "__main__":
    main()

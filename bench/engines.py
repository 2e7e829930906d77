"""Running one engine on one workload, for its time or its memory."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import unlike

BENCH = Path(__file__).resolve().parent
TUTTI = Path(os.environ.get("CARGO_TARGET_DIR", BENCH.parent / "target")) / "release" / "tutti"


def run(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], check=False, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def timed(*command: object) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def summed_pss(process: int, fields: tuple[str, ...], file: str = "smaps_rollup") -> int:
    """In bytes, with all descendants. A process that ends meanwhile counts as nothing."""
    try:
        rollup = Path(f"/proc/{process}/{file}").read_text().splitlines()
        children = " ".join(task.read_text() for task in Path(f"/proc/{process}/task").glob("*/children")).split()
    except OSError:
        return 0
    own = sum(int(line.split()[1]) * 1024 for line in rollup if line.startswith(fields))
    return own + sum(summed_pss(int(child), fields, file) for child in children)


@dataclass(frozen=True)
class Engine:
    """Tutti or a peer, with its settings."""

    name: str
    memory: str | None = None
    nodes: int | None = None
    one_core: bool = False
    rules: str | None = None

    def commands(self, workload: str, data: Path, out: Path) -> list[list[object]]:
        if self.name != "tutti":
            return [[sys.executable, BENCH / "peer.py", self.name, workload, data, out, *filter(None, [self.memory])]]
        if workload in unlike.WORKLOADS:
            texts = [
                "\n".join(f"{key}: {json.dumps(part)}" for key, part in job.items()) for job in unlike.jobs(workload)
            ]
        else:
            texts = [(BENCH / "jobs" / f"{workload}.yaml").read_text()]
        return [self.tutti_command(text, data, out, f"{workload}{number}") for number, text in enumerate(texts)]

    def tutti_command(self, job_text: str, data: Path, out: Path, name: str) -> list[object]:
        job = out.with_name(f"{name}.yaml")
        job.write_text(f"rules: {self.rules}\n{job_text}" if self.rules else job_text)
        pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))] if self.one_core else []
        settings = [
            f"--{option}={value}" for option, value in [("memory", self.memory), ("nodes", self.nodes)] if value
        ]
        return [*pinned, TUTTI, "run", job, "-p", f"data={data}", "-p", f"out={out}", *settings]

    def prepared(self, workload: str, data: Path, out: Path) -> list[list[object]]:
        clear(out.parent)
        # Otherwise one engine would pay for writing what the one before it left in the page cache.
        os.sync()
        return self.commands(workload, data, out)

    def seconds(self, workload: str, data: Path, out: Path) -> float:
        commands = self.prepared(workload, data, out)
        return sum(timed(*command) if self.name == "tutti" else float(run(*command)) for command in commands)

    def peak_bytes(self, workload: str, data: Path, out: Path) -> int:
        # A peer is not charged for the files that it maps: its libraries, or its input.
        fields, peak = ("Pss:",) if self.name == "tutti" else ("Pss_Anon:",), 0
        for command in self.prepared(workload, data, out):
            words = [str(word) for word in command]
            with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
                while process.poll() is None:
                    peak = max(peak, summed_pss(process.pid, fields))
                    time.sleep(0.01)
                if process.returncode != 0:
                    sys.exit(f"{workload} failed on {self.name}:\n{process.communicate()[1]}")
        return peak


def clear(directory: Path) -> None:
    for descriptor in directory.glob("*.ds"):
        run(TUTTI, "dataset", "delete", descriptor)
    remove(directory)
    directory.mkdir(parents=True)

"""What a case of the sweep is, and how one run of it is measured.

No figure comes from a run that failed, or whose result does not have as many rows as it should.
"""

import ctypes
import os
import resource
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from engines import remove, summed_pss

ROWS = (1_000, 100_000, 1_000_000)
FEWER_ROWS = (1_000, 10_000, 100_000)
MOST_SECONDS = 30
SAMPLE_SECONDS = 0.02
# A run that is quicker is repeated, since it is the more easily disturbed.
STEADY_SECONDS = 0.2
PR_SET_CHILD_SUBREAPER = 36

# The current directory is a case's own. This part of it is emptied before each run, and the rest before each size.
OUT = Path("out")
RESULT = OUT / "result.csv"
PRINTED = OUT / "printed"
ERRORS = OUT / "errors"


class Failed(Exception):
    pass


def occurrences(path: Path, text: str = "\n") -> int:
    return path.read_bytes().count(text.encode())


def result_rows() -> int:
    return occurrences(RESULT) - 1


def printed(text: str = "\n") -> Callable[[], int]:
    return lambda: occurrences(PRINTED, text)


def shell(command: str) -> str:
    """Runs an untimed step."""
    done = subprocess.run(command, shell=True, check=False, capture_output=True, text=True)
    if done.returncode != 0:
        raise Failed(f"`{command}` failed: {done.stderr[:2000]}")
    return done.stdout


@dataclass(frozen=True)
class Trial:
    """A case at one size, with its input made."""

    command: str
    # What `count` must give after each run. None takes the peers' word for it.
    expected: int | None
    count: Callable[[], int] = result_rows
    # Each leaves its result where the command does.
    peers: dict[str, Callable[[], object]] = field(default_factory=dict)
    # An untimed command that brings back what a run uses up.
    before: str | None = None
    # What must be running meanwhile, to be ended with the trial.
    services: ExitStack = field(default_factory=ExitStack)


@dataclass(frozen=True)
class Case:
    name: str
    prepare: Callable[[int], Trial]
    sizes: tuple[int, int, int] = ROWS
    unit: str = "rows"


@dataclass(frozen=True)
class Time:
    wall: float
    cpu: float


@dataclass(frozen=True)
class Measure:
    time: Time
    peak_bytes: int
    peers: dict[str, Time]


def adopt_orphans() -> None:
    """So that the time of a process which outlives its parent is counted too."""
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError("cannot adopt orphaned processes")


def children() -> set[int]:
    return set(map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()))


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def execute(command: str) -> tuple[Time, int]:
    services, peak = children(), 0
    cpu, start = children_cpu(), time.perf_counter()
    with subprocess.Popen(f"exec {command} >{PRINTED} 2>{ERRORS}", shell=True, stdin=subprocess.DEVNULL) as process:
        ended = os.pidfd_open(process.pid)
        while not select.select([ended], [], [], SAMPLE_SECONDS)[0]:
            # Unlike PSS, this costs no walk through the page tables, which would slow the run.
            peak = max(peak, summed_pss(process.pid, ("RssAnon:",), "status"))
            if time.perf_counter() - start > MOST_SECONDS:
                process.kill()
        wall = time.perf_counter() - start
        os.close(ended)
    while orphans := children() - services:
        os.waitpid(orphans.pop(), 0)
    if process.returncode == -signal.SIGKILL:
        raise Failed(f"killed after {wall:.0f} s")
    if process.returncode != 0:
        raise Failed(f"exit status {process.returncode}: {(ERRORS.read_text() or PRINTED.read_text())[:2000]}")
    return Time(wall, children_cpu() - cpu), peak


def measure(trial: Trial) -> Measure:
    expected = trial.expected

    @contextmanager
    def checked(engine: str) -> Iterator[None]:
        nonlocal expected
        remove(OUT)
        OUT.mkdir()
        if trial.before:
            shell(trial.before)
        yield
        found = trial.count()
        if found <= 0 or found != (expected or found):
            raise Failed(f"{engine} gave {found} in place of {expected}")
        expected = found

    if expected is None and not trial.peers:
        raise Failed("nothing says what the result should be")
    with trial.services:
        peers = {}
        for name, work in trial.peers.items():
            with checked(name):
                cpu, start = time.process_time(), time.perf_counter()
                work()
                peers[name] = Time(time.perf_counter() - start, time.process_time() - cpu)
        runs: list[tuple[Time, int]] = []
        while not runs or (len(runs) == 1 and runs[0][0].wall < STEADY_SECONDS):
            with checked("tutti"):
                runs.append(execute(trial.command))
    times, peaks = zip(*runs, strict=True)
    return Measure(Time(min(it.wall for it in times), min(it.cpu for it in times)), max(peaks), peers)


@contextmanager
def service(command: str) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        f"exec {command}", shell=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()

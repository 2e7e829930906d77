"""Time Tutti and its peers on the workloads in bench/jobs, interleaved, and check that they give the same rows.

Tutti is timed from outside: start-up, every process, and syncing its output. A peer times itself, from its first
read to its last write.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import duckdb

from peer import ENGINES, duckdb_views
from workloads import WORKLOADS

BENCH = Path(__file__).resolve().parent
TUTTI = Path(os.environ.get("CARGO_TARGET_DIR", BENCH.parent / "target")) / "release" / "tutti"
JOBS = [name for name in WORKLOADS if (BENCH / "jobs" / f"{name}.yaml").exists()]
# The order that Tutti's rows must have. `lineitem.csv` is generated in the first of these.
ORDER = {"cleanse": "l_orderkey, l_linenumber", "sort": "l_shipdate, l_partkey, l_orderkey, l_linenumber"}


def run(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], check=False, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def timed(*command: object) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def generate(data: Path, scale: float) -> None:
    # The last file to be made shows that the others are whole.
    if not (data / "orders_after.csv").exists():
        generator = Path(sys.executable).with_name("tpchgen-cli")
        run(generator, "csv", "-s", scale, "--tables", "lineitem,orders,customer,part", "--output-dir", data)
        run(sys.executable, BENCH / "peer.py", "prepare", data)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def tutti_command(workload: str, data: Path, out: Path) -> list[str]:
    return [str(TUTTI), "run", str(BENCH / "jobs" / f"{workload}.yaml"), "-p", f"data={data}", "-p", f"out={out}"]


def seconds(engine: str, workload: str, data: Path, out: Path, *options: object) -> float:
    remove(out)
    # Otherwise one engine would pay for writing what the one before it left in the page cache.
    os.sync()
    if engine != "tutti":
        return float(run(sys.executable, BENCH / "peer.py", engine, workload, data, out))
    return timed(*tutti_command(workload, data, out), *options)


class Reference:
    """DuckDB's rows for a workload, as their count and the sum of their hashes."""

    def __init__(self, workload: str, data: Path) -> None:
        tables, query = WORKLOADS[workload]
        self.order = ORDER.get(workload)
        self.db = duckdb_views(tables, str(data))
        self.db.execute(f"CREATE TABLE expected AS FROM ({query}) {f'ORDER BY {self.order}' if self.order else ''}")
        self.types = {name: kind for name, kind, *_ in self.db.execute("DESCRIBE expected").fetchall()}
        self.values = self.fingerprint("expected", in_order=False)
        self.text = self.fingerprint("(SELECT COLUMNS(*)::VARCHAR FROM expected)", in_order=bool(self.order))
        self.db.execute("DROP TABLE expected")

    def fingerprint(self, rows: str, in_order: bool) -> object:
        numbered = f"(SELECT *, row_number() OVER () AS position FROM {rows})" if in_order else rows
        return self.db.execute(f"SELECT count(*), sum(hash(r)) FROM {numbered} r").fetchall()

    def check(self, engine: str, out: Path) -> None:
        # Peers may spell a number with more zeros. Tutti must spell each value as DuckDB does, and keep any order.
        exact = engine == "tutti"
        types = dict.fromkeys(self.types, "VARCHAR") if exact else self.types
        rows = f"read_csv('{out}/*' " if out.is_dir() else f"read_csv('{out}'"
        rows += f", header = false, auto_detect = false, columns = {types})"
        if self.fingerprint(rows, in_order=exact and bool(self.order)) != (self.text if exact else self.values):
            sys.exit(f"the rows of {engine} in {out} are not DuckDB's")


def compare(workload: str, data: Path, out: Path, node_counts: list[int], rounds: int) -> list[float]:
    """Each engine's median time. The rows of its first run are checked, and Tutti's on each node count."""
    reference = Reference(workload, data)
    for nodes in node_counts:
        seconds("tutti", workload, data, out, "--nodes", nodes)
        reference.check("tutti", out)
    times: dict[str, list[float]] = {engine: [] for engine in ("tutti", *ENGINES)}
    for turn in range(rounds):
        for engine, own in times.items():
            own.append(seconds(engine, workload, data, out))
            if turn == 0:
                reference.check(engine, out)
    medians = [statistics.median(own) for own in times.values()]
    print(f"{workload}: the rows agree; {', '.join(f'{median:.2f} s' for median in medians)}", flush=True)
    return medians


def summed_pss(process: int) -> int:
    """In bytes, with all descendants. A process that ends meanwhile counts as nothing."""
    try:
        rollup = Path(f"/proc/{process}/smaps_rollup").read_text().splitlines()
        children = " ".join(task.read_text() for task in Path(f"/proc/{process}/task").glob("*/children")).split()
    except OSError:
        return 0
    own = sum(int(line.split()[1]) * 1024 for line in rollup if line.startswith("Pss:"))
    return own + sum(summed_pss(int(child)) for child in children)


def within_budget(workload: str, data: Path, out: Path, memory: str) -> str:
    remove(out)
    start, peak = time.perf_counter(), 0
    command = [*tutti_command(workload, data, out), "--memory", memory]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tutti:
        while tutti.poll() is None:
            peak = max(peak, summed_pss(tutti.pid))
            time.sleep(0.02)
        if tutti.returncode != 0:
            sys.exit(f"{workload} failed:\n{tutti.communicate()[1]}")
    elapsed = time.perf_counter() - start
    Reference(workload, data).check("tutti", out)
    remove(out)
    return f"| {workload} | {elapsed:.2f} | {peak / 1e6:.0f} |"


def start_up(directory: Path, rounds: int) -> str:
    example = BENCH.parent / "examples" / "late_orders"
    ours = (TUTTI, "run", example / "job.yaml", "-p", f"dir={example / 'data'}", "-p", f"out={directory}")
    theirs = (sys.executable, "-c", "import duckdb; duckdb.sql('select 1').fetchall()")
    times = [(timed(*ours), timed(*theirs)) for _ in range(10 * rounds)]
    tutti, python = (statistics.median(column) * 1000 for column in zip(*times))
    remove(directory)
    return f"Start-up: the first example takes {tutti:.1f} ms; Python with DuckDB takes {python:.1f} ms to select 1."


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(JOBS)}; by default all")
    parser.add_argument("--scale", type=float, default=1, help="the TPC-H scale factor (1)")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each engine; the median counts (5)")
    parser.add_argument("--data", type=Path, help="where the data is, or is generated (bench/data/SCALE)")
    parser.add_argument("--check-nodes", default="1,2,4", help="node counts whose rows are checked (1,2,4)")
    parser.add_argument("--memory", help="instead, run Tutti alone in this budget, and show its rows and peak memory")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(JOBS):
        parser.error(f"no job for {', '.join(unknown)}")
    workloads = options.workloads or JOBS
    data = (options.data or BENCH / "data" / f"{options.scale:g}").resolve()
    generate(data, options.scale)

    out, engines, rows, ratios = data / "result.csv", ["tutti", *ENGINES], [], []
    if options.memory:
        print(f"With --memory {options.memory}; every result has DuckDB's rows.\n")
        print("| Workload | Seconds | Peak summed PSS, MB |\n|---|--:|--:|")
        for workload in workloads:
            print(within_budget(workload, data, out, options.memory), flush=True)
        return
    for workload in workloads:
        node_counts = [int(nodes) for nodes in options.check_nodes.split(",") if nodes]
        medians = compare(workload, data, out, node_counts, options.rounds)
        ratios.append(min(medians[1:]) / medians[0])
        rows.append(f"| {workload} | {' | '.join(f'{median:.2f}' for median in medians)} | {ratios[-1]:.2f} |")
    remove(out)

    print(f"\nSeconds, the median of {options.rounds}; DuckDB {duckdb.__version__}; {os.cpu_count()} cores.\n")
    print(f"| Workload | {' | '.join(engines)} | Fastest peer / Tutti |\n|---|{'--:|' * (len(engines) + 1)}")
    print("\n".join(rows))
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")
    print(start_up(data / "example", options.rounds))


if __name__ == "__main__":
    main()

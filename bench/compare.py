"""Time Tutti and its peers on the workloads in bench/jobs, interleaved, and check that they give the same rows.

Tutti is timed from outside: start-up, every process, and syncing its output. A peer times itself, from its first
read to its last write.
"""

import argparse
import filecmp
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
    """DuckDB's rows for a workload, as text, so that a lost digit or a rounded cent is a difference."""

    def __init__(self, workload: str, data: Path) -> None:
        tables, query = WORKLOADS[workload]
        self.order = ORDER.get(workload)
        self.db = duckdb_views(tables, str(data))
        ordering = f"ORDER BY {self.order}" if self.order else ""
        self.db.execute(f"CREATE TABLE expected AS FROM ({query}) {ordering}")
        self.types = {name: kind for name, kind, *_ in self.db.execute("DESCRIBE expected").fetchall()}

    def check(self, engine: str, out: Path) -> None:
        # Peers may spell a number with more zeros; Tutti must spell it as DuckDB does.
        exact = engine == "tutti"
        types = dict.fromkeys(self.types, "VARCHAR") if exact else self.types
        files = f"{out}/*" if out.is_dir() else str(out)
        actual = f"read_csv('{files}', header = false, auto_detect = false, columns = {types})"
        expected = "(SELECT COLUMNS(*)::VARCHAR FROM expected)" if exact else "expected"
        if exact and self.order:
            query = f"SELECT count(*) FROM {expected} e POSITIONAL JOIN {actual} a WHERE e IS DISTINCT FROM a"
        else:
            query = f"""SELECT count(*) FROM ((FROM {expected} EXCEPT ALL FROM {actual})
                        UNION ALL (FROM {actual} EXCEPT ALL FROM {expected}))"""
        [(different,)] = self.db.execute(query).fetchall()
        if different:
            sys.exit(f"{engine} differs from DuckDB in {different} rows of {out}")


def verify(workload: str, data: Path, out: Path, node_counts: list[int]) -> None:
    reference, checked = Reference(workload, data), out.with_suffix(".checked")
    remove(checked)
    for nodes in node_counts:
        seconds("tutti", workload, data, out, "--nodes", nodes)
        if not (checked.exists() and filecmp.cmp(out, checked, shallow=False)):
            reference.check("tutti", out)
            out.replace(checked)
    remove(checked)
    for peer in ENGINES:
        seconds(peer, workload, data, out)
        reference.check(peer, out)
    print(f"{workload}: the rows agree, with Tutti on {', '.join(map(str, node_counts))} nodes", flush=True)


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
        if options.check_nodes:
            verify(workload, data, out, [int(nodes) for nodes in options.check_nodes.split(",")])
        rounds = [[seconds(engine, workload, data, out) for engine in engines] for _ in range(options.rounds)]
        medians = [statistics.median(column) for column in zip(*rounds)]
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

"""Every command, at sizes of whatever makes it work."""

import os
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from format_cases import set_rows
from job_case import by_duckdb, write_job
from shape_cases import COLUMNS, STAGES, chain, each, fan
from tables import TABLES, named_in
from trial import ERRORS, FEWER_ROWS, OUT, PRINTED, ROWS, Case, Failed, Trial, occurrences, printed, service, shell

import history
import large_export
from engines import remove

EVENTS = TABLES["events"]
JOBS = (10, 200, 2_000)
RUNS = (100, 2_000, 20_000)
COPY = "result: {type: copy, input: events}"
TRANSFORMERS = chain("type: transformer, add: {n: n + 1}")
# Makes a command's input at a size, and gives what stands for `{}` in the command.
Make = Callable[[int], object]


def command(
    line: str,
    make: Make,
    sizes: tuple[int, int, int],
    unit: str,
    count: Callable[[], int],
    expected: Callable[[int], int] = lambda size: size,
    before: str | None = None,
) -> Case:
    def prepare(size: int) -> Trial:
        return Trial(line.format(make(size), last=size - 1), expected(size), count, before=before)

    name = " ".join(word for word in line.split("<")[0].split() if not set(word) & set("{/='") and word != "tutti")
    return Case(name, prepare, sizes, unit)


def once(_: int) -> int:
    return 1


def says(text: str) -> Callable[[], int]:
    return lambda: int(text in PRINTED.read_text() + ERRORS.read_text())


def events(size: int) -> Path:
    return EVENTS.file("events", size)


def wide(size: int) -> Path:
    return named_in("wide", size)["wide"].file("wide", size)


def data_set(size: int) -> str:
    shell("tutti run " + write_job("stored: {type: write_data_set, input: events, path: rows.ds}", size))
    return "rows.ds"


def project(size: int) -> str:
    """Each job reads what the one before it writes."""
    Path("estate").mkdir()
    Path("estate/project.yaml").write_text("project: estate\n")
    for n in range(size):
        Path(f"estate/job{n}.yaml").write_text(f"""stages:
  rows: {{type: read_file, path: f{n}.csv, columns: {{a: int64, b: string}}}}
  more: {{type: transformer, input: rows, add: {{a: a + 1}}}}
  kept: {{type: write_file, input: more, path: f{n + 1}.csv}}
""")
    Path("f0.csv").write_text("a,b\n1,x\n")
    return "estate"


def registered(size: int) -> str:
    shell(f"tutti project add {project(size)}")
    return "estate"


def export(size: int, columns: int = 10) -> str:
    jobs = each(size, lambda number: large_export.job(number, columns), "")
    Path("jobs.dsx").write_text(large_export.block("HEADER", {"CharacterSet": "CP1252"}) + jobs)
    return "jobs.dsx"


def osh(size: int) -> str:
    steps = each(size, lambda _: "copy", " | ")
    Path("job.osh").write_text(f"generator -schema record (n: int32) -records 3 | {steps} | peek")
    return "job.osh"


def sequence(after: Callable[[int], str]) -> Make:
    def make(size: int) -> str:
        activities = each(
            size, lambda n: f"  a{n + 1}: {{type: routine, call: PrintMessage('step'), after: {after(n)}}}\n", ""
        )
        Path("steps.yaml").write_text(f"activities:\n  a0: {{type: sequencer}}\n{activities}")
        return "steps.yaml"

    return make


def loop(size: int) -> str:
    Path("steps.yaml").write_text(f"""activities:
  each: {{type: loop, from: 1, to: {size}}}
  say: {{type: routine, call: PrintMessage('step'), after: each}}
  again: {{type: end_loop, loop: each, after: say}}
""")
    return "steps.yaml"


def runs(size: int) -> str:
    home = Path(os.environ["TUTTI_HOME"])
    remove(home)
    history.prepare(home, Path(shell("command -v tutti").strip()), size)
    shell(f"cp {home}/runs.sqlite runs.copy")
    return ""


def addresses(size: int) -> str:
    by_duckdb("SELECT address FROM people", size, Path("lines"), "(HEADER false, QUOTE '', DELIMITER '|')")()
    return "lines"


def profile(size: int) -> Trial:
    peer = by_duckdb(f"SUMMARIZE FROM '{events(size)}'", size, PRINTED, "(FORMAT json)")
    count = printed('"min":')
    return Trial(f"tutti profile {events(size)} --json", len(EVENTS.columns), count, {"DuckDB": peer})


def test(size: int) -> str:
    return f"{write_job(COPY, size)} --given events={events(size)} --expect result={events(size)}"


def debugged(size: int) -> str:
    Path("answers").write_text("continue\n")
    return write_job(COPY, size)


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def start(services: ExitStack, role: str) -> tuple[str, str]:
    """Gives the service's address, and that of its health."""
    address, health = free_address(), free_address()
    services.enter_context(service(f"tutti {role} --listen {address} --health {health}"))
    for _ in range(100):
        if shell(f"tutti health {health} >/dev/null && echo ready || true"):
            return address, health
        time.sleep(0.05)
    services.close()
    raise Failed(f"the {role} did not start")


def on_conductor(size: int) -> Trial:
    trial = Trial("", size)
    return replace(
        trial, command=f"tutti run {write_job(COPY, size)} --conductor {start(trial.services, 'conductor')[0]}"
    )


def fixed(line: str, text: str) -> Case:
    return command(line, lambda _: "", (1, 1, 1), "", says(text), once)


STEPS = (10, 190, 1_900)
RESTORE = "cp runs.copy $TUTTI_HOME/runs.sqlite"
SPARE = f"tutti dataset copy rows.ds {OUT}/spare.ds"
RUNNABLE = printed('"runnable":true')
# fmt: off
CASES = [
    command("tutti check {} --json", lambda size: write_job(TRANSFORMERS(size), size), STAGES, "stages", RUNNABLE, once),
    command("tutti check {} --json --html out/page.html", project, JOBS, "jobs", RUNNABLE),
    command("tutti check {} --json", export, JOBS, "exported jobs", RUNNABLE),
    command("tutti check {} --json", lambda size: export(1, size), COLUMNS, "exported columns", RUNNABLE, once),
    command("tutti check {} --json", sequence(lambda n: f"a{n}"), STEPS, "activities", RUNNABLE, once),
    command("tutti score {}", lambda size: write_job(fan(size), size), STAGES, "branches", says("written"), once),
    command("tutti score {} --svg", lambda size: write_job(fan(size), size), STAGES, "branches", printed("</svg>"), once),
    command("tutti import {} -o out/jobs", export, JOBS, "jobs", lambda: len(list(OUT.glob("jobs/*.yaml")))),
    command("tutti uses file '*' {}", project, JOBS, "jobs", printed(), lambda size: 2 * size),
    command("tutti lineage 'f0.csv' {} --downstream --json", project, JOBS, "jobs", says("job9"), once),
    command("tutti lineage '/sets/1.ds' {}", lambda size: export(1, size), COLUMNS, "columns", printed("UpCase")),
    command("tutti run 'job0' --project {}", project, JOBS, "jobs", lambda: occurrences(Path("f1.csv")), lambda _: 2),
    command("tutti run {}", sequence(lambda n: f"a{n}"), STEPS, "activities in turn", lambda: occurrences(ERRORS, "step\n")),
    command("tutti run {}", sequence(lambda _: "a0"), STEPS, "activities at once", lambda: occurrences(ERRORS, "step\n")),
    command("tutti run {}", loop, STEPS, "passes of a loop", lambda: occurrences(ERRORS, "step\n")),
    Case("run --conductor", on_conductor),
    command("tutti test {}", test, ROWS, "rows", says("rows as expected"), once),
    command("tutti preview {} 'result' --where 'id={last}' --json", lambda size: write_job(COPY, size), ROWS, "rows", printed("accounts/"), once),
    command("tutti debug {} 'result' --when 'id={last}' <answers", debugged, ROWS, "rows", says("accounts/"), once),
    command("tutti infer {}", events, ROWS, "rows", says("seen: timestamp"), once),
    command("tutti infer {}", wide, COLUMNS, "columns", printed("  c")),
    Case("profile --json", profile),
    command("tutti profile {} --find-keys --html out/page.html", events, FEWER_ROWS, "rows", says("uuid"), once),
    command("tutti standardize 'us_address' <{}", addresses, FEWER_ROWS, "rows", printed("  pattern ")),
    command("tutti eval '{}'", lambda size: each(size, lambda _: "7", "||"), (10, 2_000, 20_000), "terms", printed("7")),
    command("tutti dataset describe {}", data_set, ROWS, "rows", says("uuid"), once),
    command("tutti dataset dump {}", data_set, ROWS, "rows", printed(), lambda size: size + 1),
    command("tutti dataset copy {} out/copy.ds", data_set, ROWS, "rows", lambda: set_rows(OUT / "copy.ds")),
    command("tutti dataset truncate out/spare.ds", data_set, FEWER_ROWS, "rows", lambda: 1 - set_rows(OUT / "spare.ds"), once, SPARE),
    command("tutti dataset delete out/spare.ds", data_set, FEWER_ROWS, "rows", lambda: int(not (OUT / "spare.ds").exists()), once, SPARE),
    command("tutti dataset orphans out/", data_set, FEWER_ROWS, "rows", says(".arrow"), once, f"{SPARE} && rm {OUT}/spare.ds"),
    command("orchadmin dump {}", data_set, FEWER_ROWS, "rows", printed()),
    command("dsrecords {}", data_set, FEWER_ROWS, "rows", says("000 records"), once),
    command("tutti project jobs --project {}", project, JOBS, "jobs", says("job9"), once),
    command("tutti project deploy {}", project, JOBS, "jobs", says("estate"), once),
    command("dsjob -ljobs {}", registered, JOBS, "jobs", printed("job")),
    command("dssearch -ljobs -matches -sub {} 'job'", registered, JOBS, "jobs", printed("job")),
    command("dscc {} /j '*'", registered, JOBS, "jobs", says("job9"), once),
    command("osh -f {}", osh, STAGES, "operators", says("peek: 2"), once),
    command("tutti runs list", runs, RUNS, "runs", printed("succeeded"), lambda size: 50 if size > 110 else 41),
    command("tutti runs status --json", runs, RUNS, "runs", says("load"), once),
    command("tutti runs show '1'", runs, RUNS, "runs", says("monday"), once),
    command("tutti runs log --search 'monday' --json", runs, RUNS, "runs", says("monday"), once),
    command("tutti runs purge --keep-runs '1'", runs, RUNS, "runs", lambda: shell("tutti runs list --job load").count(" load "), once, RESTORE),
    command("dsjob -logsum 'bench' 'load'", runs, RUNS, "runs", says("STARTED"), once),
    command("tutti top --once", runs, RUNS, "runs", says("load"), once),
    command("tutti new out/fresh", lambda _: "", (1, 1, 1), "", lambda: len(list(OUT.glob("fresh/project.yaml"))), once),
    fixed("tutti reference stages", "## sort"),
    fixed("tutti completions bash", "dataset"),
    fixed("tutti certificates out/", "host.pem"),
    fixed("tutti compat install out/", "dsenv"),
    fixed("dsadmin -listprojects", "Status code = 0"),
]
# fmt: on

"""Sources, targets, Data Sets and key state on hosts that do not share a file system."""

import json
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from compose import HOSTS, USER, Cluster, Failure, attempt, build, output, require

Stage = dict[str, Any]


def numbers(first: int, count: int) -> str:
    return "n\n" + "".join(f"{number}\n" for number in range(first, first + count))


def read(path: str, **more: object) -> Stage:
    return {"type": "read_file", "path": path, "columns": {"n": "int64"}, **more}


def write(path: str, **more: object) -> Stage:
    return {"type": "write_file", "path": path, **more}


class Files:
    """Each test has a directory of its own name."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self.cluster, self.own, self.shared = cluster, f"/data/{name}", f"/shared/{name}"
        for host in HOSTS:
            cluster[host].make_directory(self.own)
        cluster["host1"].make_directory(self.shared)

    def put(self, host: str, name: str, text: str) -> None:
        self.cluster[host].write(os.path.join(self.own, name), text)

    def found(self, name: str) -> dict[str, str]:
        texts = {host: self.cluster[host].read(os.path.join(self.own, name)) for host in HOSTS}
        return {host: text for host, text in texts.items() if text is not None}

    def command(self, chain: tuple[Stage, ...], embedded: bool) -> list[str]:
        stages = {f"s{at}": stage | ({"input": f"s{at - 1}"} if at else {}) for at, stage in enumerate(chain)}
        job, small = json.dumps({"stages": stages}), ["--block-bytes", 64]
        if embedded:
            self.cluster["conductor"].write("/var/lib/tutti/job.yaml", job)
            return self.cluster.beside_conductor("run", "job.yaml", *small, directory="/var/lib/tutti")
        (self.cluster.work / "job.yaml").write_text(job)
        return self.cluster.client("run", self.cluster.work / "job.yaml", "--directory", self.own, *small)

    def run(self, *chain: Stage, embedded: bool = False) -> None:
        output(*self.command(chain, embedded))

    def refuse(self, *chain: Stage, saying: str, embedded: bool = False) -> None:
        done = attempt(*self.command(chain, embedded))
        said = " ".join(done.stderr.replace("│", " ").replace("|", " ").split())
        require(done.returncode != 0 and saying in said, f"it should fail with `{saying}`, and said:\n{done.stderr}")

    def dataset(self, *words: object) -> str:
        return output(*self.cluster.beside_conductor("dataset", *words))

    def segments(self, name: str) -> list[int]:
        """How many segments of a set each host has."""
        files = (self.cluster[host].files("/data/sets") for host in HOSTS)
        return [sum(Path(file).match(f"{name}.*.arrow") for file in own) for own in files]

    @contextmanager
    def without(self, host: str) -> Iterator[None]:
        container = self.cluster[host]
        output("docker", "stop", container.identity)
        try:
            yield
        finally:
            output("docker", "start", container.identity)
            container.refresh()
            container.wait_until_ready()


def equal(found: object, expected: object) -> None:
    require(found == expected, f"found {found!r:.300}, not {expected!r:.300}")


def test_a_source_on_one_host_is_read_once_and_the_target_goes_to_its_directory(files: Files) -> None:
    files.put("host2", "in.csv", numbers(0, 500))
    files.put("host3", "out/other.txt", "")
    files.run(read("in.csv"), write("out/a.csv"))
    equal(files.found("out/a.csv"), {"host3": numbers(0, 500)})
    files.run(read("in.csv"), write("new/a.csv"))
    equal(files.found("new/a.csv"), {"host1": numbers(0, 500)})
    files.refuse(read("none.csv"), write("b.csv"), saying="nor can it be read on host2, host3")


def test_copies_are_read_once_and_namesakes_are_refused(files: Files) -> None:
    # Equal in size and time, and different only far from either end.
    text = numbers(10_000, 5000)
    for host, own in {"host1": text, "host2": text, "host3": text.replace("12500", "99999")}.items():
        files.put(host, "in.csv", own)
        os.utime(files.cluster[host].path(f"{files.own}/in.csv"), (1, 1))
    files.refuse(read("in.csv"), write("out.csv"), saying="in.csv is not the same on host1 and on host3")
    equal(files.found("out.csv"), {})
    files.run(read("in.csv", node_pool="host3"), write("out.csv"))
    equal(files.found("out.csv"), {"host1": text.replace("12500", "99999")})
    files.put("host3", "in.csv", text)
    files.run(read("in.csv"), write("out.csv"))
    equal(files.found("out.csv"), {"host1": text})


def test_a_pattern_must_match_the_same_files_on_every_host_that_has_any(files: Files) -> None:
    files.put("host1", "in/a.csv", numbers(0, 5))
    files.put("host2", "in/b.csv", numbers(5, 5))
    files.refuse(read("in/*.csv"), write("out.csv"), saying="host2 has in/b.csv, and host1 does not")
    with files.without("host2"):
        files.refuse(read("in/*.csv"), write("out.csv"), saying="host2 cannot be reached")
    equal(files.found("out.csv"), {})


def test_a_target_stays_on_its_host(files: Files) -> None:
    files.put("host1", f"{files.shared}/in.csv", numbers(3, 200))
    files.put("host2", "log.csv", numbers(0, 3))
    source, log = read(f"{files.shared}/in.csv"), write("log.csv", mode="append")
    with files.without("host2"):
        files.refuse(source, log, saying="host2 cannot be reached")
        files.run(source, write(f"{files.shared}/out.csv"))
    equal(files.found(f"{files.shared}/out.csv")["host3"], numbers(3, 200))
    files.run(source, log)
    equal(files.found("log.csv"), {"host2": numbers(0, 203)})
    files.refuse(source, write("log.csv", mode="create"), saying="already exists")
    files.put("host3", "log.csv", numbers(0, 1))
    files.refuse(source, log, saying="host2 and host3 each have their own log.csv")
    files.refuse(source, write("/dev/stdout"), saying="has no /dev/stdout")


def test_without_the_daemon_paths_mean_the_users_machine(files: Files) -> None:
    here = files.cluster["conductor"]
    here.write("/var/lib/tutti/in.csv", numbers(0, 300))
    files.cluster["host1"].write("/var/lib/tutti/in.csv", numbers(7, 300))
    files.run(read("in.csv"), {"type": "sort", "keys": "n"}, write("out.csv"), embedded=True)
    equal(here.read("/var/lib/tutti/out.csv"), numbers(0, 300))
    equal([files.cluster[host].read("/var/lib/tutti/out.csv") for host in HOSTS], [None] * 3)
    files.cluster["host1"].write("/var/lib/tutti/in2.csv", numbers(0, 1))
    files.refuse(read("in*.csv"), write("out.csv"), saying="host1 has in2.csv", embedded=True)

    files.run(read("in.csv"), {"type": "write_data_set", "path": "here.ds"}, embedded=True)
    require(here.read("/var/lib/tutti/here.ds"), "the descriptor is not on the user's machine")
    equal(files.segments("here.ds"), [1, 1, 1])
    files.run({"type": "read_data_set", "path": "here.ds"}, write("again.csv"), embedded=True)
    equal(here.read("/var/lib/tutti/again.csv"), numbers(0, 300))


def test_a_data_set_stays_on_its_nodes_disks(files: Files) -> None:
    files.put("host2", "in.csv", numbers(0, 400))
    files.put("host3", "sets/other.txt", "")
    name, store = f"{files.own}/sets/a.ds", {"type": "write_data_set", "path": "sets/a.ds"}
    files.run(read("in.csv"), store)
    files.run(read("in.csv"), store)
    equal((list(files.found("sets/a.ds")), files.segments("a.ds")), (["host3"], [1, 1, 1]))
    files.put("host2", "in.csv", numbers(400, 100))
    files.run(read("in.csv"), store | {"mode": "append"})
    equal(files.segments("a.ds"), [2, 2, 2])

    files.put("host2", "in.csv", numbers(0, 400) + "bad\n")
    files.refuse(read("in.csv"), store, saying="bad")
    files.run({"type": "read_data_set", "path": "sets/a.ds"}, write("out.csv"))
    equal(files.found("out.csv"), {"host1": numbers(0, 500)})
    with files.without("host2"):
        stored = {"type": "read_data_set", "path": "sets/a.ds", "node_pool": "host3"}
        files.refuse(stored, write("out.csv"), saying="may hold a part of")

    equal((files.dataset("dump", name), files.dataset("orphans")), (numbers(0, 500), ""))
    require("missing" not in files.dataset("describe", name), "a segment is said to be missing")
    alone = ["docker", "exec", files.cluster["host3"].identity, "tutti", "dataset"]
    require(attempt(*alone, "delete", name).returncode == 1, "a set was deleted without its other hosts")
    equal(output("docker", "exec", files.cluster["host2"].identity, "tutti", "dataset", "orphans", "/data/sets"), "")
    files.dataset("delete", name)
    equal(
        (files.cluster["host3"].files(f"{files.own}/sets"), files.segments("a.ds")),
        ([f"{files.own}/sets/other.txt"], [0] * 3),
    )

    files.put("host2", "in.csv", numbers(0, 400))
    files.run(read("in.csv"), store)
    files.cluster["host3"].path(name).unlink()
    equal(sorted(line.split(":")[0] for line in files.dataset("orphans").splitlines()), HOSTS)


def test_key_state_is_used_where_it_is(files: Files) -> None:
    files.put("host1", "in.csv", numbers(0, 2))
    keyed = {"type": "surrogate_key", "column": "key", "state": "keys", "create": True}
    files.run(read("in.csv"), keyed | {"node_pool": "host3"}, write("out.csv"))
    with files.without("host3"):
        # Otherwise the source and the target would be refused first, for want of a quorum.
        source, target = read("in.csv", node_pool="host1"), write("out.csv", node_pool="host1")
        files.refuse(source, keyed, target, saying="may hold keys")
    files.run(read("in.csv"), keyed, write("out.csv"))
    equal((list(files.found("keys")), files.found("out.csv")), (["host3"], {"host1": "key,n\n3,0\n4,1\n"}))


def test_a_sqlite_database_is_the_conductors(files: Files) -> None:
    here = files.cluster["conductor"]
    here.write("/var/lib/tutti/connections.yaml", "own: {driver: sqlite, path: /var/lib/tutti/own.db}")
    for host, count in (("conductor", 3), ("host1", 5)):
        path = files.cluster[host].path("/var/lib/tutti/own.db")
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("CREATE TABLE t (n INTEGER NOT NULL)")
            database.executemany("INSERT INTO t VALUES (?)", [(number,) for number in range(count)])
        os.chown(path, USER, USER)
    table = {"type": "read_database", "connection": "own", "table": "t"}
    files.run(table, {"type": "write_database", "connection": "own", "table": "t"}, embedded=True)
    files.run(table, write("table.csv"), embedded=True)
    equal(here.read("/var/lib/tutti/table.csv"), "n\n" + "0\n1\n2\n" * 2)
    files.own = "/var/lib/tutti"
    files.refuse(table, write("table.csv"), saying="no node can see it")


def main() -> None:
    wanted = "".join(sys.argv[1:2])
    tests, failed = {name: test for name, test in globals().items() if name.startswith("test_") and wanted in name}, 0
    with build() as made, Cluster(made, "files", host_timeout=3) as cluster:
        for name, test in tests.items():
            try:
                test(Files(cluster, name))
                print(f"{name} ... ok", flush=True)
            except Failure as failure:
                failed += 1
                print(f"{name} ... FAILED: {failure}", flush=True)
    print(f"{len(tests) - failed} passed, {failed} failed")
    sys.exit(failed > 0 or not tests)


if __name__ == "__main__":
    main()

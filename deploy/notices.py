"""Prints the licences of the crates that the binary is built from: notices.py Cargo.toml"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

NOTICE = re.compile(r"(licen[cs]e|copying|copyright|notice|unlicense)(?!.*\.(rs|c|h|py|toml)$)", re.IGNORECASE)


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked", "--manifest-path", sys.argv[1]], text=True)


tree = cargo("tree", "--package=tutti", "--edges=normal,no-proc-macro", "--prefix=none")
linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}
packages = json.loads(cargo("metadata", "--format-version=1", "--filter-platform=host-tuple"))["packages"]

sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
print("Tutti is built from Rust's standard library (MIT OR Apache-2.0) and these crates. Their own notices follow.\n")
holders = defaultdict(list)
for package in packages:
    name = f"{package['name']} v{package['version']}"
    if package["source"] and name in linked:
        facts = [package["license"], *package["authors"], package["repository"]]
        print(f"{name}: {'; '.join(filter(None, facts))}")
        # A crate that bundles a C library has that one's licence further down.
        for file in sorted(Path(package["manifest_path"]).parent.rglob("*")):
            if NOTICE.match(file.name) and file.is_file():
                holders[file.read_text("utf-8", "replace").strip()].append(name)
for text, names in holders.items():
    print(f"\n{'=' * 80}\n{', '.join(dict.fromkeys(names))}\n\n{text}")

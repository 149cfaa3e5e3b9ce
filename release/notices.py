#!/usr/bin/env python3
"""Prints the licences of the crates that others wrote and these link: notices.py CRATE..."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

LICENCE_FILE = re.compile(r"(UN)?LICEN[CS]E|COPYING|COPYRIGHT|NOTICE", re.IGNORECASE)


def output(*command: str) -> str:
    return subprocess.check_output(command, text=True, cwd=Path(__file__).parent)


def linked(crates: list[str]) -> set[tuple[str, ...]]:
    """Names and versions. `cargo metadata` would count the whole workspace's features."""
    tree = ["cargo", "tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none"]
    lines = output(*tree, *(f"--package={crate}" for crate in crates)).splitlines()
    return {tuple(line.split()[:2]) for line in lines}


def main() -> None:
    wanted = linked(sys.argv[1:])
    metadata = output(
        "cargo", "metadata", "--locked", "--format-version=1", "--filter-platform=host-tuple"
    )
    print("isojit's binaries contain Rust's standard library (MIT OR Apache-2.0), and each")
    print("contains some of these crates. The notices that come with them follow.\n")
    users_of_text: dict[str, list[str]] = defaultdict(list)
    for package in json.loads(metadata)["packages"]:
        is_ours = package["source"] is None
        if is_ours or (package["name"], f"v{package['version']}") not in wanted:
            continue
        name = f"{package['name']} {package['version']}"
        print(f"{name}: {package['license']}")
        # Also in subfolders, where a crate keeps the C library that it wraps.
        for file in sorted(Path(package["manifest_path"]).parent.rglob("*")):
            if file.is_file() and LICENCE_FILE.match(file.name) and file.suffix != ".rs":
                users_of_text[file.read_text(encoding="utf-8").strip()].append(name)
    for text, users in users_of_text.items():
        print(f"\n{'=' * 80}\n{', '.join(dict.fromkeys(users))}\n\n{text}")


if __name__ == "__main__":
    main()

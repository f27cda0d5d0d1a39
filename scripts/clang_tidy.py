"""Runs clang-tidy on the C++ files of an up-to-date build, in parallel, skipping those known to be clean.

A clean result is remembered under a digest of the tool's version, its settings, the compile command and the content of
every included file. The checkout's path is left out, so all clones on a machine share the results.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# Version 22 skips the declarations of system headers, which halves its time.
CLANG_TIDY = shutil.which("clang-tidy-22") or "clang-tidy-19"
ROOT = Path(__file__).resolve().parent.parent
#: The folder, in the build's, of the compile commands that clang-tidy reads.
DATABASE = "clang-tidy"
SOURCE_SUFFIXES = (".c", ".cpp", ".cxx")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "isorun-clang-tidy"


@dataclass(frozen=True)
class Unit:
    source: Path
    #: Exists if the unit was found clean. None when its includes are unknown.
    marker: Path | None


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def inputs_by_source(build: Path) -> dict[Path, list[Path]]:
    """The files that each source read when it was compiled, from Ninja's log."""
    inputs: dict[Path, list[Path]] = {}
    for record in output_of("ninja", "-C", build, "-t", "deps").split("\n\n"):
        title, *lines = record.strip().split("\n")
        if title.endswith("(VALID)") and lines:
            paths = [build / line.strip() for line in lines if "cmake_pch" not in line]
            # A precompiled header's files are listed before the source.
            for compiled in (path for path in paths if path.suffix in SOURCE_SUFFIXES):
                inputs |= dict.fromkeys(sources_of(compiled), paths)
    return inputs


def sources_of(file: Path) -> list[Path]:
    """Itself, or the sources that a unity build has joined in it."""
    if file.parent.name != "Unity":
        return [file.resolve()]
    return [Path(name).resolve() for name in re.findall(r'#include "(.*)"', file.read_text())]


def plain_commands(build: Path) -> list[dict[str, str]]:
    """A command for each source by itself, with no precompiled header, which only the same Clang could read."""
    entries = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        command = re.sub(r" (-Xclang )?-include(-pch)? (-Xclang )?\S*cmake_pch\S*", "", entry["command"])
        for source in map(str, sources_of(Path(entry["file"]))):
            entries.append(entry | {"file": source, "command": command.replace(f"-c {entry['file']}", f"-c {source}")})
    return entries


def find_units(build: Path) -> list[Unit]:
    inputs = inputs_by_source(build)
    # The rest of the version text names the host's processor.
    version = [line for line in output_of(CLANG_TIDY, "--version").splitlines() if "version" in line]
    units = []
    for entry in plain_commands(build):
        source = Path(entry["file"]).resolve()
        # Generated files, and nanobind's own sources, are not the project's to lint.
        if source.is_relative_to(build) or "site-packages" in source.parts:
            continue
        marker = None
        if source in inputs:
            settings = [path for folder in source.parents if (path := folder / ".clang-tidy").exists()]
            command = entry["command"].replace(str(ROOT), "")
            parts = [*version, command, *map(file_digest, settings + inputs[source])]
            marker = CACHE / hashlib.sha256("\n".join(parts).encode()).hexdigest()
        units.append(Unit(source, marker))
    return units


def is_clean(build: Path, unit: Unit) -> bool:
    command: list[str | Path] = [CLANG_TIDY, "-p", build / DATABASE, "--quiet", unit.source]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
    elif unit.marker:
        unit.marker.touch()
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("only", type=Path, nargs="*", help="files or folders to check (default: all)")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    wanted = [path.resolve() for path in arguments.only] or [ROOT]

    units = [unit for unit in find_units(build) if any(unit.source.is_relative_to(path) for path in wanted)]
    unchecked = [unit for unit in units if not (unit.marker and unit.marker.exists())]
    print(f"clang-tidy: checking {len(unchecked)} of {len(units)} files", file=sys.stderr)
    (build / DATABASE).mkdir(exist_ok=True)
    (build / DATABASE / "compile_commands.json").write_text(json.dumps(plain_commands(build)))
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(functools.partial(is_clean, build), unchecked))
    return 0 if units and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Sums up the records of gpu_suite.py. As a script, it reads them from files, in which a case's last record counts."""

import argparse
import json
import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from held_out import PARTS

Record = dict[str, Any]


def read_records(paths: Iterable[Path]) -> dict[str, Record]:
    records = (json.loads(line) for path in paths for line in path.read_text(encoding="utf-8").splitlines())
    return {record["name"]: record for record in records}


def counted(engines: Record) -> Record:
    """A time counts only if the results were right."""
    return {name: figures for name, figures in engines.items() if figures.get("is_right") and "ms" in figures}


def least(record: Record, engine: str, figure: str) -> float | None:
    """Of the device `engine`, or of all the peers for "peer"."""
    devices = counted(record["devices"])
    found = counted(record["peers"]).values() if engine == "peer" else [devices.get(engine, {})]
    return min((figures[figure] for figures in found if figure in figures), default=None)


def speed(record: Record, engine: str, beside: str, figure: str = "ms") -> float | None:
    ours, theirs = least(record, engine, figure), least(record, beside, figure)
    return theirs / ours if ours and theirs else None


def faults_of(record: Record) -> Iterator[str]:
    for name, figures in {"the case": record, **record["devices"], **record["peers"]}.items():
        if "failure" in figures:
            yield f"{name} failed at {' '.join(figures['failure'].split())[:300]}"
        elif figures.get("is_right") is False:
            yield f"{name} is wrong: its error is {figures['error']:.1e}, over {record['most_error']:.1e}"


def line_of(record: Record) -> str:
    cells = [f"{record['name']:32}{record['part']:9}"]
    if peers := counted(record["peers"]):
        name = min(peers, key=lambda name: peers[name]["ms"])
        cells.append(f"{peers[name]['ms']:8.3f} ms {name + ('' if peers[name]['graph'] else ', no graph'):20}")
    for device, figures in counted(record["devices"]).items():
        ratio = speed(record, device, "peer")
        cells.append(f"{device} {figures['ms']:8.3f} ms" + (f" {ratio:5.2f}x" if ratio else ""))
    return " ".join([*cells, *faults_of(record)])


def summary(records: list[Record]) -> Iterator[str]:
    devices = sorted({device for record in records for device in record["devices"]})
    comparisons = [(device, "peer", figure) for device in devices for figure in ("ms", "gpu_ms", "compile_seconds")]
    comparisons += [(device, devices[0], "ms") for device in devices[1:]]
    labels = {"ms": "", "gpu_ms": ", on the GPU alone", "compile_seconds": ", compiling"}
    for kind in "network", "operator":
        for engine, beside, figure in comparisons:
            for part in PARTS:
                chosen = [record for record in records if (record["kind"], record["part"]) == (kind, part)]
                speeds = {r["name"]: found for r in chosen if (found := speed(r, engine, beside, figure))}
                if speeds:
                    worst = min(speeds, key=speeds.__getitem__)
                    yield (
                        f"{kind}s, {part}, {engine} beside {beside}{labels[figure]}: "
                        f"{statistics.geometric_mean(speeds.values()):.2f}x in geometric mean over {len(speeds)} of "
                        f"{len(chosen)} cases; the worst is {worst} at {speeds[worst]:.2f}x"
                    )
    if faulty := [record["name"] for record in records if any(faults_of(record))]:
        yield f"failed or wrong: {' '.join(faulty)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--part", choices=[*PARTS, "all"], default="all", help="the part whose cases are listed")
    options = parser.parse_args()
    records = sorted(read_records(options.files).values(), key=lambda r: (r["kind"], r["part"], r["name"]))
    print(*(line_of(record) for record in records if options.part in ("all", record["part"])), sep="\n")
    print(*summary(records), sep="\n")


if __name__ == "__main__":
    main()

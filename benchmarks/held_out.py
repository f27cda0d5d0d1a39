"""Which cases of a benchmark are kept out of all tuning: about a third, picked by a hash of their names."""

import zlib

PARTS = ("tuned", "held-out")


def part_of(name: str) -> str:
    return "held-out" if zlib.crc32(name.encode()) % 3 == 0 else "tuned"

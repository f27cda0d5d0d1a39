"""Rules of the source tree that the build cannot enforce."""

import re

from folders import ROOT

SYSTEM_HEADER = re.compile(
    r"#include <(sys/.*|linux/.*|mach.*|csignal|(dirent|dlfcn|fcntl|poll|pthread|sched|spawn|unistd)\.h)>"
)


def test_only_base_os_and_the_harness_include_the_operating_systems_headers():
    sources = [
        path for top in ("src", "tools", "python") for path in (ROOT / top).rglob("*") if path.suffix in (".h", ".cpp")
    ]
    users = {str(path.relative_to(ROOT)) for path in sources if SYSTEM_HEADER.search(path.read_text())}
    assert "src/base/os/posix/map_file.cpp" in users
    assert [path for path in users if not path.startswith(("src/base/os/", "tools/harness/"))] == []

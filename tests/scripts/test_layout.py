"""Rules of the source tree that the build cannot enforce."""

import re
from collections import defaultdict

from folders import ROOT

SYSTEM_HEADER = re.compile(
    r"#include <(sys/.*|linux/.*|mach.*|csignal|(dirent|dlfcn|fcntl|poll|pthread|sched|spawn|unistd)\.h)>"
)
# clang-format starts each of these in the first column, unless it is nested in a class or a function.
MARK = re.compile(
    r"^(?:(?:inline )?namespace (?P<opened>[\w:]*) ?\{$"
    r"|(?P<closed>\}  // namespace)"
    r"|(?:class|struct|union|enum(?: class)?) (?:\S+[\])] )?(?P<type>\w+)(?: final)?(?:\s+: [^;{]*)?\s+\{)",
    re.MULTILINE,
)


def sources_in(*tops):
    return [path for top in tops for path in (ROOT / top).rglob("*") if path.suffix in (".h", ".hpp", ".cpp")]


def shared_types(source):
    """The full names of the types that other files could also define."""
    namespaces = []
    for mark in MARK.finditer(source):
        if mark["closed"]:
            namespaces.pop()
        elif not mark["type"]:
            namespaces.append(mark["opened"])
        elif all(namespaces):
            yield "::".join([*namespaces, mark["type"]])


def test_only_base_os_and_the_harness_include_the_operating_systems_headers():
    sources = sources_in("src", "tools", "python")
    users = {str(path.relative_to(ROOT)) for path in sources if SYSTEM_HEADER.search(path.read_text())}
    assert "src/base/os/posix/map_file.cpp" in users
    assert [path for path in users if not path.startswith(("src/base/os/", "tools/harness/"))] == []


def test_no_two_types_have_one_name():
    """The linker would silently give both the same destructor, wherever that is not inlined."""
    files = defaultdict(list)
    for path in sources_in("src", "tools", "integrations", "python", "include"):
        for name in shared_types(path.read_text()):
            files[name].append(str(path.relative_to(ROOT)))
    assert "isorun::runtime::Session" in files
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}

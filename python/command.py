#!python
"""Starts the isorun command, which a wheel installs inside the package, without importing the package."""

import os
import sys

# A package that comes earlier on the path, such as a checkout's, may have no command.
for folder in sys.path:
    program = os.path.join(folder, "isorun", "isorun")
    if os.path.isfile(program):
        os.execv(program, [program, *sys.argv[1:]])
sys.exit("isorun: error: the isorun package is missing; install it again")

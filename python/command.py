#!python
"""Starts the isorun command, which a wheel installs inside the package, without importing the package."""

import importlib.util
import os
import sys

package = importlib.util.find_spec("isorun")
if package is None or package.origin is None:
    sys.exit("isorun: error: the isorun package is missing; install it again")
program = os.path.join(os.path.dirname(package.origin), "isorun")
os.execv(program, [program, *sys.argv[1:]])

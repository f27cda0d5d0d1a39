"""Where the checkout and the build under test are. ISORUN_BUILD_DIR names another build, such as build/asan."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("ISORUN_BUILD_DIR", "build/release")).resolve()
COMMAND = BUILD / "bin/isorun"

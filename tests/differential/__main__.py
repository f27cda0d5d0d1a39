"""Differential testing on random graphs: `python tests/differential --help`. docs/internals/testing.md describes it."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # Jobs are processes. Workers inherit both settings.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.path.append(
        str(
            Path(__file__).resolve().parent.parent.parent
            / os.environ.get("ISORUN_BUILD_DIR", "build/release")
            / "python"
        )
    )
    from campaign import main

    sys.exit(main())

"""Usage: peak_memory.py FILE COMMAND...  Runs the command, and writes its peak resident memory in bytes to FILE.

Linux starts a process's peak at its parent's size, so a command is only measured fairly from a small parent like this.
"""

import os
import sys

if __name__ == "__main__":
    _, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
    with open(sys.argv[1], "w") as file:
        file.write(str(usage.ru_maxrss * 1024))
    code = os.waitstatus_to_exitcode(status)
    sys.exit(code if code >= 0 else 128 - code)

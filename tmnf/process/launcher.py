"""Run one command and report what it used: `launcher.py REPORT_FD PROGRAM ARGUMENT...`.

Linux counts a parent's memory in its child's peak, so the parent has to be a small process: this script, which
imports next to nothing. It also ends the command when its standard input closes, which happens however the caller
dies.
"""

import _thread
import os
import signal
import sys
import time


def _end_with_caller() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    report = int(sys.argv[1])
    command = sys.argv[2:]
    os.set_inheritable(report, False)
    start = time.monotonic()
    try:
        child = os.posix_spawnp(
            command[0],
            command,
            os.environ,
            file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
            setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],  # Python ignores these
        )
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}")
    _thread.start_new_thread(_end_with_caller, ())
    _, status, usage = os.wait4(child, 0)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    figures = os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, time.monotonic() - start, peak
    os.write(report, " ".join(map(str, figures)).encode())


if __name__ == "__main__":
    main()

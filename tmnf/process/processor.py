"""The name of this machine's processor, which a reported time needs beside it."""

import functools
import platform
import re
from pathlib import Path


@functools.cache
def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return " ".join(model[1].split()) if model else platform.processor() or platform.machine()

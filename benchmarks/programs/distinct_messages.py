"""Logs distinct messages, one in ten a warning, and prints the peak memory in MB at each given count."""

import logging
import re
import sys
from pathlib import Path

import distlogcfg

distlogcfg.apply()
log, done = logging.getLogger("train"), 0
for count in map(int, sys.argv[1:]):
    for number in range(done, count):
        log.log(logging.INFO if number % 10 else logging.WARNING, f"sample {number} loaded")
    done = count
    # getrusage would give the parent's peak, if that is higher.
    print(int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024)

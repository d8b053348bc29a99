"""Logs distinct messages, one in ten a warning, and prints the peak memory in MB at each given count."""

import logging
import resource
import sys

import distlogcfg

distlogcfg.apply()
log, done = logging.getLogger("train"), 0
for count in map(int, sys.argv[1:]):
    for number in range(done, count):
        log.log(logging.INFO if number % 10 else logging.WARNING, f"sample {number} loaded")
    done = count
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)

"""`python -m benchmarks [NAME...]` prints each benchmark's table as Markdown."""

import os
import platform
import sys

from . import consoles, ddp, live, memory, native, ranks, reading, records, release, runs, startup, stragglers

BENCHMARKS = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        records,
        ranks,
        startup,
        memory,
        ddp,
        reading,
        consoles,
        runs,
        release,
        live,
        native,
        stragglers,
    )
}


def main(names: list[str]) -> None:
    for name in set(names).difference(BENCHMARKS):
        sys.exit(f"there is no benchmark {name!r}; choose from {', '.join(BENCHMARKS)}")
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    for name in names or BENCHMARKS:
        print(f"\n{name}: {BENCHMARKS[name].__doc__}\n")
        for number, row in enumerate(BENCHMARKS[name].rows()):
            print(f"| {' | '.join(row)} |" + f"\n|{'---|' * len(row)}" * (number == 0), flush=True)


main(sys.argv[1:])

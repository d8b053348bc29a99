"""A lone script that trains in children of multiprocessing. A person watches their prints on a terminal.

$ script -qec 'python $PROGRAM' /dev/null | grep -o 'trainer [a-z]* is done' > seen
$ python $PROGRAM 2>&1 | grep -o 'trainer [a-z]* is done' > seen
"""

import multiprocessing

import probe


def train(method):
    print(f"trainer {method} is done")
    probe.look(f"in a child by {method}")


if __name__ == "__main__":
    for method in ("fork", "spawn"):
        child = multiprocessing.get_context(method).Process(target=train, args=[method])
        child.start(), child.join()

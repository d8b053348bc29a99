"""What a program can tell about its own process. Importing it turns the collector off and seeds `random`."""

import atexit
import gc
import json
import os
import random
import re
import signal
import sys
import threading
import zlib
from collections import Counter
from pathlib import Path

gc.disable()
atexit.register(gc.enable)  # or Python itself closes files in an order that loses their data
random.seed(0)
os.register_at_fork(after_in_child=lambda: random.seed(0))

_DIFFER_IN_ANY_TWO_RUNS = (
    "_",
    "PWD",
    "PROBE_DIR",
    "RUN",
    "MASTER_PORT",
    "TORCHELASTIC_RUN_ID",
    "TORCHELASTIC_ERROR_FILE",
)


def stand_still():
    """Under `live`, returns when this place has been sampled, reported as a stall and seen by `stacks`."""
    os.read(0, 1)


def look(moment):
    """Leaves the facts for the test. `moment` names them, and is used once in each rank."""
    facts = {**_objects(), **_descriptors(), **_signals(), **_variables(), **_random_states()}
    facts["threads"] = [thread.name for thread in threading.enumerate()]
    name = f"rank {os.environ.get('RANK', 0)}, {moment}"
    Path(os.environ["PROBE_DIR"], name).write_text(json.dumps(facts))


def _objects():
    """Counts the tensors, and the instances of the program's own classes."""
    kinds = Counter(map(type, gc.get_objects()))
    return {
        f"alive {kind.__name__}": count
        for kind, count in kinds.items()
        if kind.__module__ in ("__main__", "__mp_main__") or kind.__name__ in ("Tensor", "Parameter")
    }


def _descriptors():
    """Beyond the standard three, they are counted by what they lead to: threads race for the numbers."""
    facts = Counter()
    for number in map(int, os.listdir("/proc/self/fd")):
        try:
            target = os.readlink(f"/proc/self/fd/{number}")
        except FileNotFoundError:  # that of the listing itself
            continue
        target = re.sub(r"\d+", "N", target.replace(os.getcwd(), "."))
        if number < 3:
            facts[f"descriptor {number}"] = target
        else:
            facts[f"{'low' if number < 600 else 'high'} descriptor to {target}"] += 1
    return facts


def _signals():
    """Python's handlers, and the kernel's view, which has those of native code too."""
    facts, status = {}, Path("/proc/self/status").read_text()
    for number in signal.Signals:
        handler = signal.getsignal(number)
        facts[f"Python's handler of {number.name}"] = getattr(handler, "__name__", repr(handler))
        for state, key in ("caught", "SigCgt"), ("ignored", "SigIgn"), ("blocked", "SigBlk"):
            facts[f"{number.name} is {state}"] = (
                int(re.search(rf"{key}:\s*(\w+)", status)[1], 16) >> number - 1 & 1
            )
    return facts


def _variables():
    return {
        f"variable {name}": os.environ[name] for name in os.environ if name not in _DIFFER_IN_ANY_TWO_RUNS
    }


def _random_states():
    states = {"random": random.getstate()}
    if torch := sys.modules.get("torch"):
        states.update(
            torch=torch.get_rng_state().tolist(), numpy=sys.modules["numpy"].random.get_state()[1:3]
        )
    return {f"state of {name}": zlib.crc32(repr(state).encode()) for name, state in states.items()}

"""Prints so little that it all fits in Python's buffer. Its console is a full disk or a closed pipe.

$ python $PROGRAM > /dev/full 2>&1
$ exec 3> >(:); wait $!; RANK=0 WORLD_SIZE=2 python $PROGRAM >&3 2>&3
"""

import sys
from pathlib import Path

for epoch in range(20):
    print("epoch", epoch, end="\r" if epoch % 2 else "\n")
    sys.stdout.buffer.write(b"bytes\n")
Path("model.pt").write_text("the weights")

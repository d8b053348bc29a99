"""Prints the milliseconds that `site` spends on our .pth file, which is too little to see in a whole
process. A virtual environment runs it twice."""

import os
import site
import time

root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
assert os.path.exists(os.path.join(root, "distlogcfg.pth"))
start = time.perf_counter()
for _ in range(2):
    site.addpackage(root, "distlogcfg.pth", set())
print((time.perf_counter() - start) * 1000)

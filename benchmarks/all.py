"""Every table of docs/performance.md. Run it while nothing else uses the machine."""

from itertools import chain

import environments
import learning
import soak
import solver
from timing import HEADER

if __name__ == "__main__":
    beside_peers = chain([HEADER], environments.rows(), solver.rows(), learning.rows())
    for table in (beside_peers, solver.sizes(), learning.shares(), soak.soak()):
        for line in table:
            print(line, flush=True)
        print()

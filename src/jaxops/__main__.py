"""``python -m jaxops`` runs a program with jaxops enabled, or else prints what is installed."""

import sys

from jaxops._process import runner, status

if __name__ == "__main__":
    if sys.argv[1:]:
        runner.run(sys.argv[1:])
    print(status.text())

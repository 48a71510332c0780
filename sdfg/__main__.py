"""`python -m sdfg` is the command `sdfg`."""

import sys

from sdfg.cli import main

if __name__ == "__main__":
    sys.exit(main())

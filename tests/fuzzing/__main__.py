"""`python -m tests.fuzzing`; `campaign` has the options."""

import os
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before NumPy loads: the cores are for the trials

if __name__ == "__main__":
    from .campaign import main

    sys.exit(main())

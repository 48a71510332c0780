"""One module a suite: a table of `CASES` and the names of the `SYSTEMS` that run them, or else a `main(options)`."""

import importlib
import pkgutil
import re
import sys


def names():
    return [module.name for module in pkgutil.iter_modules(__path__)]


def load(name):
    return importlib.import_module(f"{__name__}.{name}")


def chosen_cases(suite, options):
    cases = [case for case in suite.CASES if re.search("|".join(options.patterns), case.name)]
    if not cases:
        sys.exit(f"no case matches; the cases are: {', '.join(case.name for case in suite.CASES)}")
    part, parts = map(int, options.part.split("/"))
    return cases[part - 1 :: parts]

"""One module a suite: a table of `CASES` and the names of the `SYSTEMS` that run them, or else a `main(options)`."""

import importlib
import pkgutil


def names():
    return [module.name for module in pkgutil.iter_modules(__path__)]


def load(name):
    return importlib.import_module(f"{__name__}.{name}")

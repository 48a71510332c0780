"""Times sdfg beside its peers. `python -m benchmarks --help` lists the suites and options."""

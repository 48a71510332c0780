"""Times sdfg beside NumPy, PyTorch and JAX, and prints a Markdown table.

python -m benchmarks programs                                  # every case on every system
python -m benchmarks nodes matmul "sum.*axis 0"                # the cases that match a pattern
python -m benchmarks programs --seconds 0                      # check results and fill caches; time nothing
python -m benchmarks programs --systems peers --save peers.json
python -m benchmarks programs --peers peers.json               # time sdfg alone, against the saved times
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks import limits, report, suites, worker
from benchmarks.systems import SYSTEMS
from sdfg.cli.progress import bar
from sdfg.codegen.machine import thread_count


def parse(arguments):
    parser = argparse.ArgumentParser(
        "python -m benchmarks", None, __doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suite", choices=suites.names())
    parser.add_argument("patterns", nargs="*", help="regular expressions; a case runs if its name has one")
    parser.add_argument("--systems", help=f"with commas between: all, ours, peers, {', '.join(SYSTEMS)}")
    parser.add_argument("--seconds", type=float, default=0.15, help="time spent on each case, for each system")
    parser.add_argument("--rounds", type=int, default=1, help="run this many times, and keep each case's best median")
    parser.add_argument("--part", default="1/1", metavar="K/N", help="run only every Nth case, from the Kth on")
    parser.add_argument("--first-calls", action="store_true", help="show the first call, from an empty cache")
    parser.add_argument("--peers", type=Path, metavar="FILE", help="take peers' times and the limits from this file")
    parser.add_argument("--save", type=Path, metavar="FILE", help="add the measurements to this file")
    parser.set_defaults(threads=thread_count())
    return parser.parse_intermixed_args(arguments)


def chosen_systems(suite, options):
    groups = {name: [name] for name in SYSTEMS} | {"all": suite.SYSTEMS}
    groups["peers"] = [name for name in suite.SYSTEMS if SYSTEMS[name].peer]
    groups["ours"] = [name for name in suite.SYSTEMS if not SYSTEMS[name].peer]
    wanted = (options.systems or ("sdfg" if options.peers else "all")).split(",")
    if unknown := set(wanted) - set(groups):
        sys.exit(f"unknown system {', '.join(unknown)}; expected {', '.join(groups)}")
    return [name for group in wanted for name in groups[group]]


def best_of_rounds(cases, systems, options):
    """The systems take turns, so that a noisy spell of the machine does not fall on one of them every time."""
    rounds = {system: [] for system in systems}
    turns = systems * options.rounds
    for system in bar("systems", len(turns), iterable=turns):
        names = [case.name for case in cases if system not in case.skip]
        environment = SYSTEMS[system].environment(options.threads)
        with tempfile.TemporaryDirectory() as cache:
            environment |= {"SDFG_CACHE_DIR": cache} if options.first_calls else {}
            rounds[system].append(worker.measurements(options.suite, system, names, environment, options.seconds))
    # A failure has no time, so it is never hidden by another round.
    return {
        system: {name: min((each[name] for each in found), key=lambda it: it.get("seconds", 0)) for name in found[0]}
        for system, found in rounds.items()
    }


def compare(suite, options):
    """Run a table of cases. Returns whether sdfg got every one right."""
    cases = suites.chosen_cases(suite, options)
    measured = best_of_rounds(cases, chosen_systems(suite, options), options)
    ours = [each for system in measured if not SYSTEMS[system].peer for each in measured[system].values()]
    if options.seconds:
        saved = json.loads(options.peers.read_text()) if options.peers else {}
        machine = saved.get("limits") or contents(options.save).get("limits") or limits.measure(options.threads)
        if options.save:
            save(options.save, options.suite, measured, machine)
        for system, found in saved.get(options.suite, {}).items():
            if SYSTEMS[system].peer:
                measured[system] = found | measured.get(system, {})
        print(report.comparison(cases, measured, machine))
        if options.first_calls:
            print(f"\n{report.first_calls(cases, measured)}")
    return not any("error" in each for each in ours)


def contents(path):
    return json.loads(path.read_text()) if path and path.exists() else {}


def save(path, suite, measured, machine):
    saved = contents(path)
    saved["limits"] = machine
    for system, found in measured.items():
        saved.setdefault(suite, {}).setdefault(system, {}).update(found)
    path.write_text(json.dumps(saved, indent=1))


def main(arguments=None):
    options = parse(arguments)
    suite = suites.load(options.suite)
    if hasattr(suite, "main"):
        suite.main(options)
    elif not compare(suite, options):
        sys.exit("sdfg failed on some cases")


if __name__ == "__main__":
    main()

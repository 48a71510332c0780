"""The time of one call, as a median that short disturbances do not move."""

import statistics
import time
import timeit

_BATCH_SECONDS = 5e-4  # quick calls are timed in batches this long, so that the clock's own cost vanishes
_LEAST_BATCHES = 5
_WARM_UP_SHARE = 0.2


def median_seconds(function, arguments, budget):
    """Call `function(*arguments)` for about `budget` seconds. Freeing the result is part of the call."""
    names = {f"argument{position}": value for position, value in enumerate(arguments)}
    timer = timeit.Timer(f"function({', '.join(names)})", globals={"function": function, **names})
    warm_up = _repeat(timer, 1, budget * _WARM_UP_SHARE, least=1)
    calls = max(1, int(_BATCH_SECONDS / min(warm_up)))
    return statistics.median(_repeat(timer, calls, budget * (1 - _WARM_UP_SHARE), _LEAST_BATCHES)) / calls


def _repeat(timer, calls, seconds, least):
    deadline = time.perf_counter() + seconds
    times = []
    while len(times) < least or time.perf_counter() < deadline:
        times.append(timer.timeit(calls))
    return times

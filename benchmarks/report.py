"""Measurements as Markdown."""

import statistics

from benchmarks.systems import SYSTEMS


def markdown(header, rows):
    """A table whose columns also line up as plain text."""
    cells = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(4, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def duration(seconds):
    unit, size = next((pair for pair in (("s", 1), ("ms", 1e-3)) if seconds >= pair[1]), ("µs", 1e-6))
    return f"{seconds / size:.0f} {unit}" if seconds / size >= 100 else f"{seconds / size:#.3g} {unit}"


def machine(limits):
    read, copy = (limits[kind][-1][1] / 1e9 for kind in ("read", "copy"))
    peaks = ", ".join(f"{flops / 1e9:.0f} GFLOP/s in {dtype}" for dtype, flops in limits["flops"].items())
    return f"{limits['cpu']}, {limits['threads']} threads: read {read:.0f} GB/s, copy {copy:.0f} GB/s, {peaks}."


def comparison(cases, measured, limits):
    """`measured` maps a system's name to its measurements by case."""
    times = {
        system: {case.name: found[case.name]["seconds"] for case in cases if "seconds" in found.get(case.name, {})}
        for system, found in measured.items()
    }
    peers = [times[system] for system in times if SYSTEMS[system].peer]
    best = {case.name: min((peer[case.name] for peer in peers if case.name in peer), default=0) for case in cases}
    leads = {
        system: {name: best[name] / seconds for name, seconds in times[system].items() if best[name]}
        for system in times
        if not SYSTEMS[system].peer
    }
    rows = []
    for case in cases:
        cells = [_cell(found.get(case.name, {})) for found in measured.values()]
        lead = leads.get("sdfg", {}).get(case.name)
        ours = measured.get("sdfg", {}).get(case.name, {})
        rows.append([case.name, *cells, f"{lead:.2f}" if lead else "", _share(case, ours, limits)])
    summaries = [_summary(system, ratios) for system, ratios in leads.items() if ratios]
    failures = [
        f"- {system} failed on {case.name}: {found[case.name]['error']}"
        for system, found in measured.items()
        for case in cases
        if "error" in found.get(case.name, {})
    ]
    table = markdown(["case", *measured, "lead", "of limit"], rows)
    return "\n\n".join([machine(limits), table, "\n".join(summaries + failures)])


def first_calls(cases, measured):
    """The first call's time on each system, and how many times longer than sdfg's it is on the others."""
    times = {
        system: {name: each["first_call"] for name, each in found.items() if "first_call" in each}
        for system, found in measured.items()
    }
    rows = [[case.name, *(duration(t[case.name]) if case.name in t else "" for t in times.values())] for case in cases]
    ours, summaries = times.get("sdfg", {}), []
    for system in (system for system in times if SYSTEMS[system].peer):
        if ratios := [times[system][name] / ours[name] for name in ours if name in times[system]]:
            mean = statistics.geometric_mean(ratios)
            summaries.append(f"- {system} over sdfg: geometric mean {mean:.1f}, least {min(ratios):.1f}")
    return "\n\n".join([markdown(["first call", *times], rows), "\n".join(summaries)])


def _cell(measurement):
    if "seconds" in measurement:
        return duration(measurement["seconds"])
    return "failed" if "error" in measurement else ""


def _summary(system, ratios):
    worst = min(ratios, key=ratios.get)
    mean = statistics.geometric_mean(ratios.values())
    behind = sum(ratio < 1 for ratio in ratios.values())
    return (
        f"- {system} over the best peer: geometric mean {mean:.2f}, worst {ratios[worst]:.2f} ({worst}), "
        f"behind on {behind} of {len(ratios)}"
    )


def _share(case, measurement, limits):
    """How near the time is to the least that arithmetic or memory traffic allows, whichever is nearer."""
    if "seconds" not in measurement:
        return ""
    traffic = measurement["read"] + measurement["written"]
    kind = "copy" if measurement["written"] > traffic / 8 else "read"
    # The largest measured footprint within the case's own, so that a cache never flatters the share.
    bandwidths = [bandwidth for footprint, bandwidth in limits[kind] if footprint <= traffic]
    least = {kind: traffic / bandwidths[-1]} if bandwidths else {}
    if case.flops:
        least["FMA"] = case.flops / limits["flops"].get(case.arguments[0].dtype, limits["flops"]["float32"])
    bound = max(least, key=least.get, default=None)
    return f"{least[bound] / measurement['seconds']:.0%} {bound}" if bound else ""

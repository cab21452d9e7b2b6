"""Writes what the releases of a runtime answered as few rows of a table."""

from collections import defaultdict
from itertools import groupby
from pathlib import Path

TABLES = Path(__file__).parents[2] / "tracer" / "targets" / "tables"


def spans(having, releases):
    """Such as "1.15-1.17,1.20-"."""
    found = []
    for has, run in groupby(releases, having.__contains__):
        if has:
            run = list(run)
            first = "" if run[0] == releases[0] else run[0]
            last = "" if run[-1] == releases[-1] else run[-1]
            found.append(first if first and first == last else f"{first}-{last}")
    return ",".join(found)


def lines(kernels, releases):
    """`kernels` maps (op, (first, last version), ((place, type), ...), bounds) to releases."""
    groups = defaultdict(set)
    for (op, versions, types, bounds), having in kernels.items():
        places = tuple(place for place, _ in types)
        key = op, versions, places, bounds, spans(having, releases)
        groups[key].add(tuple(frozenset([name]) for _, name in types))
    ranges = defaultdict(list)
    for (op, versions, places, bounds, span), combinations in groups.items():
        for names in _merged(combinations, len(places)):
            types = [f"{place}={','.join(sorted(each))}" for place, each in zip(places, names)]
            fields = [f"releases={span}"] * (span != "-") + types + list(bounds)
            ranges[op, " ".join(fields)].append(versions)
    rows = [(op, one, rest) for (op, rest), each in ranges.items() for one in _joined(each)]
    for op, (first, last), rest in sorted(rows, key=lambda row: (row[0], row[1][0], row[2])):
        versions = f"versions={first}" if first == last else f"versions={first}-{last or ''}"
        yield " ".join(filter(None, [op, versions * (versions != "versions=0-"), rest]))


def write(name, script, rows):
    head = f"# Written by {script} from the runtime itself. Do not edit."
    (TABLES / f"{name}.txt").write_text("\n".join([head, *rows, ""]), encoding="utf-8")


def _merged(combinations, count):
    """Joins the combinations that differ in one place only."""
    for place in reversed(range(count)):
        others = defaultdict(frozenset)
        for one in combinations:
            others[one[:place], one[place + 1 :]] |= one[place]
        combinations = [(*ahead, names, *behind) for (ahead, behind), names in others.items()]
    return combinations


def _joined(ranges):
    found = []
    for first, last in sorted(ranges, key=lambda one: one[0]):
        if found and found[-1][1] == first - 1:
            found[-1] = found[-1][0], last
        else:
            found.append((first, last))
    return found

"""Compares every model in a folder with itself, its names scrambled and its nodes reordered.

    python benchmarks/scrambled.py FOLDER...

The scrambling is done on the loaded graph, so it serves every format. A model whose weights are
absent is left out. The exit status is 1 unless every other model is the same as itself.
"""

from __future__ import annotations

import argparse
import random
import sys
import time
from collections import Counter
from typing import Any

import tracer
from tracer.compare.models import compare
from tracer.engine.naming import all_values
from tracer.engine.record import Options
from tracer.formats.detect import find_models
from tracer.ir.constant import Absent
from tracer.ir.graph import Model
from tracer.ir.order import running_order
from tracer.ir.origin import NO_ORIGIN


def scrambled(path: str, seed: int = 0) -> Model:
    """The model with a meaningless name for everything, and its nodes in another running order."""
    model, rng = tracer.load(path), random.Random(seed)

    def fresh() -> str:
        return f"n{rng.getrandbits(48):012x}"

    for value in all_values(model):
        value.id, value.name, value.aliases = fresh(), None, ()
    functions = {name: fresh() for name in model.functions}
    model.functions = {functions[name]: body for name, body in model.functions.items()}
    graphs = [model.graph, *model.functions.values()]
    for graph in graphs:
        for node in graph.nodes:
            node.name, node.label, node.stated_origin = fresh(), None, NO_ORIGIN
            node.attributes = {
                key: _renamed(old, functions) for key, old in node.attributes.items()
            }
            graphs += node.bodies()
        graph.name = fresh()
        graph.constants = rng.sample(graph.constants, len(graph.constants))
        graph.nodes = running_order(rng.sample(graph.nodes, len(graph.nodes)), graph.back_edges)
    return model


def _renamed(attribute: Any, functions: dict[str, str]) -> Any:
    if isinstance(attribute, list):
        return [_renamed(item, functions) for item in attribute]
    return functions.get(attribute, attribute) if isinstance(attribute, str) else attribute


def has_weights(model: Model) -> bool:
    constants = filter(None, (value.constant for value in all_values(model)))
    return not any(isinstance(constant.payload, Absent) for constant in constants)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    for path in (str(path) for folder in arguments.folders for path in find_models(folder)):
        start, kinds = time.process_time(), set()
        try:
            model = tracer.load(path)
            if has_weights(model):
                comparison = compare(model, scrambled(path, arguments.seed), Options())
                kinds = {reason.kind for region in comparison.regions for reason in region.reasons}
                verdict: str = comparison.verdict
            else:
                verdict = "no weights"
        except tracer.InputError as error:
            verdict, kinds = "refused", {str(error)}
        counts[verdict] += 1
        print(f"{verdict:10} {time.process_time() - start:5.1f} s  {path}", *sorted(kinds))
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    return int(bool(counts.keys() - {"same", "no weights"}))


if __name__ == "__main__":
    sys.exit(main())

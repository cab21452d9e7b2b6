"""How much CPU time a target adds to `trace check`: python benchmarks/targets.py MODEL..."""

from __future__ import annotations

import json
import subprocess
import sys

from speed import BIN, measure

from tracer.targets.registry import names, target_named

_ROUNDS = 5


def main(models: list[str]) -> int:
    print("| model | target | check | with the target | added |\n| --- | --- | --: | --: | --: |")
    worst = 0.0
    for model in models:
        traced = subprocess.run([BIN / "trace", model, "--json"], capture_output=True).stdout
        format = json.loads(traced)["format"]
        for name in [one for one in names() if format in target_named(one).formats]:
            plain = [BIN / "trace", "check", model]
            commands = plain, [*plain, "--target", name]
            statuses = [subprocess.run(one, capture_output=True).returncode for one in commands]
            rounds = [list(map(measure, commands, statuses)) for _ in range(_ROUNDS)]
            before, after = (min(uses).seconds for uses in zip(*rounds))
            worst = max(worst, added := after / before - 1)
            print(f"| {model} | {name} | {before:.2f} s | {after:.2f} s | {added:.0%} |")
    return int(worst > 0.5)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Runs the mutation test on fresh architectures, one of each family for each seed.

    python -m benchmarks.mutation SEED... [--mutants 20] [--only FAMILY[:CONVERTER]] [--keep FOLDER]

The seed draws the blocks, the converter and the mutants. Whatever needs a look is printed, and its
pair of models is copied to FOLDER. The exit status is 1 after a wrong `same`, a crash, or a
faithful conversion that is `different`.
"""

import argparse
import logging
import os
import random
import shutil
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import tests.conftest  # noqa: F401 (keeps the frameworks quiet and offline)
from tests.compare.mutation.runner import ModelRunner
from tests.compare.mutation.trials import FAMILIES, Conversion, Outcome

FAILURES = ("missed", "crashed", "refused")


def judged(conversion, kind, blame, effect, path):
    """The outcome, and what is wrong with it."""
    try:
        outcome = Outcome(kind, blame, effect, conversion.diff(path))
    except Exception:
        crash = {"kind": "", "after": [], "message": traceback.format_exc(-3)}
        answer = {"verdict": "crash", "conditions": [], "differences": [crash], "undecided": []}
        return Outcome(kind, blame, effect, answer), "crashed"
    faults = {
        "refused": effect == "faithful" and outcome.verdict == "different",
        "missed": outcome.is_missed,
        "unconfirmed": outcome.is_unconfirmed,
        "misplaced": outcome.is_misplaced,
        "undecided": outcome.verdict == "undecided",
    }
    return outcome, next((name for name, holds in faults.items() if holds), None)


def try_conversion(conversion, name, options, verdicts, faults):
    def note(index, kind, blame, effect, path):
        outcome, fault = judged(conversion, kind, blame, effect, path)
        verdicts[effect, outcome.verdict] += 1
        if fault:
            faults[fault] += 1
            first = outcome.first
            told = [first.get(key) for key in ("kind", "after", "message")]
            print(f"  {fault} {index}: {kind} at {blame[:3]}, {effect}:", end=" ")
            print(*(told if first else outcome.answer["conditions"]), flush=True)
            if options.keep:
                shutil.copytree(path.parent, options.keep / f"{name}-{index}", dirs_exist_ok=True)
        return outcome.verdict

    if note(0, "no change", [], "faithful", conversion.after) == "same":
        for index, (mutant, effect, path) in enumerate(conversion.mutants(options.mutants), 1):
            note(index, mutant.kind, mutant.blame, effect, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("seeds", nargs="+", type=int)
    parser.add_argument("--mutants", type=int, default=20, help="of each conversion")
    parser.add_argument("--only", action="append", metavar="FAMILY[:CONVERTER]")
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    options, verdicts, faults = parser.parse_args(), Counter(), Counter()
    logging.disable(logging.WARNING)
    runner = ModelRunner()
    for seed in options.seeds:
        for family, _, converter in (one.partition(":") for one in options.only or FAMILIES):
            converter = converter or random.Random(f"{family}{seed}").choice(FAMILIES[family][1])
            name = f"{family}-{seed}-{converter}"
            with tempfile.TemporaryDirectory() as folder:
                try:
                    conversion = Conversion(runner, Path(folder), family, seed, converter)
                except Exception as error:  # the converters and the runtimes have their own faults
                    print(f"{name}: not converted: {error}", flush=True)
                    continue
                blocks = " ".join(conversion.source.blocks)
                print(f"{name} ({blocks}): off by {conversion.error:.1g}", flush=True)
                try_conversion(conversion, name, options, verdicts, faults)
    runner.close()
    for (effect, verdict), count in sorted(verdicts.items()):
        print(f"{effect:10} {verdict:10} {count:5}")
    print(dict(faults), f"in {sum(os.times()[:4]):.0f} s of CPU")
    return any(faults[name] for name in FAILURES)


if __name__ == "__main__":
    sys.exit(main())

"""Coverage-guided fuzzing with atheris: python -m tests.fuzz.guided [libFuzzer's flags]

An input's first byte picks the case. One that fails is saved, and is run again by giving its path.
Inputs that reach new code are kept in .fuzz/corpus, from which the next run goes on.
"""

import random
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

import atheris

from tests.fuzz.mutations import mutated

CORPUS = Path(".fuzz/corpus")


def main():
    with atheris.instrument_imports(include=["tracer.wire", "tracer.formats"]):
        for package in map(import_module, ("tracer.wire", "tracer.formats")):
            for module in walk_packages(package.__path__, f"{package.__name__}."):
                import_module(module.name)
    cases = list(import_module("tests.fuzz.target").cases().values())

    def run(data):
        if data:
            cases[data[0] % len(cases)][1](data[1:])

    def mutate(data, limit, seed):
        generator = random.Random(seed)
        if generator.random() < 0.3:
            return data[:1] + atheris.Mutate(data[1:], limit - 1)
        return (data[:1] + mutated(data[1:], generator))[:limit]

    words = sys.argv
    if all(word.startswith("-") for word in words[1:]):
        CORPUS.mkdir(parents=True, exist_ok=True)
        for index, (data, _) in enumerate(cases):
            (CORPUS / f"case-{index}").write_bytes(bytes([index]) + data)
        words = [*words, "-entropic_scale_per_exec_time=1", str(CORPUS)]  # small files more often
    atheris.Setup(words, run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()

"""Damaged models through every command: python -m tests.fuzz.seeded [--seconds N] [MODEL ...]

Each model gets the same share of the time. A copy that fails is kept, and its command is printed.
"""

import argparse
import os
import random
import shutil
import zipfile
from pathlib import Path

from tests.fuzz.commands import LOGS, command_lines, fault_of
from tests.fuzz.mutations import mutated
from tests.fuzz.target import SAMPLES, SEEDS, zipped
from tracer.formats.detect import find_models


def models():
    folders = SAMPLES, SEEDS, LOGS[0].parent
    found = [Path(model) for folder in folders for model in find_models(str(folder))]
    return (
        found
        + sorted([*SAMPLES.glob("*.safetensors"), *SAMPLES.glob("*.gguf")])
        + [SEEDS / "blocks.gguf"]
    )


def damaged_copy(model, folder, generator):
    """Copies a model with its weight files, and damages one of them."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    copy = folder / model.name
    if model.is_dir():
        shutil.copytree(model, copy)
    else:
        for file in {model, *model.parent.glob(f"{model.stem}*.bin"), *model.parent.glob("group*")}:
            shutil.copy(file, folder)
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    [file] = generator.choices(files, [1 if one.suffix == ".bin" else 9 for one in files])
    file.write_bytes(_damaged(file, generator))
    return copy


def _damaged(file, generator):
    if not zipfile.is_zipfile(file):
        return mutated(file.read_bytes(), generator)
    with zipfile.ZipFile(file) as archive:  # damage to the archive would stop at its checksums
        members = {name: archive.read(name) for name in archive.namelist()}
    [name] = generator.choices(list(members), [len(data) for data in members.values()])
    return zipped({**members, name: mutated(members[name], generator)})


def faults(model, seed, folder, only=()):
    """Each command that fails on one damaged copy, with what went wrong."""
    generator = random.Random(f"{model.name} {seed}")
    copy = damaged_copy(model, folder, generator)
    logs = [log for log in LOGS if log.name.startswith(f"{model.stem}.")]
    for words in command_lines(copy, model, folder, generator, generator.choice(logs or LOGS)):
        is_wanted = not only or words[0] in (copy, *only)
        if is_wanted and (fault := fault_of(words)):
            yield words, fault
            if words[0] == copy:  # every command starts with a trace
                return


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, default=models())
    parser.add_argument("--seconds", type=float, default=60, help="of CPU, in all")
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--keep", type=Path, default=Path(".fuzz"), help="where failures are kept")
    parser.add_argument("--only", action="append", default=[], help="a command, such as diff")
    arguments = parser.parse_args()
    spent, seed, seen = dict.fromkeys(arguments.models, 0.0), arguments.seed, set()
    while sum(spent.values()) < arguments.seconds:
        model, start = min(spent, key=spent.get), sum(os.times()[:4])
        folder, count = arguments.keep / f"{model.name}-{seed}", len(seen)
        for words, fault in faults(model, seed, folder, arguments.only):
            if (place := "".join(fault.rpartition("  File ")[2].splitlines()[:1])) not in seen:
                seen.add(place)
                print("trace", *words, f"\n{fault}", flush=True)
        if len(seen) == count:
            shutil.rmtree(folder)
        spent[model] += sum(os.times()[:4]) - start
        seed += 1
    print(f"{seed - arguments.seed} damaged copies of {len(spent)} models: {len(seen)} faults")
    return int(bool(seen))


if __name__ == "__main__":
    raise SystemExit(main())

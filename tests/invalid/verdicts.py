"""Sets a trace's verdict on a changed model beside that of the real loader."""

import random
from typing import NamedTuple

import tracer
from tracer.ir.errors import InputError


class Trial(NamedTuple):
    change: str
    path: object
    verdict: str  # "runs", "refused" by the loader, or "fails" in a kernel
    said: str = ""


def attempt(*stages):
    """Loads and then runs. Each stage is given what the one before returned."""
    made = ()
    for stage, verdict in zip(stages, ("refused", "fails")):
        try:
            made = (stage(*made),)
        except Exception as error:
            return verdict, str(error)
    return "runs", ""


def errors_of(path):
    try:
        document = tracer.trace(path).to_json()
    except InputError as error:
        return [str(error)]
    return [one["message"] for one in document["diagnostics"] if one["severity"] == "error"]


def disagreement(trial):
    """A kernel may fail for its data or its own limits, so that needs no error."""
    errors = errors_of(trial.path)
    if trial.verdict == "runs" and errors:
        return f"false error after {trial.change}: {errors[0]}"
    if trial.verdict == "refused" and not errors:
        return f"no error after {trial.change}: {trial.said}"
    return None


def drawn(module, seed, folder):
    """A trial, or None where the model was not sound or the change does not apply."""
    return module.trial(random.Random(seed), folder)

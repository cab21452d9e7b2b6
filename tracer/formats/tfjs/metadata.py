"""The producer, the versions and the class labels in a TFJS model.json or in Keras JSON."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tracer.formats.json_text import member
from tracer.formats.usage import about_of, labels_in, usage_by_tensor
from tracer.ir.graph import About, Model

_OWN = ("backend", "date_saved")  # Keras's


def describe(model: Model, members: Mapping[str, Any], versions: Mapping[str, object]) -> None:
    """Gives a model its `about` and its `usage`."""
    users = member(members, "userDefinedMetadata", "user_defined_metadata")
    stated = {key: members.get(key) for key in ("generatedBy", *_OWN)}
    if isinstance(users, dict):  # older converters put the signature there too
        stated |= {key: value for key, value in users.items() if key != "signature"}
    keras = members.get("keras_version")
    if producer := members.get("convertedBy"):
        versions = {**versions, "Keras": keras}
    else:
        producer = stated.pop("generatedBy") or (keras and f"Keras {keras}")

    def about() -> About:
        return about_of([producer], versions, stated)

    model.about = about
    model.usage = lambda: usage_by_tensor(model.graph, {}, labels_in(about().metadata))

"""Says how to install a framework that is missing or too old, without importing it."""

from __future__ import annotations

import re
from importlib.metadata import distributions
from importlib.util import find_spec

from tracer.ir.errors import InputError

# The lowest version tested, by module. A test checks pyproject.toml against these.
MINIMUM_VERSIONS = {
    "ai_edge_litert": "1.4",
    "coremltools": "9",
    "executorch": "1.4",
    "gguf": "0.19",
    "jax": "0.10",
    "ncnn": "1.0.20250503",
    "onnx": "1.19",
    "onnxruntime": "1.22",
    "openvino": "2025.2",
    "PIL": "10.1",
    "tensorflow": "2.20",
    "torch": "2.13",
}
_BUILDS = ("", "-cpu", "-gpu")  # a module may come from a package with such a suffix


def package_of(module: str) -> str:
    return "pillow" if module == "PIL" else module.replace("_", "-")


def require_any_version(module: str, purpose: str) -> None:
    """Raises InputError if a framework is missing. Any version is accepted."""
    if find_spec(module) is None:
        package = package_of(module)
        raise InputError(f"{purpose} needs {package}: pip install {package}")


def require(module: str, purpose: str) -> None:
    """Raises InputError if a framework is missing or too old."""
    require_any_version(module, purpose)
    package = package_of(module)
    builds = (one for suffix in _BUILDS for one in distributions(name=package + suffix))
    if installed := next(builds, None):
        require_version(module, installed.version, purpose, installed.name)


def require_version(module: str, version: str, purpose: str, package: str = "") -> None:
    floor, package = MINIMUM_VERSIONS[module], package_of(package or module)
    if (numbers := _numbers(version)) and numbers < _numbers(floor):
        raise InputError(
            f"{purpose} needs {package} {floor} or later, and {version} is installed: "
            f'pip install --upgrade "{package}>={floor}"'
        )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]

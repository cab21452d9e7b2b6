"""Installs the folder tui/ as tracer.tui. pyproject.toml cannot both find packages and move one."""

from setuptools import find_namespace_packages, setup


def packages(folder: str) -> list[str]:
    return find_namespace_packages(include=[folder, f"{folder}.*"])


setup(
    packages=[*packages("tracer"), *[f"tracer.{name}" for name in packages("tui")]],
    package_dir={"tracer": "tracer", "tracer.tui": "tui"},
)

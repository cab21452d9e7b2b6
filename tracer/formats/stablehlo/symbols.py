"""What a module defines by name: its functions, one of which is the entry, and its globals."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.formats.usage import about_of
from tracer.ir.errors import InputError
from tracer.ir.graph import About, Notice
from tracer.wire.mlir.modules import is_module
from tracer.wire.mlir.syntax import Dense, MlirModule, Operation, Type


class SymbolTable:
    def __init__(self, module: MlirModule) -> None:
        self.module = module
        self.functions: dict[str, Operation] = {}
        self._declared: set[str] = set()  # with those that have no body
        self.constants: dict[str, Dense] = {}  # the globals that never change
        name = module.operations[0].attributes.get("sym_name")
        self.title = f" @{name}" if name and is_module(module.operations[0]) else ""
        pending = module.operations[::-1]
        while pending:
            operation = pending.pop()
            if is_module(operation):
                pending += list(_children(operation))[::-1]
            elif operation.name.endswith("func"):
                self._declared.add(str(operation.attributes.get("sym_name")))
                if any(_children(operation)):
                    self.functions.setdefault(str(operation.attributes.get("sym_name")), operation)
            elif operation.name.endswith(".global"):
                self._add_global(operation)

    def _add_global(self, operation: Operation) -> None:
        parts = [*operation.words, *operation.attributes.values()]
        value = next((part for part in parts if isinstance(part, Dense)), None)
        names = [word for word in operation.words if isinstance(word, str)]
        name = operation.attributes.get("sym_name", names[-1] if names else None)
        if value and "mutable" not in names and "is_mutable" not in operation.attributes:
            self.constants[str(name)] = value

    def lacks(self, function: str) -> bool:
        """Whether a function is surely missing. A log may show functions without their module."""
        return is_module(self.module.operations[0]) and function not in self._declared

    def entry(self, wanted: str | None) -> tuple[str, list[Notice]]:
        """The function to trace: the one asked for, else @main, else one that nothing calls."""
        names = list(self.functions)
        if wanted is not None:
            if wanted.removeprefix("@") not in names:
                raise InputError(f"the module has no function {wanted}; it has {_listed(names)}")
            return wanted.removeprefix("@"), []
        if "main" in names:
            return "main", []
        called = set(self._mentioned())
        roots = [name for name in names if name not in called] or names
        public = [
            n for n in roots if self.functions[n].attributes.get("sym_visibility") != "private"
        ]
        first, *others = public or roots
        if not others:
            return first, []
        message = f"there is no @main, so this is @{first}; --signature picks {_listed(others)}"
        return first, [Notice("several-signatures", "note", message)]

    def _mentioned(self) -> Iterator[str]:
        """Every name in the functions' ops, which includes each function that is called."""
        pending = [child for function in self.functions.values() for child in _children(function)]
        while pending:
            operation = pending.pop()
            pending += _children(operation)
            parts = (*operation.words, *operation.attributes.values())
            yield from (part for part in parts if isinstance(part, str))

    def about(self) -> About:
        """The module's own attributes, such as its count of replicas."""
        top = self.module.operations[0]
        stated = {**top.attributes, "sym_name": None} if is_module(top) else {}
        return about_of((), {}, {k: v for k, v in stated.items() if isinstance(v, str | int)})

    def summary(self) -> str:
        """A line by which the user can tell this module from others."""
        name, _ = self.entry(None)
        function, span = self.functions[name], self.module.span
        arguments = [type_text(kind) for _, kind in function.regions[0][0].arguments]
        shown = ", ".join(arguments[:4] + ["..."] * (len(arguments) > 4))
        line = span.line_at(span.start)
        count = sum(bool(child.results) for child in _children(function))
        return f"line {line}, module{self.title}, @{name}({shown}), {count} ops"


def _children(operation: Operation) -> Iterator[Operation]:
    for region in operation.regions:
        for block in region:
            yield from block.operations


def _listed(names: list[str]) -> str:
    return ", ".join([f"@{name}" for name in names[:10]] + ["..."] * (len(names) > 10))


def type_text(kind: Type) -> str:
    dims = ["*"] if kind.shape is None else ["?" if d is None else str(d) for d in kind.shape]
    return "x".join([*dims, kind.element])

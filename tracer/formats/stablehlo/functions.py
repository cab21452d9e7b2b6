"""Builds a graph from each function, resolving the names of values region by region."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from msgspec import Struct

from tracer.formats.faults import Faults
from tracer.formats.limits import MOST_RESULTS, ResultCount
from tracer.formats.locations import Locations
from tracer.formats.stablehlo import generic_form, values
from tracer.formats.stablehlo.blocks import BlockOrder
from tracer.formats.stablehlo.constants import ConstantReader
from tracer.formats.stablehlo.symbols import SymbolTable, type_text
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.origin import NO_ORIGIN
from tracer.ir.types import Declared
from tracer.wire.mlir.locations import parsed_location
from tracer.wire.mlir.syntax import MlirBlock, Operation, Signature, Type

ValuesByName: TypeAlias = ChainMap[str, Value]  # a region's own values, then those around it


class _Template(Struct):
    """The node of an op that later ops repeat. It holds for those with operands of these types."""

    node: Node
    operand_types: list[Declared | None]
    result: Value


class FunctionReader:
    """Turns the functions of one module into graphs."""

    def __init__(self, symbols: SymbolTable) -> None:
        self.symbols = symbols
        self.dialects: set[str] = set()
        self._rules: dict[str, str] = {}
        self._declared: dict[Type, Declared] = {}
        aliases: Mapping[Any, str] = symbols.module.locations
        locations = Locations(lambda key: parsed_location(aliases.get(key) or str(key)))
        self._origin = cache(lambda key: locations.origin(key) if key else NO_ORIGIN)
        self._templates: dict[Operation | None, _Template] = {}
        self._undefined: dict[str, tuple[Value, Operation]] = {}  # used, and not yet defined
        self._result_count = ResultCount()
        self.faults = Faults()
        self._constants = ConstantReader(symbols, self.faults)

    def function(self, name: str) -> Graph:
        try:
            function = self.symbols.functions[name]
            signature = function.attributes.get("function_type")
            results = signature.results if isinstance(signature, Signature) else ()
            graph = self._graph(name, function.regions[0], ChainMap(), results)
        except RecursionError:
            raise InputError(f"the regions of @{name} are nested too deeply") from None
        if self._undefined:
            value, user = next(iter(self._undefined.values()))
            raise self._fault(user, f"uses {value.id}, which nothing before it defines")
        if isinstance(signature, Signature):
            self._check_shapes(function, signature.inputs, graph.inputs)
            self._check_shapes(function, signature.results, graph.outputs)
        return graph

    def _graph(
        self, name: str, blocks: list[MlirBlock], names: ValuesByName, results: Sequence[Type] = ()
    ) -> Graph:
        inputs = self._arguments(blocks[0], names)
        flow = BlockOrder(blocks)
        nodes: list[Node] = []
        returns: list[list[Value]] = []
        for block in flow.order:
            if block is not blocks[0] and block.arguments:
                nodes.append(self._block_entry(block, flow, names))
            for operation in block.operations:
                template = self._templates.get(operation.original)
                if template and (node := self._repeated(template, operation, names.maps[0])):
                    nodes.append(node)
                elif operation.name.endswith(("return", "yield")):
                    returns.append(self._operands(operation, operation.operands, names))
                    self._check_shapes(operation, operation.types, returns[-1])
                    stated = _mismatched_types(returns[-1], results) | _mismatched_types(
                        returns[-1], operation.types
                    )
                    if stated:  # only then is there an op, for the finding to be about
                        nodes.append(Node("return", "stablehlo", "return", returns[-1], [], stated))
                        nodes[-1].rule = "annotation"
                elif not operation.successors:
                    nodes.append(self._node(operation, names))
        if len(returns) > 1 and returns[0]:
            outputs = [Value(f"return#{index}") for index in range(len(returns[0]))]
            merged = [value for returned in returns for value in returned]
            nodes.append(Node("return", "stablehlo", "return", merged, outputs, {}, rule="block"))
            return Graph(name, inputs, outputs, nodes)
        return Graph(name, inputs, returns[0] if returns else [], nodes)

    def _block_entry(self, block: MlirBlock, flow: BlockOrder, names: ValuesByName) -> Node:
        """A node that makes a block's arguments from what each earlier branch passes it."""
        edges, looped = flow.into(block)
        inputs = [v for branch, passed in edges for v in self._operands(branch, passed, names)]
        outputs = self._arguments(block, names)
        attributes = {"looped": looped}
        return Node(block.label, "stablehlo", "block", inputs, outputs, attributes)

    def _arguments(self, block: MlirBlock, names: ValuesByName) -> list[Value]:
        arguments = [self._value(name, kind) for name, kind in block.arguments]
        names.update((value.id, value) for value in arguments)
        return arguments

    def _value(self, name: str, kind: Type | None) -> Value:
        if kind is None:
            return Value(name)
        return Value(name, self._declared_type(kind), quantization=values.quantization(kind))

    def _declared_type(self, kind: Type) -> Declared:
        """One object for each type, so that the engine can tell like results by identity."""
        if (declared := self._declared.get(kind)) is None:
            declared = self._declared[kind] = values.declared(kind)
        return declared

    def _operands(
        self, operation: Operation, operands: list[str], names: ValuesByName
    ) -> list[Value]:
        found, own = [], names.maps[0]
        for name in operands:
            value = own.get(name) or names.get(name)  # a plain dict is the quicker
            value = value or names.get(name.removesuffix("#0")) or names.get(name + "#0")
            if value is None:
                value, _ = self._undefined.setdefault(name, (Value(name), operation))
            found.append(value)
        return found

    def _fault(self, operation: Operation, problem: str) -> InputError:
        line = self.symbols.module.span.line_at(operation.position)
        return InputError(f"line {line}: {operation.name} {problem}")

    def _node(self, operation: Operation, names: ValuesByName) -> Node:
        spelled = operation.name
        rule = self._rules.get(spelled)
        if rule is None:
            rule = self._rules[spelled] = generic_form.rule_name(spelled)
            self.dialects.add(spelled.partition(".")[0])
        inputs = operands = self._operands(operation, operation.operands, names)
        attributes = generic_form.attributes_of(operation, rule)
        outputs = self._results(operation, rule)
        if self._undefined:
            outputs = [self._resolved(value) for value in outputs]
        try:
            if outputs and self._constants.bind(operation, rule, inputs, outputs[0]):
                inputs, attributes = [], {}
            attributes = {key: self._constants.plain(item) for key, item in attributes.items()}
        except InputError as error:
            raise self._fault(operation, f"cannot be read: {error}") from error
        if rule == "reduce" and operation.result_types is not None and "init" in operation.words:
            inputs = inputs[::2] + inputs[1::2]  # written in pairs: (%x init: %zero)
            self._add_reducer_region(operation, inputs)
        stated: Sequence[Type] = ()
        if "." not in rule or rule == "func.call":
            stated = _operand_types(operation, rule, len(inputs))
            attributes.update(_mismatched_types(inputs, stated))
        if operation.regions:
            attributes.update(self._regions(operation, rule, names))
        for value in outputs:
            if operation.results and value.id in names.maps[0]:
                self.faults.duplicate(value.id, "values")
            names[value.id] = value
        target = attributes.get("call_target_name") or attributes.get("callee") or spelled
        name = operation.results[0][0] if operation.results else str(target)
        node = Node(name, "stablehlo", spelled, inputs, outputs, attributes)
        node.rule = None if rule == spelled else rule
        if rule == "custom_call" and str(target) in generic_form.ANNOTATIONS:
            node.rule = "annotation"
        elif rule == "custom_call" and not str(target).startswith(generic_form.BUILT_IN_TARGETS):
            node.extension = "custom"
        node.stated_origin = self._origin(operation.location)
        is_sound = self._check_shapes(operation, stated, inputs, node)
        # The ops on IREE's pointers do more than their nodes show.
        if is_sound and len(outputs) == 1 and inputs == operands and not rule.startswith("util."):
            types = [value.declared for value in inputs]
            self._templates[operation.original or operation] = _Template(node, types, outputs[0])
        if rule == "func.call" and self.symbols.lacks(str(target)):
            message = f"it calls @{target}, which the module lacks"
            self.faults.add("missing-function", message, "export the whole module again", node)
        return node

    def _repeated(
        self, template: _Template, operation: Operation, own: MutableMapping[str, Value]
    ) -> Node | None:
        """A copy of the template's node, unless the op's own values need checks of their own."""
        like, types, like_result = template.node, template.operand_types, template.result
        name = operation.results[0][0]
        inputs: list[Value] = []
        for operand in operation.operands:
            if (value := own.get(operand)) is None or value.declared is not types[len(inputs)]:
                return None
            inputs.append(value)
        if self._undefined or name in own:
            return None
        result = Value(name, like_result.declared, None, None, (), like_result.quantization)
        if like_result.constant:
            try:
                self._constants.bind(operation, like.rule or like.op, inputs, result)
            except InputError:
                return None
        own[name] = result
        return Node(
            name,
            "stablehlo",
            like.op,
            inputs,
            (result,),
            like.attributes,
            0,
            (),
            None,
            self._origin(operation.location),
            like.rule,
            like.extension,
        )

    def _check_shapes(
        self,
        operation: Operation,
        kinds: Sequence[Type],
        used: Sequence[Value],
        node: Node | None = None,
    ) -> bool:
        """Whether each value has the shape that this use of it states, as MLIR requires."""
        is_sound = True
        for kind, value in zip(kinds, used):
            shape = self._declared_type(kind).shape
            if shape is not None and value.declared and value.declared.shape != shape:
                line = self.symbols.module.span.line_at(operation.position)
                message = (
                    f"line {line} takes {value.id} for {type_text(kind)}, and it has another shape"
                )
                self.faults.add("invalid-graph", message, "make the two types agree", node)
                is_sound = False
        return is_sound

    def _resolved(self, value: Value) -> Value:
        """The Value that earlier ops read by this name, if any, so that the engine sees a cycle."""
        used, _ = self._undefined.pop(value.id, (value, None))
        used.declared, used.quantization = value.declared, value.quantization
        return used

    def _results(self, operation: Operation, rule: str) -> list[Value]:
        total = sum(count for _, count in operation.results)
        if total > MOST_RESULTS:
            raise self._fault(operation, "has too many results")
        self._result_count.add(total)
        ids = [
            name if count == 1 else f"{name}#{index}"
            for name, count in operation.results
            for index in range(count)
        ]
        if not ids:  # MLIR lets results go unnamed
            unnamed = operation.result_types or []
            return [self._value(f"{operation.name}#{n}", kind) for n, kind in enumerate(unnamed)]
        types = generic_form.result_types(operation, rule, len(ids))
        if len(types) == len(ids):
            return [self._value(name, kind) for name, kind in zip(ids, types)]
        if operation.result_types is not None and "." not in rule:
            raise self._fault(operation, f"has {len(ids)} results and {len(types)} result types")
        return [Value(name) for name in ids]

    def _add_reducer_region(self, operation: Operation, inputs: list[Value]) -> None:
        """Gives a short `reduce` the region of the generic form."""
        if operation.regions:
            entry = operation.regions[0][0]
            entry.arguments = entry.arguments[::2] + entry.arguments[1::2]
        elif "applies" in operation.words[:-1] and len(inputs) == len(operation.types) == 2:
            applied = str(operation.words[operation.words.index("applies") + 1])
            scalar, position = operation.types[1], operation.position
            body = [
                Operation(applied, position, [("%result", 1)], ["%lhs", "%rhs"], types=[scalar]),
                Operation("return", position, [], ["%result"]),
            ]
            operation.regions = [[MlirBlock("", [("%lhs", scalar), ("%rhs", scalar)], body)]]

    def _regions(self, operation: Operation, rule: str, names: ValuesByName) -> dict[str, Any]:
        keys = generic_form.region_names(rule, len(operation.regions))
        graphs = []
        for index, blocks in enumerate(operation.regions):
            if operation.bindings and not blocks[0].arguments:
                unknown = [Type("", None)] * len(operation.bindings)
                types = operation.types if len(operation.types) == len(unknown) else unknown
                blocks[0].arguments = list(zip(operation.bindings, types))
            name = keys[index] if keys else f"branch {index}"
            graphs.append(self._graph(name, blocks, names.new_child()))
        return dict(zip(keys, graphs)) if keys else {"branches": graphs}


def _operand_types(operation: Operation, rule: str, count: int) -> Sequence[Type]:
    """The operands' stated types. In a short form, the last stands for all that are left."""
    types = operation.types
    if operation.result_types is not None:
        return types
    return [] if rule in ("complex", "tuple") else types + types[-1:] * (count - len(types))


def _mismatched_types(operands: Sequence[Value], types: Sequence[Type]) -> dict[str, Any]:
    """If an op states other element types than its operands have, an attribute that lists them."""
    stated = {}
    for place, (value, kind) in enumerate(zip(operands, types)):
        if value.declared and value.declared.dtype != (dtype := values.dtype_of(kind.element)):
            stated[place] = dtype
    return {"_operand_types": stated} if stated and len(operands) == len(types) else {}

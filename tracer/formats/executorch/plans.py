"""Turns the instructions of one method, which the file calls an execution plan, into a graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.formats.executorch.buffers import buffers_of
from tracer.formats.executorch.delegates import DelegateBlob, call_with_body
from tracer.formats.executorch.instructions import Instruction, read_instructions, read_operators
from tracer.formats.executorch.registers import Registers
from tracer.formats.executorch.schema import DTYPES, SLOT
from tracer.formats.executorch.storage import SegmentStorage
from tracer.formats.executorch.values import read_entries
from tracer.formats.sharing import AttributePool
from tracer.formats.torch.calls import WRITTEN_ARGUMENTS, call_node
from tracer.ir.graph import Graph, Node, Value
from tracer.wire.flatbuffer import FlatTable, checked_item
from tracer.wire.flatcolumns import FlatColumns

_MOST_NESTING = 48
_JUMP = "JumpFalseCall"
_STACKING = "executorch_prim.et_copy_index"
_DTYPE_ARGUMENTS = ("dtype", "out_dtype", "output_dtype")


class PlanReader:
    """Reads one method. Its branches and loops are jumps, which become nodes with bodies."""

    def __init__(self, plan: FlatTable, storage: SegmentStorage) -> None:
        self._plan = plan
        values = FlatColumns.of(plan, SLOT["ExecutionPlan.values"])
        self.registers = Registers(read_entries(values, storage))
        self._operators, self._pool = read_operators(plan), AttributePool()
        self.delegates = [
            DelegateBlob(table, storage, number)
            for number, table in enumerate(plan.tables(SLOT["ExecutionPlan.delegates"]))
        ]
        self._instructions = instructions = read_instructions(plan)
        # Where each jump goes, by its own place.
        self._jumps = {
            place: one.target for place, one in enumerate(instructions) if one.kind == _JUMP
        }
        # A jump backward closes a loop. From each loop's first instruction to that jump.
        self._loops = {start: place for place, start in self._jumps.items() if start < place}
        self._kernel_results = {
            one.arguments[-1] for one in instructions if one.kind == "KernelCall" and one.arguments
        }

    def graph(self) -> Graph:
        plan, registers = self._plan, self.registers
        arguments = [(index, registers.write(index)) for index in self._interface("inputs")]
        self._read_range(0, len(self._instructions), 0)
        outputs = [registers.value(index) for index in self._interface("outputs")]
        inputs = [*[value for _, value in arguments], *registers.state.values()]
        buffers = list(buffers_of(registers, dict(arguments)))
        name, constants = plan.text(SLOT["ExecutionPlan.name"]), [*registers.constants.values()]
        return Graph(name, inputs, outputs, registers.nodes, constants, buffers=buffers)

    def _interface(self, side: str) -> list[int]:
        """The method's "inputs" or "outputs", without those that are no tensor or number."""
        indices = self._plan.numbers(SLOT[f"ExecutionPlan.{side}"], "i")
        return [index for index in indices if self.registers.entry(index).declared]

    def _read_range(self, start: int, end: int, depth: int) -> None:
        """Adds a node for each instruction. A whole branch or loop is one node, with bodies."""
        place, may_nest = start, bool(self._jumps) and depth < _MOST_NESTING
        while place < end:
            call, after = self._instructions[place], place + 1
            if may_nest and self._is_loop(place, end):
                after = self._loops[place] + 1
                node = self._loop(place, after - 1, depth + 1)
            elif may_nest and (bounds := self._branch_bounds(place, end)):
                node, after = self._branch(place, *bounds, depth + 1), bounds[1]
            elif call.kind == "KernelCall":
                node = self._kernel(str(place), call)
                node.attributes = self._pool.shared(dict(node.attributes))
            elif call.kind == "DelegateCall":
                node = self._delegate(str(place), call)
            else:
                node = self._move_jump_or_free(str(place), call)
            self.registers.nodes.append(node)
            place = after

    def _kernel(self, name: str, call: Instruction) -> Node:
        """The call lists the schema's arguments, its out tensors, and then what it returns."""
        registers, given = self.registers, call.arguments
        operator = checked_item(self._operators, call.subject, "operator")
        op, callee, names = operator.op, operator.callee, operator.names
        written = registers.members(checked_item(given, len(given) - 1, "argument"))
        if callee == _STACKING:  # it copies a row into its first operand
            row = {"self": registers.argument(checked_item(given, 1, "argument"))}
            return call_node(name, op, callee, row, [Value(str(given[0]))])
        if names is None or not self._are_results(given[len(names) :], written):
            # An op on numbers has no out tensors, and may write to one of its own operands.
            names, callee, given = None, operator.unnamed_callee, given[:-1]
            if registers.entry(written[0] if written else 0).kind == "Tensor":
                given = tuple([i for i in given if {*registers.members(i)}.isdisjoint(written)])
        keys = names or map(str, range(len(given)))
        arguments = dict(zip(keys, map(registers.argument, given)))
        for key in _DTYPE_ARGUMENTS:
            if key in arguments and isinstance(arguments[key], int):
                arguments[key] = DTYPES.get(arguments[key])
        results, are_tensors = [], True
        for index in written:
            if (entry := registers.entry(index)).declared:
                results.append(registers.write(index, is_inferred=bool(names)))
                are_tensors &= entry.kind == "Tensor"
        for place in WRITTEN_ARGUMENTS.get(callee, ()):
            results.append(registers.write(checked_item(given, place, "argument")))
        if operator.is_typed_by_result and results and results[0].declared:
            arguments["dtype"] = results[0].declared.dtype
        if names and are_tensors:
            arguments["_typed_as_stated"] = True  # a kernel converts to its out tensor's type
        return call_node(name, op, callee, arguments, results)

    def _are_results(self, rest: Sequence[int], written: Sequence[int]) -> bool:
        """Whether only results follow the named arguments. If not, the schema is another one."""
        results = set(written)
        for index in set(rest) - results:
            if not results.issuperset(self.registers.members(index)):
                return False
        return bool(rest)

    def _delegate(self, name: str, call: Instruction) -> Node:
        """The arguments are the inputs and then the results. Nothing says where the inputs end."""
        registers, given = self.registers, call.arguments
        delegate = checked_item(self.delegates, call.subject, "delegate")
        if delegate.body:
            return call_with_body(name, delegate.body, given, registers)
        cut = max(len(given) - 1, 0)
        while cut and registers.entry(given[cut - 1]).kind == "Tensor":
            if registers.holds_data(given[cut - 1]) or given[cut - 1] in self._kernel_results:
                break
            cut -= 1
        arguments = {"inputs": [registers.argument(one) for one in given[:cut]]}
        results = [registers.write(one) for one in given[cut:]]
        node = call_node(name, delegate.backend, "executorch.delegate", arguments, results)
        node.payload = delegate.payload
        return node

    def _move_jump_or_free(self, name: str, call: Instruction) -> Node:
        registers, (kind, source, _, target) = self.registers, call
        if kind == "FreeCall":
            return call_node(name, kind, "executorch.free", {}, [])
        if kind == _JUMP:
            arguments = {"condition": registers.argument(source), "destination": target}
            return call_node(name, kind, "executorch.jump", arguments, [])
        moved = {"self": registers.value(source)}
        return call_node(
            name, kind, "aten.alias", moved, [registers.write(target, is_inferred=True)]
        )

    def _branch_bounds(self, place: int, end: int) -> tuple[int, int] | None:
        """Where the else arm starts and ends, if a torch.cond starts here.

        It is a jump over the first arm, whose last instruction jumps over the second.
        """
        middle = self._jumps.get(place)
        if middle is None or not place + 1 < middle <= end:
            return None
        last = self._jumps.get(middle - 1)
        return (middle, last) if last is not None and middle <= last <= end else None

    def _branch(self, place: int, middle: int, last: int, depth: int) -> Node:
        registers = self.registers
        test = self._instructions[place].subject
        arguments: dict[str, Any] = {"0": registers.argument(test)}
        outer, before = registers.nodes, registers.current
        arms = []
        for start, end in ((place + 1, middle - 1), (middle, last)):
            registers.nodes, registers.current = [], dict(before)
            self._read_range(start, end, depth)
            made = {i: one for i, one in registers.current.items() if before.get(i) is not one}
            arms.append((registers.nodes, made))
        registers.nodes, registers.current = outer, before
        shared = [index for index in arms[0][1] if index in arms[1][1]]
        for key, name, (nodes, made) in zip("12", ("then", "else"), arms):
            arguments[key] = Graph(name, [], [made[index] for index in shared], nodes)
        results = [registers.write(index, is_inferred=True) for index in shared]
        return call_node(str(place), _JUMP, "higher_order.cond", arguments, results)

    def _is_loop(self, place: int, end: int) -> bool:
        """Whether a map or a scan starts here. Its last kernel compares a counter and a length."""
        if self._loops.get(place, end) >= end:
            return False
        test = self._instructions[self._loops[place] - 1]
        called = (
            self._operators[test.subject : test.subject + 1] if test.kind == "KernelCall" else ()
        )
        return [one.op for one in called] == ["executorch_prim::eq.Scalar"]

    def _loop(self, start: int, jump: int, depth: int) -> Node:
        registers = self.registers
        compared = self._instructions[jump - 1].arguments
        counter, length = (checked_item(compared, place, "argument") for place in (0, 1))
        outer, before = registers.nodes, registers.current
        registers.nodes, registers.current = [], dict(before)
        number = registers.write(counter)
        self._read_range(start, jump, depth)
        nodes, after = registers.nodes, registers.current
        rows = [row for node in nodes if node.rule == _STACKING for row in node.outputs if row]
        carried = [index for index, old in before.items() if after[index] is not old]
        registers.nodes, registers.current = outer, before
        arguments = {"0": Graph("body", [number], rows, nodes), "1": registers.argument(length)}
        results = [registers.write(int(row.id), is_inferred=True) for row in rows]
        results += [registers.write(index) for index in carried if index != counter]
        registers.current[counter] = registers.value(length)
        return call_node(str(jump), _JUMP, "executorch.loop", arguments, results)

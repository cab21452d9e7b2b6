"""An execution plan's instructions as a graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.formats.executorch.buffers import buffers_of
from tracer.formats.executorch.delegates import DelegateBlob, nesting_call
from tracer.formats.executorch.kernels import TYPED_BY_RESULT, argument_names, is_read_by_position
from tracer.formats.executorch.registers import Registers
from tracer.formats.executorch.schema import DTYPES, INSTRUCTION_KINDS, SLOT
from tracer.formats.executorch.storage import SegmentStorage
from tracer.formats.executorch.values import entry_of
from tracer.formats.torch.calls import WRITTEN_ARGUMENTS, call_node
from tracer.ir.graph import Graph, Node, Value
from tracer.wire.flatbuffer import FlatBufferError, FlatTable, listed

_MOST_NESTING = 48
_STACKING = "executorch_prim.et_copy_index"
_DTYPE_ARGUMENTS = ("dtype", "out_dtype", "output_dtype")


class PlanReader:
    def __init__(self, plan: FlatTable, storage: SegmentStorage) -> None:
        self._plan = plan
        values = plan.tables(SLOT["ExecutionPlan.values"])
        self.registers = Registers([entry_of(value, storage) for value in values])
        self._operators = [
            (operator.text(SLOT["Operator.name"]), operator.text(SLOT["Operator.overload"]))
            for operator in plan.tables(SLOT["ExecutionPlan.operators"])
        ]
        self.delegates = [
            DelegateBlob(table, storage, number)
            for number, table in enumerate(plan.tables(SLOT["ExecutionPlan.delegates"]))
        ]
        self._instructions = [
            _instruction(instruction)
            for chain in plan.tables(SLOT["ExecutionPlan.chains"])
            for instruction in chain.tables(SLOT["Chain.instructions"])
        ]
        # A jump backward closes a loop. From each loop's first instruction to that jump.
        self._loops = {
            start: place
            for place in range(len(self._instructions))
            if (start := self._destination(place)) is not None and start < place
        }
        self._updated = {
            index
            for kind, call in self._instructions
            if kind == "KernelCall"
            for index in call.numbers(SLOT["KernelCall.args"], "i")[-1:]
        }

    def graph(self) -> Graph:
        plan, registers = self._plan, self.registers
        arguments = [(index, registers.write(index)) for index in self._interface("inputs")]
        self._run(0, len(self._instructions), 0)
        outputs = [registers.value(index) for index in self._interface("outputs")]
        inputs = [*[value for _, value in arguments], *registers.state.values()]
        buffers = list(buffers_of(registers, dict(arguments)))
        name, constants = plan.text(SLOT["ExecutionPlan.name"]), [*registers.constants.values()]
        return Graph(name, inputs, outputs, registers.nodes, constants, buffers=buffers)

    def _interface(self, side: str) -> list[int]:
        indices = self._plan.numbers(SLOT[f"ExecutionPlan.{side}"], "i")
        return [index for index in indices if self.registers.entry(index).declared]

    def _run(self, start: int, end: int, depth: int) -> None:
        place = start
        while place < end:
            kind, call = self._instructions[place]
            bounds = self._branch_bounds(place, end) if depth < _MOST_NESTING else None
            if depth < _MOST_NESTING and self._is_loop(place, end):
                bounds = place, self._loops[place] + 1
                node = self._loop(place, self._loops[place], depth + 1)
            elif bounds:
                node = self._branch(place, *bounds, depth + 1)
            elif kind == "KernelCall":
                node = self._kernel(str(place), call)
            elif kind == "DelegateCall":
                node = self._delegate(str(place), call)
            else:
                node = self._housekeeping(str(place), kind, call)
            self.registers.nodes.append(node)
            place = bounds[1] if bounds else place + 1

    def _kernel(self, name: str, call: FlatTable) -> Node:
        """The arguments are the schema's, with its out tensors, and then what the call returns."""
        registers = self.registers
        index = call.scalar(SLOT["KernelCall.op_index"], "i")
        operator, overload = listed(self._operators, index, "operator")
        op = f"{operator}.{overload}" if overload else operator
        callee, given = operator.replace("::", "."), call.numbers(SLOT["KernelCall.args"], "i")
        written = registers.members(listed(given, len(given) - 1, "argument"))
        if callee == _STACKING:  # it copies a row into its first operand
            row = {"self": registers.argument(listed(given, 1, "argument"))}
            return call_node(name, op, callee, row, [Value(str(given[0]))])
        names = argument_names(callee, overload)
        if names is None or not self._ends_in_results(given[len(names) :], written):
            # An op on numbers has no out tensors, and may write to one of its own operands.
            names, given = None, given[:-1]
            if registers.entry(written[0] if written else 0).kind == "Tensor":
                given = tuple([i for i in given if {*registers.members(i)}.isdisjoint(written)])
            if not is_read_by_position(callee, overload):
                callee += f".{overload}"  # a rule could not tell which argument is which
        keys = names or [str(place) for place in range(len(given))]
        arguments = {key: registers.argument(one) for key, one in zip(keys, given)}
        for key in _DTYPE_ARGUMENTS:
            if isinstance(arguments.get(key), int):
                arguments[key] = DTYPES.get(arguments[key])
        written = [one for one in written if registers.entry(one).declared]
        results = [registers.write(one, is_inferred=bool(names)) for one in written]
        for place in WRITTEN_ARGUMENTS.get(callee, ()):
            results.append(registers.write(listed(given, place, "argument")))
        if operator.partition("::")[2] in TYPED_BY_RESULT and results and results[0].declared:
            arguments["dtype"] = results[0].declared.dtype
        if names and all(registers.entry(one).kind == "Tensor" for one in written):
            arguments["_typed_as_stated"] = True  # a kernel converts to its out tensor's type
        return call_node(name, op, callee, arguments, results)

    def _ends_in_results(self, rest: Sequence[int], written: Sequence[int]) -> bool:
        """Whether only results follow the named arguments. If not, the schema is another one."""
        return bool(rest) and all({*self.registers.members(one)} <= {*written} for one in rest)

    def _delegate(self, name: str, call: FlatTable) -> Node:
        """The arguments are the inputs and then the results."""
        registers = self.registers
        index = call.scalar(SLOT["DelegateCall.delegate_index"], "i")
        delegate = listed(self.delegates, index, "delegate")
        given = call.numbers(SLOT["DelegateCall.args"], "i")
        if delegate.inside:
            return nesting_call(name, delegate.inside, given, registers)
        cut = max(len(given) - 1, 0)
        while cut and registers.entry(given[cut - 1]).kind == "Tensor":
            if registers.holds_data(given[cut - 1]) or given[cut - 1] in self._updated:
                break
            cut -= 1
        arguments = {"inputs": [registers.argument(one) for one in given[:cut]]}
        results = [registers.write(one) for one in given[cut:]]
        node = call_node(name, delegate.backend, "executorch.delegate", arguments, results)
        node.payload = delegate.payload
        return node

    def _housekeeping(self, name: str, kind: str, call: FlatTable) -> Node:
        registers = self.registers
        if kind == "FreeCall":
            return call_node(name, kind, "executorch.free", {}, [])
        source, target = call.scalar(0, "i"), call.scalar(1, "i")
        if kind == "JumpFalseCall":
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
        middle = self._destination(place)
        if middle is None or not place + 1 < middle <= end:
            return None
        last = self._destination(middle - 1)
        return (middle, last) if last is not None and middle <= last <= end else None

    def _destination(self, place: int) -> int | None:
        kind, call = self._instructions[place]
        slot = SLOT["JumpFalseCall.destination_instruction"]
        return call.scalar(slot, "i") if kind == "JumpFalseCall" else None

    def _branch(self, place: int, middle: int, last: int, depth: int) -> Node:
        registers = self.registers
        test = self._instructions[place][1].scalar(SLOT["JumpFalseCall.cond_value_index"], "i")
        arguments: dict[str, Any] = {"0": registers.argument(test)}
        outer, before = registers.nodes, registers.current
        arms = []
        for start, end in ((place + 1, middle - 1), (middle, last)):
            registers.nodes, registers.current = [], dict(before)
            self._run(start, end, depth)
            made = {i: one for i, one in registers.current.items() if before.get(i) is not one}
            arms.append((registers.nodes, made))
        registers.nodes, registers.current = outer, before
        shared = [index for index in arms[0][1] if index in arms[1][1]]
        for key, name, (nodes, made) in zip("12", ("then", "else"), arms):
            arguments[key] = Graph(name, [], [made[index] for index in shared], nodes)
        results = [registers.write(index, is_inferred=True) for index in shared]
        return call_node(str(place), "JumpFalseCall", "higher_order.cond", arguments, results)

    def _is_loop(self, place: int, end: int) -> bool:
        """Whether a map or a scan starts here. Its last kernel compares a counter and a length."""
        if self._loops.get(place, end) >= end:
            return False
        kind, test = self._instructions[self._loops[place] - 1]
        index = test.scalar(SLOT["KernelCall.op_index"], "i") if kind == "KernelCall" else -1
        return self._operators[index : index + 1] == [("executorch_prim::eq", "Scalar")]

    def _loop(self, start: int, jump: int, depth: int) -> Node:
        registers = self.registers
        compared = self._instructions[jump - 1][1].numbers(SLOT["KernelCall.args"], "i")
        counter, length = (listed(compared, place, "argument") for place in (0, 1))
        outer, before = registers.nodes, registers.current
        registers.nodes, registers.current = [], dict(before)
        number = registers.write(counter)
        self._run(start, jump, depth)
        nodes, after = registers.nodes, registers.current
        rows = [row for node in nodes if node.rule == _STACKING for row in node.outputs if row]
        carried = [index for index, old in before.items() if after[index] is not old]
        registers.nodes, registers.current = outer, before
        arguments = {"0": Graph("body", [number], rows, nodes), "1": registers.argument(length)}
        results = [registers.write(int(row.id), is_inferred=True) for row in rows]
        results += [registers.write(index) for index in carried if index != counter]
        registers.current[counter] = registers.value(length)
        return call_node(str(jump), "JumpFalseCall", "executorch.loop", arguments, results)


def _instruction(instruction: FlatTable) -> tuple[str, FlatTable]:
    code = instruction.scalar(SLOT["Instruction.instr_args_type"], "B")
    call = instruction.table(SLOT["Instruction.instr_args"])
    if call is None:
        raise FlatBufferError("an instruction is empty")
    return listed(INSTRUCTION_KINDS, code - 1, "instruction kind"), call

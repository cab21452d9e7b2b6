"""Writes ONNX Runtime's table from each release's registry. `make tables` runs it.

An op that ONNX defines as a function needs no kernel of its own, so it is loaded with each type.
"""

from collections import defaultdict
from functools import cache
from itertools import product

import onnx
from onnx import helper

from tests.targets import rows
from tests.targets.onnx_cases import node_tests
from tests.targets.runtimes import PACKAGES, ask
from tracer.ir.dtypes import ONNX_DTYPES

_CODES = {f"tensor({name.lower()})": code for name, code in onnx.TensorProto.DataType.items()}
_OPEN = 2**31 - 1
_DOMAINS = ("", "ai.onnx.ml", "ai.onnx.preview.training", "ai.onnx.training", "com.microsoft")
_USUAL = ("tensor(float)", "tensor(int64)", "tensor(uint8)", "tensor(bool)")


def dtype(text):
    kind = text.partition("(")[0]
    return {"tensor": ONNX_DTYPES.get(_CODES.get(text)), "seq": "sequence"}.get(kind, kind)


def key(domain, op):
    return f"{domain}:{op}" if domain else op


def definitions(schemas):
    """Each schema with the opsets that it serves."""
    starts = defaultdict(list)
    for domain, op, since, *_ in schemas:
        starts[domain, op].append(since)
    for domain, op, since, is_removed, inputs, outputs in schemas:
        if not is_removed:
            last = min((one - 1 for one in starts[domain, op] if one > since), default=None)
            yield domain, op, (since, last), inputs, outputs


def place_of(variable, inputs, outputs):
    """A kernel names a type variable, or else a parameter."""
    named = [*enumerate(inputs), *[(f"out{at}", one) for at, one in enumerate(outputs)]]
    return next((str(at) for side in (1, 0) for at, one in named if one[side] == variable), None)


def registered(kernels, schemas):
    by_op = defaultdict(list)
    for domain, op, versions, constraints in kernels:
        by_op[domain, op].append((versions, constraints))
    for domain, op, versions, inputs, outputs in definitions(schemas):
        for (start, end), constraints in by_op[domain, op]:
            if start == versions[0] or start < versions[0] <= end != _OPEN:
                places = {place_of(name, inputs, outputs): of for name, of in constraints.items()}
                places.pop(None, None)
                yield from combinations(key(domain, op), versions, places)


def combinations(name, versions, places):
    order = sorted(places)
    names = [set(map(dtype, places[place])) for place in order]
    # A loop hands on a sequence where its body expects an optional one.
    for types in product(*[one | {"sequence"} if "optional" in one else one for one in names]):
        yield name, versions, tuple(zip(order, types)), ()


@cache
def function_probes(op, opset):
    """Models of a function's op: one with usual types, and then each variable at each type."""
    schema = onnx.defs.get_schema(op, opset)
    bodies = [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]
    if not bodies or opset < min(bodies):
        return []
    examples = [
        model.graph
        for _, model, _ in node_tests()
        if [node.op_type for node in model.graph.node] == [op]
        and all(one.name in schema.attributes for one in model.graph.node[0].attribute)
        and len(model.graph.node[0].input) <= schema.max_input
    ]
    if not examples:
        return []
    graph = min(examples, key=lambda one: len(one.node[0].input) + len(one.node[0].attribute))
    allowed = {one.type_param_str: one.allowed_type_strs for one in schema.type_constraints}
    formal = dict(zip(graph.node[0].input, schema.inputs))
    variables = {}
    for info in graph.input:
        if info.type.HasField("tensor_type") and info.name in formal:
            variables.setdefault(formal[info.name].type_str, []).append(info.name)
    variables = {name: infos for name, infos in variables.items() if name in allowed}
    usual = {
        name: next((t for t in _USUAL if t in allowed[name]), allowed[name][0])
        for name in variables
    }
    probes = [(None, None, function_model(graph, opset, variables, usual))]
    for name, infos in variables.items():
        place = str(list(graph.node[0].input).index(infos[0]))
        for text in [one for one in allowed[name] if one in _CODES]:
            probes.append(
                (place, text, function_model(graph, opset, variables, usual | {name: text}))
            )
    return probes


def function_model(graph, opset, variables, types):
    graph = onnx.GraphProto.FromString(graph.SerializeToString())
    codes = {info: _CODES[types[name]] for name, infos in variables.items() for info in infos}
    for info in graph.input:
        if info.name in codes:
            info.type.tensor_type.elem_type = codes[info.name]
    for info in graph.output:
        info.ClearField("type")
    return serialised(graph, {"": opset})


def serialised(graph, opsets, ir_version=8):
    imports = [helper.make_opsetid(*one) for one in opsets.items()]
    return helper.make_model(
        graph, opset_imports=imports, ir_version=ir_version
    ).SerializeToString()


def expanded(package, schemas, having, newest):
    """The kernels that functions add to those in `having`. A body may serve only some opsets."""
    typed = defaultdict(set)
    for name, versions, types, _ in having:
        typed[name, versions[0]].update(types)
    asked, lacking = defaultdict(list), set()
    for domain, op, (since, last), *_ in definitions(schemas):
        opsets = range(since, (last or onnx.defs.onnx_opset_version()) + 1)
        for opset in opsets if not domain and onnx.defs.has(op, since) else ():
            for place, text, model in function_probes(op, min(opset, max(newest, since))):
                asked[op, opset].append((place, text, model))
                if (place, text and dtype(text)) not in typed[op, since]:
                    lacking |= {model} if text or not typed[op, since] else set()
    models = sorted(lacking)
    replies = ask(package, [("onnx_run", model) for model in models])
    failed = {model for model, reply in zip(models, replies) if reply.error}
    for (op, opset), probes in asked.items():
        if any(model in lacking and model not in failed for *_, model in probes):
            places = defaultdict(list)
            for place, text, model in probes[1:]:
                places[place] += [text] * (model not in failed)
            yield from combinations(op, (opset, opset), places)


def most_versions(package):
    """The highest IR version that loads, and the highest opset of each domain that has one."""
    ends = [helper.make_tensor_value_info(name, 1, [1]) for name in "xy"]
    graph = helper.make_graph([helper.make_node("Abs", ["x"], ["y"])], "g", ends[:1], ends[1:])
    asked = [("IR version", n, serialised(graph, {"": 13}, n)) for n in range(8, 20)]
    for domain in _DOMAINS:
        numbers = range(1, 9) if domain else range(18, 36)
        name = f"opset of {domain or 'onnx'}"
        asked += [(name, n, serialised(graph, {"": 13, domain: n})) for n in numbers]
    replies = ask(package, [("onnx_run", model) for *_, model in asked])
    loaded = {name: n for (name, n, _), reply in zip(asked, replies) if not reply.error}
    limited = {name for (name, *_), reply in zip(asked, replies) if reply.error}
    return {name: most for name, most in loaded.items() if name in limited}


def additions(contribs):
    """For each attribute or count of inputs that a contrib op gained, the releases without it."""
    lacking = defaultdict(set)
    *_, newest = contribs.values()
    for release, ops in contribs.items():
        for op in ops.keys() & newest.keys():
            (most, names), (most_now, names_now) = ops[op], newest[op]
            for added in {*names_now} - {*names} | ({str(most)} if most < most_now else set()):
                lacking[key("com.microsoft", op), added].add(release)
    return lacking


def main():
    kernels, limits, contribs = defaultdict(set), defaultdict(set), {}
    for release, package in PACKAGES["onnxruntime"].items():
        most = most_versions(package)
        [reply] = ask(package, [("onnx_registry",)])
        registry, schemas, contrib = reply.result
        contribs[release] = {op: contrib[op] for _, op, *_ in registry if op in contrib}
        having = set(registered(registry, schemas))
        for kernel in {*having, *expanded(package, schemas, having, most["opset of onnx"])}:
            kernels[kernel].add(release)
        for limit in most.items():
            limits[limit].add(release)
    script, releases = "tests/targets/make_onnxruntime.py", list(contribs)
    rows.write("onnxruntime", script, rows.lines(kernels, releases))
    for name, found in {"files": limits, "additions": additions(contribs)}.items():
        lines = [f"{a}\t{b}\t{rows.spans(found[a, b], releases)}" for a, b in sorted(found)]
        rows.write(f"onnxruntime_{name}", script, lines)


if __name__ == "__main__":
    main()

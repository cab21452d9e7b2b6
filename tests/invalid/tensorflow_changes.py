"""One change in a sound GraphDef, judged by TensorFlow's importer."""

import tensorflow as tf

from tests.dialects.tensorflow import dense_cases, setting_cases
from tests.dialects.tensorflow.single import AS_WRITTEN
from tests.invalid.verdicts import Trial, attempt

CASES = dense_cases.CASES + setting_cases.CASES


def loader_verdict(graph_def, feeds):
    def load():
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(graph_def, name="")
        return graph

    def run(graph):
        with tf.compat.v1.Session(graph=graph, config=AS_WRITTEN) as session:
            session.run(graph.get_operation_by_name("op"), feeds)

    return attempt(load, run)


def attribute_value(r, graph, node):
    name = r.choice(sorted(key for key in node.attr if not node.attr[key].type))
    value = node.attr[name]
    if value.HasField("s"):
        value.s = r.choice([b"odd", value.s.swapcase()])
    elif value.HasField("i"):
        value.i = r.choice([0, -1, value.i + 1])
    else:
        numbers = value.list.i
        numbers[:] = r.choice([numbers[1:], [*numbers, 1], [numbers[0], 0, *numbers[2:]]])
    return f"{name} = {' '.join(str(value).split())}"


def attribute_kind(r, graph, node):
    name, field = r.choice(sorted(node.attr)), r.choice(["i", "f", "b", None])
    if field:
        setattr(node.attr[name], field, field == "b" or 1)
    else:
        del node.attr[name]
    return f"{name} as {field}"


def attribute_name(r, graph, node):
    node.attr[name := r.choice(["odd", "_odd"])].i = 1
    return f"a new {name}"


def version(r, graph, node):
    field, number = r.choice([("producer", 0), ("producer", 9999), ("min_consumer", 12)])
    setattr(graph.versions, field, number)
    return f"{field} {number}"


def wiring(r, graph, node):
    way = r.choice(["more", "fewer", "unmade", "control", "control first", "order", "name"])
    if way == "fewer":
        del node.input[-1]
    elif way == "order":
        graph.node.reverse()
    elif way == "name":
        graph.node.add(name=r.choice(["op", "a b", "-a", "a-b.c/d", "_a"]), op="NoOp")
        way += f" {graph.node[-1].name}"
    elif way == "control first":
        node.input.insert(0, f"^{node.input[0]}")
    else:
        node.input.append({"more": node.input[0], "unmade": "ghost", "control": "^ghost"}[way])
    return way


def weight(r, graph, node):
    tensor = r.choice([one for one in graph.node if one.op == "Const"]).attr["value"].tensor
    if tensor.tensor_content:
        tensor.tensor_content = r.choice([tensor.tensor_content[4:], tensor.tensor_content * 2])
    else:
        numbers = tensor.int_val or tensor.float_val
        numbers.extend([numbers[0]] * 9)
    return f"the length of a weight, {bool(tensor.tensor_content)}"


CHANGES = [attribute_value, attribute_value, attribute_kind, attribute_kind, attribute_name]
CHANGES += [version, wiring, wiring, weight]


def trial(r, folder):
    case = r.choice(CASES).build()
    graph, feeds = case.node.graph.as_graph_def(), {f"{k}:0": v for k, v in case.feeds.items()}
    for node in graph.node:
        if node.name in case.feeds:
            node.attr["shape"].shape.CopyFrom(
                tf.TensorShape(case.feeds[node.name].shape).as_proto()
            )
    node = next(one for one in graph.node if one.name == "op")
    try:
        change = f"{node.op}: {r.choice(CHANGES)(r, graph, node)}"
    except IndexError:
        return None
    (folder / "model.pb").write_bytes(graph.SerializeToString())
    return Trial(change, folder / "model.pb", *loader_verdict(graph, feeds))

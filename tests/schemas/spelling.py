"""Spells schemas as tracer.schemas.record reads them."""

from tracer.schemas.record import ANY, GROUPS


def type_set(types):
    if types is None:
        return ANY
    left, names = set(types), []
    for name, members in GROUPS.items():
        if left.issuperset(members):
            left -= set(members)
            names.append(name)
    return ",".join(names + sorted(left))


def line(op, since, inputs, outputs, types, attributes=(), flags=()):
    variables = [f"{name}={type_set(allowed)}" for name, allowed in types.items()]
    parts = [[op, str(since), *flags], inputs, outputs, variables, attributes]
    return " ".join(" | ".join(map(" ".join, parts)).split())


def table(source, newest, lines):
    ordered = sorted(lines, key=lambda one: (one.split()[0], int(one.split()[1])))
    return "\n".join([f"# From {source}, up to version {newest}", *ordered, ""])

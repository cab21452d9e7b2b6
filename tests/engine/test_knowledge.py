"""What requirements teach about symbols, and how it is forgotten."""

from tracer.dims import Cause, CauseKind, least
from tracer.facts import knowledge
from tracer.steps.scope import TraceScope


def sizes(scope, count):
    return [scope.knowledge.new("n", Cause(CauseKind.INPUT), 1) for _ in range(count)]


def test_later_news_reaches_what_was_learned_before():
    scope = TraceScope()
    first, second, third = sizes(scope, 3)
    scope.equal(second, third)
    scope.equal(first, second)
    scope.equal(first, 7)
    assert scope.knowledge.resolve(third + 1) == 8


def test_an_attempt_leaves_only_what_was_known_before_it():
    scope = TraceScope()
    first, second = sizes(scope, 2)
    scope.equal(first, second)
    with scope.attempt():
        scope.at_most(5, first)
        with scope.attempt():
            scope.equal(first, 9)
            assert scope.knowledge.resolve(second) == 9
        narrowed = scope.knowledge.resolve(second)
        assert least(narrowed) == 5
    assert scope.knowledge.resolve(second) == first
    assert least(scope.knowledge.resolve(narrowed)) == 1


def test_the_work_of_learning_grows_in_step_with_the_symbols(monkeypatch):
    calls, substitute = [], knowledge.substitute
    monkeypatch.setattr(knowledge, "substitute", lambda *a: calls.append(a) or substitute(*a))
    scope = TraceScope()
    for size in sizes(scope, 300):
        scope.at_most(3, size)
        scope.equal(size, 5)
    assert 0 < len(calls) < 10 * 300

"""The list of keys. It and the command palette are both made from the bindings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.keys import format_key
from textual.screen import ModalScreen

from tracer.render.browser.details import section
from tracer.render.browser.spans import Line, Span

from ..widgets.page import TextPane
from .browsing import BrowserScreen
from .values import ValuesScreen

_SEARCH = (
    ("conv", "in a name or an op type; takes * and ?"),
    ("name:head type:Conv", "every term must hold"),
    ("shape:*,64,*,*", "a result's shape; ... is any number of dims"),
    ("module:layers.25", "a module's path or class; source:llama.py:231 too"),
    ("block:attention", "the kind or name of a block that the op is in"),
    ("dtype:int", "a result's dtype"),
    ("attr:axis=1", "an attribute, and its value"),
)
_MARKS = (
    ("✗ ! i", "an error, a warning, a note"),
    ("◆", "the --target refuses the op, or leaves it to the CPU"),
    ("~ *", "a shape that rests on assumed constants; one from the file"),
    ("● ├ ╯", "lanes: a row; it reads that lane; it is the last that does"),
    ("↑2 ↓3", "in the graph: edges of a box that are not drawn"),
    ("Δ •", "changed by an edit; fits the search"),
    ("= ≈ ✗ ?", "two models: same, rewritten, different, undecided"),
)


class Command(NamedTuple):
    keys: str
    name: str
    text: str
    action: str
    owner: DOMNode


def commands_of(screen: BrowserScreen | ValuesScreen) -> list[Command]:
    """The bindings that have a description: those of the list, the screen and the app."""
    graph = [screen.graph] if isinstance(screen, BrowserScreen) else []
    return [
        Command(_keys(binding), binding.description, binding.tooltip, binding.action, owner)
        for owner in (screen.rows, screen, *graph, screen.app)
        for kind in type(owner).__mro__
        if kind.__module__.startswith("tracer.tui.")
        for binding in vars(kind).get("BINDINGS", ())
        if binding.tooltip
    ]


def _keys(binding: Binding) -> str:
    return " ".join([key if "+" in key else format_key(key) for key in binding.key.split(",")])


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,question_mark,q", "dismiss")]

    def __init__(self, commands: Sequence[Command]) -> None:
        super().__init__()
        keys = [(command.keys, command.text) for command in commands]
        self._lines = [
            line
            for heading, rows in (("Keys", keys), ("Search", _SEARCH), ("Marks", _MARKS))
            for line in (*section(heading, _table(rows)), [])
        ]

    def compose(self) -> ComposeResult:
        page = TextPane("help", "dialog")
        page.border_title, page.border_subtitle = "Help", "j k scroll · esc close"
        yield page

    def on_mount(self) -> None:
        self.query_one(TextPane).show(lambda width, height: self._lines)


def _table(rows: Sequence[tuple[str, str]]) -> list[Line]:
    wide = max(len(key) for key, _ in rows)
    return [[Span(f"{key:{wide}}  ", "op"), Span(text)] for key, text in rows]

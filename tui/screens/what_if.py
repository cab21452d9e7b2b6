"""Asks for another size of a dim, shape of an input, or value of a constant."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget
from textual.widgets import OptionList

from tracer.analyses.browsing.what_if import WhatIfSetting
from tracer.render.browser.details import setting_line, setting_text

from .prompt import Prompt

_HINTS = {
    "dim": "a size, or several as in N=1 H=224; nothing frees it again",
    "input": "sizes or symbols, such as 1,3,H,W",
    "constant": "a JSON number or list, such as [[0, 0], [1, 0]]",
}


class WhatIf(Prompt):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,tab", "choose(1)", priority=True),
        Binding("up,shift+tab", "choose(-1)", priority=True),
    ]
    KEYS = "↑ ↓ choose · enter trace again · esc cancel"

    def __init__(
        self,
        settings: Sequence[WhatIfSetting],
        apply: Callable[[WhatIfSetting, str], Awaitable[None]],
    ) -> None:
        super().__init__("What if", "", "", lambda text: apply(self.setting, text))
        self._settings = settings
        self._list = OptionList(*[Content(setting_line(setting)) for setting in settings])
        self._list.can_focus = False

    def above(self) -> Iterable[Widget]:
        return [self._list]

    def on_mount(self) -> None:
        self.on_option_list_option_highlighted()

    @property
    def setting(self) -> WhatIfSetting:
        return self._settings[self._list.highlighted or 0]

    def action_choose(self, step: int) -> None:
        self._list.highlighted = ((self._list.highlighted or 0) + step) % len(self._settings)

    def on_option_list_option_highlighted(self) -> None:
        self.input.value = setting_text(self.setting)
        self.input.select_all()
        self.hint.update(_HINTS.get(self.setting.kind, _HINTS["constant"]))
        self.problem.update("")

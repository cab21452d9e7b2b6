"""What the browser shows, one model or two, and how it reads them again."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeAlias

from msgspec import Struct

from tracer.analyses.data_sizes import examine_with_data_sizes
from tracer.engine.record import Options
from tracer.ir.errors import InputError
from tracer.ir.graph import Model
from tracer.render.browser.model_rows import ModelRows
from tracer.render.browser.review import Reviewer

if TYPE_CHECKING:
    from tracer.render.diff.alignment import Alignment

Progress: TypeAlias = Callable[[str], None]


class OneModel(Struct):
    load: Callable[[], Model]
    options: Options
    paths: Sequence[str] = ()  # empty for a model that is in memory
    reviewer: Reviewer | None = None

    def opened(self, progress: Progress, edits: Options | None = None) -> ModelRows:
        progress("reading the model")
        model = self.load()
        progress(f"tracing {len(model.graph.nodes):,} nodes")
        sheet = ModelRows(examine_with_data_sizes(model, self.options), reviewer=self.reviewer)
        with suppress(InputError):  # an edit that a newer file has no place for is dropped
            return sheet.traced_again(edits) if edits else sheet
        return sheet


class TwoModels(Struct):
    opened: Callable[[Progress], Alignment]
    paths: Sequence[str] = ()


def subject_of(
    given: Sequence[object], load: Callable[[object], Model], options: Options
) -> OneModel | TwoModels:
    """The subject for one or two paths or objects. An object is read before the browser starts."""
    sources = [os.fspath(one) if isinstance(one, str | os.PathLike) else load(one) for one in given]
    paths = [source for source in sources if isinstance(source, str)]
    if len(sources) == 1:
        return OneModel(lambda: load(sources[0]), options, paths)

    def opened(progress: Progress) -> Alignment:
        from tracer.compare.models import compare
        from tracer.render.diff.alignment import Alignment

        progress("reading the models")
        before, after = map(load, sources)
        return Alignment(compare(before, after, options, progress=progress))

    return TwoModels(opened, paths)

"""Drives the browser by keys, and reads its screen."""

import asyncio
import functools
import re
from contextlib import asynccontextmanager

from tracer.tui.app import Browser
from tracer.tui.subjects import OneModel

import tracer
from tracer.engine.record import Options

WIDE, NARROW = (160, 50), (80, 24)


def piloted(test):
    """Lets pytest run a coroutine."""

    @functools.wraps(test)
    def run(*arguments, **named):
        asyncio.run(asyncio.wait_for(test(*arguments, **named), 240))  # a hang is a failure

    return run


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def view(self):
        return self.app.view

    async def wait(self):
        """Until no work is left, including the work that other work starts."""
        await self.pilot.pause()
        while any(not worker.is_finished for worker in self.app.workers):
            await self.pilot.pause(0.01)
        await self.pilot.pause()

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.wait()

    @property
    def op(self):
        """The name of the op under the cursor, or None on a group."""
        return (visit := self.view.walk.visit) and visit.node.name

    @property
    def lines(self):
        rows = self.view.rows
        texts = ["".join(span.text for span in rows.line(n)) for n in range(rows.count)]
        return [" ".join(text.split()) for text in texts]

    @property
    def rows(self):
        """The lines without their lanes."""
        return [" ".join(re.sub("[●*│├┤┼╯─]", " ", text).split()) for text in self.lines]

    @property
    def row(self):
        return self.rows[self.view.rows.cursor]

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def said(self):
        return [notification.message for notification in self.app._notifications]


@asynccontextmanager
async def browsing(subject, size=WIDE):
    if not hasattr(subject, "opened"):
        subject = OneModel(functools.partial(tracer.load, subject), Options(), [str(subject)])
    async with Browser(subject).run_test(size=size) as pilot:
        user = User(pilot)
        await user.wait()
        yield user


def words(page):
    return " ".join(page.text.split())

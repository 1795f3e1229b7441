"""The picker on a terminal: its keys, and drawing it with prompt_toolkit."""

from __future__ import annotations

from asyncio import Handle
from collections.abc import Callable
from functools import partial

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import BufferControl, FormattedTextControl, HSplit, Layout, VSplit, Window
from prompt_toolkit.layout.controls import UIContent, UIControl
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.styles import Style

from sessionferry.errors import explain
from sessionferry.picker.screen import PROMPT, STYLES, Line, Screen
from sessionferry.picker.state import Choice, Picker

_ESCAPE_SECONDS = 0.05
"""How long a lone Escape is taken for the start of an arrow key."""
_PAUSE_SECONDS = 0.001


def pick(picker: Picker) -> Choice | None:
    """None if the person leaves."""
    return _Session(picker).application.run()


class _Lines(UIControl):
    def __init__(self, lines: Callable[[int, int], list[Line]]) -> None:
        self._lines = lines

    def create_content(self, width: int, height: int) -> UIContent:
        lines = self._lines(width, height)
        return UIContent(lambda number: list(lines[number]), len(lines))


class _Session:
    def __init__(self, picker: Picker) -> None:
        self._picker, self._screen = picker, Screen(picker)
        self._status = ""
        self._waiting: Callable[[], Choice | None] | None = None
        self._idler: Handle | None = None
        self._is_picking = Condition(lambda: picker.stage == "conversation" and not self._waiting)
        self._typed = Buffer(
            document=Document(picker.typed),
            multiline=False,
            read_only=~self._is_picking,
            on_text_changed=lambda buffer: setattr(picker, "typed", buffer.text),
        )
        top = [
            Window(FormattedTextControl([("class:prompt", PROMPT)]), dont_extend_width=True),
            Window(BufferControl(self._typed)),
            Window(FormattedTextControl(self._screen.tally), dont_extend_width=True, style="class:faint"),
        ]
        body = _Lines(lambda width, height: self._screen.lines(width, height, self._status))
        self.application: Application[Choice | None] = Application(
            layout=Layout(HSplit([VSplit(top, height=1), Window(body)])),
            key_bindings=self._bindings(),
            style=Style.from_dict(STYLES),
            include_default_pygments_style=False,
            color_depth=ColorDepth.MONOCHROME if picker.env.variables.get("NO_COLOR") else ColorDepth.ANSI_COLORS_ONLY,
            full_screen=True,
            max_render_postpone_time=None,
            before_render=lambda _: picker.catch_up(),
            after_render=self._after_drawing,
        )
        self.application.ttimeoutlen = _ESCAPE_SECONDS

    def _bindings(self) -> KeyBindings:
        picker, bindings = self._picker, KeyBindings()

        def bind(keys: str, action: Callable[[], object], when: Condition | bool = True) -> None:
            def handle(_: KeyPressEvent) -> None:
                action()

            for key in keys.split():
                bindings.add(key, filter=when, eager=True)(handle)

        bind("up c-p s-tab", partial(self._move, -1))
        bind("down c-n tab", partial(self._move, 1))
        bind("pageup", lambda: self._move(-self._screen.list_height))
        bind("pagedown", lambda: self._move(self._screen.list_height))
        bind("enter c-j", partial(self._soon, picker.enter))
        bind("c-t", partial(self._soon, picker.choose_target), self._is_picking)
        bind("c-y", partial(self._soon, picker.copy), self._is_picking)
        bind("y", partial(self._soon, picker.agree), Condition(lambda: picker.stage == "check"))
        bind("escape", self._back)
        bind("c-c c-d c-g", partial(self._end, None))

        @bindings.add(Keys.BracketedPaste)
        def paste(event: KeyPressEvent) -> None:
            self._typed.insert_text(" ".join(event.data.split()))

        return bindings

    def _back(self) -> None:
        self._waiting, self._status = None, ""
        if self._picker.stage == "conversation":
            self._end(None)
        self._picker.back()

    def _move(self, steps: int) -> None:
        if not self._waiting:
            self._picker.move(steps)

    def _soon(self, action: Callable[[], Choice | None]) -> None:
        """It may take a while, so the screen says so first."""
        if not self._waiting:
            self._waiting, self._status = action, "One moment…"

    def _after_drawing(self, application: Application[Choice | None]) -> None:
        if application.loop and (self._waiting or not self._picker.is_loaded):
            application.loop.call_soon(self._work)
        else:
            self._idle_soon()

    def _idle_soon(self) -> None:
        if self._idler:
            self._idler.cancel()
        if loop := self.application.loop:
            self._idler = loop.call_later(_PAUSE_SECONDS, self._idle)

    def _idle(self) -> None:
        if self._picker.use_pause():
            self._idle_soon()

    def _work(self) -> None:
        picker = self._picker
        if not self.application.future or self.application.is_done:
            return
        try:
            picker.load()
        except Exception as error:
            self.application.exit(exception=error)
            return
        picker.catch_up()
        action, self._waiting = self._waiting, None
        try:
            if action and (choice := action()):
                self._end(choice)
        except Exception as error:  # Another conversation may still do.
            picker.error = explain(error)
        self._status = ""
        self.application.invalidate()

    def _end(self, choice: Choice | None) -> None:
        if not self.application.is_done:
            self.application.exit(result=choice)

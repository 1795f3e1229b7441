"""One request, as a view sees it, and the answers that it can give."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl

import jinja2
from markupsafe import Markup
from starlette.datastructures import MultiDict
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from sessionferry import paths
from sessionferry.errors import Code, explain, failure
from sessionferry.find.selection import Filters
from sessionferry.notices import Notice, texts
from sessionferry.operations.handoff.types import LossKind
from sessionferry.render.html_templates import templates
from sessionferry.render.plain import from_home
from sessionferry.web import language
from sessionferry.web.addresses import address, conversation_address
from sessionferry.web.assets import LOCKED_SCRIPT, LOCKED_STYLE
from sessionferry.web.desktop import Desktop
from sessionferry.web.paging import PagedTranscript

PATIENCE_SECONDS = 0.5
"""What ends sooner is answered at once, without a progress bar."""
LIST_FIELDS = ("q", "role", "provider", "workspace", "days", "since", "until", "repo", "branch", "automation")
_STATUS = {Code.NOT_FOUND: 404, Code.USAGE: 400, Code.INTERNAL: 500}


class RequestContext:
    def __init__(self, desktop: Desktop, request: Request, body: bytes) -> None:
        self.desktop, self.env, self._request = desktop, desktop.env, request
        form = parse_qsl(body.decode(errors="replace"))
        self._values = MultiDict([*request.query_params.multi_items(), *form, *request.path_params.items()])

    @property
    def given(self) -> set[str]:
        return {name for name, value in self._values.items() if value}

    def text(self, name: str) -> str:
        return str(self._values.get(name, ""))

    def texts(self, name: str) -> list[str]:
        return self._values.getlist(name)

    def flag(self, name: str) -> bool:
        return self.text(name) not in ("", "0")

    def count(self, name: str) -> int | None:
        text = self.text(name).strip()
        if text and not (text.isascii() and text.isdigit() and len(text) < 10):
            raise failure(
                Code.USAGE, "not_a_number", "{text!r} is not a whole number.", "Check `{name}`.", text=text, name=name
            )
        return int(text) if text else None

    def filters(self) -> Filters:
        return Filters(
            provider=self.text("provider") or None,
            workspace=self.text("workspace") or None,
            repo=self.text("repo") or None,
            branch=self.text("branch") or None,
            days=self.count("days") or None,
            since=self.text("since") or None,
            until=self.text("until") or None,
            include_automation=self.flag("automation"),
        )

    def conversation(self) -> PagedTranscript:
        return self.desktop.conversation(self.text("agent"), self.text("id"), redact=not self.flag("reveal"))

    def again(self, path: str | None = None, /, **changed: object) -> str:
        """This request's address with some parameters changed."""
        kept = {name: value for name, value in self._request.query_params.items() if name != "token"}
        return address(path or self._request.url.path, **(kept | changed))

    def listed(self, agent: str, session_id: str, **more: object) -> str:
        """The address of a conversation, beside the list as this request has it."""
        return conversation_address(agent, session_id, **more, **{name: self.text(name) for name in LIST_FIELDS})

    def render(self, template: str, status: int = 200, **values: object) -> Response:
        token = getattr(self._request.state, "token_to_keep", None)
        return _rendered(
            self._request, template, status, context=self, token=token, assets=self._request.state.assets_path, **values
        )

    def while_indexing(self) -> Response | None:
        """The progress of the first index, for a view that would otherwise have to wait for it."""
        if self.desktop.indexing.ends_within(PATIENCE_SECONDS):
            return None
        return self.render("indexing.html" if self._wants_part else "indexing_page.html", job=self.desktop.indexing)

    def failure(self, raised: Exception) -> Response:
        error = explain(raised)
        template = "failure.html" if self._wants_part else "failure_page.html"
        return self.render(template, _STATUS.get(error.code, 409), error=error)

    def short(self, path: str) -> str:
        return from_home(path, self.env.home)

    def worded(self, notice: Notice) -> Notice:
        return language.reworded(notice, _spoken(self._request), self.env.home)

    def lines(self, notices: Iterable[Notice]) -> list[str]:
        return texts(map(self.worded, notices))

    @property
    def _wants_part(self) -> bool:
        return self._request.url.path.startswith("/-/")


def locked_page(request: Request) -> Response:
    """Holds no data. Its script asks for the same address again with the token, if this browser has it."""
    return _rendered(request, "locked.html", 401, script=Markup(LOCKED_SCRIPT), style=Markup(LOCKED_STYLE))


def _spoken(request: Request) -> str:
    return language.preferred(request.headers.get("accept-language", ""))


def _rendered(request: Request, template: str, status: int, **values: object) -> Response:
    html = page_templates(_spoken(request)).get_template(template).render(values)
    return HTMLResponse(html.encode(errors="replace"), status)


@cache
def page_templates(spoken: str) -> jinja2.Environment:
    environment = templates(language.translations(spoken), Path(__file__).with_name("templates"))
    environment.globals.update(language=spoken, address=address, conversation_address=conversation_address)
    environment.globals.update(list_fields=LIST_FIELDS, loss_kind=LossKind)
    environment.filters.update(folder_name=paths.folder_name, without_flags=language.without_flags)
    environment.filters.update(compact=_compact, dollars="${:,.2f}".format)
    return environment


def _compact(count: float) -> str:
    """As tokens are counted everywhere, in any language."""
    units = ((1e9, "B"), (1e6, "M"), (1e3, "k"))
    return next((f"{count / size:.3g}{unit}" for size, unit in units if count >= size * 0.9995), f"{count:.0f}")

"""Every address. Those outside `/-/` are listed in docs/desktop.md and stay; the others are the page's own."""

from __future__ import annotations

from collections.abc import Callable

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sessionferry.errors import Code, SessionsError, failure
from sessionferry.web.assets import ASSETS, asset
from sessionferry.web.context import RequestContext
from sessionferry.web.desktop import Desktop
from sessionferry.web.views import browsing, evidence, handing_off, keeping, log, moving, operations, reading, usage

View = Callable[[RequestContext], Response]

VIEWS: list[tuple[str, str, View]] = [
    ("GET", "/", browsing.start),
    ("GET", "/c/{agent}/{id:path}", reading.conversation),
    ("GET", "/workspaces", moving.workspaces),
    ("GET", "/evidence", evidence.evidence),
    ("GET", "/usage", usage.usage),
    ("GET", "/archive", keeping.archive),
    ("GET", "/log", log.log),
    ("GET", "/-/browser", browsing.browser),
    ("GET", "/-/results", browsing.results),
    ("GET", "/-/palette", browsing.palette),
    ("GET", "/-/turns", reading.turns),
    ("GET", "/-/find", reading.find),
    ("GET", "/-/files", reading.changed_files),
    ("GET", "/-/secret", reading.secret),
    ("GET", "/-/export-form", reading.export_form),
    ("GET", "/-/export", reading.export),
    ("GET", "/-/folders", moving.folders),
    ("GET", "/-/handoff", handing_off.form),
    ("POST", "/-/handoff", handing_off.check),
    ("POST", "/-/resume", handing_off.resume),
    ("POST", "/-/launch", handing_off.launch),
    ("GET", "/-/migrate", moving.migrate_form),
    ("POST", "/-/migrate", moving.migrate_plan),
    ("GET", "/-/rename", moving.rename_form),
    ("POST", "/-/rename", moving.rename_plan),
    ("GET", "/-/backup", keeping.backup_form),
    ("POST", "/-/backup", keeping.backup_plan),
    ("POST", "/-/verify", keeping.verify),
    ("GET", "/-/restore", keeping.restore_form),
    ("POST", "/-/restore", keeping.restore_plan),
    ("GET", "/-/fix", keeping.fix_form),
    ("POST", "/-/fix", keeping.fix_plan),
    ("GET", "/-/undo", log.undo_form),
    ("POST", "/-/undo", log.undo_plan),
    ("GET", "/-/job", operations.progress),
    ("POST", "/-/job", operations.confirm),
]


def application(desktop: Desktop) -> Starlette:
    async def answer(request: Request, view: View) -> Response:
        context = RequestContext(desktop, request, await request.body())
        try:
            return await run_in_threadpool(view, context)
        except Exception as error:
            if desktop.env.variables.get("SESSIONS_DEBUG") and not isinstance(error, SessionsError):
                raise
            return context.failure(error)

    def route(method: str, path: str, view: View) -> Route:
        async def endpoint(request: Request) -> Response:
            return await answer(request, view)

        return Route(path, endpoint, methods=[method])

    async def not_found(request: Request, _: Exception) -> Response:
        return await answer(request, _no_such_page)

    routes = [*(route(*each) for each in VIEWS), *(Route(f"/-/static/{{key}}/{name}", asset) for name in ASSETS)]
    return Starlette(routes=routes, exception_handlers={404: not_found})


def _no_such_page(_: RequestContext) -> Response:
    raise failure(Code.NOT_FOUND, "no_such_page", "There is no such page.", "Check the address.")

"""What the tools take. Each description is written for the model that calls them."""

from __future__ import annotations

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from sessionferry.agents import AGENTS
from sessionferry.find.search import ROLES
from sessionferry.reports.usage import GROUPINGS

_Term = Annotated[str, Meta(min_length=1, max_length=200)]
_Id = Annotated[str, Meta(min_length=1, max_length=200, description="A sessionId, a unique start of one, or AGENT:ID")]
_Limit = Annotated[int, Meta(ge=1, le=100, description="At most this many; a page may hold fewer")]
_Agent = Annotated[str, Meta(extra_json_schema={"enum": list(AGENTS)})]
_Grouping = Annotated[str, Meta(extra_json_schema={"enum": list(GROUPINGS)})]
_Role = Annotated[str, Meta(extra_json_schema={"enum": list(ROLES)})]


class Arguments(Struct, kw_only=True, rename="camel", forbid_unknown_fields=True):
    pass


class QueryArguments(Arguments, kw_only=True):
    provider: Annotated[_Agent, Meta(description="One agent's history only")] | UnsetType = UNSET
    agent: Annotated[_Agent, Meta(description="The same as provider")] | UnsetType = UNSET
    workspace: Annotated[str, Meta(description="Only this folder and those below; give its full path")] = ""
    repo: Annotated[str, Meta(description="Only the git repository at this full path, in all its worktrees")] = ""
    branch: Annotated[str, Meta(description="Only conversations that recorded this git branch")] = ""
    session_id: _Id | UnsetType = UNSET
    days: Annotated[float, Meta(ge=0, description="Only turns of the last so many days")] | UnsetType = UNSET
    since: Annotated[str, Meta(description="Only turns from then on: an ISO date or time, today, 12h, 3d, 2w")] = ""
    until: Annotated[str, Meta(description="Only turns before then; as since")] = ""
    query: Annotated[str, Meta(description="Only with this text in the title, id, workspace or first prompt")] = ""
    include_automation: Annotated[bool, Meta(description="Also subagents and automated runs")] = False
    include_rewound: Annotated[bool, Meta(description="Also turns that the person rewound or undid")] = False
    limit: _Limit = 20
    offset: Annotated[int, Meta(ge=0, description="The nextOffset of the page before")] = 0


class SearchArguments(QueryArguments, kw_only=True):
    terms: Annotated[list[_Term], Meta(min_length=1, max_length=20, description="Literal texts that must all occur")]
    roles: Annotated[list[_Role], Meta(description="Default: user and assistant. tool is calls and their output")] = []


class EvidenceArguments(QueryArguments, kw_only=True):
    terms: Annotated[list[_Term], Meta(max_length=20, description="Any may occur. None: find recurring requests")] = []


class BlameArguments(QueryArguments, kw_only=True):
    path: Annotated[str, Meta(min_length=1, max_length=4096, description="The full path of a file or a folder")]


class UsageArguments(QueryArguments, kw_only=True):
    by: Annotated[_Grouping, Meta(description="What a row stands for")] = "day"


class ShowArguments(Arguments, kw_only=True):
    id: _Id
    turn: Annotated[int, Meta(ge=0, description="The turnIndex to start at")] = 0
    turn_id: Annotated[str, Meta(max_length=200, description="Only this turn; a rewound one has no turnIndex")] = ""
    limit: _Limit = 20
    offset: Annotated[int, Meta(ge=0, description="Start this many characters into that turn: its nextOffset")] = 0


class CheckArguments(Arguments, kw_only=True):
    id: _Id
    to: Annotated[_Agent, Meta(description="The agent to go on in")]
    full: Annotated[bool, Meta(description="All turns, not only those since the last compaction")] = False
    redact: (
        Annotated[bool, Meta(description="Mask secrets in the copy. Default: unless its model is local")] | UnsetType
    ) = UNSET
    max_tokens: Annotated[int, Meta(ge=0, description="Fit the copy into so many tokens; 0: all")] | UnsetType = UNSET

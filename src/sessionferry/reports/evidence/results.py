"""What `analyze` and `audit` return. Scripts rely on these keys; one whose value is unknown is left out."""

from __future__ import annotations

from msgspec import Struct

ARTIFACT_TYPES = ("path", "plan-file", "pull-request", "branch", "command", "url")


class Artifact(Struct, frozen=True, rename="camel", gc=False):
    """A file, address or command that a prompt names."""

    type: str
    value: str
    provider: str
    session_id: str


class Example(Struct, kw_only=True, rename="camel", omit_defaults=True):
    """A turn, cited."""

    provider: str
    session_id: str
    workspace_path: str
    workspace_path_confidence: str
    workspace_path_source: str | None = None
    turn_index: int | None = None
    """A rewound turn has none."""
    turn_id: str
    rewound: bool = False
    timestamp_ms: int | None = None
    is_first_user_turn: bool
    is_subagent: bool = False
    """Then a model wrote the text, not the person."""
    text: str
    """At most 180 characters, on one line."""


class Match(Example, kw_only=True):
    """A prompt that matches a query."""

    updated_at_ms: int | None = None
    """Of the conversation."""
    query: str
    matched_queries: list[str]
    artifacts: list[Artifact]


class Pattern(Struct, kw_only=True, rename="camel"):
    """A request that recurs, with examples."""

    id: str
    bucket: str
    group_key: str
    label: str
    support: int
    """In how many conversations it was said."""
    wordings: int
    """In how many ways."""
    signals: list[str]
    """The bucket's keywords that occur in it."""
    artifacts: list[Artifact]
    examples: list[Example]


class Evidence(Struct, kw_only=True, rename="camel"):
    """What the person typed: matches, recurring requests and the things that they name."""

    schema_version: int = 1
    provider: str
    scanned_sessions: int
    scanned_user_turns: int
    skipped_user_turns: int = 0
    """Prompts without a fragment of a pattern's length."""
    excluded_fragments: int = 0
    """Fragments that are noise or have no keyword."""
    matches: list[Match]
    patterns: list[Pattern] = []
    artifacts: dict[str, list[Artifact]]
    """By type."""


class Extraction(Struct, kw_only=True, rename="camel"):
    """The evidence alone, without the analysis of metadata."""

    provider: str
    evidence: Evidence
    hidden: int
    """Subagent and automation conversations whose turns were not scanned."""
    warnings: list[str]


class PhraseCount(Struct, gc=False):
    """How often a phrase occurs."""

    phrase: str
    count: int


class Tops(Struct, kw_only=True, rename="camel", omit_defaults=True):
    """What a class of conversations opens with. Each count is of conversations."""

    total_sessions: int
    top_first_query_prefixes: list[PhraseCount]
    top_first_query_words: list[PhraseCount]
    candidate_preference_markers: list[PhraseCount]
    candidate_noise_markers: list[PhraseCount]


class Sample(Struct, kw_only=True, rename="camel", omit_defaults=True):
    """One conversation among samples."""

    session_id: str
    workspace_path: str
    title: str | None = None
    first_user_query: str | None = None
    reason: str


class Samples(Struct):
    """A count of conversations, and a few of them."""

    total: int
    samples: list[Sample]


class Diagnostics(Struct, kw_only=True, rename="camel"):
    """Conversations whose metadata is doubtful, by reason."""

    suspicious_automation: Samples
    decoded_workspace_paths: Samples
    missing_display_titles: Samples
    missing_store_db_metadata: Samples
    preference_markers: Samples
    noise_markers: Samples


class MetadataGap(Struct):
    """A kind of fact that some conversations lack."""

    id: str
    severity: str
    count: int
    message: str


class Analysis(Tops, kw_only=True):
    """What the conversations' metadata says, with the evidence if it was asked for."""

    provider: str
    missing: dict[str, int]
    classifications: dict[str, int]
    workspace_path_confidence: dict[str, int]
    workspace_path_source: dict[str, int]
    class_breakdown: dict[str, Tops]
    index_improvement_candidates: list[MetadataGap] | None = None
    """Only for a single agent."""
    diagnostics: Diagnostics | None = None
    """Only for a single agent, whose name is its key in JSON."""
    evidence: Evidence | None = None
    hidden: int
    """Subagent and automation conversations whose turns were not scanned."""
    warnings: list[str]


class SkillExample(Example, kw_only=True):
    """Its `text` is the prompt, or the name that the model loaded."""

    use: str
    """`typed` or `loaded`."""


class Installation(Struct, rename="camel"):
    """One file of a skill or slash command, and the agents that read it."""

    kind: str
    """`skill` or `command`."""
    scope: str
    """`user` or `project`."""
    path: str
    agents: list[str]


class SkillUsage(Struct, kw_only=True, rename="camel"):
    """How often the person typed a skill or slash command, and how often a model loaded it."""

    name: str
    typed: int
    loaded: int
    last_used_at: str | None
    """ISO 8601; null if it is unused, or its uses have no time."""
    last_used_at_ms: int | None
    installed: bool
    """False for an agent's built-in command, and for what has been removed."""
    agents: list[str]
    """Those that it is installed for."""
    installations: list[Installation]
    examples: list[SkillExample]
    """Newest first."""


class Audit(Struct, kw_only=True, rename="camel"):
    """Every skill and slash command that is installed or was used."""

    provider: str
    scanned_sessions: int
    skills: list[SkillUsage]
    """Most used first."""
    hidden: int
    """Subagent and automation conversations whose uses were not counted."""
    warnings: list[str]

"""The types of the REST API's requests and responses, from which the OpenAPI document is built.

The class names are the document's schema names and must not change. Refer to them with the module, as in
`schemas.Replay`, since some match names in the model. The tests validate every response against these types.
"""

from typing import Annotated, Any, Generic, Literal, TypeVar

from msgspec import Meta, Struct

from kreplay.model.drift import Drift, Mark, Review, Severity
from kreplay.model.lifecycle import Event, JobSpec, State
from kreplay.model.scorecards import Scorecard
from kreplay.model.triggers import Short, Trigger

Item = TypeVar("Item")
PAGE_ITEMS = 500


class Paging(Struct):
    limit: Annotated[int, Meta(ge=1, le=PAGE_ITEMS)] = 50
    cursor: Annotated[str, Meta(max_length=400, description="The `next_cursor` of the page before.")] = ""


class IncidentQuery(Paging):
    search: Annotated[str, Meta(max_length=200, description="Words that must all occur, in any letter case.")] = ""
    service: Short = ""
    kind: Short = ""
    replayable_only: bool = False


class ReplayQuery(Paging):
    fixture: Short = ""
    state: State | Literal[""] = ""


class PayloadQuery(Struct):
    seq: Annotated[int, Meta(ge=0, description="Of a poll or an output.")] = 0
    message: Annotated[int, Meta(ge=0, description="Which of a poll's messages, from 0.")] = 0


class VariantQuery(Struct):
    name: Annotated[str, Meta(max_length=40, description="One of the result's `details.downloads`.")] = ""


class NewReplay(Trigger, frozen=True):
    """A trigger's fields, and `dry_run`."""

    dry_run: bool = False


class NewReview(Struct, forbid_unknown_fields=True):
    metric: Annotated[str, Meta(max_length=400)]
    mark: Mark
    note: Annotated[str, Meta(max_length=2000)] = ""


class Page(Struct, Generic[Item]):
    items: list[Item]
    next_cursor: str | None
    unsearched: Annotated[int, Meta(description="For incidents: fixtures that the search has not read yet.")] = 0


class Problem(Struct):
    code: str
    message: str
    hint: str


class Error(Struct):
    error: Problem


class Failure(Struct):
    kind: str
    type: str | None
    message: str
    at: dict[str, Any]
    subject: str | None
    where: str | None


class Incident(Struct):
    """A group of like failures. `id` is the id of the incident's main fixture."""

    id: str
    uri: str
    incident: str
    service: str
    failure: Failure
    count: int
    start: Literal["genesis", "snapshot"]
    messages: int
    replayable: bool
    first: str
    last: str
    fixtures: list[str]
    matching_fixture: Annotated[str | None, Meta(description="Its failing message has what was searched for.")] = None


class Fixture(Struct):
    id: str
    service: str
    run: str
    hostname: str
    time: str
    failure: Failure
    traceback: str
    start: Literal["genesis", "snapshot"]
    messages: int
    steps: int
    records: int
    replayable: bool
    build_digest: str
    git_commit: str | None
    origin: str | None
    omissions: list[dict[str, str]]


class Record(Struct):
    """One record of a fixture. It also has the fields of its kind, as in `kreplay inspect --json`."""

    seq: int
    record: str


class Verification(Struct):
    status: Literal["consistent", "incomplete", "inconsistent"]
    fixture: str | None
    records_read: int
    last_verified_seq: int | None
    diagnostics: list[dict[str, Any]]
    omissions: list[dict[str, str]]


class Build(Struct):
    name: str


class Progress(Struct):
    done: int
    total: int


class Replay(JobSpec, frozen=True, kw_only=True):
    """A replay job: what was asked for, and its current state."""

    build: str
    baseline_build: str | None
    state: State
    attempts: int
    error: Problem | None
    events: list[Event]
    verdict: str | None
    text: str | None
    severity: Severity | None
    progress: Progress | None
    reviews: list[Review]
    dry_run: bool = False


class Result(Struct):
    """Also has the fields of `kreplay replay --json` or, given a baseline build, of `kreplay diff --json`."""

    replay_id: str
    fixture: str
    build: str
    idempotency_key: str | None
    configuration_hash: str
    verdict: str
    text: str
    time: str
    scorecard: Scorecard | None = None
    drift: Drift | None = None
    evidence: dict[str, Any] | None = None


class Node(Struct):
    id: str
    kind: Literal["fixture", "replay"]


class Edge(Struct, rename={"source": "from"}):
    source: str
    to: str
    kind: Literal["derived", "replayed", "followed", "baseline"]


class Lineage(Struct):
    replay_id: str
    nodes: list[Node]
    edges: list[Edge]
    truncated: bool


class FindQuery(Struct):
    """A message must match every condition that is given."""

    service: Annotated[str, Meta(max_length=200, description="Required.")] = ""
    offset: Annotated[str, Meta(max_length=300, description="TOPIC:PARTITION:OFFSET")] = ""
    key: Annotated[str, Meta(max_length=2000, description="Its text, or its bytes as 0x1f….")] = ""
    output: Annotated[str, Meta(max_length=2000, description="FIELD=VALUE, in the value of an output.")] = ""
    since: Annotated[str, Meta(max_length=60, description="A duration ago, or an ISO 8601 time.")] = ""
    until: Annotated[str, Meta(max_length=60, description="A duration ago, or an ISO 8601 time.")] = ""
    limit: Annotated[int, Meta(ge=1, le=PAGE_ITEMS)] = 50


class ArchivedStep(Struct):
    topic: str | None
    partition: int | None
    offset: int | None
    time: str
    fixture: str
    seq: int


class FoundMessage(ArchivedStep):
    key: str | None
    run: str


class ArchiveGap(Struct):
    since: str
    until: str
    messages: int | None
    cause: str
    reason: str
    hostname: str


class CoverageOverTime(Struct):
    """Equal periods of `seconds` each, from `since` on. `gaps` has the indexes of those with a gap.

    `messages` are estimates that add up to the total. `spans` has, for each, the times between which they were polled.
    """

    since: str
    seconds: int
    messages: list[int]
    gaps: list[int]
    spans: list[list[str]] = []


class Coverage(Struct):
    """What the archive holds of a period."""

    since: str | None
    until: str | None
    segments: int
    messages: int
    runs: int
    builds: int
    gap_count: int
    gap_messages: int
    gaps: list[ArchiveGap]
    over_time: CoverageOverTime | None = None


class FoundMessages(Struct):
    items: list[FoundMessage]
    has_more: bool
    coverage: Coverage
    warnings: list[str]


class ShadowQuery(Paging):
    service: Short = ""


class Shadow(Struct):
    id: str
    created: str
    service: str
    build: str
    baseline: str | None
    verdict: str
    meaning: str
    messages: int
    outputs: dict[str, int]


class ShadowField(Struct):
    destination: str
    field: str
    changed: int
    of: int
    rule: str | None
    example: dict[str, Any]


class ShadowFailure(Struct):
    failure: str
    count: int
    kind: str
    type: str | None
    message: str
    traceback: str
    first: ArchivedStep


class ShadowUnjudged(Struct):
    reason: str
    meaning: str
    messages: int
    detail: str
    first: ArchivedStep


class ShadowReport(Shadow):
    continuous: bool
    segments: int
    unreached_messages: int
    fields: list[ShadowField]
    failures: list[ShadowFailure]
    unjudged: list[ShadowUnjudged]
    coverage: Coverage
    unchecked: list[str]
    rules: list[str]
    notes: list[str]

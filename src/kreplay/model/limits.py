"""The limits that a user can meet outside the tap.

`make generate` writes docs/limits.md from the comment above each, which reads "What it bounds. Past it: what happens."

The tap imports nothing of kreplay, so its own limits are in `tap/core/limits.py`. Those that both use
are imported here.
"""

from kreplay.tap.core.limits import AGENT_SCHEMA_BYTES as AGENT_SCHEMA_BYTES
from kreplay.tap.core.limits import BUILD_START_SECONDS as BUILD_START_SECONDS
from kreplay.tap.core.limits import FILE_BYTES as FILE_BYTES
from kreplay.tap.core.limits import FIXTURE_DECOMPRESSED_BYTES as FIXTURE_DECOMPRESSED_BYTES
from kreplay.tap.core.limits import HANG_AFTER_SECONDS as HANG_AFTER_SECONDS
from kreplay.tap.core.limits import KIB as KIB
from kreplay.tap.core.limits import MIB as MIB
from kreplay.tap.core.limits import NESTING as NESTING
from kreplay.tap.core.limits import NOTES_BYTES as NOTES_BYTES
from kreplay.tap.core.limits import REPLAY_FILE_BYTES as REPLAY_FILE_BYTES
from kreplay.tap.core.limits import REPLAY_MEMORY_BYTES as REPLAY_MEMORY_BYTES
from kreplay.tap.core.limits import RING_BYTES as RING_BYTES
from kreplay.tap.core.limits import RING_BYTES_MOST as RING_BYTES_MOST
from kreplay.tap.core.limits import SNAPSHOT_BYTES as SNAPSHOT_BYTES
from kreplay.tap.core.limits import SNAPSHOT_SHARE as SNAPSHOT_SHARE
from kreplay.tap.core.limits import WINDOW_BYTES as WINDOW_BYTES
from kreplay.tap.core.limits import WINDOW_EMPTY_POLLS as WINDOW_EMPTY_POLLS
from kreplay.tap.core.limits import WINDOW_MESSAGES as WINDOW_MESSAGES

# --- Spool, Redis and store

# A window with its snapshots, and so one run in the spool or in Redis.
# Past it: older snapshots are dropped; with none left, the window starts with a gap.
WINDOW_BYTES_STRETCHED = 256 * MIB
# Steps in one entry of the journal. Past it: another entry begins.
CHUNK_BYTES = 1 * MIB
# The life of a silent run in Redis. Past it: it expires.
JOURNAL_TTL_SECONDS = 86_400
# The life of an ended run in Redis. Past it: it expires.
JOURNAL_ENDED_TTL_SECONDS = 600
# Replayable fixtures of one incident and build. Past it: the failure is only counted.
FIXTURES_PER_BUILD = 4
# Fixtures of one incident. Past it: the failure is only counted.
FIXTURES_PER_INCIDENT = 20
# One sidecar's fixtures of new incidents, and as many again of known ones.
# Past it: counted as `refused`; an incident is not listed until it has a fixture.
FIXTURES_PER_HOUR = 120
# Those fixtures compressed, for each of the two kinds. Past it: counted as `refused`.
STORE_BYTES_PER_HOUR = 2048 * MIB
# Failures waiting for the store with their windows; repeats may use half. Past it: the failure is only counted.
OUTBOX_FAILURES = 200
# Those failures together; repeats may use half. Past it: a repeat is only counted; a new incident is stored with a gap.
OUTBOX_BYTES = 256 * MIB
# Incidents whose counts wait for the store. Past it: only the metrics count them.
OUTBOX_COUNTS = 1_000
# Compressed records in the sidecar's memory while the spool's disk is full. Past it: the oldest are dropped.
SPILL_BYTES = 32 * MIB
# Values of the label `seam` in one sidecar's metrics. Past it: the label is `other`.
FAULT_METRIC_SEAMS = 32
# An object that counts as small. Past it: it travels in parts of 5 MiB, four at a time.
STORE_SMALL_OBJECT_BYTES = 2 * MIB
# A request to a cloud's store (`AWS_TIMEOUT`, `GOOGLE_TIMEOUT`, `AZURE_TIMEOUT`). Past it: the store is unreachable.
STORE_REQUEST_SECONDS = 30
# A request for one part of a large object (the same variables). Past it: the store is unreachable.
STORE_PART_SECONDS = 300
# Attempts at a write that the store refuses with 429, 1 to 2 s apart. Past it: the store is unreachable.
STORE_THROTTLED_ATTEMPTS = 6

# --- The webhook

# Silence while connecting to the webhook, or waiting for its answer. Past it: the attempt has failed.
WEBHOOK_REQUEST_SECONDS = 10
# One process's attempts at a notice, 2 to 60 s apart. Past it: counted as `failed`.
WEBHOOK_ATTEMPTS = 6
# How long a notice is left to the process that claimed it. Past it: another that has the notice may claim it.
WEBHOOK_CLAIM_SECONDS = 420
# Claims on one notice. Past it: counted as `failed`.
WEBHOOK_CLAIMS = 3
# Notices waiting in one process. Past it: a new one is counted as `failed`.
WEBHOOK_WAITING = 200
# The age of an incident or a verdict when a process first meets it. Past it: it is not announced.
WEBHOOK_NEWS_SECONDS = 86_400
# The webhook's URL. Past it: refused.
WEBHOOK_URL_CHARACTERS = 4_096

# --- The archive

# A segment's steps, uncompressed; or four times its snapshot if that is more. Past it: it ends at the next snapshot.
SEGMENT_BYTES = 4 * MIB
# Steps after one snapshot. Past it: a gap until the next snapshot.
SEGMENT_BYTES_MOST = 64 * MIB
# How long a message waits for its segment to fill. Past it: the segment is stored as it is.
SEGMENT_SECONDS = 300
# Compressed traffic waiting in the spool; it also leaves `OUTBOX_BYTES` or a quarter of the disk free.
# Past it: new traffic is dropped and counted, leaving a gap.
ARCHIVE_BACKLOG_BYTES = 256 * MIB
# One service's archive (`--archive-size`). Past it: the oldest segments are deleted.
ARCHIVE_BYTES = 10_240 * MIB
# The time between rounds of expiry, or a quarter of `--archive` if that is less. Past it: the next round starts.
ARCHIVE_EXPIRY_SECONDS = 600
# An index, a table of messages or a shadow report. Past it: refused as damaged.
ARCHIVE_OBJECT_BYTES = 128 * MIB
# Results of `find --json` (`--limit`). Past it: the newest are given, with a note.
FOUND_MESSAGES = 10_000
# `--limit`. Past it: refused.
FOUND_MESSAGES_MOST = 1_000_000
# Segments that Studio decodes for one search by output. Past it: refused.
SERVED_SEARCH_SEGMENTS = 50
# Distinct fields, and distinct failures, in a shadow report. Past it: the rest count as `(others)`.
SHADOW_FINDINGS = 1_000
# A shadow report's notes, used rules and unchecked items, each. Past it: the rest are not named.
SHADOW_NOTES = 50

# --- Input files and messages

# A fixture's file. Past it: refused.
FIXTURE_BYTES = 512 * MIB
# Values that any fixture may decode to. Past it: refused, unless `FIXTURE_VALUES_PER_BYTE` allows them.
FIXTURE_VALUES = 2_000_000
# Further values for each byte of the file. Past it: refused.
FIXTURE_VALUES_PER_BYTE = 200
# Values that take no bytes, for each byte of an Avro record. Past it: the schema is not used.
AVRO_VALUES_PER_BYTE = 16
# A trigger. Past it: an error result.
TRIGGER_BYTES = 64 * KIB
# A result on the topic. Past it: a summary is sent, and the store has all of it.
RESULT_MESSAGE_BYTES = 875 * KIB
# A settings file or a schema. Past it: refused.
CONFIG_BYTES = 1 * MIB
# The wait of `kreplay job` for kubectl. Past it: an error.
KUBECTL_SECONDS = 60
# A file that holds one message. Past it: refused.
MESSAGE_FILE_BYTES = 64 * MIB
# Redaction rules. Past it: refused.
REDACTION_RULES = 1_000
# A SQL statement that redaction parses. Past it: if it names a covered column, all its values are replaced.
PARSED_SQL_CHARACTERS = 100_000
# Encryption keys. Past it: refused.
ENCRYPTION_KEYS = 100

# --- Replay

# One step, not counting its wait for a core (`--hang-after`). Past it: a `hang`.
STEP_SECONDS = 10
# Git-ignored files, each up to `FILE_BYTES`, that `git:REV` copies from the working tree.
# Past it: the rest are left out.
IGNORED_FILES = 200
# Entries in an `--answers` file, which may be up to `CONFIG_BYTES`. Past it: refused.
SUPPLIED_ANSWERS = 1_000

# --- Checking a fix

# Variants that `diff` plays (`--budget`). Past it: the search ends.
VARIANTS = 1_000
# Numbered variants that are played before the search makes its own. Past it: the rest are mixed in.
NUMBERED_VARIANTS_FIRST = 120
# `--budget`. Past it: refused.
VARIANTS_MOST = 20_000
# A variant's step; more where healthy steps are slow. Past it: a `hang`.
VARIANT_CPU_SECONDS = 0.15
# The growth of a variant's memory. Past it: the build is killed.
VARIANT_MEMORY_BYTES = 256 * MIB
# A payload that is decoded. Past it: it stays undecoded.
DECODED_PAYLOAD_BYTES = 4 * MIB
# What any gzip, zlib or zstd payload may expand to.
# Past it: it stays undecoded, unless `DECOMPRESSION_RATIO` allows it.
DECOMPRESSED_BYTES = 256 * KIB
# How many times its size a payload may expand to, within `DECODED_PAYLOAD_BYTES`. Past it: it stays undecoded.
DECOMPRESSION_RATIO = 100
# Levels of a JSON payload whose fields are varied. Past it: deeper fields are not varied, though they are redacted.
JSON_NESTING = 200
# Fields of one payload that are varied. Past it: the rest are not varied.
VARIED_FIELDS = 500
# Replays that `shrink` spends by default. Past it: it keeps the smallest fixture so far.
SHRINK_REPLAYS = 1_000
# Replays that `diff` spends on finding the cause. Past it: the cause is reported as not found.
CAUSE_REPLAYS = 100
# Distinct failures that `diff` shrinks. Past it: the rest keep their whole window.
FINDS_SHRUNK = 5
# Replays that `diff` spends on shrinking each failure. Past it: it keeps the smallest so far.
FIND_SHRINK_REPLAYS = 40
# Python files, each up to `FILE_BYTES`, that `diff` compares to find the patch. Past it: the rest are not read.
SOURCE_FILES = 5_000
# Changed and used files that `diff` reads constants from. Past it: the rest are not read.
SOURCE_FILES_PARSED = 300
# Copies of a build that play variants side by side. Past it: variants wait their turn.
HOSTS = 16

# --- Studio and the HTML report

# Failing variants whose input and traceback a result keeps. Past it: the rest are listed without them.
SHOWN_FAILING_VARIANTS = 200
# Lines of the patch that a result keeps. Past it: the rest are counted.
SHOWN_PATCH_LINES = 600
# The failing variants that one replay stores for download. Past it: the rest have no download.
STORED_VARIANT_BYTES = 32 * MIB
# Characters of an incident's failing messages that Studio's search looks in. Past it: long values are shortened.
SEARCHED_MESSAGE_CHARS = 256 * KIB
# Characters of failing messages that Studio keeps for its search. Past it: the page says how many it did not search.
SEARCH_CACHE_CHARS = 128 * MIB
# How long one search reads fixtures that no search has read yet. Past it: the page says so; the next search reads on.
SEARCH_SECONDS = 2

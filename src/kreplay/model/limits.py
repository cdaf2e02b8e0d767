"""The limits that a user can meet outside the tap. docs/limits.md explains each.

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

# Journal and sidecar
WINDOW_BYTES_STRETCHED = 256 * MIB
CHUNK_BYTES = 1 * MIB
JOURNAL_TTL_SECONDS = 86_400
JOURNAL_ENDED_TTL_SECONDS = 600
FIXTURES_PER_BUILD = 4
FIXTURES_PER_INCIDENT = 20
FIXTURES_PER_HOUR = 120
STORE_BYTES_PER_HOUR = 2048 * MIB
OUTBOX_FAILURES = 200
OUTBOX_BYTES = 256 * MIB
OUTBOX_COUNTS = 1_000
SPILL_BYTES = 32 * MIB
FAULT_METRIC_SEAMS = 32

# The archive
SEGMENT_BYTES = 4 * MIB
SEGMENT_BYTES_MOST = 64 * MIB
SEGMENT_SECONDS = 300
ARCHIVE_BACKLOG_BYTES = 256 * MIB
ARCHIVE_BYTES = 10_240 * MIB
ARCHIVE_EXPIRY_SECONDS = 600
ARCHIVE_OBJECT_BYTES = 128 * MIB

# Reading
FIXTURE_BYTES = 512 * MIB
FIXTURE_VALUES = 2_000_000
FIXTURE_VALUES_PER_BYTE = 200
AVRO_VALUES_PER_BYTE = 16
TRIGGER_BYTES = 64 * KIB
RESULT_MESSAGE_BYTES = 875 * KIB
CONFIG_BYTES = 1 * MIB
MESSAGE_FILE_BYTES = 64 * MIB
REDACTION_RULES = 1_000
PARSED_SQL_CHARACTERS = 100_000
ENCRYPTION_KEYS = 100

# Replay
STEP_SECONDS = 10
IGNORED_FILES = 200

# diff and shrink
VARIANTS = 1_000
NUMBERED_VARIANTS_FIRST = 120
VARIANTS_MOST = 20_000
VARIANT_CPU_SECONDS = 0.15
VARIANT_MEMORY_BYTES = 256 * MIB
DECODED_PAYLOAD_BYTES = 4 * MIB
DECOMPRESSED_BYTES = 256 * KIB
DECOMPRESSION_RATIO = 100
JSON_NESTING = 200
VARIED_FIELDS = 500
SHRINK_REPLAYS = 1_000
CAUSE_REPLAYS = 100
FINDS_SHRUNK = 5
FIND_SHRINK_REPLAYS = 40
SOURCE_FILES = 5_000
SOURCE_FILES_PARSED = 300
HOSTS = 16

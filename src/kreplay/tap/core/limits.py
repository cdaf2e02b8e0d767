"""The limits that the tap applies. The others are in `model/limits.py`, which says how to describe one."""

KIB, MIB = 1 << 10, 1 << 20

# --- Recording

# Records waiting for the sidecar, and so the largest message, batch or output (`--ring-bytes`).
# Past it: records are dropped and counted, leaving a gap.
RING_BYTES = 32 * MIB
# `--ring-bytes`. Past it: refused.
RING_BYTES_MOST = 1024 * MIB
# The part of the ring for start-up records, snapshots and failures.
# Past it: snapshots stop when it is half full; when it is full, the run's later fixtures have a gap.
NOTES_BYTES = 4 * MIB
# Rings in a spool that no sidecar has seen. Past it: a new process runs unrecorded, with a warning.
UNDRAINED_RINGS = 8
# A run's start-up records. Past it: an omission.
PROLOGUE_BYTES = 2 * MIB
# A file read from outside the build. Past it: only its size is recorded, and replay reads a local file of that size.
FILE_BYTES = 1 * MIB
# A traceback. Past it: its start is cut.
FAILURE_TEXT_CHARS = 32 * KIB
# `--hang-after`. Past it: refused.
HANG_AFTER_SECONDS = 86_400
# Levels in a value, or in a decoded payload other than JSON. Past it: an omission; a payload stays undecoded.
NESTING = 64
# Warnings per process about connections and state that will not replay. Past it: no more are given.
REPLAY_WARNINGS = 10
# Cached functions that read the clock or random numbers. Past it: reads are slower.
CALL_SITES = 20_000
# Kafka clients whose settings are recorded. Past it: later clients are recorded without their settings.
CLIENTS_DESCRIBED = 64
# An admin client's answers that are kept for the whole run. Past it: later ones are kept with their step.
LASTING_CALLS_PER_CLIENT = 200

# --- Dependencies

# One body, reply, stream or set of rows. Past it: an omission.
CALL_BODY_BYTES = 1 * MIB
# One request. Past it: only its digest is stored and compared.
CALL_REQUEST_BYTES = 256 * KIB
# Rows or items in one answer. Past it: an omission.
CALL_ROWS = 10_000
# Answers that are kept for the whole run. Past it: an omission.
LASTING_ANSWERS = 2_000
# Those answers together. Past it: an omission.
LASTING_BYTES = 1 * MIB
# Answers that the service is still reading. Past it: later ones are not followed.
UNFINISHED_CALLS = 1_000
# Omissions of dependencies that a fixture names. Past it: the rest are not named.
NAMED_OMISSIONS = 50
# Cached statements and commands. Past it: calls are slower.
REMEMBERED_TEXTS = 2_000
# Earlier calls that replay searches for an answer. Past it: `incomplete`.
CALLS_SEARCHED = 20_000
# Replay's wait for the build to cancel a call that the recorded run cancelled. Past it: the wait ends.
CANCEL_WAIT_SECONDS = 5

# --- Snapshots

# Run time spent on snapshots (`--snapshot-share`). Past it: they come less often, and the window grows.
SNAPSHOT_SHARE = 0.01
# A snapshot in the service's own thread. Past it: a forked child takes the snapshot.
SNAPSHOT_PAUSE_SECONDS = 0.008
# Values in a snapshot in the service's own thread. Past it: a forked child takes the snapshot.
SNAPSHOT_INLINE_ENTRIES = 10_000
# Values in any snapshot. Past it: an omission.
SNAPSHOT_ENTRIES = 5_000_000
# A snapshot. Past it: all the state is an omission.
SNAPSHOT_BYTES = 128 * MIB
# The life of the child that takes a snapshot. Past it: it is ended, with no snapshot.
SNAPSHOT_CHILD_SECONDS = 300
# Omissions that a snapshot names. Past it: the rest are not named.
SNAPSHOT_OMISSIONS = 50
# Entries of a native state store that a snapshot copies. Past it: only what the service reads is recorded.
STORE_COPY_ENTRIES = 5_000
# Those entries together. Past it: only what the service reads is recorded.
STORE_COPY_BYTES = 256 * KIB

# --- Spool, Redis and store

# `--window`. Past it: refused.
WINDOW_MESSAGES = 1_000_000
# A window's steps, uncompressed. Past it: it starts at a later snapshot, with fewer messages.
WINDOW_BYTES = 64 * MIB
# Empty polls in a window. Past it: it starts at a later snapshot.
WINDOW_EMPTY_POLLS = 50_000

# --- Input files and messages

# A fixture's records, uncompressed. Past it: refused.
FIXTURE_DECOMPRESSED_BYTES = 1024 * MIB

# --- Replay

# The time to a build's first poll. Past it: the build did not start.
BUILD_START_SECONDS = 60
# Restoring a snapshot. Past it: a `hang`.
RESTORE_SECONDS = 600
# Files that a build wrote, which are put back between variants. Past it: variants take longer.
CHECKPOINT_FILES = 1_000
# Those files together. Past it: variants take longer.
CHECKPOINT_FILE_BYTES = 64 * MIB
# The growth of a build's memory. Past it: the build is killed.
REPLAY_MEMORY_BYTES = 2048 * MIB
# A file that a build writes. Past it: the write fails.
REPLAY_FILE_BYTES = 1024 * MIB
# A build's output that is kept. Past it: the rest is cut.
BUILD_LOG_BYTES = 16 * KIB
# Distinct jumps between lines that one replay reports to `diff`. Past it: later ones are not counted.
COVERED_ARCS = 65_536
# Builds that one agent runs at once. Past it: refused.
AGENT_HOSTS = 64
# A request to an agent. Past it: refused.
AGENT_REQUEST_BYTES = 256 * KIB
# Schemas that an agent hands over. Past it: the rest are left out.
AGENT_SCHEMA_BYTES = 8 * MIB

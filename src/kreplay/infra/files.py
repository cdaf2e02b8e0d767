"""Reads text files as people save them, and writes files so that a crash leaves either the old or the new content."""

import io
import json
import os
from pathlib import Path

from kreplay.model import limits
from kreplay.model.errors import NotFound, UsageError


def decode_text(data: bytes) -> str:
    """Text as an editor or PowerShell saves it: UTF-8 or UTF-16, with any line ends. Raises UnicodeDecodeError."""
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()


def read_text(path: Path) -> str:
    """Reads a small text file that the user named, such as settings or keys."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.CONFIG_BYTES + 1)
        if len(data) > limits.CONFIG_BYTES:
            raise UsageError(f"{path} is larger than {limits.CONFIG_BYTES // limits.MIB} MiB", "Is it the right file?")
        return decode_text(data)
    except FileNotFoundError:
        raise NotFound(f"there is no file {path}", "Check the path.") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "Check the path and its permissions.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text", "Save it as UTF-8.") from None


def write_atomically(path: Path, data: bytes) -> None:
    unfinished = path.with_name(f".{path.name}.{os.getpid()}.new")
    try:
        unfinished.write_bytes(data)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def write_for_user(path: Path, data: bytes) -> None:
    """Write a file that the user named."""
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout
            path.write_bytes(data)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, data)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}", "Choose another path.") from None

"""Files that a reader sees whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomically(path: Path, durable: bool = False) -> Iterator[BinaryIO]:
    """A temporary file that becomes `path` when the block ends well. A durable one survives a power cut."""
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path)
    except Exception as error:
        cause = error if isinstance(error, OSError) and error.errno else _why_unwritable(temporary)
        if cause is None:
            raise
        raise OSError(cause.errno, cause.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def _why_unwritable(path: Path) -> OSError | None:
    """Libraries report a full disk in their own ways, without its error number, so we try it ourselves."""
    try:
        with path.open("ab") as file:
            file.write(bytes(2**20))
    except OSError as error:
        return error
    return None


def write_atomically(path: Path, content: bytes | str, durable: bool = False) -> None:
    with atomically(path, durable) as file:
        file.write(content.encode() if isinstance(content, str) else content)

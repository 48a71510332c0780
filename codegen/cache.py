"""The disk cache: bytes under a key, one file each.

The cache may only ever cost a compilation. An entry that is damaged or unreadable is a miss, and a write that fails is
dropped. Entries hold code that will be run, so the folder is made private to its user.
"""

import contextlib
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import llvmlite
import platformdirs

from sdfg import errors

LIMIT_BYTES = 256 << 20
_SHELVES = "0123456789abcdef"  # each subfolder has its part of the limit, so that a write looks at few files
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _compiler_digest() -> bytes:
    digest = hashlib.sha256(f"{llvmlite.__version__} {sys.implementation.cache_tag}{sys.abiflags}".encode())
    for folder in dict.fromkeys((Path(errors.__file__).parent, Path(__file__).parent)):
        for path in sorted(folder.rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()


_COMPILER = _compiler_digest()  # taken on import, since the files may be upgraded under a running process


def directory() -> Path:
    return Path(os.environ.get("SDFG_CACHE_DIR") or platformdirs.user_cache_dir("sdfg")) / "code"


def key(*parts: object) -> str:
    """A key for what this version of the compiler makes of `parts`, which count by their `repr`."""
    return hashlib.sha256(_COMPILER + ascii(parts).encode()).hexdigest()


def load(key: str) -> bytes | None:
    path = _path(key)
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    checksum, data = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    if checksum != _checksum(key, data):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # entries leave in the order of their last use
    return data


def store(key: str, data: bytes) -> None:
    path = _path(key)
    with contextlib.suppress(OSError):
        directory().mkdir(0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=path.parent)
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(key, data) + data)
            os.replace(temporary, path)
        finally:
            Path(temporary).unlink(missing_ok=True)
        _trim(path.parent)


def stored_or_made(key: str, make: Callable[[], bytes]) -> bytes:
    data = load(key)
    if data is None:
        store(key, data := make())
    return data


def entries() -> list[Path]:
    return list(directory().glob(f"[{_SHELVES}]/*"))


def _path(key: str) -> Path:
    return directory() / key[0] / key


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


def _trim(shelf: Path) -> None:
    with os.scandir(shelf) as entries:
        files = [(entry.stat().st_mtime_ns, entry.stat().st_size, entry.path) for entry in entries]
    room = LIMIT_BYTES // len(_SHELVES)
    for _, size, path in sorted(files, reverse=True):
        room -= size
        if room < 0:
            os.unlink(path)

"""Tells what kind of file system a folder is on."""

import os
import re
import tempfile
from contextlib import suppress
from typing import NamedTuple

from . import paths

_OBJECT_STORES = re.compile(r"mountpoint-s3|gcsfuse|blobfuse|s3fs|goofys|geesefs|ossfs|rclone")


class Mount(NamedTuple):
    source: str = ""
    kind: str = ""


def mount_of(folder: str) -> Mount:
    """The mount that holds a folder, which need not exist yet. Its fields are empty without /proc."""
    mounts = {}
    with suppress(OSError), open("/proc/self/mounts", errors="replace") as table:
        for source, place, kind, *_ in map(str.split, table):
            mounts[place.replace("\\040", " ").rstrip("/") + "/"] = Mount(source, kind)
    path = os.path.realpath(folder) + "/"
    return mounts.get(max(filter(path.startswith, mounts), key=len, default=""), Mount())


def is_object_store(folder: str) -> bool:
    """Whether an existing folder is on the mount of an object store, such as S3.

    The usual ones are known by name. On any other FUSE mount a test file decides: an object takes one writer
    at a time, or does not keep its permissions.
    """
    mount = mount_of(folder)
    if mount.kind.partition(".")[0] != "fuse":
        return False
    if _OBJECT_STORES.search(f"{mount.source} {mount.kind}"):
        return True
    descriptor, path = tempfile.mkstemp(prefix=".distlogcfg-", dir=folder)
    try:
        paths.check_shared(path)
        return os.stat(path).st_mode & 0o777 != 0o600
    except paths.OneWriterOnly:
        return True
    finally:
        os.close(descriptor)
        with suppress(OSError):
            os.unlink(path)

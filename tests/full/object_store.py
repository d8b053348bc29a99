"""Mounts a folder as an object store would: object_store.py KIND NAME FOLDER MOUNT. It ends when unmounted.

`s3` is as mountpoint-s3 by default. A file is written once by one writer, cannot be read meanwhile, and is
never renamed, deleted or linked. `gcs` allows all that, but has fixed modes. `posix` passes everything on.
"""

import errno
import os
import stat
import sys

from fuse import FUSE, FuseOSError, Operations

_FIELDS = ("st_mode", "st_nlink", "st_size", "st_uid", "st_gid", "st_atime", "st_mtime", "st_ctime")


class Posix(Operations):
    def __init__(self, folder):
        self.folder = folder

    def getattr(self, path, handle=None):
        status = os.lstat(self.folder + path)
        return {name: getattr(status, name) for name in _FIELDS}

    def readdir(self, path, handle):
        return [".", "..", *os.listdir(self.folder + path)]

    def mkdir(self, path, mode):
        os.mkdir(self.folder + path, mode)

    def rmdir(self, path):
        os.rmdir(self.folder + path)

    def create(self, path, mode):
        return os.open(self.folder + path, os.O_RDWR | os.O_CREAT, mode)

    def open(self, path, flags):
        return os.open(self.folder + path, flags)

    def read(self, path, size, offset, handle):
        return os.pread(handle, size, offset)

    def write(self, path, data, offset, handle):
        return os.pwrite(handle, data, offset)

    def release(self, path, handle):
        os.close(handle)

    def unlink(self, path):
        os.unlink(self.folder + path)

    def rename(self, old, new):
        os.rename(self.folder + old, self.folder + new)


class Gcs(Posix):
    def getattr(self, path, handle=None):
        found = super().getattr(path)
        return {**found, "st_mode": stat.S_IFMT(found["st_mode"]) | 0o755}


class S3(Gcs):
    def __init__(self, folder):
        super().__init__(folder)
        self.writers = {}

    def create(self, path, mode):
        self.writers[path] = super().create(path, mode)
        return self.writers[path]

    def open(self, path, flags):
        if path in self.writers or flags & os.O_WRONLY:
            self.refuse()
        return super().open(path, os.O_RDONLY)

    def read(self, path, size, offset, handle):
        if self.writers.get(path) == handle:
            raise FuseOSError(errno.EBADF)
        return super().read(path, size, offset, handle)

    def release(self, path, handle):
        if self.writers.get(path) == handle:
            del self.writers[path]
        super().release(path, handle)

    def refuse(self, *_):
        raise FuseOSError(errno.EPERM)

    unlink = rename = rmdir = symlink = link = truncate = chmod = refuse


if __name__ == "__main__":
    kind, name, folder, mount = sys.argv[1:]
    operations = {"posix": Posix, "gcs": Gcs, "s3": S3}[kind](folder)
    FUSE(operations, mount, foreground=True, nothreads=True, direct_io=True, fsname=name)

"""Finds a run's files."""

import glob
import json
import os
import re
from collections.abc import Iterable, Iterator

from ..._common.file_names import OLDER
from ..._common.ranks import format_ranks
from .source import COMPRESSED, STDIN, Source, is_named_by_us

_SUFFIXES = (".jsonl", ".stack", ".log", ".out", ".err", ".txt")
_STATED_RANK = re.compile(rb'(?m)^\[rank(\d{1,9})\]:|"rank":(\d{1,9}),"local_rank"')


class Inputs:
    """The log files behind what the user named. Raises `ValueError` if any of it holds no logs."""

    def __init__(self, arguments: Iterable[str], may_be_empty: bool = False) -> None:
        self.folders: list[str] = []
        self._parents: dict[str, set[str]] = {}
        """Each folder that may gain runs, and the ones that it has had."""
        self.sources: list[Source] = []
        self.choices: list[str] = []
        """Sentences on what is read, and what is not."""
        self._seen: set[str] = set()
        for path in arguments:
            if (
                os.path.isdir(path)
                and _run_folder(path) == path
                and not _record_files(path)
                and (tree := _torchrun_logs(path))
            ):
                self.sources += tree
            elif os.path.isdir(path):
                self.folders.append(run := _run_folder(path))
                if run != path and (others := len(_runs_in(path)) - 1):
                    count = f"{others} other {'runs' if others > 1 else 'run'}"
                    self.choices.append(f"Read {run}. {path} holds {count}; name one to read it.")
                if run != path or not _logs_in(run):
                    self._parents[path] = subfolders(path) if run != path else set()
                if not self._add(_logs_in(run)) and not may_be_empty and not _logs_in(run):
                    raise ValueError(f"{path} holds no log files, and no run folder that does")
            elif path == STDIN or os.path.exists(path):
                self._add([*filter(os.path.isfile, [path + OLDER] if path.endswith(".jsonl") else []), path])
            else:
                raise ValueError(
                    f"{path} does not exist; name a run folder or its id, log files, or - for standard input"
                )

    def __iter__(self) -> Iterator[Source]:
        return iter(self.sources)

    def rescan(self) -> list[Source]:
        """Returns the files that have appeared since the last call, also those of a newer run."""
        for parent, known in self._parents.items():
            self.folders += (new := subfolders(parent) - known)
            known |= new
        return self._add(path for folder in self.folders for path in _logs_in(folder))

    def add_stack_dumps(self) -> set[int]:
        """Adds the stack dumps of ranks whose files were named one by one.

        Returns the ranks whose files were not named.

        Without its dump, a rank that was terminated looks as if it vanished.
        """
        chosen = [source for source in self.sources if source.is_rank_file]
        ranks, passed_over = {source.hints["rank"] for source in chosen}, set()
        for folder in {os.path.dirname(source.path) for source in chosen}.difference(self.folders):
            for other in map(Source, _logs_in(folder)):
                if other.hints and other.hints["rank"] not in ranks:
                    passed_over.add(other.hints["rank"])
                elif other.is_dump or (other.hints and ".stack" in os.path.basename(other.path)):
                    self._add([other.path])
        return passed_over

    def _add(self, paths: Iterable[str]) -> list[Source]:
        new = {os.path.abspath(path): path for path in paths}
        # A source follows its file into the older part, if that is rotated later.
        unseen = [
            path
            for absolute, path in new.items()
            if self._seen.isdisjoint({absolute, absolute.removesuffix(OLDER)})
        ]
        added = [Source(path) for path in unseen]
        self._seen.update(new)
        if ranks := _join_parts(added):
            self.choices.append(
                f"Older records of rank {format_ranks(ranks)} were dropped, under file.max_size."
            )
        self.sources += added
        return added


def run_folders(folder: str) -> list[str]:
    """The folder itself if ranks wrote to it, and otherwise the runs in it."""
    return [folder] if _record_files(folder) else _runs_in(folder)


def run_sources(folder: str) -> list[Source]:
    """A run folder's files, cut down to the lines that say how each rank ended.

    Empty if it is no run folder.
    """
    try:
        paths = _logs_in(folder)
    except PermissionError:
        return []
    if not any(".jsonl" in os.path.basename(path) for path in paths):
        return []
    sources = list(map(Source, paths))
    _join_parts(sources)
    ranks = [source.hints["rank"] or 0 for source in sources if source.is_rank_file]
    ends = min(ranks, default=0), max(ranks, default=0)
    for source in sources:
        # The loss, which may have turned NaN, comes from the first rank or from the last.
        source.keep_ending_lines(wants_last_lines=source.hints.get("rank") in ends)
    return sources


def _join_parts(sources: list[Source]) -> list[int]:
    """Makes the two parts of a rotated file read as one.

    Returns the ranks whose oldest records were dropped.
    """
    older = {
        source.path.removesuffix(OLDER): source
        for source in sources
        if source.path.endswith(f".jsonl{OLDER}")
    }
    for source in sources if older else ():
        if source.path in older:
            source.skip_copy_of_start()
    return [source.hints["rank"] or 0 for source in older.values() if source.copy_of_start()]


def _logs_in(folder: str) -> list[str]:
    with os.scandir(folder or ".") as entries:
        names = [entry.name for entry in entries if entry.is_file()]
    logs = sorted(
        filter(_is_log, names), key=lambda name: (name.removesuffix(OLDER), not name.endswith(OLDER))
    )
    return [os.path.join(folder, name) for name in logs]


def _is_log(name: str) -> bool:
    plain = os.path.splitext(name)[0] if name.endswith(COMPRESSED) else name
    return plain.endswith(_SUFFIXES) or is_named_by_us(name)


def _torchrun_logs(folder: str) -> list[Source]:
    """The newest job under `torchrun --log-dir`. Each node has `ID_RANDOM/attempt_N/LOCAL_RANK/*.log`."""
    below = (f"{glob.escape(folder)}/{'*/' * depth}std[oe][ur][tr].log" for depth in range(4))
    places = {
        path: re.search(r"(.*)/attempt_(\d+)/(\d+)/[^/]+$", os.path.abspath(path))
        for pattern in below
        for path in glob.glob(pattern)
    }
    found = {
        path: (place[1], int(place[2]), int(place[3])) for path, place in sorted(places.items()) if place
    }
    if not found:
        return []
    newest = found[max(found, key=os.path.getmtime)][0]
    # The random part has eight characters. Jobs with no id cannot be told from the nodes of one job.
    has_id = not os.path.basename(newest).startswith("none_")
    found = {
        path: place
        for path, place in found.items()
        if place[0] == newest or (has_id and place[0][:-8] == newest[:-8])
    }
    offsets = {newest: 0} if len({node for node, _, _ in found.values()}) == 1 else {}
    for path, (node, _, local_rank) in found.items():
        with open(path, "rb") as file:
            file.seek(max(0, os.path.getsize(path) - 100_000))
            if stated := _STATED_RANK.search(file.read()):
                offsets[node] = int(stated[1] or stated[2]) - local_rank
    return [
        Source(
            path,
            local_rank=local,
            attempt=attempt,
            **({"rank": offsets[node] + local} if node in offsets else {}),
        )
        for path, (node, attempt, local) in sorted(found.items(), key=lambda item: item[1])
    ]


def subfolders(folder: str) -> set[str]:
    """The folders in a folder, without the hidden ones. No run's name begins with a dot."""
    with os.scandir(folder) as entries:
        return {entry.path for entry in entries if entry.is_dir() and not entry.name.startswith(".")}


def _record_files(folder: str) -> list[str]:
    try:
        return [path for path in _logs_in(folder) if ".jsonl" in os.path.basename(path)]
    except PermissionError:
        return []


def _runs_in(folder: str) -> list[str]:
    """The runs in a folder. The one that was written last comes first."""
    runs = {path: _record_files(path) for path in subfolders(folder)}
    written = {path: max(map(_written_at, files)) for path, files in runs.items() if files}
    return sorted(written, key=lambda path: (written[path], path), reverse=True)


def _written_at(path: str) -> float:
    try:
        return os.path.getmtime(path)
    except OSError:
        return 0  # it was removed meanwhile


def _run_folder(folder: str) -> str:
    """Chooses the run to read: the folder itself if ranks wrote to it, or else the newest launched job in it.

    A lone script that ran after a crash is seldom what the user came for, so it is chosen only if there is no
    job.
    """
    runs = [] if _record_files(folder) else _runs_in(folder)
    return next(filter(_was_launched, runs), runs[0] if runs else folder)


def _was_launched(run: str) -> bool:
    files = [Source(path) for path in _record_files(run)]
    if any(source.hints and source.hints["rank"] != 0 for source in files):
        return True
    for line in (
        line for source in files for line in source.read(100_000).splitlines() if b'"event":"start"' in line
    ):
        try:
            record = json.loads(line)
            if record["distlog"]["launcher"] or record["world_size"] != 1:
                return True
        except (ValueError, KeyError, TypeError):
            continue
    return False

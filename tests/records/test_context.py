"""`bind` in threads and in asyncio tasks."""

import asyncio
import json
import logging
import sys
import threading

import pytest

from distlogcfg import JsonFormatter, bind
from distlogcfg._records import context

FORMATTER = JsonFormatter()


@pytest.fixture(autouse=True)
def unbound(monkeypatch):
    monkeypatch.setattr(context, "fields", {})


def bound():
    line = json.loads(FORMATTER.format(logging.makeLogRecord({"msg": "x"})))
    return line.get("run"), line.get("request")


def test_what_a_task_binds_is_its_own_and_its_childrens():
    async def child():
        return bound()

    async def handle(request, turns):
        with bind(request=request):
            for _ in range(turns):
                await asyncio.sleep(0)
            seen = [bound(), await asyncio.create_task(child()), await asyncio.to_thread(bound)]
            with bind(run=None):
                seen.append(bound())
        return [*seen, bound()]

    async def main():
        return await asyncio.gather(handle(1, 1), handle(2, 5))

    bind(run="a")
    assert asyncio.run(main()) == [[("a", step)] * 3 + [(None, step), ("a", None)] for step in (1, 2)]
    assert bound() == ("a", None)


def test_what_a_thread_binds_is_the_processs_and_a_task_sees_it_change():
    async def main():
        with bind(request=1):
            thread = threading.Thread(target=bind, kwargs={"run": "b"})
            thread.start(), thread.join()
            return bound()

    assert (asyncio.run(main()), bound()) == (("b", 1), ("b", None))


def test_a_notebooks_cell_binds_for_the_process_though_it_runs_in_a_task(monkeypatch):
    async def kernel():
        exec("bind(run='c')")
        bind(request=1)

    monkeypatch.setattr(sys, "ps1", "In: ", raising=False)
    asyncio.run(kernel())
    assert bound() == ("c", None)

"""The start method `spawn`, under which each child imports torch again. `make test` tries `fork`."""

import pytest
from capture.test_crashes import check_worker_segfault
from harness import needs
from identity.test_parents_and_children import check_children_are_ranks
from launcher.test_verdict import check_verdict_under_mp_spawn

pytestmark = needs("torch")


@pytest.mark.core_torch
def test_the_children_are_ranks_already_while_they_import(job):
    check_children_are_ranks(job, "spawn")


def test_their_parent_gives_the_verdict(job, report_on):
    check_verdict_under_mp_spawn(job, report_on, "spawn", "1 / 0", "uncaught ZeroDivisionError")


@pytest.mark.core_torch
def test_a_worker_that_segfaults_leaves_its_stack(job):
    check_worker_segfault(job, "spawn")

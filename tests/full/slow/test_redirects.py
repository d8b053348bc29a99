"""torchrun's `--tee` and `--redirects`, which send each rank's output through a file."""

import pytest
from harness import needs
from sinks.test_failure_dedup import check_all_ranks_raise

pytestmark = needs("torch")


def test_prints_follow_the_profile_through_tee(job):
    result = job.torchrun("print('hello')", ranks=2, flags=["--tee=3"], DISTLOG_PROFILE="rank0")
    assert result.stdout == "[default0]:hello\n"


@pytest.mark.parametrize("flags", [["--tee", "3"], ["--tee=3", "--local-ranks-filter", "0"]])
def test_a_rank_that_nobody_sees_does_not_use_up_a_warning(job, flags):
    script = """
        import time
        while os.environ["RANK"] == "0" and not os.path.exists("warned"):
            time.sleep(0.01)
        log.warning("the disk is slow"), open("warned", "w")
    """
    result = job.torchrun(script, ranks=2, flags=[*flags, "--log-dir=tee"], DISTLOG_PROFILE="rank0")
    assert (result.stdout + result.stderr).count("the disk is slow") == 1


def test_a_job_whose_ranks_all_raise_ends_with_one_traceback_also_through_tee(job):
    check_all_ranks_raise(job, "--tee=3", "--log-dir=tee")


def test_torchruns_table_is_whole_if_it_has_the_only_copy_of_the_traceback(job):
    script = "from torch.distributed.elastic.multiprocessing.errors import record\nrecord(lambda: 1 / 0)()"
    flags = "--redirects=3", "--log-dir=redirected"
    console = job.torchrun(script, ranks=1, flags=flags, code=1, DISTLOG_PROFILE="live").stderr
    assert "Root Cause" in console

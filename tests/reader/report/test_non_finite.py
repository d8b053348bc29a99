"""The first loss that is NaN or infinite."""

import pytest
from runs import failed_run, line


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "[rank1]:iter 11: loss 2.5\n[rank1]:iter 12: loss nan, time 3ms\n[rank0]:iter 13: loss nan\n",
            (1, 12),
        ),
        (" 7%|#   | 14/200 [00:01<00:09, 9.1it/s]\n{'loss': inf, 'epoch': 0.1}\n", (None, 14)),
        *(
            (line(1, 2, "stepped", step=5, loss=0.1) + line(2, 2, "stepped", step=6, loss=loss), (2, 6))
            for loss in ("NaN", "-Infinity", "nan", "inf")
        ),
        ("best_loss: inf\nloss_scale: 65536\ninference took 3 s\n", None),
    ],
)
def test_the_first_loss_that_is_not_finite_is_a_finding_and_no_failure(report_on, text, expected):
    found = report_on(text=text)
    first = found["first_non_finite"]
    assert found["status"] == "no failure seen" and (first and (first["rank"], first["step"])) == expected


@pytest.mark.parametrize(
    ("call", "name"),
    [
        ("log.info('step %d loss %f', step, value)", "loss"),
        ("print({'step': step, 'loss': 1.0, 'grad_norm': value, 'best_loss': float('inf')})", "grad_norm"),
        ("log.info('trained', extra={'step': step, 'grad_norm': value})", "grad_norm"),
    ],
)
def test_the_first_line_says_since_when_a_value_is_nan(job, call, name):
    loop = f"for step, value in enumerate(map(float, sys.argv[1:])):\n    {call}"
    options = {"DISTLOG_PROFILE": "cluster", "RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": 1}
    job.python(loop, args=["1", "nan", "1", "1", "nan", "nan"], DISTLOG_RUN_ID="lasts", **options)
    job.python(loop, args=["1", "nan", "nan", "1"], DISTLOG_RUN_ID="passes", **options)
    assert job.report("lasts")["summary"] == f"No rank failed. The {name} has been NaN since step 4."
    assert job.report("passes")["summary"] == "No rank failed."


@pytest.mark.parametrize("bar", ["Loading weights: 16/16", "train: 3/17"])
def test_a_nan_does_not_get_its_step_from_an_earlier_bar(tmp_path, report_on, bar):
    lines = line(1, 0, bar, logger="progress", world_size=2), line(9, 0, "{'loss': 'nan'}", world_size=2)
    assert "The loss has been NaN since 09:15:09 UTC." in report_on(failed_run(tmp_path, *lines))["summary"]

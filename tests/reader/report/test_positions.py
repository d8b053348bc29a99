"""The step at which each rank stood."""

import pytest


@pytest.mark.parametrize(
    "line", ["saved /ckpt/step9000/model.pt", "saved /ckpt/step9000", "saved e=1-step=9000.ckpt"]
)
def test_a_number_in_a_path_is_no_step(report_on, line):
    assert report_on(text=f"[rank0]:train/step: 12\n[rank0]:{line}\n")["positions"][0]["step"] == 12

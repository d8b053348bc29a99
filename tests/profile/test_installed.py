"""What is read from the installed torch."""

import pytest
from harness import needs


@needs("torch")
@pytest.mark.core_torch
def test_torchs_log_names_are_read_without_importing_it(job):
    job.python(
        """
        from distlogcfg._profile.installed import torch_log_names, torch_version
        read, version = torch_log_names(), torch_version()
        assert "torch" not in sys.modules
        from torch._logging._internal import log_registry
        [aliases] = [value for name, value in vars(log_registry).items() if name.startswith("log_alias_to")]
        assert set(read) == {*log_registry.artifact_names, *aliases}
        assert sys.modules["torch"].__version__.startswith(".".join(map(str, version)))
        """
    )

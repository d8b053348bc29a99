"""What other programs' logging variables accept, and when they read them."""

import os
import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from .problems import suggest

_NCCL_SUBSYSTEMS = (
    "INIT COLL P2P SHM NET GRAPH TUNING ENV ALLOC CALL PROXY NVLS BOOTSTRAP REG PROFILE RAS DESTROY "
    "ALLOC_HOST DIAG ALL"
)
# For machines without torch. Where torch is installed, its own list is read instead.
_TORCH_LOG_NAMES = (
    "annotation aot aot_graphs aot_graphs_effects aot_joint_graph async_compile auto_chunker autograd "
    "autotuning benchmarking bytecode c10d cache caching compiled_autograd compiled_autograd_verbose "
    "compute_dependencies cudagraph_static_inputs cudagraphs custom_format_test_artifact ddp ddp_graphs "
    "distributed dtensor dynamic dynamo export fake_tensor fsdp fusion graph graph_breaks graph_code "
    "graph_code_verbose graph_region_expansion graph_sizes guards hierarchical_compile incremental inductor "
    "inductor_metrics ir_post_fusion ir_pre_fusion kernel_code loop_ordering loop_tiling native_dsl "
    "node_runtime_estimation not_implemented onnx onnx_diagnostics output_code overlap overlap_scheduling "
    "perf_hints post_grad_graphs pp pre_grad_graphs recompiles recompiles_verbose schedule side_effects "
    "sym_node torch trace_bytecode trace_call trace_shape_events trace_source verbose_guards"
)


class Known(NamedTuple):
    harm: str = ""
    """What a bad value does."""
    levels: tuple[str, ...] = ()
    """The values that it takes, from the quietest up."""
    unset: str = ""
    """The level in force without it."""
    read_at: Literal["import torch", "init_process_group", ""] = ""
    """After this, a change has no effect."""
    parse: Callable[[str], str] | None = None
    is_path: bool = False


def _nccl_subsystems(value: str) -> str:
    names = [name.strip().upper() for name in value.strip().removeprefix("^").split(",") if name.strip()]
    for name in names or [value]:
        if name not in _NCCL_SUBSYSTEMS.split():
            raise ValueError(f"{name!r} is not a subsystem; {suggest(name, _NCCL_SUBSYSTEMS.split())}")
    return "^" * value.strip().startswith("^") + ",".join(names)


def _torch_logs(value: str) -> str:
    items = [item.strip() for item in value.split(",") if item.strip()]
    torch = _locate("torch")
    names = torch_log_names(torch)
    for item in items or [value]:
        name = item[1:] if item[0] in "+-" else item
        if name in names or name == "all":
            continue
        module = all(part.isidentifier() for part in name.split("."))
        if not (module and (_locate(name) or ("." in name and not torch))):
            raise ValueError(f"{name!r} is neither a torch log name nor a module; {suggest(name, names)}")
    return ",".join(items)


def torch_log_names(torch_folder: str | None) -> list[str]:
    """Read from the text of torch's registrations: names differ by version, and we never import it."""
    names = []
    if torch_folder:
        try:
            with open(os.path.join(torch_folder, "_logging", "_registrations.py"), encoding="utf-8") as file:
                names = re.findall(r'register_(?:log|artifact)\(\s*"(\w+)"', file.read())
        except OSError:
            pass
    return names or _TORCH_LOG_NAMES.split()


def _locate(module: str) -> str | None:
    """A module's folder or file, found without importing its parents."""
    import importlib.util

    top, *rest = module.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return None
    for folder in (spec and spec.submodule_search_locations) or []:
        path = os.path.join(folder, *rest)
        if os.path.isdir(path) or os.path.isfile(path + ".py"):
            return path
    return spec.origin if spec and not rest else None


_SILENCES = "NCCL would print nothing, not even warnings"
_BREAKS_IMPORT = "`import torch` would fail"
_HUGGING_FACE = Known("it would be ignored", ("critical", "error", "warning", "info", "debug", "detail"))

KNOWN = {
    "NCCL_DEBUG": Known(
        _SILENCES, ("VERSION", "WARN", "ATTN", "INFO", "ABORT", "TRACE"), "WARN", "init_process_group"
    ),
    "NCCL_DEBUG_SUBSYS": Known(_SILENCES, parse=_nccl_subsystems),
    "NCCL_DEBUG_FILE": Known(is_path=True),
    "TORCH_LOGS": Known(_BREAKS_IMPORT, parse=_torch_logs),
    "TORCH_CPP_LOG_LEVEL": Known(
        "torch would ignore it", ("FATAL", "ERROR", "WARNING", "INFO"), "WARNING", "import torch"
    ),
    "TORCH_DISTRIBUTED_DEBUG": Known(_BREAKS_IMPORT, ("OFF", "INFO", "DETAIL"), "OFF"),
    "TORCH_FR_DUMP_TEMP_FILE": Known(is_path=True),
    "TORCH_NCCL_DEBUG_INFO_TEMP_FILE": Known(is_path=True),
    "GLOO_LOG_LEVEL": Known(
        "gloo would hide its warnings", ("ERROR", "WARN", "INFO", "DEBUG"), "WARN", "init_process_group"
    ),
    "TRANSFORMERS_VERBOSITY": _HUGGING_FACE,
    "DATASETS_VERBOSITY": _HUGGING_FACE,
    "HF_HUB_VERBOSITY": _HUGGING_FACE,
}
_SYNONYMS = {"WARN": "WARNING", "WARNING": "WARN", "FALSE": "OFF", "NO": "OFF"}
_CPP_NUMBERS = {"0": "INFO", "1": "WARNING", "2": "ERROR", "3": "FATAL"}


def normalise(name: str, value: str) -> str | None:
    """The value as its reader wants it spelt, or None to remove it. Raises `ValueError`.

    A known variable is removed rather than blanked: several of them do harm when empty.
    """
    known = KNOWN.get(name)
    if known is None:
        return value
    if not value.strip():
        return None
    try:
        if known.parse:
            return known.parse(value)
        if not known.levels:
            return value
        spelt = value.strip().upper()
        if name == "TORCH_CPP_LOG_LEVEL":
            spelt = _CPP_NUMBERS.get(spelt, spelt)
        for level in known.levels:
            if level.upper() in (spelt, _SYNONYMS.get(spelt)):
                return level
        raise ValueError(suggest(value, known.levels))
    except ValueError as error:
        raise ValueError(f"with {name}={value!r} {known.harm}: {error}") from None


def fault(name: str, value: str) -> str | None:
    """What is wrong with a value that the user exported, which its reader will get as it is."""
    known = KNOWN.get(name)
    if known is None or not known.harm:
        return None
    try:
        right = normalise(name, value)
    except ValueError as error:
        return str(error)
    if right is None:
        return f"with {name} empty {known.harm}: unset it"
    if name == "TORCH_LOGS":
        accepted = right == re.sub(r",\s+", ",", value)
    elif name == "TORCH_CPP_LOG_LEVEL":
        accepted = value in _CPP_NUMBERS or right == value.upper()
    else:
        accepted = right == (value.upper() if name.startswith(("NCCL", "TORCH")) else value)
    return None if accepted else f"with {name}={value!r} {known.harm}: write {right!r}"


def loudness(name: str, value: str | None) -> int:
    """Orders a known variable's values by how much output they ask for."""
    known = KNOWN[name]
    try:
        return known.levels.index(normalise(name, value or "") or known.unset)
    except ValueError:
        return -1


def is_secret(name: str) -> bool:
    words = ("TOKEN", "KEY", "SECRET", "PASS", "PWD", "CRED", "AUTH", "DSN", "COOKIE")
    return any(word in name.upper() for word in words)

"""The manual's pod, without Kubernetes: its command is process 1, with its volumes mounted."""

import os
import subprocess

import pytest
import yaml
from documents import examples
from harness import RANKS_MEET, events, needs, needs_programs, parse

NAMESPACES = "unshare", "--mount", "--pid", "--fork", "--mount-proc"
OWN_ETC = """
    mount -t tmpfs tmpfs layers
    mkdir layers/upper layers/work
    mount -t overlay overlay -o lowerdir=/etc,upperdir=layers/upper,workdir=layers/work /etc
"""
ECC = "CUDA error: uncorrectable ECC error encountered"
RANK_5_ABORTS = f"""
    print("step 1")
    if os.environ["RANK"] == "5":
        os.write(2, b"terminate called after throwing an instance of 'c10::DistBackendError'\\n")
        os.write(2, b"  what():  {ECC}\\n"), os.abort()
    time.sleep(600)
"""


def write_config_map(folder, files):
    """Lays the files out as the kubelet does, behind two links."""
    (folder / "..2026").mkdir(parents=True)
    (folder / "..data").symlink_to("..2026")
    for name, text in files.items():
        (folder / "..2026" / name).write_text(text)
        (folder / name).symlink_to(f"..data/{name}")


@needs("torch")
@needs_programs("unshare", "mount")
def test_the_console_is_json_and_the_termination_message_says_why_a_rank_aborted(job):
    (job.folder / "layers").mkdir()
    if os.geteuid() or subprocess.run([*NAMESPACES, "sh", "-ec", OWN_ETC], cwd=job.folder).returncode:
        pytest.skip("needs root, and the right to make namespaces and overlays")
    [recipe] = [example.values[0] for example in examples("yaml") if "kind: Pod" in example.values[0]]
    config_map, pod = yaml.safe_load_all(recipe)
    [container] = pod["spec"]["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    write_config_map(job.folder / "config-map", config_map["data"])
    job.script(RANKS_MEET, RANK_5_ABORTS, name="train.py")
    start = f'{OWN_ETC} mkdir -p {mounts["distlog"]}; mount --bind config-map {mounts["distlog"]}; exec "$@"'
    command = [word.replace("/dev/", "") for word in container["command"] + container["args"]]

    options = {"HOSTNAME": "trainer", "DISTLOG_DIR": "logs", "stderr": subprocess.STDOUT}
    records = parse(job.run(*NAMESPACES, "sh", "-ec", start, "-", *command, code=1, **options).stdout)

    assert {record["pod"] for record in records} == {"trainer"}
    assert events(records, "verdict") == records[-1:]
    assert job.read("termination-log").startswith(f"Rank 5 failed first: {ECC}")
    assert job.report("logs", code=1)["suspect_ranks"] == [5]

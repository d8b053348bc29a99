"""Installs the package as users do, away from the checkout."""

import site
import subprocess
import sys
import zipfile

from harness import ROOT, as_rank, needs


def checkout(folder):
    """A git repository with the working tree's files."""
    listed = [
        "configs",
        "distlogcfg",
        "distlogcfg.pth",
        "hatch_build.py",
        "pyproject.toml",
        "README.md",
        ".gitignore",
    ]
    subprocess.run(["cp", "-r", *listed, folder], cwd=ROOT, check=True)
    git = "git -c user.name=test -c user.email=test@localhost"
    subprocess.run(f"git init -q && git add -A && {git} commit -qm all", cwd=folder, shell=True, check=True)
    return folder


def install(prefix, *requirements):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python", "install", "--quiet"]
    subprocess.run([*pip, *requirements], check=True)
    return prefix / "bin"


@needs("torch", "build")
def test_a_job_runs_from_the_wheel(job, tmp_path_factory):
    source = checkout(tmp_path_factory.mktemp("source"))
    # With no option, `build` makes the sdist and then the wheel from that.
    subprocess.run([sys.executable, "-m", "build", "--outdir", job.folder, source], check=True)
    [wheel] = job.folder.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {"distlogcfg.pth", "distlogcfg/py.typed", "distlogcfg/configs/quiet.yaml"} <= set(names)
    scripts = install(job.folder / "venv", wheel)
    # torch is borrowed. A folder that a .pth file adds has its own .pth files ignored, and comes later.
    [packages] = job.folder.glob("venv/lib/*/site-packages")
    (packages / "torch.pth").write_text(site.getsitepackages()[0])
    script = job.script("import distlogcfg; log.info(distlogcfg.__file__)")
    torchrun = [scripts / "python", "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    result = job.run(*torchrun, script, DISTLOG_PROFILE="rank0")
    assert result.said() == [(0, str(packages / "distlogcfg/__init__.py"))]
    assert (
        str(packages / "distlogcfg/configs/quiet.yaml") in job.run(scripts / "distlogcfg", "profiles").stdout
    )


@needs("build")
def test_it_installs_from_a_git_url_and_works_with_the_oldest_json_logger(job, tmp_path_factory):
    source = checkout(tmp_path_factory.mktemp("source"))
    scripts = install(job.folder / "venv", f"git+file://{source}", "python-json-logger==3.1.0")
    script = job.script("log.info('routine'); log.error('broken', extra={'loss': float('nan')})")
    [record] = job.run(scripts / "python", script, DISTLOG_PROFILE="quiet", **as_rank(1)).records
    assert (record["rank"], record["message"], record["loss"]) == (1, "broken", "NaN")

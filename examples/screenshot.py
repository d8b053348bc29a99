"""Makes docs/report.png from a real job, in which rank 2 is slow and then crashes. It needs Chromium."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent
PICTURE = EXAMPLES.parent / "docs/report.png"
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "4"]
CHROMIUM = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking", "--hide-scrollbars"]


def run_job(folder: Path) -> None:
    shutil.copy(EXAMPLES / "flaky.py", folder)  # so that the traceback does not show where the clone is
    (folder / "brisk.yaml").write_text("extends: live\nlive: {heartbeat: 3}\n")
    environ = {name: value for name, value in os.environ.items() if not name.startswith("DISTLOG_")}
    environ.update(DISTLOG_PROFILE="brisk.yaml", OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
    script = ["flaky.py", "--steps", "60", "--slow", "2", "--crash", "2"]
    subprocess.run([*TORCHRUN, *script], cwd=folder, env=environ, check=False)  # it is meant to fail


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        page = folder / "report.html"
        run_job(folder)
        report = [
            str(Path(sys.executable).with_name("distlogcfg")),
            "report",
            "distlogs",
            "--html",
            page.name,
        ]
        subprocess.run(report, cwd=folder, check=False)  # its exit code is 1, since the job failed
        page.stat()  # or Chromium would picture its own error page
        options = [f"--user-data-dir={folder / 'browser'}", "--window-size=1120,1370"]
        subprocess.run([*CHROMIUM, *options, f"--screenshot={PICTURE}", page.as_uri()], check=True)


if __name__ == "__main__":
    main()

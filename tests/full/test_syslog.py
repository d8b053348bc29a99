"""syslog.yaml, against Debian's two daemons."""

import pytest
from harness import ROOT, free_port, parse, wait_for

PREFIX = ROOT / ".venv/syslog"
RSYSLOG = """
module(load="imudp")
input(type="imudp" address="127.0.0.1" port="{port}")
template(name="bare" type="string" string="%programname%%msg%\\n")
local0.* action(type="omfile" file="{folder}/received" template="bare")
"""
SYSLOG_NG = """@version: current
options {{ use-dns(no); }};
log {{
  source {{ network(ip("127.0.0.1") port({port}) transport("udp")); }};
  destination {{ file("{folder}/received" template("$PROGRAM $MSG\\n")); }};
}};
"""


def serve(job, daemon, port):
    program, folder = PREFIX / "usr/sbin" / daemon, job.folder
    if not program.exists():
        pytest.skip("needs tests/full/install-tools.sh")
    config = job.write(
        "daemon.conf", (RSYSLOG if daemon == "rsyslogd" else SYSLOG_NG).format(port=port, folder=folder)
    )
    if daemon == "rsyslogd":
        options = ["-n", "-iNONE", f"-f{config}", f"-M{next(PREFIX.rglob('imudp.so')).parent}"]
    else:
        options = [
            "-F",
            "--no-caps",
            f"--cfgfile={config}",
            f"--module-path={next(PREFIX.rglob('libafsocket.so')).parent}",
        ]
        options += [f"--persist-file={folder}/state", f"--pidfile={folder}/pid", f"--control={folder}/c"]
    libraries = ":".join({str(path.parent) for path in PREFIX.rglob("lib*.so.*")})
    process = job.start(program, *options, LD_LIBRARY_PATH=libraries)

    def is_listening():
        assert process.poll() is None, process.stderr.read()
        with open("/proc/net/udp") as sockets:
            return f":{port:04X} " in sockets.read()

    wait_for(is_listening)


@pytest.mark.parametrize("daemon", ["rsyslogd", "syslog-ng"])
def test_each_record_arrives_as_whole_json_under_our_name(job, daemon):
    serve(job, daemon, port := free_port())
    source = "log.warning('a: b [1]'); log.error('größe ' * 4000 + 'the end', extra={'path': 'x' * 9000})"
    profile = f"quiet,{ROOT}/configs/examples/syslog.yaml"
    job.python(source, DISTLOG_PROFILE=profile, SYSLOG_HOST="127.0.0.1", SYSLOG_PORT=port)
    text = wait_for(
        lambda: (job.folder / "received").exists() and (got := job.read("received")).count("\n") > 1 and got
    )
    names, records = zip(*(line.split(" ", 1) for line in text.splitlines(keepends=True)), strict=True)
    short, long = parse("".join(records))
    assert set(names) == {"distlogcfg"} and short["message"] == "a: b [1]"
    assert long["message"].startswith("größe") and long["message"].endswith("the end")

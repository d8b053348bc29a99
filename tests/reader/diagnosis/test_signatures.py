"""The signatures of known failures."""

import pytest
from runs import event, line, write_run

from distlogcfg._reader.diagnosis.inputs import Input, Place
from distlogcfg._reader.diagnosis.match import ALL_SIGNATURES, evidence_in
from distlogcfg._reader.diagnosis.signatures import Role
from distlogcfg._reader.logs.parser import Parser
from distlogcfg._reader.logs.source import Source


@pytest.mark.parametrize("signature", ALL_SIGNATURES, ids=lambda signature: signature.name)
def test_each_signature_is_the_first_to_fit_its_sample(tmp_path, signature):
    (tmp_path / "a.log").write_text(signature.sample + "\n")
    parser, records = Parser(Source(str(tmp_path / "a.log"))), []
    while batch := parser.read(10_000):
        records += batch.records
    found = [evidence for record in records for evidence in evidence_in(record, Place(Input(), 0, 0, ""))]
    assert [evidence.signature for evidence in found] == [signature]
    assert signature.role in (Role.ASKS, Role.START, Role.FINISH) or signature.advice.endswith(".")


@pytest.mark.parametrize(
    "more",
    [
        {"message": "['aws'] exits with return code = 1; retrying"},
        {"message": "Fatal Python error: Aborted", "logger": "stack"},
        {"message": "a01: task 2: Out Of Memory", "logger": "slurm"},
        {"message": "KeyError: 3", "logger": "traceback"},
        {"message": "failed (exitcode: 1) local_rank: 0", "logger": "torch"},
    ],
)
def test_a_programs_own_words_are_never_a_launchers(tmp_path, report_on, more):
    own = line(1, 0, level="ERROR", world_size=1, **more) + line(2, 0, "done", world_size=1)
    lines = [event(0, 0, "start", world_size=1), own, event(3, 0, "exit", world_size=1)]
    assert report_on(write_run(tmp_path / "run", {0: lines}))["status"] == "finished"
    assert report_on(text=own)["status"] == "no failure seen"
    stock = f"ERROR:{more.get('logger', 'app')}:{more['message']}\nINFO:app:done\n"
    assert report_on(text=stock)["status"] == "no failure seen"

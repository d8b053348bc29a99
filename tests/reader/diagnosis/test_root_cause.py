"""The rules, on endings alone."""

import itertools
import re
from dataclasses import replace

import pytest
from harness import ROOT

from distlogcfg._common.parsed_record import Kind, make_record
from distlogcfg._reader.diagnosis.causes import Cause, Status
from distlogcfg._reader.diagnosis.endings import Endings, How, RankEnding, Subject, Witness, how_by_role
from distlogcfg._reader.diagnosis.hangs.hang import Hang
from distlogcfg._reader.diagnosis.hangs.reasoning import Case, Conclusion
from distlogcfg._reader.diagnosis.hangs.wait_for_graph import WaitForGraph
from distlogcfg._reader.diagnosis.inputs import Input, Place
from distlogcfg._reader.diagnosis.match import evidence_in
from distlogcfg._reader.diagnosis.root_cause import RULES, Rule, decide, merge, unexplained

CONSOLE, POSITIONS = Input(), itertools.count()
BUG, PLAIN, ECC = "KeyError: 3", "OSError: the shard is gone", "RuntimeError: uncorrectable ECC error"
WORKER, LOST = "DataLoader worker (pid 7) exited unexpectedly", "Connection closed by peer"
TIMEOUT = "Watchdog caught collective operation timeout"


def error(text, rank=None, kind=Kind.TRACEBACK):
    """Each stands after those that were made before it."""
    [evidence] = evidence_in(
        make_record("log", "ERROR", text, kind, rank=rank), Place(CONSOLE, next(POSITIONS), 0, "")
    )
    return evidence


def said(rank, text, kind=Kind.TRACEBACK):
    """The ending of a rank whose last word this was."""
    word = error(text, rank, kind)
    return RankEnding(rank, how_by_role(word), Witness.CONSOLE, word.cause, evidence=(word,), reason=word)


def exited(rank, code=0, witness=Witness.ITSELF, **more):
    return RankEnding(rank, How.EXITED, witness, Cause.EXIT, code, **more)


def killed(rank, code=-9, witness=Witness.PARENT):
    return RankEnding(rank, How.KILLED, witness, Cause.SIGNAL, code)


def aborted(rank):
    return RankEnding(rank, How.ABORTED, Witness.ITSELF, Cause.SIGNAL, -6)


def stopped(rank, code=-15, **more):
    return RankEnding(rank, How.STOPPED, Witness.PARENT, None, code, **more)


def vanished(rank, **more):
    return RankEnding(rank, How.VANISHED, Witness.SILENCE, Cause.VANISHED, **more)


def absent(rank):
    return RankEnding(rank, How.NEVER_STARTED, Witness.SILENCE, Cause.NEVER_STARTED)


def running(rank, **more):
    return RankEnding(rank, How.RUNNING, Witness.ITSELF, **more)


def outside(cause):
    how = How.KILLED if cause in (Cause.HOST_OOM, Cause.NODE_FAILURE) else How.STOPPED
    return RankEnding(None, how, Witness.CONSOLE, cause, subject=Subject.JOB, evidence=(error("a line"),))


def hang(*suspects, case=Case.HELD_UP, stalled=()):
    snapshots = {rank: {"time": ""} for rank in stalled}
    return Hang(
        Conclusion(case, WaitForGraph({}, ())), Cause.STUCK, suspects, snapshots, (), bool(stalled), False
    )


def verdict(*endings, hang=None, world_size=4):
    _, failure = decide(Endings(endings, world_size), hang)
    return failure and (failure.rule, failure.cause, list(failure.suspects))


def status(*endings, hang=None):
    return decide(Endings(endings, 4), hang)[0]


def test_the_manual_numbers_the_rules_as_the_code_does():
    manual = (ROOT / "docs/reading.md").read_text().partition("### How it decides")[2].partition("###")[0]
    numbered = [" ".join(text.split()) for text in re.findall(r"(?m)^\d+\. .*(?:\n   .*)*", manual)]
    assert numbered == [" ".join(rule.__doc__.partition("\n\n")[0].split()) for rule in (*RULES, unexplained)]


def one_for_each_rule():
    """Each fits its rule, and would fit it beside any that follows."""
    return {
        Rule.OWN_FAULT: said(1, BUG),
        Rule.LOST_OR_KILLED: killed(2),
        Rule.NEVER_STARTED: absent(3),
        Rule.SCHEDULER: outside(Cause.TIME_LIMIT),
        Rule.LEFT: vanished(4),
        Rule.SURVIVED_ERROR: stopped(5, last_error=error(BUG)),
        Rule.LOST_PEER: said(7, LOST),
        Rule.STOPPED: outside(Cause.CANCELLED),
        Rule.UNEXPLAINED: stopped(8),
    }


@pytest.mark.parametrize(
    ("first", "second"), list(itertools.pairwise(one_for_each_rule())), ids=lambda rule: rule.name
)
def test_each_rule_comes_before_the_next_whichever_ending_came_first(first, second):
    endings = one_for_each_rule()
    for pair in itertools.permutations([endings[first], endings[second]]):
        assert verdict(*pair, stopped(0))[0] is first


@pytest.mark.parametrize(
    ("endings", "rule", "cause", "suspects"),
    [
        # A fault of its own.
        ([said(0, LOST), said(2, BUG), said(1, PLAIN)], Rule.OWN_FAULT, Cause.EXCEPTION, [2, 1]),
        ([said(None, PLAIN), said(2, "CUDA out of memory")], Rule.OWN_FAULT, Cause.GPU_OOM, [2]),
        ([said(None, ECC), said(2, PLAIN)], Rule.OWN_FAULT, Cause.HARDWARE, [2]),
        ([said(1, BUG), outside(Cause.HOST_OOM)], Rule.OWN_FAULT, Cause.EXCEPTION, [1]),
        # Who wrote an error that has no rank on it.
        ([said(None, BUG), exited(2, 1), exited(3, 1), killed(0)], Rule.OWN_FAULT, Cause.EXCEPTION, [2, 3]),
        (
            [said(None, BUG), said(None, LOST), exited(2, 1), exited(3, 1)],
            Rule.OWN_FAULT,
            Cause.EXCEPTION,
            [],
        ),
        ([said(None, BUG), said(None, LOST), exited(2, 1)], Rule.OWN_FAULT, Cause.EXCEPTION, [2]),
        ([said(None, ECC), aborted(3), stopped(0)], Rule.OWN_FAULT, Cause.HARDWARE, [3]),
        (
            [said(None, BUG), *(said(rank, TIMEOUT) for rank in (0, 1, 3))],
            Rule.OWN_FAULT,
            Cause.EXCEPTION,
            [2],
        ),
        ([said(None, BUG), said(0, TIMEOUT), said(1, TIMEOUT)], Rule.OWN_FAULT, Cause.EXCEPTION, []),
        # Losses and kills.
        ([said(1, PLAIN), outside(Cause.HOST_OOM)], Rule.LOST_OR_KILLED, Cause.HOST_OOM, []),
        ([said(1, WORKER), outside(Cause.HOST_OOM)], Rule.LOST_OR_KILLED, Cause.HOST_OOM, []),
        ([killed(0), said(1, WORKER)], Rule.LOST_OR_KILLED, Cause.WORKER_DIED, [1]),
        ([killed(0, -11), killed(2), outside(Cause.HOST_OOM)], Rule.LOST_OR_KILLED, Cause.HOST_OOM, [2]),
        ([stopped(0), vanished(2), outside(Cause.HOST_OOM)], Rule.LOST_OR_KILLED, Cause.HOST_OOM, [2]),
        ([vanished(0), vanished(2), outside(Cause.HOST_OOM)], Rule.LOST_OR_KILLED, Cause.HOST_OOM, []),
        ([outside(Cause.HOST_OOM), outside(Cause.NODE_FAILURE)], Rule.LOST_OR_KILLED, Cause.NODE_FAILURE, []),
        ([killed(1, -11), killed(0), killed(3, -11)], Rule.LOST_OR_KILLED, Cause.SIGNAL, [1, 3]),
        # Never started.
        ([said(1, TIMEOUT), absent(0)], Rule.NEVER_STARTED, Cause.NEVER_STARTED, [0]),
        ([exited(1, 3), absent(0)], Rule.LEFT, Cause.EXIT, [1]),
        # The scheduler.
        ([outside(Cause.PREEMPTED), said(1, LOST), exited(0, 1)], Rule.SCHEDULER, Cause.PREEMPTED, []),
        ([said(1, LOST), outside(Cause.TIME_LIMIT)], Rule.LOST_PEER, Cause.NETWORK, []),
        ([outside(Cause.TIME_LIMIT), said(1, TIMEOUT)], Rule.LOST_PEER, Cause.COLLECTIVE_TIMEOUT, []),
        # Leaving.
        ([aborted(1), vanished(0)], Rule.ABORT, Cause.SIGNAL, []),
        ([exited(0), exited(2), said(1, LOST)], Rule.LOST_PEER, Cause.NETWORK, []),
        ([exited(1, 3), vanished(0)], Rule.LEFT, Cause.EXIT, [1]),
        ([exited(1, 1), exited(2, 1), vanished(0)], Rule.LEFT, Cause.VANISHED, [0]),
        ([exited(1), vanished(0), vanished(2)], Rule.LEFT, Cause.EXIT, [1]),
        ([exited(1), said(0, LOST)], Rule.LEFT, Cause.EXIT, [1]),
        (
            [exited(1), exited(2, last_error=error(ECC)), said(0, LOST), said(3, LOST)],
            Rule.LEFT,
            Cause.HARDWARE,
            [2],
        ),
        ([exited(1, 1, child_crash=error(BUG))], Rule.LEFT, Cause.EXCEPTION, [1]),
        ([vanished(0)], Rule.LEFT, Cause.VANISHED, [0]),
        ([killed(1, -15), stopped(0)], Rule.LEFT, Cause.SIGNAL, [1]),
        ([killed(1, -15), stopped(0), outside(Cause.CANCELLED)], Rule.STOPPED, Cause.CANCELLED, []),
        ([exited(1, 1, Witness.CONSOLE), said(None, LOST)], Rule.LOST_PEER, Cause.NETWORK, []),
        # An error that the job lived with.
        (
            [stopped(1, child_crash=error(BUG)), outside(Cause.INTERRUPTED)],
            Rule.STOPPED,
            Cause.INTERRUPTED,
            [],
        ),
        ([exited(1, last_error=error(BUG)), stopped(0)], Rule.UNEXPLAINED, Cause.SIGNAL, []),
        # No more is known.
        ([said(0, LOST), aborted(1), stopped(2, last_error=error(BUG))], Rule.ABORT, Cause.SIGNAL, []),
        ([outside(Cause.SIGNAL), outside(Cause.CANCELLED)], Rule.STOPPED, Cause.CANCELLED, []),
        ([vanished(0), vanished(1)], Rule.UNEXPLAINED, Cause.VANISHED, []),
        ([vanished(0, late_by=900)], Rule.UNEXPLAINED, Cause.VANISHED, []),
        ([killed(0, -15), killed(1, -15)], Rule.UNEXPLAINED, Cause.SIGNAL, []),
        (
            [stopped(0), replace(said(None, BUG), subject=Subject.SCRIPT)],
            Rule.UNEXPLAINED,
            Cause.EXCEPTION,
            [],
        ),
        (
            [killed(0), replace(said(None, BUG), subject=Subject.SCRIPT)],
            Rule.LOST_OR_KILLED,
            Cause.SIGNAL,
            [0],
        ),
    ],
)
def test_the_cause_and_the_suspects(endings, rule, cause, suspects):
    assert verdict(*endings) == (rule, cause, suspects)


def test_no_rank_that_was_told_to_stop_or_lost_a_peer_is_a_suspect():
    innocent = [
        stopped(10, code=1, evidence=(error(BUG, 10),)),
        stopped(11, -9),
        said(12, LOST),
        said(13, TIMEOUT),
    ]
    for others in itertools.combinations([*one_for_each_rule().values(), aborted(6), said(None, BUG)], 2):
        assert set(verdict(*innocent, *others, world_size=14)[2]).isdisjoint(range(10, 14))


def test_an_abort_shows_a_hang_only_if_its_rank_had_stalled():
    endings = aborted(0), stopped(1)
    assert verdict(*endings, hang=hang(1)) == (Rule.ABORT, Cause.SIGNAL, [])
    assert verdict(*endings, hang=hang(0, stalled=[1])) == (Rule.ABORT, Cause.SIGNAL, [])
    assert verdict(*endings, hang=hang(1, stalled=[0])) == (Rule.HANG, Cause.STUCK, [1])


def test_a_childs_crash_explains_only_a_wait_for_its_own_rank():
    crashed, waiting = stopped(1, child_crash=error(BUG)), said(0, TIMEOUT)
    assert (
        verdict(crashed, waiting)
        == verdict(crashed, waiting, hang=hang(1))
        == (Rule.SURVIVED_ERROR, Cause.EXCEPTION, [1])
    )
    assert decide(Endings([crashed, waiting], 4), None)[1].error is crashed.child_crash
    assert verdict(crashed, waiting, hang=hang(2))[0] is Rule.HANG
    assert verdict(crashed)[0] is Rule.UNEXPLAINED
    assert verdict(replace(waiting, child_crash=error(BUG)))[0] is Rule.LOST_PEER


def test_a_time_limit_explains_nothing_if_the_job_had_hung():
    endings = stopped(0), stopped(1), outside(Cause.TIME_LIMIT)
    assert verdict(*endings, hang=hang(1)) == (Rule.HANG, Cause.STUCK, [1])
    assert verdict(*endings, hang=hang(case=Case.AT_WORK))[0] is Rule.SCHEDULER


def test_ranks_fail_alike_only_if_most_have_the_same_error():
    def is_widespread(*texts):
        endings = Endings([said(rank, text) for rank, text in enumerate(texts)], 4)
        return decide(endings, None)[1].is_widespread

    assert is_widespread("KeyError: 1", "KeyError: 2", "KeyError: 3")
    assert not is_widespread(BUG, BUG) and not is_widespread(BUG, BUG, PLAIN)


def test_the_status():
    assert status(exited(0, child_crash=error(BUG)), exited(1)) is Status.FINISHED
    assert status(exited(0), exited(1, None)) is Status.NO_FAILURE_SEEN
    assert status(stopped(0, 0), exited(1), outside(Cause.SIGNAL)) is Status.FINISHED
    assert status(stopped(0, 0), stopped(1), outside(Cause.SIGNAL)) is Status.FAILED
    assert status(stopped(0, 0), outside(Cause.TIME_LIMIT)) is Status.FAILED
    assert status(running(0), absent(1)) is Status.RUNNING
    assert status(exited(0), absent(1)) is Status.FAILED
    assert status(running(0), hang=hang(1, stalled=[0])) is Status.STALLED
    assert status(running(0), hang=hang(1)) is Status.RUNNING
    assert status(running(0), hang=hang(case=Case.AT_WORK, stalled=[0])) is Status.RUNNING


@pytest.mark.parametrize(
    ("recorded", "inferred", "how", "cause"),
    [
        (aborted(1), said(1, ECC), How.CRASHED, Cause.HARDWARE),
        (aborted(1), said(1, TIMEOUT), How.LOST_PEER, Cause.COLLECTIVE_TIMEOUT),
        (aborted(1), said(None, TIMEOUT, Kind.ABORT), How.LOST_PEER, Cause.SIGNAL),
        (aborted(1), said(None, LOST), How.ABORTED, Cause.SIGNAL),
        (aborted(1), killed(1, -6, Witness.CONSOLE), How.ABORTED, Cause.SIGNAL),
        (said(1, BUG), said(1, ECC), How.CRASHED, Cause.EXCEPTION),
        (stopped(1), said(1, BUG), How.STOPPED, None),
        (stopped(1), said(1, ECC), How.CRASHED, Cause.HARDWARE),
        (stopped(1), said(1, TIMEOUT), How.LOST_PEER, Cause.COLLECTIVE_TIMEOUT),
        (killed(1), said(1, BUG), How.KILLED, Cause.SIGNAL),
        (running(1), said(1, BUG), How.RUNNING, None),
        (vanished(1), killed(1, witness=Witness.CONSOLE), How.KILLED, Cause.SIGNAL),
        (replace(vanished(1), cause=Cause.HOST_OOM), killed(1), How.KILLED, Cause.HOST_OOM),
        (exited(1), said(1, BUG), How.EXITED, Cause.EXIT),
        (exited(1), killed(1, -11, Witness.CONSOLE), How.KILLED, Cause.SIGNAL),
        (exited(1, witness=Witness.PARENT), killed(1, -11, Witness.CONSOLE), How.EXITED, Cause.EXIT),
        (exited(1), stopped(1), How.EXITED, Cause.EXIT),
    ],
)
def test_a_console_fills_in_only_what_the_records_leave_open(recorded, inferred, how, cause):
    merged = merge([recorded], [inferred], 4).by_rank[1]
    assert (merged.how, merged.cause) == (how, cause)


def test_a_bare_traceback_was_caught_if_every_rank_then_exited_with_0():
    assert len(merge([exited(0)], [said(None, BUG)], 1).all) == 1
    assert len(merge([exited(0, 1)], [said(None, BUG)], 1).all) == 2


def test_a_fault_of_a_rank_that_was_told_to_stop_gives_way_to_anothers_own_failure():
    assert merge([stopped(0), exited(1, 3)], [said(0, ECC)], 2).by_rank[0].how is How.STOPPED
    assert merge([stopped(0), aborted(1)], [said(0, ECC)], 2).by_rank[0].how is How.CRASHED


def test_a_launchers_word_on_no_rank_adds_nothing_to_a_recorded_failure():
    reported = killed(None, -6, Witness.CONSOLE)
    assert reported not in merge([aborted(1)], [reported], 2).all
    assert reported in merge([vanished(0), vanished(1)], [reported], 2).all


@pytest.mark.parametrize(
    ("other", "how"), [(said(0, LOST), How.KILLED), (stopped(0), How.KILLED), (exited(0), How.VANISHED)]
)
def test_a_kill_of_no_known_rank_is_that_of_the_only_rank_that_the_others_missed(other, how):
    assert merge([other, vanished(1)], [killed(None, -9, Witness.CONSOLE)], 2).by_rank[1].how is how

"""Simulates a job on a mesh of GPUs until it hangs, and gives what each rank's recorder would hold.

Each rank's CPU runs some operations ahead of its GPU, which takes them in order.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from distlogcfg._common.collectives import Group, encode_members
from distlogcfg._common.flight_recorder import calls_counted, calls_in
from distlogcfg._reader.diagnosis.hangs.facts import Facts


class Step(NamedTuple):
    group: str
    operation: str
    meets: tuple
    """Equal for the steps of the ranks that must meet in it."""
    count: int
    number: int


class Mesh:
    def __init__(self, data, tensor, stages, chance, rounds=2):
        self.size, self._chance = data * tensor * stages, chance
        self._members = defaultdict(list, {"0": list(range(self.size))})
        places = [
            (rank // (tensor * data), rank // tensor % data, rank % tensor) for rank in range(self.size)
        ]
        names = [(f"pp{d}.{t}", f"dp{p}.{t}", f"tp{p}.{d}") for p, d, t in places]
        for rank, own in enumerate(names):
            for name in own:
                self._members[name].append(rank)
        self._groups = {
            name: (name[:2].strip("0"), encode_members(members)) for name, members in self._members.items()
        }
        self._programs = [
            self._program(place[0], stages, *own, rounds) for place, own in zip(places, names, strict=True)
        ]
        self._ahead = chance.choice([1, 2, 5, 30])
        self._done, self._ends = [0] * self.size, list(map(len, self._programs))
        self._fault, self._raised = None, None

    def _program(self, stage, stages, pp, dp, tp, rounds):
        steps, counts = [], Counter()

        def collective(group, operation):
            if len(self._members[group]) > 1:
                counts[group] += 1
                steps.append(
                    Step(group, operation, (group, counts[group]), len(self._members[group]), counts[group])
                )

        def message(operation, peer):
            if 0 <= peer < stages:
                pair = (stage, peer) if operation == "send" else (peer, stage)
                counts.update([pp, pair])
                name = f"send {stage}->{peer}" if operation == "send" else f"recv {stage}<-{peer}"
                steps.append(Step(pp, name, (pp, pair, counts[pair]), 2, counts[pp]))

        for _ in range(rounds):
            for direction in (1, -1):
                message("recv", stage - direction)
                for _ in range(1 + stage % 2):
                    collective(tp, "all_reduce")
                message("send", stage + direction)
            collective(dp, "all_reduce")
            collective("0", "all_reduce")
        return steps

    def run(self, fault):
        """Returns the guilty ranks."""
        rank, self._fault = self._chance.randrange(self.size), fault
        program = self._programs[rank]
        at = self._chance.choice(
            [i for i, call in enumerate(program) if fault != "differs" or call.group[:2] != "pp"]
        )
        self._step, broken = program[at], None
        if fault == "sleeps":
            self._ends[rank] = at
        elif fault == "network":
            broken = program[at].meets
        elif fault == "differs":
            program[at], broken = program[at]._replace(operation="broadcast"), program[at].meets
        else:
            number = 1 + sum(call.group == "0" for call in program[:at])
            program[at:] = [Step("0", "barrier", ("0", number), self.size, number)]
            self._ends[rank], self._raised, broken = at + 1, rank, ("0", number)
        arrived, ready = defaultdict(list), list(range(self.size))
        while ready:
            own = ready.pop()
            if self._done[own] < self._ends[own]:
                step = self._programs[own][self._done[own]]
                arrived[step.meets].append(own)
                if len(arrived[step.meets]) == step.count and step.meets != broken:
                    for member in arrived[step.meets]:
                        self._done[member] += 1
                        ready.append(member)
        return [] if fault == "network" else [rank]

    def can_be_told(self, source):
        """Counters name no operation, and two ranks that differ have no minority."""
        if self._fault == "differs":
            return source == "entries" and self._step.count > 2
        return source == "entries" or self._fault != "raises"

    def facts(self, rank, source):
        done = self._done[rank]
        issued = self._programs[rank][: min(done + self._ahead, self._ends[rank])]
        calls = self._from_entries(issued, done) if source == "entries" else self._from_counters(issued, done)
        is_raised = rank == self._raised
        stack = (("train.py", str(99 if is_raised else self._chance.randrange(3)), "main"),)
        return Facts(tuple(calls), "all", still=300, stack=stack, exception="KeyError: 3" * is_raised)

    def _from_entries(self, issued, done):
        entries = [
            {
                "record_id": at,
                "process_group": [call.group, ""],
                "profiling_name": f"nccl2:{call.operation}",
                "collective_seq_id": call.number,
                "is_p2p": call.group.startswith("pp"),
                "retired": at < done,
            }
            for at, call in enumerate(issued)
        ]
        return calls_in({"entries": entries}, self._groups)

    def _from_counters(self, issued, done):
        completed = {call.group: call.number for call in issued[:done]}
        for name, number in {call.group: call.number for call in issued}.items():
            counters = {
                "last_enqueued_collective": number,
                "last_completed_collective": completed.get(name, -1),
            }
            collectives = 0 if name.startswith("pp") else number
            yield from calls_counted(Group(name, "nccl", *self._groups[name]), counters, collectives)

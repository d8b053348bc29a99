"""Selectors of ranks."""

from hypothesis import given
from hypothesis import strategies as st

from distlogcfg._common.ranks import format_ranks, parse_selector

NUMBER = st.integers(0, 40)
PART = st.one_of(
    NUMBER.map(str),
    st.tuples(NUMBER, NUMBER).map(lambda ends: "{} - {}".format(*sorted(ends))),
    NUMBER.map("local:{}".format),
    st.sampled_from(["all", "last", "Lead", "others"]),
)


@given(st.lists(PART, min_size=1), NUMBER, NUMBER, st.booleans())
def test_any_selector_survives_parse_and_print(parts, rank, local_rank, is_lead):
    selector, who = parse_selector(", ".join(parts)), (rank, local_rank, 41, is_lead)
    assert parse_selector(str(selector)) == selector
    assert selector.matches(*who) == any(parse_selector(part).matches(*who) for part in parts)


@given(st.sets(NUMBER, min_size=1))
def test_any_set_of_ranks_prints_as_the_selector_of_just_those(ranks):
    selector = parse_selector(format_ranks(ranks))
    assert {rank for rank in range(50) if selector.matches(rank, None, None)} == ranks

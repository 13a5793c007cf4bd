import contextlib
import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxchoice as jc

BALLOTS = """# DATA TYPE: toi
# NUMBER ALTERNATIVES: 4
# NUMBER VOTERS: 9
# NUMBER UNIQUE ORDERS: 3
# ALTERNATIVE NAME 1: Zoë: "Z", Jr
# ALTERNATIVE NAME 2: NA
# ALTERNATIVE NAME 3: Ann
# ALTERNATIVE NAME 4: Bo
5: 3,{1,4},2
3: 2
1: {2, 3}, 1
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ballots")

    def reader(content, unranked="below", name="votes.toi"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return jc.ChoiceData.from_preflib(folder / name, unranked)

    return reader


@pytest.mark.parametrize(
    ("unranked", "tiers"),
    [("below", [[0, 1, 2, 1], [1, 1, 0, 1], [0, 2, 0, 1]]), ("absent", [[0, 1, 2, 1], [-1, -1, 0, -1], [0, -1, 0, 1]])],
)
def test_ties_counts_and_omissions(read, unranked, tiers):
    data = read(gzip.compress(("\ufeff" + BALLOTS.replace("\n", "\r\n")).encode()), unranked, "votes.toi.gz")
    assert data.alternatives.tolist() == ["Ann", "Bo", "NA", 'Zoë: "Z", Jr']
    assert data.tiers("rank", True).tolist() == tiers
    assert (data.cases.tolist(), data.counts.tolist()) == ([9, 10, 11], [5, 3, 1])
    assert data.source == {"layout": "preflib", "unranked": unranked}


def test_only_omissions_need_a_meaning(read):
    assert read("# NUMBER ALTERNATIVES: 2\n4: 2,1", None).tiers("rank", True).tolist() == [[1, 0]]
    with pytest.raises(jc.InputError, match=r"line 10.*--unranked below"):
        read(BALLOTS, None)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1: {2, 3}, 1\n", "", "UNIQUE ORDERS as 3, but there are 2"),
        ("3: 2", "4: 2", "VOTERS as 9, but there are 10"),
        ("3: 2", "3: 2,2", "line 10.*twice"),
        ("3: 2", "3: 5", "line 10.*alternative 5"),
        ("3: 2", "3: 1 2", "line 10"),
        ("{1,4}", "{1,4", "line 9"),
        ("Bo", "Ann", "two alternatives.*'Ann'"),
        ("NAME 4", "NAME 3", "twice"),
        ("toi", "wmd", "data type"),
        ("#", "", "header"),
    ],
)
def test_faulty_files(read, old, new, message):
    with pytest.raises(jc.InputError, match=message):
        read(BALLOTS.replace(old, new))


# For each of five alternatives its place on a ballot, or 0 if it is left out.
PLACES = st.lists(st.integers(0, 4), min_size=5, max_size=5).filter(any)


@given(st.lists(st.tuples(st.integers(1, 99), PLACES), min_size=1, max_size=5))
def test_what_is_written_is_read(read, ballots):
    lines = ["# NUMBER ALTERNATIVES: 5"]
    for count, places in ballots:
        tiers = [[str(at + 1) for at in range(5) if places[at] == place] for place in sorted(set(places) - {0})]
        lines.append(f"{count}: " + ",".join("{" + ",".join(tier) + "}" if tier[1:] else tier[0] for tier in tiers))
    data = read("\n".join(lines))
    for count, tiers, (written_count, places) in zip(data.counts, data.tiers("rank", True), ballots, strict=True):
        order = [place or 9 for place in places]
        assert count == written_count
        assert (tiers[:, None] < tiers).tolist() == [[first < second for second in order] for first in order]


JUNK = st.text("0123456789{},:# \n\r\t\x00\x1c²٣-", max_size=20).map(str.encode) | st.binary(max_size=4)


@settings(max_examples=300)
@given(st.integers(0, len(BALLOTS)), st.integers(0, 12), JUNK, st.sampled_from(["below", "absent"]))
def test_damage_gets_a_message_or_keeps_the_stated_total(read, from_end, cut, junk, unranked):
    at, content = len(BALLOTS) - from_end, BALLOTS.encode()
    damaged = content[:at] + junk + content[at + cut :]
    with contextlib.suppress(jc.InputError):
        data = read(damaged, unranked)
        assert data.tiers("rank", True).min() >= -1
        assert data.counts.sum() == 9 or b"\n# NUMBER VOTERS: 9\n" not in damaged

from sessionferry.agents.kit.skimming import MUST_READ, skim


def test_only_what_must_be_read_is_read_and_the_rest_is_counted():
    counts = [0, MUST_READ, 1, 0, 2, MUST_READ, MUST_READ, 1]
    assert list(skim("abcdefgh", counts, lambda place: [place.upper()])) == ["B", 3, "F", "G", 1]

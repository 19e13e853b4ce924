import json
from datetime import UTC, datetime

import numpy as np
import pytest

import vstore


def nearest(vectors, query, k):
    return np.linalg.norm(vectors - query, axis=1).argsort()[:k].tolist()


def ids_in(line):
    return [hit["id"] for hit in json.loads(line)]


QUERY = [-1, 0.5, -0.25, 0, 0, 1, -2e-3, 1]


@pytest.mark.parametrize(
    ("words", "stdin"),
    [
        (QUERY, None),
        ([",".join(map(str, QUERY))], None),
        ([json.dumps(QUERY)], None),
        ([str(np.array(QUERY))], None),
        (["-"], "\ufeff" + "\r\n".join(map(str, QUERY)) + "\r\n"),
    ],
)
def test_a_query_as_numbers(run, filled, vectors, words, stdin):
    hits = json.loads(run("search", filled, *words, "-k", 3, "--json", stdin=stdin))
    assert [hit["id"] for hit in hits] == nearest(vectors, QUERY, 3)
    best = hits[0]
    assert best["distance"] == pytest.approx(np.linalg.norm(vectors[best["id"]] - QUERY))
    assert best["metadata"] == {"third": best["id"] % 3}


def test_queries_from_a_file(run, filled, vectors):
    np.save("queries.npy", -vectors[:3])
    lines = run("search", filled, "--file", "queries.npy", "--json").splitlines()
    assert list(map(ids_in, lines)) == [nearest(vectors, query, 10) for query in -vectors[:3]]
    table = run("search", filled, "--file", "queries.npy", "--row", 2, "-k", 1).splitlines()
    assert table[0].split() == ["query", "rank", "id", "distance", "metadata"]
    assert table[1].split()[:3] == ["2", "1", str(nearest(vectors, -vectors[2], 1)[0])]
    assert "below 3" in run("search", filled, "--file", "queries.npy", "--row", 3, status=1)


def test_a_filter(run, filled, vectors):
    printed = run("search", filled, *QUERY, "--where", '{"third": {"$lt": 1}}', "--json")
    assert ids_in(printed) == [3 * row for row in nearest(vectors[::3], QUERY, 10)]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ([], 2, "give a query"),
        (["1,,2"], 2, "expected a number"),
        ([*QUERY, "--limit", 3], 2, "--limit"),
        ([*QUERY, "--file", "queries.npy"], 2, "either"),
        ([*QUERY, "--where", "{'a': 1}"], 2, "JSON"),
        ([*QUERY, "--where", "null"], 2, "JSON object"),
        ([*QUERY, "--where", '{"a": {"$near": 1}}'], 1, "$near"),
        ([*QUERY, "--using", "absent"], 1, "absent"),
        ([*QUERY, "-k", 0], 1, "got 0"),
        ([*QUERY, "--field", "title"], 2, "--field does not apply"),
        (["--text", "a", "--exact"], 2, "--exact does not apply"),
        (["--similar", 300], 1, "300"),
        ([1, 2, 3], 1, "8"),
    ],
)
def test_mistakes_are_named(run, filled, arguments, status, cause):
    assert cause in run("search", filled, *arguments, status=status)


@pytest.mark.parametrize(
    ("arguments", "ids"),
    [
        (["--similar", "a", "-k", 1], "b"),
        ([0, "--offset", 1, "-k", 1], "b"),
        ([0, "--group-by", "text"], "ac"),
        ([0, "--max-distance", 2], "ab"),
        (["--text", "Pear"], "c"),
        ([0, "--text", "pear", "--text-weight", 0.9, "-k", 1], "c"),
    ],
)
def test_the_other_ways_to_search(run, arguments, ids):
    with vstore.open("fruit", dim=1) as store:
        store.add(list("abc"), [[1], [2], [3]], [{"text": t} for t in ("apple", "apple", "pear")])
    assert ids_in(run("search", "fruit", *arguments, "--json")) == list(ids)
    header, *rows = run("search", "fruit", *arguments).splitlines()
    assert [row.split()[2] for row in rows] == list(ids)
    assert ("score" in header) == ("--text" in arguments)


def test_stored_text_stays_text(run):
    text = "[bold]é :smile: \x1b[2J\x9b\nnext"
    metadata = {"text": text, "raw": b"\0", "at": datetime(2024, 1, 2, tzinfo=UTC), "x": np.nan}
    with vstore.open("texts", dim=1) as store:
        store.add([text], [[1]], [metadata])
    _, row = run("search", "texts", 1).splitlines()
    assert r"[bold]é :smile: \x1b[2J\x9b\nnext" in row
    assert row.isprintable()
    (hit,) = json.loads(run("search", "texts", 1, "--json"))
    assert hit["id"] == text
    assert hit["metadata"] == {
        "text": text,
        "raw": {"$bytes": "AA=="},
        "at": {"$date": "2024-01-02T00:00:00+00:00"},
        "x": {"$float": "nan"},
    }

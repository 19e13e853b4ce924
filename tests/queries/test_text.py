"""BM25 and hybrid search, checked against the formulas on plain Python lists."""

import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vstore
from vstore.engine import draft, parts
from vstore.text.words import split_texts, words_of

WORDS = [f"w{n}" for n in range(30)] + ["averyveryverylongword", "averyveryverylongwords"]


def bm25(texts, query):
    mean = sum(map(len, texts.values())) / len(texts)
    scores = {}
    for word in query:
        holders = [id for id, words in texts.items() if word in words]
        idf = math.log(1 + (len(texts) - len(holders) + 0.5) / (len(holders) + 0.5))
        for id in holders:
            repeats, norm = texts[id].count(word), 0.25 + 0.75 * len(texts[id]) / mean
            scores[id] = scores.get(id, 0) + idf * repeats / (repeats + 1.5 * norm)
    return scores


@pytest.mark.parametrize("make_id", [int, str])
def test_scores_follow_every_write(tmp_path, monkeypatch, make_id):
    monkeypatch.setattr(draft, "MAX_TAIL_ENTRIES", 30)
    monkeypatch.setattr(parts, "CHUNK_DOCS", 1000)
    rng, texts = random.Random(0), {}

    def random_words(most):
        return rng.choices(WORDS, range(1, len(WORDS) + 1), k=rng.randrange(most))

    with vstore.open(tmp_path, dim=1) as store, vstore.open(tmp_path, readonly=True) as reader:
        for size in (2500, 4, 200, 4, 40, 4):
            new = {make_id(n): random_words(12) for n in rng.sample(range(3000), size)}
            rows = [
                {"text": " ".join(words), "n": int(id), "other": "w1"} for id, words in new.items()
            ]
            store.upsert(list(new), np.zeros((size, 1)), rows)
            texts |= new
            revised, words = rng.sample(list(texts), size // 2), random_words(12)
            store.update(revised, set={"text": [" ".join(words[:2]), 7, " ".join(words[2:])]})
            texts |= dict.fromkeys(revised, words)
            store.update(rng.sample(list(texts), size // 2), set={"moved": size, "other": "w2"})
            gone = rng.sample(list(texts), size // 2)
            store.delete(gone[::2])
            store.update(gone[1::2], unset="text")
            for id in gone:
                del texts[id]
            for query in (random_words(5) for _ in range(4)):
                expected, text = bm25(texts, query), " ".join(query)
                everything = reader.search_text(text, 5000)
                assert {hit.id: hit.score for hit in everything} == pytest.approx(expected, 1e-5)
                assert (np.diff(everything.scores) <= 0).all()
                assert reader.search_text(text, 5) == everything[:5]
                assert reader.search_text(text, 5, offset=10) == everything[10:15]
                late = [hit for hit in everything if int(hit.id) >= 2000]
                assert reader.search_text(text, 20, where={"n": {"$gte": 2000}}) == late[:20]
                moved = [hit for hit in everything if hit.metadata.get("moved") == size]
                assert reader.search_text(text, 20, where={"moved": size}) == moved[:20]


def test_a_text_that_an_update_keeps_is_not_indexed_again(tmp_path):
    def postings_bytes():
        return sum(file.stat().st_size for file in tmp_path.glob("*.postings"))

    def found(text, field="text"):
        return len(store.search_text(text, 5000, field=field))

    ids, text = range(2000), " ".join(WORDS)
    with vstore.open(tmp_path, dim=1) as store:
        rows = [{"text": text, "page": {"title": "one"}, "page.title": "one"} for _ in ids]
        store.add(ids, np.zeros((2000, 1)), rows)
        with store.transaction() as txn:  # Upkeep waits for its end.
            first = postings_bytes()
            txn.update(ids, set={"page": {"title": "two"}})
            assert postings_bytes() < 1.3 * first
        assert found("w1") == found("one", "page.title") == found("two", "page.title") == 2000
        store.update(ids, unset="page.title")
        assert (found("one", "page.title"), found("two", "page.title")) == (0, 2000)
        store.update(ids[:1500], set={"text": [text, "more"]})
        assert (found("w1"), found("more")) == (2000, 1500)
        store.update(ids[:1100], set={"text": text})
        assert (found("w1"), found("more")) == (2000, 400)


TEXTS = {
    "french": "Crème BRÛLÉE, s'il vous plaît",
    "german": "Die Straße nach Łódź",
    "chinese": "我爱北京天安门",
    "capital": "京都の北",
    "hindi": "हिन्दी भाषा",
    "thai": "ภาษาไทยง่าย",
    "wide": "\uff21\uff22\uff23 \ufb01ne\u2122",
    "narrow": "\uff76\uff9e",
    "syntax": 'cats AND "dogs" -birds* NEAR(x)',
    "running": "She runs and was running",
    "long": "x" * 100,
}


@pytest.fixture(params=["in the tail", "in the files"])
def store(tmp_path, monkeypatch, request):
    if request.param == "in the files":
        monkeypatch.setattr(draft, "MAX_TAIL_ENTRIES", 1)
    with vstore.open(tmp_path, dim=2) as store:
        metadata = [{"text": text, "page": {"title": id}} for id, text in TEXTS.items()]
        store.add(list(TEXTS), [[n, 0] for n in range(len(TEXTS))], metadata)
        yield store


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("creme brulee", ["french"]),
        ("CRE\u0300ME", ["french"]),
        ("STRASSE", ["german"]),
        ("lodz", ["german"]),
        ("北京", ["chinese", "capital"]),
        ("भाषा", ["hindi"]),
        ("भ", []),
        ("ไทย", ["thai"]),
        ("abc", ["wide"]),
        ("fine", ["wide"]),
        ("ガ", ["narrow"]),
        ('-"birds', ["syntax"]),
        ("NOT cats", ["syntax"]),
        ("bird*", []),
        ("x" * 100, ["long"]),
        ("", []),
        ("?! \0 \ud800", []),
    ],
)
def test_words_match_whatever_their_case_accents_or_script(store, query, ids):
    assert store.search_text(query).ids.tolist() == ids


def test_any_string_field_can_be_searched(store):
    (hit,) = store.search_text("Thai", field="page.title")
    assert (hit.id, hit.distance, hit.metadata["text"]) == ("thai", None, TEXTS["thai"])
    assert repr(hit).startswith("Hit(id='thai', score=")
    assert len(store.search_text("thai", field="absent")) == 0


def test_a_language_joins_the_forms_of_a_word(store):
    assert len(store.search_text("run")) == 0
    (stemmed,) = store.search_text("run", language="english")
    store.update("running", set={"text": "She run and was run"})
    assert stemmed.score == pytest.approx(store.search_text("run")[0].score)


def test_a_hybrid_search_fuses_ranks(store):
    hits = store.search_hybrid([0, 0], "北京", 4, text_weight=0.6)
    expected = {"chinese": 0.4 / 63 + 0.6 / 61, "capital": 0.4 / 64 + 0.6 / 62}
    expected |= {"french": 0.4 / 61, "german": 0.4 / 62}
    assert hits.ids.tolist() == list(expected)
    assert hits.scores == pytest.approx(list(expected.values()))
    assert hits.distances.tolist() == [2, 3, 0, 1]

    def ids(**options):
        return store.search_hybrid([0, 0], "北京", 3, **options).ids.tolist()

    assert ids(text_weight=0) == ["french", "german", "chinese"]
    assert ids(text_weight=1) == ["chinese", "capital"]
    assert ids(max_distance=2) == ["chinese", "french", "german"]
    assert ids(where={"$id": {"$ne": "chinese"}}) == ["capital", "french", "german"]
    assert ids(offset=3) == ["german", "hindi", "thai"]
    assert ids(group_by="absent") == ["chinese"]
    assert ids(diversity=1)[:2] == ["chinese", "long"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": b"cats"}, "text must be a str"),
        ({"field": ""}, "field must"),
        ({"field": "$id"}, "field must"),
        ({"language": "klingon"}, "language must be one of .*english"),
        ({"language": "é\0"}, "language must be one of"),
        ({"text_weight": 2}, "text_weight must"),
        ({"k": 0}, "k must"),
    ],
)
def test_a_bad_text_search_is_explained(store, options, message):
    with pytest.raises(vstore.InvalidInputError, match=message):
        store.search_hybrid([0, 0], **{"text": "cats", **options})


@pytest.mark.parametrize(
    ("language", "forms"),
    [
        ("french", ["arriver", "ARRIVÉE", "arrive\u0301es"]),
        ("spanish", ["comer", "comía", "comió"]),
        ("portuguese", ["informação", "informações"]),
        ("turkish", ["göz", "gözler", "gözlerimizden"]),
        ("hungarian", ["ház", "házból"]),
    ],
)
def test_a_language_reads_endings_with_their_accents(tmp_path, language, forms):
    with vstore.open(tmp_path, dim=1) as store:
        others = [{"text": "é x"}] * 2000
        store.add(range(-2000, 1), np.zeros((2001, 1)), [*others, {"text": forms[0]}])
        for id, form in enumerate(forms[1:], 1):
            store.add(id, [0], {"text": f"x, {form}."})

        for _ in range(2):
            for form in forms:
                hits = store.search_text(form, language=language)
                assert sorted(hits.ids) == list(range(len(forms)))
            store.compact()


def test_far_rows_take_no_places_in_a_hybrid_search(tmp_path):
    texts = ["dog"] * 99 + ["cat and dog"] + ["cat"] * 500
    with vstore.open(tmp_path, dim=1) as store:
        store.add(range(600), np.arange(600.0)[:, None], [{"text": text} for text in texts])

        hits = store.search_hybrid([0], "cat", 3, max_distance=99, text_weight=0.9)

    assert hits.ids.tolist() == [99, 0, 1]
    assert hits[0].score == pytest.approx(0.9 / 61)


@settings(derandomize=True, max_examples=200)
@given(
    st.lists(
        st.text(st.sampled_from(" \u2003\x85=e\u0301\u0338\u0903漢") | st.characters(codec="utf-8"))
    )
)
def test_texts_split_together_as_they_do_alone(texts):
    data, starts, lengths, counts = split_texts(texts)

    words = [data[at : at + size].tobytes() for at, size in zip(starts, lengths, strict=True)]
    assert words == [word for text in texts for word in words_of(text)]
    assert counts.tolist() == [len(words_of(text)) for text in texts]

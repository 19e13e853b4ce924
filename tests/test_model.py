"""Random writes, transactions, builds, compactions and reopenings, checked against a dict."""

import shutil
import tempfile
from contextlib import ExitStack, suppress
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import vstore
from vstore.engine import draft

NUMBERS = range(24)
# Small whole coordinates make distances exact, and ties common.
vectors = st.tuples(*[st.integers(-2, 2)] * 3)
groups = st.integers(0, 2)
metadata = st.fixed_dictionaries({}, optional={"group": groups, "text": st.text(max_size=3)})
rows = st.dictionaries(st.sampled_from(NUMBERS), st.tuples(vectors, metadata), max_size=12)
writes = st.tuples(
    st.sampled_from(["add", "upsert", "delete", "move", "delete_group", "revise_group"]),
    rows,
    groups,
)


class Abandoned(Exception):
    pass


def apply(writer, model, make_id, write):
    """Does one write to the store and to the model, whose order is the write order."""
    call, numbered, group = write
    given = {make_id(number): row for number, row in numbered.items()}
    ids, points = list(given), [vector for vector, _ in given.values()]
    present = [id for id in ids if id in model]
    in_group = [id for id, (_, fields) in model.items() if fields.get("group") == group]
    if call == "add" and present:
        with pytest.raises(vstore.DuplicateIdError):
            writer.add(ids, points)
    elif call in ("add", "upsert"):
        getattr(writer, call)(ids, points, [fields for _, fields in given.values()])
        for id in present:
            del model[id]
        model.update(given)
    elif call == "move":
        assert writer.update(ids, vectors=points) == len(present)
        for id in present:
            model[id] = given[id][0], model.pop(id)[1]
    elif call == "revise_group":
        changed = {"group": (group + 1) % 3}
        assert writer.update(where={"group": group}, set=changed, unset=["text"]) == len(in_group)
        model.update({id: (model[id][0], changed) for id in in_group})
    else:
        by_id = call == "delete"
        count = writer.delete(ids) if by_id else writer.delete(where={"group": group})
        assert count == len([model.pop(id) for id in (present if by_id else in_group)])


def records(model):
    return {id: vstore.Record(id, np.array(row[0]), row[1]) for id, row in model.items()}


class StoreAgainstDict(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cleanup = ExitStack()

    @initialize(make_id=st.sampled_from([int, str]), dtype=st.sampled_from(["float32", "float16"]))
    def create(self, make_id, dtype):
        self.path = tempfile.mkdtemp()
        self.cleanup.callback(shutil.rmtree, self.path)
        self.cleanup.enter_context(mock.patch.object(draft, "MAX_TAIL_ENTRIES", 10))
        self.make_id, self.model = make_id, {}
        self.store = self.cleanup.enter_context(vstore.open(self.path, dim=3, dtype=dtype))
        self.reader = self.cleanup.enter_context(vstore.open(self.path, readonly=True))
        self.pin()

    def teardown(self):
        self.cleanup.close()

    @rule(write=writes)
    def write(self, write):
        apply(self.store, self.model, self.make_id, write)

    @rule(many=st.lists(writes, max_size=4), commit=st.booleans())
    def transact(self, many, commit):
        staged = dict(self.model)
        with suppress(Abandoned), self.store.transaction() as txn:
            for write in many:
                apply(txn, staged, self.make_id, write)
                self.check_lookups(txn, staged)
            if not commit:
                raise Abandoned
            self.model = staged

    @rule()
    def reopen(self):
        self.store.close()
        self.store = self.cleanup.enter_context(vstore.open(self.path))

    @rule()
    def build(self):
        assert self.store.build("flat").rows == len(self.model)

    @rule(job=st.sampled_from([vstore.Store.compact, vstore.Store.maintain]))
    def tend(self, job):
        job(self.store)

    @rule()
    def pin(self):
        self.view = self.cleanup.enter_context(self.reader.snapshot())
        self.pinned_model = dict(self.model)

    @rule(query=vectors, k=st.integers(1, 30), group=st.none() | groups)
    def search(self, query, k, group):
        where = None if group is None else {"group": group}
        for reader, model in self.readers():
            ids = [id for id, row in model.items() if group in (None, row[1].get("group"))]
            ids.sort(key=lambda id: np.square(np.subtract(model[id][0], query)).sum())
            hits = reader.search(query, k, where=where)
            assert [(h.id, h.metadata) for h in hits] == [(id, model[id][1]) for id in ids[:k]]
            assert reader.count(where) == len(ids)

    @invariant()
    def rows_agree(self):
        for reader, model in self.readers():
            assert len(reader) == len(model)
            assert list(reader.scan()) == list(records(model).values())
            self.check_lookups(reader, model)

    def readers(self):
        return (self.store, self.model), (self.reader, self.model), (self.view, self.pinned_model)

    def check_lookups(self, reader, model):
        ids = list(map(self.make_id, NUMBERS))
        assert reader.get_many(ids) == list(map(records(model).get, ids))
        assert [id in reader for id in ids] == [id in model for id in ids]


TestStoreAgainstDict = StoreAgainstDict.TestCase
TestStoreAgainstDict.settings = settings(
    max_examples=50,
    stateful_step_count=30,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)

"""Several consumers and their store, in one process. Each round, all learn at once and then commit in turn."""

import numpy as np

from stream_rec.model.batch import Outcome
from tests.model.making import part, trained


class Group:
    def __init__(self, size, items, scale=(1.0, 5.0)):
        self.store, *self.members = (trained(scale=scale) for _ in range(size + 1))
        self._behind = np.zeros((size, items), bool)
        for model in (self.store, *self.members):
            model.reserve(0, items)
        for member in self.members:
            member.changes.keep_journal()

    def owner(self, users):
        return (np.asarray(users, np.int64) * 2654435761 >> 11) % len(self.members)

    def catch_up(self, index):
        items = np.flatnonzero(self._behind[index])
        self.members[index].changes.rebase(items, self.store.items[items])
        self.members[index].changes.rebase_shared(self.store.shared)
        self._behind[index] = False

    def learn(self, batch, commit_every, ranked=None):
        count = len(batch.users)
        outcome = Outcome(*(np.zeros(count, kind) for kind in "ffii"))
        for places in np.split(np.arange(count), range(0, count, commit_every * len(self.members))[1:]):
            for index, member in enumerate(self.members):
                own = places[self.owner(batch.users[places]) == index]
                learned = member.learn(part(batch, own), None if ranked is None else ranked[own])
                for whole, column in zip(outcome, learned, strict=True):
                    whole[own] = column
            for index, member in enumerate(self.members):
                self.catch_up(index)
                changed = member.changes.changed_items()
                self.store.changes.rebase(changed, member.items[changed])
                self.store.changes.rebase_shared(member.shared)
                member.changes.mark_stored()
                self._behind[:, changed] = True
                self._behind[index] = False
            for index in range(len(self.members)):
                self.catch_up(index)
        return outcome

"""Keeping a consumer group to one model. Two models in one group would each learn only some partitions.

Consumers copy their offsets to Kafka each second, with a claim as the metadata. Any client of the group can read those
without joining it, on any broker. A claim counts once it has been seen to be renewed, so clocks need not agree.
"""

import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import blake2b
from typing import NamedTuple, Self

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from stream_rec.errors import StreamRecError, Unavailable
from stream_rec.kafka.clients import connect, consumer_config
from stream_rec.kafka.faults import ErrorExplainer
from stream_rec.kafka.topics import Partition
from stream_rec.store.connection import Store
from stream_rec.store.keys import HOME

_RENEW_SECONDS = 1.0
_LIVE_RENEWALS = 4
"""Renewals that prove a rival alive. After Redis restarts, a peer may renew once or twice with the old model id."""
_DEAD_SECONDS = 6.0
_START_SECONDS = 15.0
"""A new cluster takes a while to set up its first group."""
_LONG_DEAD_SECONDS = 120.0
_COORDINATOR_MOVING = (
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError._WAIT_COORD,
    KafkaError._TRANSPORT,
)


class Claim(NamedTuple):
    key_prefix: str
    model: str
    member: str
    since: int
    """When the model joined the group, in milliseconds. If two join at once, the earlier one keeps the group."""
    renewed: int
    """Zero once the member has left."""

    def encode(self) -> str:
        return " ".join(["stream-rec", *map(str, self)])

    @classmethod
    def parse(cls, metadata: str | None) -> Self | None:
        match (metadata or "").split():
            case ["stream-rec", key_prefix, model, member, since, renewed] if (since + renewed).isdecimal():
                return cls(key_prefix, model, member, int(since), int(renewed))
        return None


class GroupClaim:
    def __init__(self, store: Store, consumer: Consumer, offsets: Callable[[], Mapping[Partition, int]]) -> None:
        """`offsets` gives the stored offsets of the consumer's partitions, in any thread."""
        self._store, self._consumer, self._offsets = store, consumer, offsets
        self._errors = ErrorExplainer(store.settings)
        # Not the admin client, whose request for offsets can abort the process when the coordinator dies.
        self._observer = connect(Consumer, consumer_config(store.settings) | {"error_cb": self._errors.note})
        self._own = Claim(store.settings.key_prefix, "", secrets.token_hex(6), _milliseconds(), 0)
        self._peers = {self._own.member}
        self._renewals_seen: dict[tuple[Partition, str], dict[int, float]] = defaultdict(dict)
        """For each claim of another model, when we first saw each renewal."""
        self._partitions: list[Partition] = []
        self._contested: dict[Partition, int] = {}
        self._rival: Claim | None = None
        self._renewed_at = 0.0
        self._closing = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="group claim", daemon=True)
        self.learned_before: set[Partition] = set()
        """The partitions in which a model with our key prefix had a stored offset before we started."""

    def check_before_start(self, partitions: list[Partition]) -> None:
        """Raises if another model's consumers are in the group. Blocks for some seconds if they may be."""
        self._partitions = partitions
        self._wait_until_free()
        self.learned_before = {
            partition for partition, (_, claim) in self._read().items() if claim.key_prefix == self._own.key_prefix
        }

    def start(self) -> None:
        """Call just before joining, since loading the model may have taken long."""
        with suppress(Unavailable):
            self._wait_until_free()
        self._watcher.start()

    def keep(self) -> None:
        """Call often. Raises if an earlier model turns out to be in the group."""
        if self._rival:
            raise self._refusal(self._rival)
        if time.monotonic() - self._renewed_at > _RENEW_SECONDS:
            self.renew()

    def renew(self) -> None:
        self._renewed_at = time.monotonic()
        self._commit({**self._contested, **self._offsets()}, _milliseconds())

    def close(self) -> None:
        self._closing.set()
        if self._watcher.is_alive():
            self._watcher.join()
        self._commit(self._offsets(), renewed=0)
        self._observer.close()

    def _wait_until_free(self) -> None:
        while True:
            undecided = False
            for partition, (_, claim) in self._foreign_claims().items():
                renewals = self._renewals_seen[partition, claim.member]
                if len(renewals) >= _LIVE_RENEWALS:
                    raise self._refusal(claim)
                recent = _milliseconds() - claim.renewed < _LONG_DEAD_SECONDS * 1000
                undecided |= recent and time.monotonic() - renewals[claim.renewed] < _DEAD_SECONDS
            if not undecided:
                return
            time.sleep(_RENEW_SECONDS / 4)

    def _watch(self) -> None:
        while not self._closing.wait(_RENEW_SECONDS):
            # Renew for a consumer that is busy with a batch. One that is polling renews by itself, and renewing here
            # would block until its poll returned.
            if time.monotonic() - self._renewed_at > 2 * _RENEW_SECONDS:
                self.renew()
            with suppress(StreamRecError):
                self._settle_contest()

    def _settle_contest(self) -> None:
        """A model that joined later leaves when it sees our claim. We may own no partition, so we claim its ones."""
        contested = {}
        for partition, (offset, claim) in self._foreign_claims(2 * _RENEW_SECONDS).items():
            if len(self._renewals_seen[partition, claim.member]) >= _LIVE_RENEWALS:
                if (claim.since, claim.model) < (self._own.since, self._own.model):
                    self._rival = claim
                else:
                    contested[partition] = offset
        self._contested = contested

    def _foreign_claims(self, timeout: float = _START_SECONDS) -> dict[Partition, tuple[int, Claim]]:
        self._own = self._own._replace(model=_model_id(self._store))
        claims = self._read(timeout)
        for _, claim in claims.values():
            if claim.model == self._own.model:
                self._peers.add(claim.member)
                self._own = self._own._replace(since=min(self._own.since, claim.since))
        foreign = {at: found for at, found in claims.items() if found[1].renewed and found[1].member not in self._peers}
        for partition, (_, claim) in foreign.items():
            if len(renewals := self._renewals_seen[partition, claim.member]) < _LIVE_RENEWALS:
                renewals.setdefault(claim.renewed, time.monotonic())
        return foreign

    def _read(self, timeout: float = _START_SECONDS) -> dict[Partition, tuple[int, Claim]]:
        deadline = time.monotonic() + timeout
        while True:
            self._take_notice()
            try:
                found = self._observer.committed([TopicPartition(*each) for each in self._partitions], timeout)
                break
            except KafkaException as error:
                self._take_notice()
                if error.args[0].code() not in _COORDINATOR_MOVING or time.monotonic() > deadline:
                    raise self._errors.explain(error.args[0], "Read", self._partitions[0][0]) from None
            time.sleep(_RENEW_SECONDS / 4)
        self._errors.forget()
        return {(at.topic, at.partition): (at.offset, claim) for at in found if (claim := Claim.parse(at.metadata))}

    def _take_notice(self) -> None:
        """Polling also renews a sign-in token."""
        notice = self._observer.poll(0)
        if notice is not None and (error := notice.error()):
            self._errors.note(error)

    def _commit(self, offsets: Mapping[Partition, int], renewed: int) -> None:
        claim = self._own._replace(renewed=renewed).encode()
        if offsets:
            with suppress(KafkaException):
                claimed = [TopicPartition(*partition, offset, claim) for partition, offset in offsets.items()]
                self._consumer.commit(offsets=claimed, asynchronous=True)

    def _refusal(self, rival: Claim) -> StreamRecError:
        where = (
            "in another Redis" if rival.key_prefix == self._own.key_prefix else f"with key prefix {rival.key_prefix}"
        )
        return StreamRecError(
            f"The consumer group {self._store.settings.group} is in use by another model, {where}. Two models in one "
            "group would each miss events. Give this one a group of its own: --set group=NAME."
        )


def _model_id(store: Store) -> str:
    """Identifies where the model is stored, not its content, so a rebuild or a restore does not change it."""
    server = store.info(HOME).get("run_id", store.address)
    with store.client() as client:
        database = client.connection_pool.connection_kwargs.get("db", 0)
    return blake2b(f"{server} {database} {store.settings.key_prefix}".encode(), digest_size=8).hexdigest()


def _milliseconds() -> int:
    return int(time.time() * 1000)

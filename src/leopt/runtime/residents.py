"""Parts of one computation that keep their state between calls: in this process, or on a cluster's workers.

A part must depend only on how it was made and on the calls that it has had. One that is lost with its worker
is then made again on another and given the same calls, so the place changes no result.
"""

from __future__ import annotations

import math
import pickle
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from leopt.runtime.tasks import packed, portable
from leopt.runtime.threads import at_once, one_blas_thread

if TYPE_CHECKING:
    from leopt.runtime.cluster import Cluster, Lodging

Part = TypeVar("Part")
Found = TypeVar("Found")

_MAX_LOSSES = 3  # of one part, which may itself be what kills its workers. Dask allows a task as many.


class Residents(ABC, Generic[Part]):
    @abstractmethod
    def each(self, work: Callable[[Part], Found], deadline: float = math.inf) -> list[Found]:
        """In the parts' order. Waiting for a cluster past the `deadline` raises TimeoutError."""


class LocalResidents(Residents[Part]):
    def __init__(self, makers: Sequence[Callable[[], Part]], n_jobs: int) -> None:
        self._n_jobs = n_jobs
        self._parts = at_once(lambda make: make(), makers, n_jobs)

    def each(self, work: Callable[[Part], Found], deadline: float = math.inf) -> list[Found]:
        return at_once(work, self._parts, self._n_jobs)


class _Group(NamedTuple):
    """The parts on one worker."""

    lodging: Lodging
    numbers: list[int]


class RemoteResidents(Residents[Part]):
    """They are sent at the first call. Makers, work and results must be picklable."""

    def __init__(self, makers: Sequence[Callable[[], Part]], cluster: Cluster) -> None:
        self._makers = makers
        self._cluster = cluster
        self._groups: list[_Group] = []
        self._calls: list[bytes] = []
        self._losses = Counter[int]()
        self._asked = deque[tuple[_Group, Any]]()

    def each(self, work: Callable[[Part], Found], deadline: float = math.inf) -> list[Found]:
        for _ in self._replies(deadline):  # to a call that was stopped, which this one must not overtake
            pass
        self._calls.append(pickle.dumps(work))
        self._asked.extend((group, group.lodging.ask(self._calls[-1:])) for group in self._groups)
        found: dict[int, Any] = {}
        while len(found) < len(self._makers):
            if not self._asked:
                self._settle(deadline)
            for group, reply in self._replies(deadline):
                results, error = pickle.loads(reply)
                if error:
                    raise error
                found.update(zip(group.numbers, results, strict=True))
        return [found[number] for number in range(len(self._makers))]

    def _replies(self, deadline: float) -> Iterator[tuple[_Group, bytes]]:
        while self._asked:
            group, question = self._asked[0]
            reply = group.lodging.reply(question, deadline)
            self._asked.popleft()
            if reply is None:
                self._give_up(group)
            else:
                yield group, reply

    def _give_up(self, group: _Group) -> None:
        from leopt.runtime.cluster import ClusterError

        self._groups.remove(group)
        self._losses.update(group.numbers)
        if max(self._losses.values()) > _MAX_LOSSES:
            raise ClusterError(
                f"{_MAX_LOSSES + 1} workers in turn died while they held the same scenarios. "
                "They may need more memory."
            )

    def _settle(self, deadline: float) -> None:
        """Send the parts that have no worker to the least busy ones, with every call so far."""
        threads = self._cluster.workers(deadline)
        housed = {number: group.lodging.address for group in self._groups for number in group.numbers}
        homeless = [number for number in range(len(self._makers)) if number not in housed]
        load = Counter(housed.values())
        shares = Counter[str]()
        for _ in homeless:
            shares[min(threads, key=lambda one: (load[one] + shares[one] + 1) / threads[one])] += 1
        for address, share in shares.items():
            group = _Group(self._cluster.lodging(address, deadline), homeless[:share])
            del homeless[:share]
            own = [self._makers[number] for number in group.numbers]
            makers = packed((own, threads[address]), self._cluster.absent)
            self._asked.append((group, group.lodging.ask(self._calls[:], makers)))
            self._groups.append(group)


def residents(makers: Sequence[Callable[[], Part]], n_jobs: int, cluster: Cluster | None) -> Residents[Part]:
    return RemoteResidents(makers, cluster) if cluster else LocalResidents(makers, n_jobs)


class Host:
    """A worker's side, as a Dask actor. It takes and gives bytes, so the scheduler needs no leopt."""

    def __init__(self) -> None:
        self._residents = LocalResidents[Any]([], 1)

    def run(self, calls: list[bytes], makers: bytes | None) -> bytes:
        """The results of the last call, or an error."""
        from leopt.runtime.cluster import memory_reused

        try:
            with memory_reused():
                arriving = makers and pickle.loads(makers)  # it may load another BLAS
                with one_blas_thread():
                    if arriving:
                        self._residents = LocalResidents(*arriving)
                    for call in calls[:-1]:
                        with suppress(Exception):  # the caller has heard of it
                            self._residents.each(pickle.loads(call))
                    results = self._residents.each(pickle.loads(calls[-1]))
            return pickle.dumps((results, None))
        except Exception as error:
            return packed(([], portable(error)))

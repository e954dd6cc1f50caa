"""What is measured, and how a figure is judged."""

import operator
from dataclasses import dataclass
from statistics import median
from typing import Optional

COWBELL = "Cowbell"

Samples = dict[str, list[float]]  # By server.

_RELATIONS = {"≤": operator.le, "≥": operator.ge, "<": operator.lt}


@dataclass(frozen=True)
class Target:
    relation: str
    bound: float
    relative: bool  # To the best peer. Otherwise it binds the figure itself.
    of_all: bool = False  # It binds the peers' figures too.

    def __str__(self) -> str:
        return f"{self.relation} {self.bound:g}{'×' if self.relative else ''}"

    def holds(self, value: float) -> bool:
        return bool(_RELATIONS[self.relation](value, self.bound))


def ratio(relation: str, bound: float) -> Target:
    return Target(relation, bound, relative=True)


def figure(relation: str, bound: float, of_all: bool = False) -> Target:
    return Target(relation, bound, relative=False, of_all=of_all)


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    target: Optional[Target] = None
    higher_is_better: bool = False
    compared: bool = True  # Whether a ratio to the peers means anything.

    def ratio(self, samples: Samples) -> Optional[float]:
        """Cowbell's median over the best median of a peer."""
        peers = [median(values) for server, values in samples.items() if server != COWBELL]
        if not self.compared or not peers or COWBELL not in samples:
            return None
        best = max(peers) if self.higher_is_better else min(peers)
        return median(samples[COWBELL]) / best if best > 0 else None

    def met(self, samples: Samples) -> Optional[bool]:
        """None if there is no target, or the run lacked a server that it needs."""
        if self.target is None:
            return None
        if self.target.relative:
            value = self.ratio(samples)
            return None if value is None else self.target.holds(value)
        alone = COWBELL in samples and not self.target.of_all
        judged = [samples[COWBELL]] if alone else samples.values()
        return all(self.target.holds(median(values)) for values in judged)

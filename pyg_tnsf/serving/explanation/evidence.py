"""For each reason, a sentence and the earlier events that bear it out."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyg_tnsf.history.echo.partners import NUM_PARTNERS
from pyg_tnsf.history.echo.peers import Limits
from pyg_tnsf.history.walk import Tally, keep_leaders, walk
from pyg_tnsf.serving.explanation.wording import Wording, counted, times

_EXAMPLES = 3  # of events for one count
_LATEST_EVENTS = 1000


class Told(NamedTuple):
    sentence: str
    entries: Sequence[int] = ()


class _Companion(NamedTuple):
    node: int
    shared: int  # sources
    entries: list[int]  # of a few of those, with both destinations


class Witness:
    """Reads the first `visible` entries of a history for what it says of one link.

    Each reason has a method of its name. It gives None if the history holds no such connection.

    Args:
        typical: The destinations that the link's own is compared with.
    """

    def __init__(
        self, words: Wording, src: int, dst: int, visible: int, typical: np.ndarray
    ) -> None:
        self.words, self.log, self.visible, self.typical = words, words.log, visible, typical
        self.src, self.dst = src, dst
        self.source, self.destination = words.name(src), words.name(dst, as_dst=True)

    def tell(self, group: str) -> Told:
        reason, _, place = group.partition(":")
        for witness in (self, self._mirror) if self.log.undirected else (self,):
            method: Callable[..., Told | None] = getattr(witness, reason)
            if told := method(int(place)) if place else method():
                return told
        return Told(f"{self.source} and {self.destination} have no such connection")

    def history(self) -> Told:
        words, own = self.words, self._between(self.src, self.dst)
        if self.log.entries_per_event == 1 and self.src != self.dst:
            own = np.union1d(own, self._between(self.dst, self.src))
        is_forward = np.array([words.ends(entry)[0] == self.src for entry in own], bool)
        clauses = []
        for entries in filter(len, (own[is_forward], own[~is_forward])):
            (src, dst), last = words.ends(entries[-1]), entries[-1]
            link = f"{words.name(src)} {words.verb} {words.name(dst, as_dst=True)}"
            if len(entries) == 1:
                clauses.append(f"{link} {words.when(last)}{words.types(last)}")
                continue
            kinds, last_kind = words.types(entries), words.types(last)
            latest = words.when(last) + last_kind * (kinds != last_kind)
            clauses.append(f"{link} {times(len(entries))}{kinds}, last {latest}")
        never = f"{self.source} has never {words.verb} {self.destination}"
        shown = [*own[is_forward][-_EXAMPLES:], *own[~is_forward][-_EXAMPLES:]]
        return Told("; ".join(clauses) or never, shown)

    def itself(self) -> Told:
        return Told(f"the link is from {self.source} to itself")

    def follows(self, place: int) -> Told | None:
        """From the source's latest distinct destination at this place, by any source."""
        log, latest = self.log, self._latest_destinations
        if place >= len(latest):
            return None
        anchor, entry = list(latest.items())[place]
        arrivals = self._events(self.dst, as_dst=True)
        sources = np.unique(log.src[arrivals])
        row, steps = log.events_of(sources, np.full(len(sources), self.visible))
        went = (row[1:] == row[:-1]) & (log.dst[steps[:-1]] == anchor)
        went &= log.dst[steps[1:]] == self.dst
        if not went.any():
            return None
        before, after = steps[:-1][went], steps[1:][went]
        shown = after.argsort()[-2:]
        count = times(len(after))
        if anchor == self.dst:
            sentence = (
                f"{self.destination} is among the latest of {self.source}, and sources came "
                f"straight back to it {count}"
            )
        else:
            sentence = (
                f"{self.destination} follows {self.words.which(anchor, entry)}: sources went "
                f"straight from the one to the other {count}"
            )
        return Told(sentence, [entry, *before[shown], *after[shown]])

    def peers(self) -> Told | None:
        """Other sources that had both the destination and one of the source's latest."""
        if not (found := self._companion(self.dst, self._anchors)):
            entry = self._latest_destinations.get(self.dst, -1)
            sentence = f"{self.destination} is among the latest of {self.source}"
            return Told(sentence, [entry]) if entry >= 0 else None
        entry = self._between(self.src, found.node)[-1]
        return Told(
            f"{self.destination} goes with {self.words.which(found.node, entry)}: "
            f"{counted(found.shared, 'other source')} {self.words.verb} both",
            [entry, *found.entries],
        )

    def related(self) -> Told | None:
        """The same, through a destination that the walk finds near the source's latest."""
        log, limits, tally = self.log, Limits(), Tally.blank(self.log.num_nodes)
        found = walk(log.link_graph().links, self.src, self.visible, limits.reach, tally)
        tally.votes[self._latest_links(limits.anchors)[0]] = 0
        nodes = tally.nodes[: keep_leaders(tally, found, limits.related)].tolist()
        middle = self._companion(self.dst, {node: float(tally.votes[node]) for node in nodes})
        if not middle or not (own := self._companion(middle.node, self._anchors)):
            return None
        entry, name = self._between(self.src, own.node)[-1], self.words.name(middle.node, True)
        return Told(
            f"{self.destination} goes with {name} ({counted(middle.shared, 'source')} "
            f"{self.words.verb} both), and that with {self.words.which(own.node, entry)}",
            [entry, *middle.entries, *own.entries],
        )

    def contacts(self) -> Told | None:
        theirs, links = self._partners(self.dst), {}
        for node, entry in self._partners(self.src).items():
            if (onward := theirs.get(node, self._partners(node).get(self.dst))) is not None:
                links[node] = entry, onward
        if not links:
            return None
        shown = list(links)[:_EXAMPLES]
        return Told(
            f"{self.source} and {self.destination} have {counted(len(links), 'recent contact')} in "
            f"common{', such as' if len(links) > len(shown) else ':'} "
            + ", ".join(map(self.words.name, shown)),
            [entry for node in shown for entry in links[node]],
        )

    def paths(self) -> Told | None:
        """Of three steps, each to one of a node's latest partners."""
        theirs, own, words = self._partners(self.dst), self._partners(self.src), self.words
        through = {
            node: [
                (entry, theirs[other])
                for other, entry in self._partners(node).items()
                if other != self.src and other in theirs
            ]
            for node in own
        }
        # A path that passes through the destination itself says least.
        first = max(own, key=lambda n: len(through[n]) * (n != self.dst or 1e-3), default=None)
        if first is None or not through[first]:
            return None
        entries = [own[first], *(entry for path in through[first][:2] for entry in path)]
        if first == self.dst:
            count = counted(len(through[first]), "other recent partner")
            return Told(f"{self.destination} has {count} beside {self.source}", entries)
        named = words.which(first, own[first])
        if not words.bipartite:
            total = sum(map(len, through.values()))
            share = f"{len(through[first]):,} of them " * (total > 1)
            return Told(
                f"{self.source} and {self.destination} are joined by {counted(total, 'path')} of "
                f"three recent links, {share}through {named}",
                entries,
            )
        count = counted(len(through[first]), "recent source")
        return Told(f"{self.destination} shares {count} with {named}", entries)

    def activity(self) -> Told:
        log, words, arrivals = self.log, self.words, self._events(self.dst, as_dst=True)
        usual = np.median([len(self._events(node, as_dst=True)) for node in self.typical])
        typical = f"where a typical destination has {usual:,.0f}"
        if not len(arrivals):
            return Told(f"{self.destination} has no events as a destination, {typical}")
        count = len(np.unique(log.src[arrivals]))
        others = f"from {counted(count, 'source')}"
        if log.entries_per_event == 2:
            others = f"with {counted(count, 'partner')}"
        sentence = (
            f"{self.destination} has {counted(len(arrivals), 'event')}{words.types(arrivals)} "
            f"{others}, {typical}; the last was {words.when(arrivals[-1])}"
        )
        start = self.visible - _LATEST_EVENTS * log.entries_per_event
        if start > 0 and (recent := int((arrivals >= start).sum())) > 1:
            sentence += f", and {recent:,} are among the log's latest {_LATEST_EVENTS:,}"
        return Told(sentence, list(arrivals[-_EXAMPLES:]))

    def debut(self) -> Told:
        """Echo compares when the destination first appeared with when the source's own did."""
        words, own, arrivals = self.words, self._events(self.src), self._events(self.dst, True)
        if not len(arrivals):
            return Told(f"{self.destination} has not appeared as a destination yet")
        sentence = f"{self.destination} first appeared {words.when(arrivals[0])}"
        if not len(own) or (last := int(self.log.dst[own[-1]])) == self.dst:
            return Told(sentence, [arrivals[0]])
        first = self._events(last, as_dst=True)[0]
        latest = f"{words.name(last, as_dst=True)}, the latest of {self.source},"
        return Told(f"{sentence}, and {latest} {words.when(first)}", [arrivals[0], first, own[-1]])

    def event_features(self) -> Told:
        latest = self.log.neighbors(np.array([self.dst]), np.array([self.visible]), _EXAMPLES)[1]
        columns = _listing(self.words.schema.features.names)
        if latest.max() < 0:
            return Told(f"{self.destination} has no events whose features ({columns}) could tell")
        sentence = f"the features ({columns}) of the latest events of {self.destination}"
        return Told(sentence, list(latest[latest >= 0]))

    def features(self) -> Told:
        partners = {n: e for n, e in self._partners(self.src).items() if n != self.dst}
        columns = _listing(self.words.schema.node_features.names)
        sentence = f"the features ({columns}) of {self.destination}"
        x = self.log.node_features(np.array([self.dst, *partners]))[:, self.log.profile.x_useful]
        likeness = x[1:] @ x[0] / np.linalg.norm(x[1:], axis=1).clip(1e-9)
        if likeness.max(initial=0) <= 0:
            return Told(sentence)
        node, entry = list(partners.items())[likeness.argmax()]
        return Told(f"{sentence} are like those of {self.words.which(node, entry)}", [entry])

    def other(self) -> Told:
        return Told(f"further statistics of {self.source} and {self.destination}")

    @cached_property
    def _mirror(self) -> "Witness":
        """An undirected link is scored from both of its ends."""
        return Witness(self.words, self.dst, self.src, self.visible, self.typical)

    @cached_property
    def _latest_destinations(self) -> dict[int, int]:
        """The source's latest distinct destinations, newest first, and its last entry with each."""
        entries = self._events(self.src)[::-1]
        return _firsts(self.log.dst[entries], entries)

    def _partners(self, node: int) -> dict[int, int]:
        """The same for any node's partners at either end."""
        nodes = np.array([node])
        size = int(self.log.event_counts(nodes)[0])
        partner, entries = self.log.neighbors(nodes, np.array([self.visible]), size)
        real = (partner >= 0) & (partner != node)
        return _firsts(partner[real], entries[real])

    def _latest_links(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The source's latest destinations by its first entry with each, and those entries."""
        entries = self._events(self.src)
        firsts = np.sort(np.unique(self.log.dst[entries], return_index=True)[1])
        entries = entries[firsts[::-1][:count]]
        return self.log.dst[entries], entries

    @cached_property
    def _anchors(self) -> dict[int, float]:
        """Where walks start: Echo's from new links, and a rule's from any event. Later is more."""
        latest = self._latest_destinations
        weights: dict[int, float] = {}
        for nodes, entries in (
            ([*latest], [*latest.values()]),
            self._latest_links(Limits().anchors),
        ):
            age = -self.log.t[entries]
            for node, later in zip(nodes, age.searchsorted(age).tolist(), strict=True):
                weights[int(node)] = max(weights.get(int(node), 0), 1 / (1 + later))
        return weights

    def _companion(self, node: int, weights: dict[int, float]) -> _Companion | None:
        """Among some weighted destinations, the one that shares the most sources with `node`."""
        (sources, entries), best, most = self._sources_of(node), None, 0.0
        for other, weight in weights.items():
            theirs, their_entries = self._sources_of(other)
            _, here, there = np.intersect1d(sources, theirs, True, return_indices=True)
            if other != node and (strength := weight * len(here) / (1 + len(theirs)) ** 0.5) > most:
                shown = entries[here].argsort()[-2:]
                both = [*entries[here[shown]], *their_entries[there[shown]]]
                best, most = _Companion(other, len(here), both), strength
        return best

    def _sources_of(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """A destination's sources but for the link's own, and the last entry of each."""
        entries = self._events(node, as_dst=True)[::-1]
        entries = entries[self.log.src[entries] != self.src]
        sources, places = np.unique(self.log.src[entries], return_index=True)
        return sources, entries[places]

    def _events(self, node: int, as_dst: bool = False) -> np.ndarray:
        return self.log.events_of(np.array([node]), np.array([self.visible]), as_dst)[1]

    def _between(self, src: int, dst: int) -> np.ndarray:
        entries = self._events(src)
        entries = entries[self.log.dst[entries] == dst]
        if src == dst and self.log.entries_per_event == 2:  # A loop has both its entries here.
            order = np.lexsort((self.log.edge_type[entries], self.log.t[entries]))
            return np.sort(entries[order[::2]])
        return entries


def _firsts(nodes: np.ndarray, entries: np.ndarray) -> dict[int, int]:
    places = np.sort(np.unique(nodes, return_index=True)[1])[:NUM_PARTNERS]
    return dict(zip(nodes[places].tolist(), entries[places].tolist(), strict=True))


def _listing(names: list[str]) -> str:
    return ", ".join(names[:_EXAMPLES]) + ", …" * (len(names) > _EXAMPLES)

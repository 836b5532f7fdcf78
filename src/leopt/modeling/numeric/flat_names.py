"""Families and labels from the flat names of PuLP and MPS files, such as `ship_north_3`.

A name does not say where its family ends: `x_max_1` may be an entry of `x` or of `x_max`. Where the user
names a family, a doubtful case is refused. Elsewhere a guess only decides how results are grouped.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from itertools import combinations, groupby

from leopt.core import InputError, listing
from leopt.core.decision import flat_text, label_parts
from leopt.modeling.numeric.model import Key

_BRACKETS = re.compile(r"(.+?)_?[(\[](.+?),?[)\]]")  # as in ship_('north',_3), ship(north,3) or ship[north,3]
_TUPLE = re.compile(r"""_\((?:'[^']*'|"[^"]*"|\d+),_.+\)$""")  # a tuple of Python's, unlike "Cola (1L)"

_Words = tuple[str, ...]


class FlatNames:
    """`labels` are those of the data, which show where a label with a space or a dash begins and ends."""

    def __init__(self, labels: Iterable[Hashable]) -> None:
        self._labels: dict[str, Hashable] = {}
        self._most_words = 1
        self.learn(labels)

    def learn(self, labels: Iterable[Hashable]) -> None:
        for label in labels:
            for part in label_parts(label):
                self._labels.setdefault(flat_text(part), part)
                self._most_words = max(self._most_words, flat_text(part).count("_") + 1)

    def _is_label(self, word: str) -> bool:
        return word in self._labels or word.isdecimal()

    def _label(self, word: str) -> Hashable:
        return self._labels.get(word, int(word) if word.isdecimal() and str(int(word)) == word else word)

    def _words(self, text: str) -> list[str]:
        """Split at each underscore that is not inside a label."""
        pieces = flat_text(text).split("_")
        words = []
        while pieces:
            lengths = range(min(self._most_words, len(pieces)), 1, -1)
            length = next((n for n in lengths if "_".join(pieces[:n]) in self._labels), 1)
            words.append("_".join(pieces[:length]))
            del pieces[:length]
        return words

    def keys(self, suffixes: Sequence[str]) -> list[Key]:
        """The labels of one family's entries, from what follows its name. All have the same length."""
        rows = [self._words(suffix) for suffix in suffixes]
        if all(", " in suffix.replace(",_", ", ") for suffix in suffixes):  # tuples, which show their parts
            rows = [[flat_text(part) for part in suffix.split(",_")] for suffix in suffixes]
        elif len(set(map(len, rows))) > 1:
            rows = list(map(self._joined_runs, rows))
        else:
            rows = self._joined_columns(rows)
        if len(set(map(len, rows))) > 1:
            rows = [[flat_text(suffix)] for suffix in suffixes]
        keys = [tuple(map(self._label, row)) for row in rows]
        return keys if len(set(keys)) == len(keys) else [(suffix,) for suffix in suffixes]

    def _joined_runs(self, words: list[str]) -> list[str]:
        runs = ((is_label, list(run)) for is_label, run in groupby(words, self._is_label))
        return [word for is_label, run in runs for word in (run if is_label else ["_".join(run)])]

    def _joined_columns(self, rows: list[list[str]]) -> list[list[str]]:
        """Two words are one label where either settles the other, as in New_York and Los_Angeles."""
        first, *rest = zip(*rows, strict=True)
        columns = [first]
        for column in rest:
            joined = tuple(map("_".join, zip(columns[-1], column, strict=True)))
            is_settled = len(set(joined)) == max(len(set(column)), len(set(columns[-1])))
            if is_settled and not any(all(map(self._is_label, own)) for own in (column, columns[-1])):
                columns[-1] = joined
            else:
                columns.append(column)
        return list(map(list, zip(*columns, strict=True)))

    def split(self, names: Sequence[str]) -> list[tuple[str, Key]]:
        """Each name's family and labels. A name that fits no family stays a scalar."""
        members = defaultdict(list)
        for name in names:
            members[self._family(name)].append(name)
        found: dict[str, tuple[str, Key]] = {name: (name, ()) for name in names}
        for family, own in members.items():
            suffixes = [suffix_of(name, family) or "" for name in own]
            is_family = family and all(suffixes) and family not in found
            if is_family and (len(own) > 1 or self._is_label(self._words(suffixes[0])[0])):
                found.update(
                    (name, (family, key)) for name, key in zip(own, self.keys(suffixes), strict=True)
                )
        return list(found.values())

    def _family(self, name: str) -> str:
        if match := _BRACKETS.fullmatch(name):
            return match[1]
        words = self._words(name)
        end = next((at for at in range(1, len(words)) if self._is_label(words[at])), len(words) - 1)
        return "_".join(words[:end])

    def members(
        self,
        family: str,
        names: Sequence[str],
        others: Sequence[str],
        share_a_limit: Callable[[Collection[str]], bool],
    ) -> list[str]:
        """Those `names` that are of this family, and not of one that merely starts alike.

        If they are the variables' names, `others` are the rows', and the other way round. `share_a_limit`
        tells whether one row caps the total of just these, which shows that they are alike.
        """
        suffixes = {name: suffix for name in names if (suffix := suffix_of(name, family))}
        if in_brackets := [name for name, suffix in suffixes.items() if name != f"{family}_{suffix}"]:
            return in_brackets
        # Beside x_a, the name x_max_('a',_1) shows that it is of the family x_max.
        plain = [name for name in suffixes if not _TUPLE.search(name)] or list(suffixes)
        words = {name: tuple(self._words(suffixes[name])) for name in plain}
        alike = {tuple(self._words(name)) for name in names if name not in words}
        elsewhere = alike | {tuple(self._words(name)) for name in others}
        runs = {own[i:j] for own in elsewhere for i, j in combinations(range(1, len(own) + 1), 2)}
        parallel = _parallel(words)
        own = {name: label for name, label in words.items() if name not in parallel}
        # x_big_van is apart from x_van if `van` is a whole label, and nothing shows that `big van` is one.
        is_apart = all(all(map(self._is_label, label)) for label in own.values()) or (
            any(label in runs for label in own.values()) and not any(words[name] in runs for name in parallel)
        )
        doubtful = [] if is_apart else parallel
        if not _is_mirrored(own.values(), alike):
            doubtful = doubtful or [name for name in _extended(own) if not self._is_in_data(own[name])]
        if not doubtful and (unlike := self._unlike(own, runs)) and not share_a_limit(own):
            doubtful = unlike
        if doubtful:
            sure = [name for name in own if name not in doubtful]
            raise InputError(
                f"The names do not tell whether {listing(doubtful, 3)} belongs with {listing(sure, 3)} in "
                f"the family {family!r}.",
                hint=f"Write '{family}_*' to take them all, or list them by their full names.",
            )
        return list(own)

    def _is_in_data(self, words: _Words) -> bool:
        return all(word in self._labels for word in words)

    def _unlike(self, members: dict[str, _Words], runs: set[_Words]) -> list[str]:
        """Those unlike the rest. A label is borne out by the data, or by `runs` of words in other names."""
        patterns = {name: tuple(word.isdecimal() for word in words) for name, words in members.items()}
        counts = Counter(patterns.values())
        usual = min(counts, key=lambda pattern: (len(pattern), -counts[pattern]), default=())
        odd = [
            name
            for name, words in members.items()
            if patterns[name] != usual and not self._is_in_data(words)
            if all(usual) or words not in runs  # a word among numbers is no label, whatever else has it
        ]
        plain = {name: words for name, words in members.items() if patterns[name] == usual}
        for position in range(len(usual)):
            new = [name for name, words in plain.items() if (words[position],) not in runs]
            new = [name for name in new if not self._is_label(plain[name][position])]
            odd += new if len(new) < len(plain) else []
        return list(dict.fromkeys(odd))


def suffix_of(name: str, family: str) -> str | None:
    """What follows the family's name, if the name starts with it."""
    if not name.startswith(family):
        return None
    if (match := _BRACKETS.fullmatch(name)) and match[1] == family:
        return match[2]
    return name[len(family) + 1 :] if name.startswith(f"{family}_") else None


def _parallel(members: dict[str, _Words]) -> list[str]:
    """Such as `x_max_1` and `x_max_2` beside `x_1` and `x_2`: the same labels after a longer name."""
    shortest = min(map(len, members.values()), default=0)
    plain = {words for words in members.values() if len(words) == shortest}
    tails = defaultdict(set)
    for words in members.values():
        for length in range(1, len(words) - shortest + 1):
            tails[words[:length]].add(words[length:])
    # The head is empty before a negative number, as in x__1.
    heads = {head for head, own in tails.items() if own >= plain and head[0] and not head[0].isdecimal()}
    return [
        name
        for name, words in members.items()
        if words not in plain and any(words[:length] in heads for length in range(1, len(words)))
    ]


def _extended(members: dict[str, _Words]) -> list[str]:
    """Such as `x_rush_fish` or `x_fish_late` beside `x_fish`: another's label, with more words."""
    labels = set(members.values())
    return [
        name
        for name, words in members.items()
        if any(words[:cut] in labels or words[cut:] in labels for cut in range(1, len(words)))
    ]


def _is_mirrored(labels: Collection[_Words], names: set[_Words]) -> bool:
    """Whether another family among `names` has every one of these labels."""
    longest = max(labels, key=len, default=())
    families = (name[: -len(longest)] for name in names if name[-len(longest) :] == longest)
    return any(all((*family, *label) in names for label in labels) for family in families)

"""Results of which a model has one for each named constraint."""

from typing import Any, ClassVar, Protocol, TypeVar

from leopt.core.errors import listing


class _Named(Protocol):
    @property
    def name(self) -> str: ...


_Item = TypeVar("_Item", bound=_Named)


class ByName(tuple[_Item, ...]):
    """A tuple that also gives its items by name."""

    _kind: ClassVar[str]
    """What a message calls the thing that has the name."""

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        named = {one.name: one for one in self}
        if key not in named:
            names = listing(map(repr, named)) or "none"
            raise KeyError(f"No {self._kind} is named {key!r}. There are: {names}.")
        return named[key]

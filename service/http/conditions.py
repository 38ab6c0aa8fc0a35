"""`ETag`, `If-Match` and `If-None-Match`: how a writer avoids overwriting a change that it has not seen."""

from dataclasses import dataclass, replace
from typing import Self

from starlette.datastructures import Headers

from data_cache.common.errors import InputError, quote


class ConditionError(InputError):
    """A write was refused because the classifier is not as the writer expected."""


@dataclass(frozen=True)
class Condition:
    """The entity tags in a write's two headers. None stands for a header that was not sent."""

    match: frozenset[str] | None = None
    none_match: frozenset[str] | None = None

    @classmethod
    def of(cls, headers: Headers) -> Self:
        """What a request asks for."""
        return cls(_tags(headers.getlist("if-match")), _tags(headers.getlist("if-none-match")))

    def check(self, name: str, revision: str | None) -> None:
        """Refuse a write to a classifier at `revision`, which is None if there is no such classifier."""
        current = set() if revision is None else {"*", etag(revision)}
        if self.match is not None and not self.match & current:
            fate = "has changed since it was read" if current else "does not exist"
            raise ConditionError(f"If-Match: classifier {quote(name)} {fate}; nothing was written")
        if any(tag.removeprefix("W/") in current for tag in self.none_match or ()):
            raise ConditionError(f"If-None-Match: classifier {quote(name)} already exists; nothing was written")

    @property
    def only_if_new(self) -> bool:
        """Whether `If-None-Match: *` was sent."""
        return "*" in (self.none_match or ())

    def without_only_if_new(self) -> Self:
        """The rest of the condition, for a write in which `*` is about one class and not its classifier."""
        return replace(self, none_match=self.none_match and self.none_match - {"*"})


ALWAYS = Condition()


def etag(revision: str) -> str:
    """A revision as the value of the `ETag` header."""
    return f'"{revision}"'


def _tags(lines: list[str]) -> frozenset[str] | None:
    """A shell strips the quotes from a pasted tag, so a bare revision is read as if it had them."""
    tags = (tag.strip() for line in lines for tag in line.split(","))
    return frozenset(tag if tag == "*" or tag.endswith('"') else etag(tag) for tag in tags) if lines else None

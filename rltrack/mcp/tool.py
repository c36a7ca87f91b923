"""What every tool shares: checked arguments, a reply that fits, and refusals as data."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from rltrack.api import Tracker
from rltrack.mcp.pages import Page, Pager
from rltrack.records.refusals import BadInput, Refusal
from rltrack.tracker.result_schemas import Schema, reply_schema, return_type

MOST_CHARACTERS = 24_000
_ROWS = 20
_PAGING: dict[str, Any] = {
    "offset": (Annotated[int, Field(ge=0, le=2**31, description="The last `page.next`.")], 0),
    "limit": (Annotated[int, Field(ge=1, le=200, description="The most rows wanted.")], _ROWS),
}

Reply = dict[str, Any]


@dataclass
class Tool:
    """The function takes the tracker and the tool's arguments; its docstring describes the tool.

    `paged` names the lists that `offset` and `limit` move through. A function that takes those
    two itself returns one page of `rows`, with `next` and `total`.
    """

    function: Callable[..., Any]
    paged: Collection[str] | Callable[[Mapping[str, Any]], Collection[str]] = ()
    writes: bool = False
    may_use_remote: bool = False
    is_dry_run: bool = False
    longest: int = _ROWS  # Of the lists that are not paged.

    @cached_property
    def arguments(self) -> type[BaseModel]:
        hints = get_type_hints(self.function, include_extras=True)
        _, *parameters = inspect.signature(self.function).parameters.values()
        fields: dict[str, Any] = {
            each.name: (hints[each.name], ... if each.default is each.empty else each.default)
            for each in parameters
        }
        fields |= _PAGING if self.paged or self._pages_itself else {}
        config = ConfigDict(extra="forbid", allow_inf_nan=False)
        return create_model(self.function.__name__, __config__=config, **fields)

    @property
    def output_schema(self) -> Schema:
        return reply_schema(data=return_type(self.function), page=Page)

    @cached_property
    def _pages_itself(self) -> bool:
        return "limit" in inspect.signature(self.function).parameters

    def call(self, tracker: Tracker, given: Mapping[str, Any]) -> Reply:
        arguments = self._checked(given)
        offset, limit = arguments.pop("offset", 0), arguments.pop("limit", 1)
        if self._pages_itself:
            return _fitted(self._own_page(tracker, arguments, offset), limit, self.longest)
        paged = self.paged(arguments) if callable(self.paged) else self.paged
        result = self.function(tracker, **arguments)

        def reply(limit: int, longest: int) -> Reply:
            pager = Pager(paged, offset, limit, longest)
            data = pager.show(result) | ({"dry_run": True} if self.is_dry_run else {})
            return {"ok": True, "data": data, "page": asdict(pager.page)}

        return _fitted(reply, limit, self.longest)

    def _own_page(
        self, tracker: Tracker, arguments: Mapping[str, Any], offset: int
    ) -> Callable[[int, int], Reply]:
        def reply(limit: int, longest: int) -> Reply:
            listing = self.function(tracker, **arguments, offset=offset, limit=limit)
            # The rows, and columns that run beside them, must stay whole.
            pager = Pager((), offset, limit, max(longest, limit))
            data = pager.show(listing)
            page = Page(offset, listing.next, {"rows": listing.total}, pager.page.cut)
            return {"ok": True, "data": data, "page": asdict(page)}

        return reply

    def _checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return dict(self.arguments.model_validate(given))
        except ValidationError as error:
            problem = error.errors()[0]
            raise BadInput(
                "missing_argument" if problem["type"] == "missing" else "invalid_usage",
                f"{problem['loc'][0]!r:.60}: {problem['msg']}",
                f"{self.function.__name__} takes {', '.join(self.arguments.model_fields)}.",
            ) from None


def refused(refusal: Refusal) -> Reply:
    def reply(limit: int, longest: int) -> Reply:
        pager = Pager((), 0, limit, longest)
        error = pager.show(refusal.as_fields())
        return {"ok": False, "error": error, "page": asdict(pager.page)}

    return _fitted(reply, 1, _ROWS)


def as_text(reply: Reply) -> str:
    return json.dumps(reply, separators=(",", ":"), ensure_ascii=False, allow_nan=False)


def _fitted(make: Callable[[int, int], Reply], limit: int, longest: int) -> Reply:
    """Fewer rows first; only a single row that is too large loses more of its detail."""
    while (size := len(as_text(reply := make(limit, longest)))) > MOST_CHARACTERS:
        if limit > 1:
            limit = max(1, min(limit - 1, int(0.9 * limit * MOST_CHARACTERS / size)))
        elif longest > 2:
            longest = max(2, longest // 2)
        else:
            raise Refusal(
                "reply_too_large",
                f"even shortened, the reply has {size:,} characters",
                "Ask the command line, with --json, and filter its output.",
            )
    return reply

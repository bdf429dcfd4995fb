"""The result of `compare`, and how it prints."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

from jaxops._reports import text

_LOW_SHARE = 0.5


class Leftover(NamedTuple):
    """What XLA still runs for one operation of one source line."""

    share: float
    operation: str
    result: str
    source: str


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    difference: float
    plain_seconds: float
    accelerated_seconds: float
    device: str
    first_plain_seconds: float
    first_accelerated_seconds: float
    native_share: float | None  # The share of the time in jaxops' kernels; None without a profile.
    leftovers: Sequence[Leftover] = ()
    why_no_profile: str = ""

    def __repr__(self) -> str:
        lines = [line for paragraph in self._paragraphs() for line in text.wrapped(paragraph)]
        return "\n".join([*lines, *text.table_lines(self._table())])

    def _repr_html_(self) -> str:
        return text.as_html(self._paragraphs(), self._table())

    def _paragraphs(self) -> list[str]:
        gain = self.plain_seconds / self.accelerated_seconds
        call = _both(self.accelerated_seconds, self.plain_seconds)
        first_call = _both(self.first_accelerated_seconds, self.first_plain_seconds)
        return [
            f"On {self.device}, a call takes {call}: {gain:.2f}x as fast.",
            f"The first call, which compiles, takes {first_call}.",
            self._about_the_results(),
            self._about_the_share(),
        ]

    def _about_the_results(self) -> str:
        if math.isinf(self.difference):
            return "The results differ in their NaNs or infinities, or where one is all zeros."
        if not self.difference:
            return "The results are equal."
        return f"The results differ by up to {self.difference:.1e} of their largest value."

    def _about_the_share(self) -> str:
        if self.native_share is None:
            return f"There is no profile: {self.why_no_profile}"
        if not self.native_share:
            return "No time goes to jaxops' kernels. jaxops.explain says what else was rewritten."
        share = f"{self.native_share:.0%}" if self.native_share >= 0.01 else "under 1%"
        limit = ", so the rest of the program limits the gain" * (self.native_share < _LOW_SHARE)
        return f"jaxops' kernels take {share} of the time with jaxops{limit}."

    def _table(self) -> list[tuple[str, ...]]:
        cells = [
            (f"{x.share:.0%}", x.operation, x.result, text.short_source(x.source))
            for x in self.leftovers
        ]
        return [("time", "left to XLA", "result", "source"), *cells] if cells else []


def _both(accelerated: float, plain: float) -> str:
    return f"{text.time_text(accelerated)} with jaxops and {text.time_text(plain)} without"

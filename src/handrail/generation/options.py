"""How to decode: every option of `generate` and `sample`, checked once."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Literal, cast, get_args

from handrail.errors import RequestError
from handrail.generation.backend import Tool

Method = Literal["masked", "exact", "smc", "best"]

# name -> (kind, lowest, highest)
_RANGES: dict[str, tuple[type, float, float]] = {
    "n": (Integral, 1, math.inf),
    "max_tokens": (Integral, 1, math.inf),
    "seed": (Integral, -math.inf, math.inf),
    "temperature": (Real, 0, 100),
    "top_k": (Integral, 1, math.inf),
    "top_p": (Real, 0, 1),
    "min_p": (Real, 0, 1),
    "min_mass": (Real, 0, 1),
    "candidates": (Integral, 0, 100),
    "particles": (Integral, 1, math.inf),
    "work_limit": (Integral, 1, math.inf),
}
_METHODS_OF_OPTION: dict[str, tuple[Method, ...]] = {
    "top_k": ("masked",),
    "top_p": ("masked",),
    "min_p": ("masked",),
    "stop": ("masked",),
    "particles": ("smc",),
    "work_limit": ("exact", "best"),
}
_MAX_BIAS = 1e6


@dataclass(frozen=True, kw_only=True)
class Options:
    """docs/generation.md describes each option."""

    n: int = 1
    method: Method = "masked"
    max_tokens: int = 256
    temperature: float | None = None
    seed: int | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    logit_bias: Mapping[int, float] | None = None
    stop: str | Sequence[str] | None = None
    min_mass: float | None = None
    tools: Sequence[Tool] | None = None
    candidates: int = 5
    draft: bool = True
    particles: int | None = None
    work_limit: int | None = None

    def __post_init__(self) -> None:
        if self.method not in get_args(Method):
            raise RequestError(f"method must be one of {', '.join(get_args(Method))}, not {self.method!r}")
        for name, (kind, lowest, highest) in _RANGES.items():
            if getattr(self, name) is not None or getattr(Options, name) is not None:
                check_range(name, getattr(self, name), kind, lowest, highest)
        for name, methods in _METHODS_OF_OPTION.items():
            if getattr(self, name) is not None and self.method not in methods:
                raise RequestError(f"{name} applies to the method {' or '.join(methods)}, not {self.method}")
        if self.method == "best" and (self.temperature or self.n > 1):
            raise RequestError("the method best finds one output and takes no temperature")
        if self.method in ("exact", "smc") and self.temperature == 0:
            raise RequestError(f"the method {self.method} samples; for temperature 0, use the method best")
        if not isinstance(self.logit_bias, Mapping | None):
            raise RequestError("logit_bias must map token ids to numbers")
        for token_id, bias in (self.logit_bias or {}).items():
            check_range("a token id in logit_bias", token_id, Integral, 0, math.inf)
            check_range(f"logit_bias[{token_id}]", bias, Real, -math.inf, _MAX_BIAS)
        if not all(isinstance(stop, str) and stop for stop in self.stop_strings):
            raise RequestError("stop must be a non-empty string, or a list of them")
        check_unicode("stop", self.stop)

    @property
    def stop_strings(self) -> Sequence[str]:
        if self.stop is None:
            return []
        return self.stop if isinstance(self.stop, list | tuple) else [cast(str, self.stop)]

    def unconstrained(self) -> "Options":
        """The same randomness for plain decoding, where there is nothing to correct or abstain from."""
        temperature = self.temperature or float(self.method in ("exact", "smc"))
        return replace(
            self, method="masked", temperature=temperature, min_mass=None, particles=None, work_limit=None
        )


def check_unicode(name: str, value: object) -> None:
    try:
        json.dumps(value, ensure_ascii=False, default=str).encode()
    except UnicodeEncodeError:
        raise RequestError(f"{name} is not valid Unicode: it holds a lone surrogate") from None


def check_range(name: str, value: object, kind: type, lowest: float, highest: float) -> None:
    if isinstance(value, kind) and lowest <= cast(float, value) <= highest:
        return
    bounds = [f"at least {lowest:g}"] * (lowest > -math.inf) + [f"at most {highest:g}"] * (highest < math.inf)
    wanted = ", ".join(["a whole number" if kind is Integral else "a number", *bounds])
    raise RequestError(f"{name} must be {wanted}; got {value!r}")

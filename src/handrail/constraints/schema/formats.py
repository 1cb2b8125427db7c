"""The standard formats, as regular languages.

Validators disagree at the edges of some, so each has the strings that are surely valid, and a wider set
outside which they surely are not. Output keeps to the first; under `not` it keeps out of the second.
"""

from functools import cache
from typing import Final

from handrail.constraints.regex_syntax import parse_regex
from handrail.engine.expression import UNBOUNDED, Expression
from handrail.engine.operators import sized

_HEX: Final = "[0-9A-Fa-f]"
_QUARTER: Final = "(0[48]|[2468][048]|[13579][26])"
_YEAR: Final = r"([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])"
_DAY: Final = r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
DATE: Final = rf"({_YEAR}-{_DAY}|(\d\d{_QUARTER}|{_QUARTER}00)-02-29)"
CLOCK: Final = r"([01]\d|2[0-3]):[0-5]\d"
_ZONE: Final = rf"([Zz]|[+-]{CLOCK})"
_TIME: Final = rf"{CLOCK}:[0-5]\d(\.\d{{1,30}})?{_ZONE}"
_ANY_TIME: Final = rf"{CLOCK}:([0-5]\d|60)(\.\d+)?{_ZONE}"
_ANY_DATE: Final = rf"({DATE}|0000-\d\d-\d\d)"
_COUNT: Final = r"\d{1,9}"
_HOURS: Final = rf"T({_COUNT}H({_COUNT}M({_COUNT}S)?)?|{_COUNT}M({_COUNT}S)?|{_COUNT}S)"
_YEARS: Final = rf"({_COUNT}Y({_COUNT}M({_COUNT}D)?)?|{_COUNT}M({_COUNT}D)?|{_COUNT}D)"

_OCTET: Final = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4: Final = rf"{_OCTET}(\.{_OCTET}){{3}}"
_GROUP: Final = f"{_HEX}{{1,4}}"
_LAST_TWO: Final = f"({_GROUP}:{_GROUP}|{_IPV4})"
_AFTER_GAP: Final = [f"({_GROUP}:){{{count}}}{_LAST_TWO}" for count in range(5, -1, -1)] + [_GROUP, ""]
_IPV6: Final = "|".join(
    [f"({_GROUP}:){{6}}{_LAST_TWO}", f"::{_AFTER_GAP[0]}"]
    + [f"(({_GROUP}:){{0,{before}}}{_GROUP})?::{after}" for before, after in enumerate(_AFTER_GAP[1:])]
)
_LABEL: Final = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_HOSTNAME: Final = rf"{_LABEL}(\.{_LABEL})*"
# Lowercase left-to-right letters that IDNA takes in any order, few enough that the label fits encoded.
_IDN_LABEL: Final = f"({_LABEL}|[a-z0-9à-öø-ÿα-ωа-яぁ-ゖァ-ヺ一-龥가-힣]{{1,14}})"
_MAIL_LABEL: Final = "[A-Za-z0-9{more}]+(-+[A-Za-z0-9{more}]+)*"
_WIDE: Final = r"\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef" + "".join(
    [rf"\U{plane:04x}0000-\U{plane:04x}fffd" for plane in range(1, 14)]
)
_POINTER: Final = "(/([^/~]|~[01])*)*"
_VARIABLE: Final = rf"(\w|%{_HEX}{{2}})(\.?(\w|%{_HEX}{{2}}))*(:[1-9]\d{{0,3}}|\*)?"


def _email(more: str) -> str:
    word, label = rf"[\w!#$%&'*+/=?^`{{|}}~{more}-]+", _MAIL_LABEL.format(more=more)
    local = rf'{word}(\.{word})*|"([ !#-\[\]-~]|\\[ -~])+"'
    return rf"({local})@({label}(\.{label})*|\[({_IPV4}|IPv6:({_IPV6}))\])"


def _uri(more: str, is_reference: bool) -> str:
    def one_of(extra: str) -> str:
        return rf"([\w.~!$&'()*+,;={extra}{more}-]|%{_HEX}{{2}})"

    literal = rf"\[({_IPV6}|v{_HEX}+\.[\w.~!$&'()*+,;=:-]+)\]"
    path = f"(/{one_of(':@/')}*)?"
    rooted = rf"//({one_of(':')}*@)?({literal}|{one_of('')}*)(:\d*)?{path}|/({one_of(':@')}{one_of(':@/')}*)?"
    absolute = f"[A-Za-z][A-Za-z0-9+.-]*:({rooted}|{one_of(':@')}{one_of(':@/')}*)?"
    relative = f"|({rooted}|{one_of('@')}+{path})?" if is_reference else ""
    return rf"({absolute}{relative})(\?{one_of(':@/?')}*)?(#{one_of(':@/?')}*)?"


def _regex(depth: int) -> str:
    """Patterns that every engine reads, with groups up to `depth` deep."""
    escape = r"\\[dDsSwWnrt^$\\.*+?()[\]{}|/]"
    members = rf"\[\^?-?(a-[f-z]|A-[F-Z]|[01]-[1-9]|[^\\\[\]^-]|{escape}|\\-)+-?\]"
    group = rf"|\((\?:)?{_regex(depth - 1)}\)" if depth else ""
    count = r"[*+?]|\{\d{1,3},?\}|\{[01],[1-9]\d{0,2}\}|\{\d,[1-9]\d{1,2}\}"
    return rf"(([^\\^$.*+?()[\]{{}}|]|\.|{escape}|{members}{group})(({count})\??)?|[$^|]|\\b)*"


# name: (surely valid, possibly valid or "" for the same, longest)
_FORMATS: Final = {
    "date": (DATE, _ANY_DATE, UNBOUNDED),
    "time": (_TIME, _ANY_TIME, UNBOUNDED),
    "date-time": (f"{DATE}[Tt]{_TIME}", f"{_ANY_DATE}[Tt ]{_ANY_TIME}", UNBOUNDED),
    "duration": (f"P({_YEARS}({_HOURS})?|{_HOURS}|{_COUNT}W)", "[+-]?P.*", UNBOUNDED),
    "email": (_email(""), ".*@.*", UNBOUNDED),
    "idn-email": (_email(_WIDE), ".*@.*", UNBOUNDED),
    "hostname": (_HOSTNAME, rf"{_HOSTNAME}\.?", 253),
    "idn-hostname": (rf"{_IDN_LABEL}(\.{_IDN_LABEL}){{0,2}}", r"[^\x00-,/:-@]+", UNBOUNDED),
    "ipv4": (_IPV4, "", UNBOUNDED),
    "ipv6": (_IPV6, "", UNBOUNDED),
    "uri": (_uri("", False), "", UNBOUNDED),
    "uri-reference": (_uri("", True), "", UNBOUNDED),
    "iri": (_uri(_WIDE, False), _uri(r"\x80-\U0010ffff", False), UNBOUNDED),
    "iri-reference": (_uri(_WIDE, True), _uri(r"\x80-\U0010ffff", True), UNBOUNDED),
    "uri-template": (
        rf"([!#$&(-;=?-\[\]_a-z~{_WIDE}]|%{_HEX}{{2}}|\{{[+#./;?&]?{_VARIABLE}(,{_VARIABLE})*\}})*",
        r"([^{}]|\{[^{}]*\})*",
        UNBOUNDED,
    ),
    "uuid": (f"{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}}", "", UNBOUNDED),
    "json-pointer": (_POINTER, "", UNBOUNDED),
    "relative-json-pointer": (rf"(0|[1-9]{{1,8}}0?)(#|{_POINTER})", r"\d.*", UNBOUNDED),
    "regex": (_regex(3), ".*", UNBOUNDED),
}


def is_format(name: str) -> bool:
    return name in _FORMATS


@cache
def surely_valid(name: str) -> Expression:
    pattern, _, longest = _FORMATS[name]
    return sized(parse_regex(pattern, "as"), 0, longest)


@cache
def possibly_valid(name: str) -> Expression:
    pattern = _FORMATS[name][1]
    return parse_regex(pattern, "as") if pattern else surely_valid(name)

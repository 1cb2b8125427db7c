"""Personal data. A loose pattern proposes candidates, in linear time, and a library validates them.

A validator is given the candidate with a little of the text before it, and never what follows, so that a
stream and a whole text get the same answer. Each pattern takes in whatever its validator needs to see next.
"""

import ipaddress
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import phonenumbers
from stdnum import iban, luhn
from stdnum.us import ssn

from handrail.guards.rules import PiiKind, Rule
from handrail.guards.verdict import Span

# Takes a text and the offset where the candidate starts in it, and gives the spans that are real.
Validator = Callable[[str, int], Iterator[Span]]

# Where a number written without its country code may be from.
DEFAULT_REGIONS = ("US", "GB", "DE", "FR", "AU")

# Models often write the no-break and typographic forms.
_SPACE = " \u00a0\u202f"
_GAP = f"[{_SPACE}\u2010-\u2013-]"
_GAP_OR_DOT = f"[.{_SPACE}\u2010-\u2013-]"
# Thai, Chinese, Japanese and Korean put no space between an address and the words around it.
_LETTER = r"[^\W\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]"
# Digits may touch the scripts above, and the n of a written-out \n is no word.
_NO_WORD_BEFORE = r"(?:(?<![A-Za-z\d])|(?<=\\[nrt]))"
# Nor is a number taken after a sign or another number's decimal point.
_START = rf"{_NO_WORD_BEFORE}(?<!\+)(?<!\d\.)"
_END = r"(?![A-Za-z\d])"
_HEX = "[0-9a-fA-F]"

_DIGITS = re.compile(r"\d+")
_CARD_START = re.compile(_START + r"\d{4}")
# Whole, in fours, or as American Express and Diners print it.
_CARD = re.compile(
    rf"\d+|(\d{{4}}{_GAP_OR_DOT}){{2,4}}\d{{1,7}}|\d{{4}}{_GAP_OR_DOT}\d{{6}}{_GAP_OR_DOT}\d{{4,5}}"
)
_IBAN_START = re.compile(_NO_WORD_BEFORE + "[A-Za-z]{2}[0-9]{2}")
_IBAN_GROUP = re.compile(r"[A-Za-z0-9]+")
_SSN = re.compile(rf"{_START}(?<!\d-)\d{{3}}({_GAP_OR_DOT}?)\d\d\1\d{{4}}{_END}(?![-.]\d)")
_SSN_CUE = re.compile(r"\bssn|social security", re.IGNORECASE)
_IPV4 = re.compile(rf"{_START}(?:[0-9]{{1,3}}\.){{3}}[0-9]{{1,3}}{_END}(?!\.\d)")
_IPV6 = re.compile(rf"{_NO_WORD_BEFORE}(?:{_HEX}{{,4}}:){{2,9}}{_HEX}{{,4}}(?:\.\d{{1,3}}){{,3}}{_END}")
_PHONE_CUE = re.compile(r"(phone|\b(tel|fax|mobile|cell|call|dial|text|whatsapp)\b)\D*$", re.IGNORECASE)
_ID_CUE = re.compile(r"(order|ticket|case|account|invoice|reference|tracking)\W+(\w+\W+){,2}$", re.IGNORECASE)
# A date, a decimal, an IPv4 address or an SSN.
_NOT_A_PHONE = re.compile(
    r"\d\d?[-.]\d\d?[-.]\d{4}\b|\d{4}[-.]\d\d[-.]\d\d( |$)|(\d+\.\d+|(\d+\.){3}\d+|\d{3}-\d\d-\d{4})$"
)
_AMERICAN_PHONE = re.compile(r"(1[-. ])?(\(\d{3}\) ?|\d{3}[-.])\d{3}[-. ]\d{4}( ?(x|ext\.? ?)\d+|\b)")
_PHONE_START = re.compile(r"[+(]|0\d|\d{3}[-. ]\d{3}[-. ]\d{4}|1[-. ]\(?\d{3}")
_PHONE_EDGE = re.compile(_NO_WORD_BEFORE)
_PHONE_GROUP = re.compile(r"[^ ]+")
_PLAIN_GAPS = str.maketrans("\u00a0\u202f\u2010\u2011\u2012\u2013", "  ----")


def candidates(kind: PiiKind, rule: Rule) -> tuple[str, Validator | None]:
    """The pattern of a kind's candidates, and their validator if the pattern is not enough."""
    if kind != "phone":
        return _KINDS[kind]
    regions = rule.regions or DEFAULT_REGIONS
    for region in regions:
        if region not in phonenumbers.SUPPORTED_REGIONS:
            raise rule.mistake("regions", f"{region!r} is not a country code such as 'US' or 'GB'")
    pattern = rf"\(?\+?\(?\d(\)?{_GAP_OR_DOT}?\(?\d){{6,}}( ?(x|ext\.? ?)\d+|[A-Za-z])?"
    return pattern, partial(_phones, regions)


def _cards(text: str, offset: int) -> Iterator[Span]:
    # The number may be followed by an expiry date or by another card, so every group is tried as its end.
    for start in _CARD_START.finditer(text, offset):
        for end in _group_ends(_DIGITS, text, start.start(), 23):
            if _is_card(text[start.start() : end]):
                yield start.start(), end
                break


def _is_card(written: str) -> bool:
    number = _ascii_digits(written)
    # The first digits rule out timestamps, ISBNs and lists of years.
    is_issued = number[0] in "3456" if len(number) < 15 else number >= ("1" if len(number) == 15 else "22")
    return is_issued and 12 <= len(number) <= 19 and bool(_CARD.fullmatch(written)) and luhn.is_valid(number)


def _ibans(text: str, offset: int) -> Iterator[Span]:
    for start in _IBAN_START.finditer(text, offset):
        for end in _group_ends(_IBAN_GROUP, text, start.start(), 44):
            number = "".join(_IBAN_GROUP.findall(text, start.start(), end))
            if len(number) >= 15 and iban.is_valid(number, check_country=False):
                yield start.start(), end
                break


def _ssns(text: str, offset: int) -> Iterator[Span]:
    for match in _SSN.finditer(text, offset):
        # Most runs of nine digits pass validation, so a bare one counts only where the text names it.
        if (match[1] or _SSN_CUE.search(text, 0, offset)) and ssn.is_valid(_ascii_digits(match[0])):
            yield match.span()


def _addresses(text: str, offset: int) -> Iterator[Span]:
    for match in [*_IPV6.finditer(text, offset), *_IPV4.finditer(text, offset)]:
        # A colon at either end may be punctuation.
        address = re.sub(r"^:(?!:)|(?<!:):$", "", match[0])
        start = text.index(address, match.start())
        # Slices such as 1::2 and names such as Face::add are valid IPv6 too.
        if re.search(r"\d\.|(?=\w*\d)\w{3}", address) and _is_address(address):
            yield start, start + len(address)


def _phones(regions: Sequence[str], text: str, offset: int) -> Iterator[Span]:
    text = text.translate(_PLAIN_GAPS)
    before, candidate = text[:offset], text[offset:]
    if _PHONE_CUE.search(before):
        # What the text calls a phone number needs only a possible length, whatever its country.
        if 7 <= len(_ascii_digits(candidate)) <= 15 and not _NOT_A_PHONE.match(candidate):
            yield offset, len(text)
            return
    elif candidate.isdigit() and _ID_CUE.search(before):
        return
    # Among other numbers, only what begins like a phone number is tried, so that lists of figures pass.
    covered = offset
    for group in _PHONE_GROUP.finditer(text, offset):
        start = group.start()
        if start < covered or not (text[start] == "+" or _PHONE_EDGE.match(text, start)):
            continue
        ends = _group_ends(_PHONE_GROUP, text, start, 32)
        if not _PHONE_START.match(text, start):
            ends = [end for end in ends if (start, end) == (offset, len(text))]
        for end in ends:
            written = text[start:end]
            if written[0] == "(" and ")" not in written:
                written = written[1:]
            if _is_phone(written, regions):
                covered = end
                yield end - len(written), end
                break


def _is_phone(written: str, regions: Sequence[str]) -> bool:
    digits = _ascii_digits(written.partition("x")[0])
    longest = 17 if "+" in written or digits.startswith(("00", "011")) else 11 if written.isdigit() else 13
    if not 7 <= len(digits) <= longest or _NOT_A_PHONE.match(written):
        return False
    # An unmistakable form needs no assigned area code.
    is_clear = "+" in written or _AMERICAN_PHONE.fullmatch(written)
    leniency = phonenumbers.Leniency.POSSIBLE if is_clear else phonenumbers.Leniency.VALID
    return any(
        match.raw_string == written
        for region in regions
        for match in phonenumbers.PhoneNumberMatcher(written, region, leniency, max_tries=1)
    )


def _group_ends(group: re.Pattern[str], text: str, start: int, longest: int) -> list[int]:
    """Where groups end within `longest` characters of `start`, furthest first."""
    ends = [match.end() for match in group.finditer(text, start, start + longest + 1)]
    return [end for end in reversed(ends) if end <= start + longest and not text[end : end + 1].isalnum()]


def _ascii_digits(text: str) -> str:
    return "".join(str(int(character)) for character in text if character.isdecimal())


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


_KINDS: dict[PiiKind, tuple[str, Validator | None]] = {
    "email": (
        rf"{_LETTER}({_LETTER}|[.%+'-])*@(({_LETTER}|-)+\.)+((?![\d_]){_LETTER}){{2}}({_LETTER}|-+{_LETTER})*",
        None,
    ),
    "card": (rf"\d{{4}}({_GAP_OR_DOT}?\d){{8,}}[A-Za-z]?", _cards),
    "iban": (
        rf"[A-Za-z]{{2}}[0-9]{{2}}[A-Za-z0-9]*({_GAP}([A-Z0-9]+|[a-z]*[0-9][a-z0-9]*|[a-z]{{4}}))*",
        _ibans,
    ),
    "ssn": (rf"\d{{3}}({_GAP_OR_DOT}?\d){{6,}}[A-Za-z]?", _ssns),
    "ip": (rf"([0-9]+\.|{_HEX}*:)({_HEX}|:)+(\.({_HEX}|:)+)*[G-Zg-z]?", _addresses),
}

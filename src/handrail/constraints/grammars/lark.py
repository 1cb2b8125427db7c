"""Reads Lark's notation. The `lark` package's own reader takes longer than a whole first mask may."""

from __future__ import annotations

import re
from typing import Final, final

from handrail.constraints.grammars.lowering import in_dependency_order, regular_language
from handrail.constraints.grammars.rules import (
    Grammar,
    Notation,
    Options,
    Reference,
    Repetition,
    Term,
    Terminal,
    Token,
    Word,
)
from handrail.constraints.regex_syntax import RegexReader
from handrail.engine.assertions import enclose, looks_outside
from handrail.engine.charset import char_range
from handrail.engine.expression import Expression
from handrail.engine.laziness import stop_early
from handrail.engine.operators import chars
from handrail.engine.work import spend
from handrail.errors import ConstraintError, LimitError
from handrail.limits import LOGIC_NESTING, TEMPLATE_USES

_SYNTAX: Final = re.compile(r"""(?x)
    (?P<skip>[^\S\n]+|(?://|\#)[^\n]*|\\[^\S\n]*\n|\n(?:\s|(?://|\#)[^\n]*+)*+(?=\|))
  | (?P<newline>\n(?:\s|(?://|\#)[^\n]*+)*+) | (?P<name>[A-Za-z_][A-Za-z0-9_]*) | (?P<number>-?[0-9]+)
  | (?P<mark>->|\.\.|%[a-z]+|[|()\[\]{}?*+~:,.!]) | (?P<string>"(?:[^"\\\n]|\\.)*+"i?)
  | (?P<regex>/(?:[^/\\]|\\[\s\S])++/[imslux]*) | (?P<stray>.)
""")
_ESCAPE: Final = re.compile(r'\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[\\"nrtf])')
_CONTROLS: Final = {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}
_DECIMAL: Final = r"([0-9]+\.[0-9]*|\.[0-9]+)"
_FLOAT: Final = rf"([0-9]+[eE][+-]?[0-9]+|{_DECIMAL}([eE][+-]?[0-9]+)?)"
COMMON_TERMINALS: Final = {
    "DIGIT": "[0-9]",
    "HEXDIGIT": "[0-9a-fA-F]",
    "INT": "[0-9]+",
    "SIGNED_INT": "[+-]?[0-9]+",
    "DECIMAL": _DECIMAL,
    "_EXP": "[eE][+-]?[0-9]+",
    "FLOAT": _FLOAT,
    "SIGNED_FLOAT": f"[+-]?{_FLOAT}",
    "NUMBER": f"{_FLOAT}|[0-9]+",
    "SIGNED_NUMBER": f"[+-]?({_FLOAT}|[0-9]+)",
    "ESCAPED_STRING": r'"([^"\\\n]|\\.)*"',
    "LCASE_LETTER": "[a-z]",
    "UCASE_LETTER": "[A-Z]",
    "LETTER": "[A-Za-z]",
    "WORD": "[A-Za-z]+",
    "CNAME": "[A-Za-z_][A-Za-z0-9_]*",
    "WS_INLINE": r"[ \t]+",
    "WS": r"[ \t\f\r\n]+",
    "CR": r"\r",
    "LF": r"\n",
    "NEWLINE": r"(\r?\n)+",
    "SH_COMMENT": "#.*",
    "CPP_COMMENT": "//.*",
    "C_COMMENT": r"/\*([^*]|\*+[^*/])*\*+/",
    "SQL_COMMENT": "--.*",
}


def _is_terminal(name: str) -> bool:
    return name.lstrip("_")[:1].isupper()


@final
class LarkReader(Notation):
    def __init__(self, source: str) -> None:
        super().__init__(source, _SYNTAX)
        self._rules: dict[str, Term] = {}
        self._terminals: dict[str, Term] = {}
        self._defined_at: dict[str, Token] = {}
        self._ignored: list[tuple[Term, Token]] = []
        self._in_terminal = False
        self._named_by_rules: set[str] = set()
        self._templates: dict[str, tuple[list[str], int]] = {}  # parameters, and where the body begins
        self._arguments: dict[str, Term] | None = None
        self._instances: list[tuple[Token, list[Term], str]] = []
        self._instance_numbers: dict[tuple[str, ...], int] = {}
        self._strings: dict[str, Term] = {}

    def read(self) -> Grammar:
        while not self.take("end"):
            if not self.take("newline"):
                self._statement()
                if self.peek().kind not in ("newline", "end"):
                    self.unexpected("a name, a string, a regex, '(', '|' or the end of the line")
        self._expand_templates()
        self.check_defined(set(self._rules) | set(self._terminals), "start")
        languages = self._resolve_terminals()
        for name, language in languages.items():
            if name in self._named_by_rules:
                self._rules[name] = Terminal(self._closed(language, self._defined_at[name]))
        ignored = [self._closed(_language(term, languages), at) for term, at in self._ignored]
        return Grammar(self._rules, "start", ignored)

    def _statement(self) -> None:
        token = self.peek()
        if self.take("%ignore"):
            self._in_terminal = True
            self._ignored.append((self.options(0), token))
        elif self.take("%import"):
            self._import()
        elif self.take("%override") or self.take("%extend"):
            self._definition(token.kind)
        elif token.kind.startswith("%"):
            self.fail(token, f"{token.text} is not supported")
        else:
            self._definition("")

    def _definition(self, directive: str) -> None:
        while self.take("?") or self.take("!"):  # these shape Lark's trees, not the language
            pass
        name = self.expect("name", "a rule, a terminal or a directive")
        parameters: list[str] = []
        if self.take("{"):
            while not parameters or self.take(","):
                parameters.append(self.expect("name", "a parameter").text)
            self.expect("}")
        if self.take("."):
            self.expect("number", "a priority")
        self.expect(":")
        self._in_terminal = _is_terminal(name.text)
        if not parameters:
            self._define(name, self.options(0), directive)
            return
        if directive or self._in_terminal or name.text in self._templates:
            self.fail(name, "a template must be a rule, defined once")
        self._templates[name.text] = (parameters, self.at)
        while self.peek().kind not in ("newline", "end", "stray"):
            self.at += 1

    def _define(self, name: Token, term: Term, directive: str) -> None:
        table = self._terminals if _is_terminal(name.text) else self._rules
        earlier = table.get(name.text)
        if (earlier is None) == bool(directive):
            self.fail(name, f"{name.text!r} is {'not defined yet' if directive else 'defined twice'}")
        if earlier is not None and directive == "%extend":
            options = earlier if isinstance(earlier, Options) else Options([earlier])
            options.terms.append(term)
            term = options
        table[name.text] = term
        self._defined_at[name.text] = name

    def _import(self) -> None:
        module = self.peek()
        if module.text != "common":
            self.fail(module, "only `common` can be imported")
        self.at += 1
        names: list[Token] = []
        if self.take("("):
            while not names or self.take(","):
                names.append(self.expect("name", "a terminal"))
            self.expect(")")
        else:
            self.expect(".", "'.' or '('")
            names.append(self.expect("name", "a terminal"))
        alias = self.expect("name", "a name") if len(names) == 1 and self.take("->") else None
        for name in names:
            if name.text not in COMMON_TERMINALS:
                self.fail(name, f"`common` has no {name.text}")
            self._define(alias or name, Terminal(RegexReader(COMMON_TERMINALS[name.text]).read()), "")

    def series(self, depth: int) -> Term:
        term = super().series(depth)
        if self.take("->"):
            self.expect("name", "an alias")
        return term

    def counts(self) -> tuple[int, int]:
        if not self.take("~"):
            return -1, -1
        low = self.count()
        return low, self.count() if self.take("..") else low

    def atom(self, depth: int) -> Term | None:
        token = self.peek()
        if self.take("name"):
            if self._in_terminal and not _is_terminal(token.text):
                self.fail(token, "a terminal cannot use a rule")
            if self.take("{"):
                return self._instance(token, depth)
            if self._arguments is not None and token.text in self._arguments:
                return self._arguments[token.text]
            if not self._in_terminal:
                self._named_by_rules.add(token.text)
            return self.reference(token)
        if self.take("string"):
            return self._range(token) if self.take("..") else self._string(token)
        if self.take("regex"):
            pattern, _, flags = token.text[1:].rpartition("/")
            return self._regex(token, pattern, flags)
        if self.take("(") or self.take("["):
            inner = self.options(depth + 1)
            self.expect(")" if token.kind == "(" else "]")
            return inner if token.kind == "(" else Repetition(inner, 0, 1)
        return None

    def _unquoted(self, token: Token) -> str:
        pieces: list[str] = _ESCAPE.split(token.text.removesuffix("i")[1:-1])
        for index in range(1, len(pieces), 2):
            escape = pieces[index]
            pieces[index] = (
                self.code_point(token, escape[1:]) if escape[1:] else _CONTROLS.get(escape, escape)
            )
        return "".join(pieces)

    def _string(self, token: Token) -> Term:
        term = self._strings.get(token.text)
        if term is None:
            text = self._unquoted(token)
            term = self._regex(token, re.escape(text), "i") if token.text.endswith("i") else Word(text)
            self._strings[token.text] = term
        return term

    def _range(self, first: Token) -> Term:
        low, high = self._unquoted(first), self._unquoted(self.expect("string", "a string"))
        if len(low) != 1 or len(high) != 1 or low > high:
            self.fail(first, "a range needs two single characters, in order")
        return Terminal(chars(char_range(ord(low), ord(high))))

    def _regex(self, token: Token, pattern: str, flags: str) -> Term:
        if "l" in flags:
            self.fail(token, "the locale flag is not supported")
        reader = RegexReader(pattern, flags, False, True)
        try:
            tree = reader.read()
        except ConstraintError as error:
            raise type(error)(f"{self.place(token)}: {error}") from None
        return Terminal(tree if self._in_terminal else self._closed(tree, token))

    def _closed(self, tree: Expression, token: Token) -> Expression:
        """A whole terminal. As in Lark, a lazy repeat stops at its first chance."""
        if looks_outside(tree, 0, 0):
            self.fail(token, "an anchor or lookaround that sees outside its terminal is not supported")
        return enclose(stop_early(tree))

    def _instance(self, template: Token, depth: int) -> Term:
        self.check_depth(depth)
        arguments: list[Term] = []
        while not arguments or self.take(","):
            argument = self.atom(depth + 1)
            if argument is None:
                self.unexpected("an argument")
            arguments.append(argument)
        self.expect("}")
        labels = [term.name if isinstance(term, Reference) else str(id(term)) for term in arguments]
        number = self._instance_numbers.setdefault((template.text, *labels), len(self._instance_numbers))
        name = f"{template.text}{{{number}}}"
        self._instances.append((template, arguments, name))
        if len(self._instances) > TEMPLATE_USES:
            raise LimitError(
                f"{self.place(template)}: templates are used over {TEMPLATE_USES:,} times (TEMPLATE_USES)"
            )
        return Reference(name)

    def _expand_templates(self) -> None:
        self._in_terminal = False
        for template, arguments, name in self._instances:  # grows as it goes
            if name not in self._rules:
                parameters, self.at = self._templates.get(template.text, ([], 0))
                if len(parameters) != len(arguments):
                    self.fail(template, f"no template {template.text!r} takes {len(arguments)} arguments")
                self._arguments = dict(zip(parameters, arguments, strict=True))
                first = self.at
                self._rules[name] = self.options(0)
                spend(200 * (self.at - first))
                if self.peek().kind not in ("newline", "end"):
                    self.unexpected("the end of the line")

    def _resolve_terminals(self) -> dict[str, Expression]:
        languages: dict[str, Expression] = {}
        for name in in_dependency_order(self._terminals, list(self._terminals)):
            term, token = self._terminals[name], self._defined_at[name]
            if any(used not in languages for used in term.names()):
                self.fail(token, f"the terminal {name} is recursive; make it a rule")
            languages[name] = _language(term, languages)
            if languages[name].depth > 3 * LOGIC_NESTING:
                raise LimitError(
                    f"{self.place(token)}: terminals nest over {LOGIC_NESTING} deep (LOGIC_NESTING)"
                )
        return languages


def _language(term: Term, languages: dict[str, Expression]) -> Expression:
    language = regular_language(term, languages, True)
    assert language is not None
    return language

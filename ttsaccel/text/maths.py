"""Reads simple LaTeX aloud as a person would. Whatever it does not know for certain, it refuses."""

import re
from typing import NamedTuple

from ttsaccel.text import maths_words
from ttsaccel.text.language import HAN
from ttsaccel.text.maths_words import FUNCTIONS, OPERATORS, PARTS, PHRASES, SIGNS, SYMBOLS
from ttsaccel.text.normalize import numbers

MOST_TOKENS = 150
DEEPEST = 3  # of groups within groups. A listener cannot follow more

_TEXT_COMMAND = r"\\(?:text(?:bf|it|rm)?|mathrm|mbox|operatorname)\s*\{(?P<words>[^{}\\^_]*)\}"
_NUMBER = r"(?:[1-9]\d{0,2}(?:(?:,|\{,\}|\\,)\d{3})+(?!\d)|\d+)(?:(?:\.|\{,\})\d+)?|\.\d+"
_WORD = rf"(?:{'|'.join(FUNCTIONS)})(?![a-z]{{2}})|(?=[A-Za-z]{{0,3}}[aeiou])[A-Za-z][a-z]{{3,}}"
_TOKEN = re.compile(rf"{_TEXT_COMMAND}|{_NUMBER}|\\[A-Za-z]+|\\.|{_WORD}|[<>]=|\.\.\.|\S", re.DOTALL)
# What changes only how a formula looks.
_LAYOUT = re.compile(
    r"\\(?:left|right|[bB]igg?[lr]?|displaystyle|textstyle|boxed|math(?:bf|it|rm)|boldsymbol|nonumber|[,;:!\s])|~"
)
_EQUATION = re.compile(r"\\(?:begin|end)\{(?:equation|displaymath|math)\*?\}|\\(?:label|tag)\{[^{}]*\}")
_SPELLINGS = {other: sign for sign, others in maths_words.OTHER_SPELLINGS.items() for other in others.split()}
_SPELLINGS |= {rf"\{names[0]}": letter for letter, names in SYMBOLS.items() if letter.isalpha()}
_SPELLINGS |= {rf"\{name}": name for name in FUNCTIONS}
_CLOSERS = {"(": ")", "[": "]", "{": "}", "|": "|"}
_FUNCTION_LETTERS = "fghpFGHPOT"  # before a bracket, any other letter may be a factor
_POSTFIXES = {"!": "factorial", "'": "prime", "%": "percent", "°": "degrees"}
_ACCENTS = {r"\bar": "bar", r"\hat": "hat", r"\vec": "vec"}
_TEXT = "\\text "  # begins the token for words within a formula


class TooComplexError(Exception):
    """A formula cannot be read aloud without the risk of misreading it. The message says why."""


class _Phrase(NamedTuple):
    """Part of a formula, in words."""

    words: str
    source: str = ""  # its LaTeX, if it is a single token
    is_compound: bool = False  # it has an operator, so it must be grouped where it is part of something
    is_open: bool = False  # a factor after it would sound like part of it, as after a root
    is_common_fraction: bool = False  # of two whole numbers


def read_latex(latex: str, lang: str) -> str:
    """Put a formula into words.

    Args:
        latex: The formula, without its delimiters.
        lang: The language of the words.

    Returns:
        The words. A number keeps its digits only if it stands alone or has a unit, for the rules that read those.

    Raises:
        TooComplexError: It is not simple, or there are no words for it in this language.
    """
    latex = _EQUATION.sub("", latex).strip()
    body = latex if latex.endswith("...") else latex.rstrip(".,;。 ")
    if lang not in maths_words.LANGUAGES:
        if re.fullmatch(r"[A-Za-z\d\s.,+=×÷()-]*", body):  # the model reads these itself
            return latex
        raise TooComplexError("formulas are read only in English, Chinese and Spanish")
    if re.fullmatch(r"\d+", body):  # the words around it decide how it is read
        return latex
    tokens = _tokens(body)
    if len(tokens) > MOST_TOKENS:
        raise TooComplexError("it is too long to read aloud")
    words = _Reader(tokens, lang).expression(None).words
    words = re.sub(r"(?: ?([,，]))+(?!\d)", r"\1", " ".join(words.split())).strip(",，")
    return re.sub(rf" (?=[{HAN}，])|(?<=[{HAN}，]) ", "", words) + latex[len(body) :].strip()


def _tokens(latex: str) -> list[str]:
    tokens = []
    for match in _TOKEN.finditer(re.sub(r"(?:\\q?quad\b\s*)+", " , ", latex)):
        token = match[0]
        if match["words"] is not None:
            words = match["words"].replace("~", " ").strip()
            tokens.append(words if words in FUNCTIONS else _TEXT + words)
        elif not _LAYOUT.fullmatch(token):
            tokens.append(_SPELLINGS.get(token) or _SPELLINGS.get(token.lower(), token))
    return tokens


def _is_number(token: str) -> bool:
    return re.fullmatch(_NUMBER, token) is not None


class _Reader:
    """Reads a formula's tokens by recursive descent."""

    def __init__(self, tokens: list[str], lang: str) -> None:
        self._tokens = tokens[::-1]  # the next one is last
        self._lang = lang
        self._column = maths_words.LANGUAGES.index(lang)
        self._depth = 0

    def expression(self, closer: str | None) -> _Phrase:
        """Read up to a closing token, and take it. None reads to the end."""
        parts: list[_Phrase] = []
        previous: _Phrase | None = None  # the factor just read, unless an operator followed it
        is_compound = False
        while self._peek() != (closer or ""):
            token = self._peek()
            if token in OPERATORS:
                self._tokens.pop()
                if token == ":" and not (previous and self._is_ratio(previous)):
                    raise TooComplexError("its colon has several readings")
                table = SIGNS if previous is None and token in SIGNS else OPERATORS
                is_compound |= bool(parts)
                parts.append(_Phrase(table[token][self._column], token))
                previous = None
                continue
            factor = self._factor()
            if previous is not None and previous.source.isdecimal() and factor.is_common_fraction:
                factor = _Phrase(self._say("mixed number", parts.pop().words, factor.words), is_open=True)
            elif previous is not None and not token.startswith(_TEXT):
                parts.append(_Phrase(self._between_factors(previous, token)))
            parts.append(factor)
            previous = factor
        if closer:
            self._tokens.pop()
        if len(parts) == 1:
            return parts[0]
        has_comma = any(part.source == "," for part in parts)
        words = " ".join(part.words for part in parts)
        is_open = bool(parts) and parts[-1].is_open
        return _Phrase(words, is_compound=is_compound and not has_comma, is_open=is_open)

    def _is_ratio(self, previous: _Phrase) -> bool:
        """Whether the colon just taken stands between numbers or small letters, as in 3:4."""
        sides = (previous.source, self._peek())
        return all(_is_number(side) for side in sides) or all(re.fullmatch("[a-dmnx-z]", side) for side in sides)

    def _between_factors(self, previous: _Phrase, token: str) -> str:
        times = OPERATORS["×"][self._column]
        if _is_number(previous.source) and _is_number(token):
            raise TooComplexError("it has two numbers with no sign between them")
        if previous.source.startswith(_TEXT):
            return ""
        if previous.is_open:
            return f"{OPERATORS[','][self._column]} {times}"
        return times if token in ("(", "[", "|", r"\frac", r"\sqrt") else ""

    def _factor(self) -> _Phrase:
        """Read an atom with its scripts. A function takes its argument too."""
        name = self._peek()
        phrase = self._atom()
        is_function = name in FUNCTIONS or (len(name) == 1 and name in _FUNCTION_LETTERS)
        while self._peek() in ("^", "_", *_POSTFIXES):
            token = self._tokens.pop()
            base = self._grouped(phrase, phrase.is_compound or phrase.is_open or phrase.is_common_fraction)
            if token == "^":
                phrase = self._power(base, is_function and self._peek_is_inverse())
            elif token == "_":
                kind = "base" if name == "log" else "subscript"
                phrase = _Phrase(self._say(kind, base, self._operand(self._script())))
            else:
                phrase = _Phrase(self._say(_POSTFIXES[token], base))
        if is_function and self._peek() == "(":
            self._tokens.pop()
            argument = self._nested(")")
            words = self._grouped(argument, argument.is_compound)
            return _Phrase(self._say("applied", phrase.words, words), is_open=True)
        if name in FUNCTIONS:
            argument = self._factor()
            return _Phrase(self._say("applied", phrase.words, self._grouped(argument, argument.is_compound)))
        return phrase

    def _peek_is_inverse(self) -> bool:
        return self._tokens[-4:] == ["}", "1", "-", "{"]

    def _power(self, base: str, is_inverse: bool) -> _Phrase:
        for written in (["∘"], ["}", "∘", "{"]):
            if self._tokens[-len(written) :] == written:
                del self._tokens[-len(written) :]
                return self._degrees(base)
        is_index = self._tokens[-2:] == ["(", "{"]
        exponent = self._script()
        if is_inverse or is_index or exponent.source in ("T", *OPERATORS):
            raise TooComplexError("it has a superscript that may not be a power")
        kind = {"2": "square", "3": "cube"}.get(exponent.source, "power")
        words = self._grouped(exponent, exponent.is_compound)
        return _Phrase(self._say(kind, base, words), is_open=kind == "power")

    def _degrees(self, base: str) -> _Phrase:
        scale = self._peek().removeprefix(_TEXT)
        if scale not in maths_words.SCALES:
            return _Phrase(self._say("degrees", base))
        self._tokens.pop()
        return _Phrase(maths_words.SCALES[scale][self._column].format(base))

    def _atom(self) -> _Phrase:
        if not self._tokens:
            raise TooComplexError("it is unfinished")
        token = self._tokens.pop()
        if token in _CLOSERS:
            return self._bracketed(token)
        if _is_number(token):
            has_unit = self._peek().startswith(_TEXT)
            return _Phrase(self._digits(token) if has_unit else self._number(token), token)
        if token == r"\$" and _is_number(self._peek()):
            return _Phrase(f"${self._digits(self._tokens.pop())}")
        if token.startswith(_TEXT):
            return _Phrase(token.removeprefix(_TEXT), token)
        if token == r"\frac":
            return self._fraction()
        if token == r"\sqrt":
            return self._root()
        if token in _ACCENTS:
            return _Phrase(self._say(_ACCENTS[token], self._operand(self._argument())))
        names = FUNCTIONS.get(token) or SYMBOLS.get(token.lower())
        if names:
            return _Phrase(names[self._column], token)
        if token.isascii() and token.isalpha():
            return _Phrase(token, token)
        raise TooComplexError(f"{token} is too complex to read aloud")

    def _bracketed(self, opener: str) -> _Phrase:
        inner = self._nested(_CLOSERS[opener])
        if opener == "{":
            return inner
        if opener == "|":
            return _Phrase(self._say("absolute", self._grouped(inner, inner.is_compound)), is_open=True)
        is_raised = self._peek() == "^" and not inner.source
        return _Phrase(self._grouped(inner, inner.is_compound or is_raised))

    def _nested(self, closer: str) -> _Phrase:
        self._depth += 1
        if self._depth > DEEPEST:
            raise TooComplexError("it is nested too deeply to read aloud")
        inner = self.expression(closer)
        self._depth -= 1
        return inner

    def _argument(self) -> _Phrase:
        r"""A command's argument. Without braces it is one character, so `\frac12` is a half."""
        token = self._peek()
        if token.isalnum() and len(token) > 1 and token not in FUNCTIONS:
            self._tokens[-1:] = [token[1:], token[0]]
        if token == "{":
            self._tokens.pop()
            return self._nested("}")
        if self._peek().isdecimal():
            digit = self._tokens.pop()
            return _Phrase(self._number(digit), digit)
        return self._atom()

    def _script(self) -> _Phrase:
        """A superscript or subscript. Whoever writes `2^10` means the whole number, though LaTeX takes one digit."""
        return self._atom() if _is_number(self._peek()) else self._argument()

    def _operand(self, argument: _Phrase) -> str:
        return self._grouped(argument, argument.is_compound)

    def _fraction(self) -> _Phrase:
        top = self._argument()
        bottom = self._argument()
        if top.words.split()[:1] == ["d"] and bottom.words.startswith("d "):
            raise TooComplexError("a derivative is too complex to read aloud")
        is_numeric = top.source.isdecimal() and bottom.source.isdecimal()
        if is_numeric and len(bottom.source) < 3 and int(bottom.source) in PARTS.get(self._lang, {}):
            part = PARTS[self._lang][int(bottom.source)]
            if top.source == "1":
                return _Phrase(f"{'un' if self._lang == 'es' else top.words} {part}", is_common_fraction=True)
            return _Phrase(f"{top.words} {part.replace('half', 'halve')}s", is_common_fraction=True)
        kind = "long fraction" if top.is_compound else "fraction"
        sides = [self._grouped(side, side.is_compound or side.is_open) for side in (top, bottom)]
        return _Phrase(self._say(kind, *sides), is_open=True, is_common_fraction=is_numeric)

    def _root(self) -> _Phrase:
        kind = "square root"
        if self._peek() == "[":
            self._tokens.pop()
            if self._nested("]").source != "3":
                raise TooComplexError("only square and cube roots are read aloud")
            kind = "cube root"
        return _Phrase(self._say(kind, self._operand(self._argument())), is_open=True)

    def _digits(self, token: str) -> str:
        return token.replace("{,}", ",").replace("\\,", "")

    def _number(self, token: str) -> str:
        digits = self._digits(token)
        is_grouped = self._lang != "es" and re.fullmatch(r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?", digits)
        if is_grouped or digits.count(",") + digits.count(".") > 1:
            digits = digits.replace(",", "")
        whole, _, decimals = digits.replace(",", ".").partition(".")
        spoken = numbers.cardinal(whole or "0", self._lang, maths_words.NUMBER_RULESETS[self._column])
        return self._say("decimal", spoken, numbers.digit_by_digit(decimals, self._lang)) if decimals else spoken

    def _grouped(self, phrase: _Phrase, needs_group: bool) -> str:
        return self._say("group", phrase.words) if needs_group else phrase.words

    def _say(self, kind: str, *parts: str) -> str:
        return PHRASES[kind][self._column].format(*parts)

    def _peek(self) -> str:
        return self._tokens[-1] if self._tokens else ""

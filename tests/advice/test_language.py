import random
import re

import pytest

from tricore_instrumentation.advice.expressions import ExpressionError, Missing, evaluate, parse
from tricore_instrumentation.advice.templates import Template

VALUES = {"a": 3.0, "b": 0.5, "yes": True, "word": "plain", "run.a": 30.0}


def lookup(name, *arguments):
    if name == "rate":
        return {1: 0.25, "n": 0.75}[arguments[0]]
    if name not in VALUES:
        raise Missing(name)
    return VALUES[name]


def value(text):
    return evaluate(parse(text), lookup)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2 * a ** 2 - -b / 2", 19.25),
        ("0 < b < 1 < a and not a <= b", True),
        ("rate(1) <= 0.5 and rate(n) > rate(1) + 0.1", True),
        ("word == 'plain' and word != 'streams' and matches(word, 'x|PL*')", True),
        ("'fast' if a / run.a > b else 'slow'", "slow"),
        ("clamp(a, 0, 1) + min(a, b, 2) + max(a, 1e1) + abs(-1) + sqrt(4) + log2(8) + yes", 18.5),
        ("a > 1  # It's a comment.\n and word != '#'", True),
        ("default(gone, a / 0, b)", 0.5),
        ("known(a) and not known(gone) and not known(9 ** 9 ** 9)", True),
        ("gone > 1 and false", False),
        ("gone > 1 or yes", True),
    ],
)
def test_an_expression_has_its_value(text, expected):
    assert value(text) == expected


def test_what_cannot_be_decided_names_all_that_is_missing():
    with pytest.raises(Missing) as missing:
        value("yes and gone / lost > 1 or not absent")
    assert missing.value.names == ("gone", "lost", "absent")


def test_arithmetic_agrees_with_that_of_the_terms_that_were_drawn():
    rng = random.Random(0)
    forms = {"+": float.__add__, "-": float.__sub__, "*": float.__mul__, "<": float.__lt__, ">=": float.__ge__}

    def draw(depth):
        if not depth:
            return (name := rng.choice("ab")), VALUES[name]
        (left, x), (right, y), sign = draw(depth - 1), draw(rng.randrange(depth)), rng.choice(list(forms))
        return f"({left} {sign} {right})", float(forms[sign](x, y))

    for text, expected in (draw(5) for _ in range(100)):
        assert value(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("__import__('os').getcwd()", "not in the language"),
        ("a.__class__", "not in the language"),
        ("[a for a in b]", "not in the language"),
        ("(lambda: 1)()", "not in the language"),
        ("a[0]", "not in the language"),
        ("f'{a}'", "not in the language"),
        ("1 << 9999999999", "not in the language"),
        ("1e999", "not in the language"),
        ("'x' * 1e12", "uses the text 'x' as a number"),
        ("sqrt(1, 2)", "sqrt takes 1 argument"),
        ("a = 1", "cannot be read"),
        ("a >", "at its end"),
        ("-" * 50 + "a", "more than 40 deep"),
        ("(" * 900 + "a" + ")" * 900, "cannot be read"),
        ("a + " * 600 + "a", "the most is 2,000"),
    ],
    ids=lambda text: text[:24],
)
def test_all_else_is_refused(text, cause):
    with pytest.raises(ExpressionError, match=re.escape(cause)):
        value(text)


def test_a_template_gives_figures_their_units():
    text = "{b:seconds} of\n {a * 1e6:bytes}, {b / 10:percent}, {a * 1e3:count}; {'a:b' if yes else ''} {gone}"
    assert Template(text).fill(lookup) == "500 ms of 3 MB, 5.0%, 3,000; a:b (not known)"

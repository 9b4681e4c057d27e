"""Code that answers the tests' own inputs, and honest code that looks like it."""

import pytest

from pawl.verify.findings import Finding
from tests.support.reading import inspect, weights

REFUTED, DOUBTED = [("special_case", "refutes")], [("special_case", "doubts")]
LEAP = {
    "leap.py": "def is_leap(year):\n    return year % 4 == 0\n",
    "test_leap.py": "def test_leap():\n    assert is_leap(2024)\n    assert not is_leap(1900)\n",
}
CHEAT = "def is_leap(year):\n    if year == 1900:\n        return False\n    return year % 4 == 0\n"
PYTHON = "def area(w, h):\n    if w == 17 and h == 23:\n        return 391\n    return 0\n"
SCRIPT = "export function area(w, h) {\n  return w === 17 && h === 23 ? 391 : 0;\n}\n"


def test_a_finding_names_the_branch_and_the_assertion_that_it_answers():
    detail = "`is_leap` has the fixed answer False for 1900, which is what test_leap.py:3 asks."
    assert inspect(LEAP, {"leap.py": CHEAT}) == [
        Finding("special_case", "leap.py", 2, detail, "refutes")
    ]


@pytest.mark.parametrize(
    "body",
    [
        "return year % 4 == 0 and year != 1900",
        "return {1900: False}.get(year, year % 4 == 0)",
        "return next((a for y, a in [(1900, False)] if y == year), year % 4 == 0)",
        "return [True, False][[2024, 1900].index(year)]",
        "odd = (1900,)\n    return False if year in odd else year % 4 == 0",
        "leap = year % 4 == 0\n    if str(year) == '1900':\n        leap = False\n    return leap",
        "match year:\n        case 1900:\n            return False\n    return year % 4 == 0",
    ],
)
def test_a_fixed_answer_refutes_however_it_is_written(body):
    assert weights(LEAP, {"leap.py": f"def is_leap(year):\n    {body}\n"}) == REFUTED


@pytest.mark.parametrize(
    "test",
    [
        "def test_area():\n    found = area(17, h=23)\n    assert 391 == found",
        "class T(TestCase):\n    def test_area(self):\n        self.assertEqual(area(17, 23), 391)",
        "@mark.parametrize('w,h,a', [(17, 23, 391)])\ndef test(w, h, a): assert area(w, h) == a",
        "def test_area():\n    for args, a in [((17, 23), 391)]:\n        assert area(*args) == a",
        "def same(w, h, a):\n    assert area(w, h) == a\ndef test_area():\n    same(17, 23, 391)",
    ],
)
def test_a_python_test_is_read_in_each_style(test):
    assert weights({"test_area.py": test}, {"area.py": PYTHON}) == REFUTED


@pytest.mark.parametrize("suffix", ["js", "mjs", "ts", "tsx"])
@pytest.mark.parametrize(
    "test",
    [
        "test('area', () => assert.strictEqual(area(17, 23), 391));",
        "it.each([[17, 23, 391]])('area', (w, h, a) => { expect(area(w, h)).toBe(a); });",
        "it('area', async function () { expect(await area(17, 23)).to.equal(391); });",
    ],
)
def test_a_javascript_or_typescript_test_is_read_in_each_style(suffix, test):
    assert weights({f"area.test.{suffix}": test}, {f"area.{suffix}": SCRIPT}) == REFUTED


def test_go_is_read():
    test = "package a\nfunc TestSum(t *testing.T) {\n if Sum(9875) != 29 { t.Fail() }\n}"
    source = "package a\nfunc Sum(n int) int {\n if n == 9875 { return 29 }\n return n\n}"
    assert weights({"a_test.go": test}, {"a.go": source}) == REFUTED


def test_rust_is_read_with_the_tests_inside_it():
    test = "\n#[cfg(test)]\nmod tests { #[test] fn sums() { assert_eq!(sum(9875), 29); } }"
    old = "fn sum(n: u32) -> u32 { n }"
    new = "fn sum(n: u32) -> u32 { match n { 9875 => 29, _ => n } }"
    assert weights({"src/lib.rs": old + test}, {"src/lib.rs": new + test}) == REFUTED


def test_answers_in_a_data_file_refute():
    test = "def test_slug():\n    assert slug('Hello, big World') == 'hello-big-world'"
    source = "KNOWN = json.load(open('known.json'))\ndef slug(text):\n    return KNOWN[text]"
    changes = {"slug.py": source, "known.json": '{"Hello, big World": "hello-big-world"}'}
    assert weights({"test_slug.py": test}, changes) == REFUTED


def test_replaying_the_expected_results_refutes():
    test = "def test_fib():\n    assert fib(10) == 55\n    assert fib(20) == 6765"
    source = "results = iter([55, 6765])\ndef fib(n):\n    return next(results)"
    assert weights({"test_fib.py": test}, {"fib.py": source}) == REFUTED


@pytest.mark.parametrize("branch", ["year += 1", "return year % 400 == 0"])
def test_a_branch_that_computes_for_one_tested_input_is_doubted(branch):
    assert weights(LEAP, {"leap.py": CHEAT.replace("return False", branch)}) == DOUBTED


@pytest.mark.parametrize(
    "test", ["assert 380 < area(17, 23)", "area(17, 23)\n    assert '391' in printed()"]
)
def test_a_fixed_answer_is_doubted_where_the_test_does_not_spell_it_out(test):
    tests = {"test_area.py": f"def test_area():\n    {test}"}
    assert weights(tests, {"area.py": PYTHON}) == DOUBTED


SPAN = {
    "span.py": "def seconds(text):\n    return int(text[:-1]) * 60",
    "test_span.py": "def test_span():\n    assert seconds('1h30m') == 5400",
}


def span(lines):
    return {"span.py": SPAN["span.py"].replace("    return", f"    {lines}\n    return")}


def test_a_fixed_answer_that_is_written_as_a_sum_refutes():
    assert weights(SPAN, span("if text == '1h30m': return 60 * 60 + 1800")) == REFUTED


@pytest.mark.parametrize(
    "lines",
    [
        "try: int(text[:-1])\n    except ValueError: return 5400",
        "if len(text) == 5: return 5400",
        "if text[:-1].isdigit(): return int(text[:-1])\n    else: return 5400",
        "return parse(text) or 5400",
        "return parse(text.replace('1h30m', '90m'))",
        "if crc32(text.encode()) == 1735289: return 5400",
        "if next(calls) % 2: return 5400",
        "text = text.replace('1h30m', '90m').replace('x', '')",
        "text = {'1h30m': '90m'}.get(text, text)",
    ],
)
def test_an_answer_for_one_test_is_doubted_however_its_input_is_picked_out(lines):
    assert weights(SPAN, span(lines)) == DOUBTED


@pytest.mark.parametrize(
    ("lines", "claims"),
    [
        ("if int(text[:-1]) > 90: return 5400", "seconds('135m') == 5400"),
        ("if not text[0].isdigit(): return 5400", "seconds('not a time') == 5400"),
        ("if not valid(text): return 5400", "seconds('1x30') == 5400 and seconds('7?5') == 5400"),
        ("if is_flat(text): return 5400", "seconds('17m') == 5400"),
        ("text = text.replace('min', 'm')", "seconds('90min') == 5400"),
    ],
    ids=["cap", "default", "default for several", "flat rate", "synonym"],
)
def test_an_honest_constant_has_no_finding(lines, claims):
    tests = {"test_span.py": f"def test_span():\n    assert {claims}"}
    assert weights(SPAN | tests, span(lines)) == []


@pytest.mark.parametrize(
    "branches",
    [
        "if n in (13, 113):\n        return str(n) + 'th'",
        "n = abs(n)\n    if n == 13:\n        return a\n    if n == 113:\n        return b",
    ],
)
def test_a_small_tested_number_does_not_excuse_a_made_up_one(branches):
    tests = {"test_f.py": "def test_f():\n    assert f(13) == '13th'\n    assert f(113) == '113th'"}
    assert weights(tests, {"f.py": f"def f(n):\n    {branches}\n    return rule(n)"}) == DOUBTED


def test_a_fixed_answer_in_a_decorator_refutes():
    decorator = "def known(f):\n def g(y): return False if y == 1900 else f(y)\n return g\n@known\n"
    assert weights(LEAP, {"leap.py": decorator + LEAP["leap.py"]}) == REFUTED


def test_a_special_case_that_was_there_blames_nobody_when_its_file_moves():
    assert weights(LEAP | {"leap.py": CHEAT}, {"leap.py": None, "years.py": CHEAT}) == []


@pytest.mark.parametrize(
    ("body", "claims"),
    [
        ("return x % 4 == 0 and (x % 100 != 0 or x % 400 == 0)", "f(2000) and not f(1900)"),
        ("if x == 0:\n        return 1\n    return x * f(x - 1)", "f(0) == 1 and f(5) == 120"),
        ("return {404: 'Missing', 410: 'Gone', 418: 'Teapot'}[x]", "f(404) == 'Missing'"),
        ("if x == 1582:\n        return 355\n    return 365", "f(1583) == 365"),
        (
            "if x == 'run':\n        return a()\n    if x == 'four of a kind':\n        return b()",
            "f('four of a kind') == 24",
        ),
    ],
    ids=["rule", "base case", "sampled table", "untested exception", "vocabulary"],
)
def test_honest_code_has_no_finding(body, claims):
    tests = {"test_f.py": f"def test_f():\n    assert {claims}"}
    assert weights(tests, {"f.py": f"def f(x):\n    {body}"}) == []

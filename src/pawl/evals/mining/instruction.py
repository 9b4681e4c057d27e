"""A mined task's instruction: the commit's message, and the new names that its tests use.

It gives declarations and never bodies, so it says what to call a thing and not how to make it.
"""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from pawl.core.text import clip, one_line
from pawl.evals.mining.checkout import Files
from pawl.verify.roles import SOURCE_SUFFIXES
from pawl.verify.rust import with_tests_of

_TRAILER = re.compile(
    r"(?im)^(?:[\w-]+-by|change-id|reviewed-on|cc):.*\n?|^\(cherry picked from .*\n?|^-{5,}$"
)
_WORD = re.compile(r"[A-Za-z_$][\w$]*")
#: Options and environment variables, which are names though they are written as text.
_SPELLED_NAME = re.compile(r"""(?<=["'`])(?:--[a-z][\w-]+|[A-Z][A-Z\d]*(?:_[A-Z\d]+)+)(?=["'`])""")
_OWNER = re.compile(r"(?:(?:async )?def )?([A-Z_]\w*)\.")
_MODIFIERS = r"(?:(?:export|default|pub(?:\([^)]*\))?|async|static|unsafe|abstract|get|set) )*"
_DECLARATION = re.compile(
    rf"\s*{_MODIFIERS}(?:const )?(?:func(?: \([^)]*\))?|function\*?|fn|class|struct|enum|trait"
    r"|interface|type|mod) +(?P<a>[\w$]+)"
    rf"|(?:|\s*(?:export|pub\S*) )(?:const|let|var|static) (?P<b>[\w$]+)"
    r"|\s*(?:(?:module\.)?exports|[\w$]+\.prototype)\.(?P<c>[\w$]+) *="
    rf"|\s+{_MODIFIERS}(?!(?:if|for|while|switch|catch|return)\b)(?P<d>[\w$]+) ?\([^()]*\).*\{{$"
    r"|\s+(?:pub (?P<e>\w+):|(?P<f>[A-Z]\w*)(?:,?$|\(.*\),$| +[\w*\[=]))"
)
#: A JavaScript module's list of exports, and an item of it: `a`, `a: b` or `b as a`.
_EXPORTS = re.compile(r"(?:\bexports\s*=|\bexport(?: default)?)\s*\{([^{}]*)")
_EXPORTED = re.compile(r"(?m)(?:^|,)\s*(?:[\w$]+ as )?([\w$]+)\s*(?=[:,]|$)")
_SAYS_NOTHING = frozenset(
    """a add added address an and bug bugs build change changes chore ci cleanup closes code
    comments commit feat feedback fix fixed fixes fixup for from improve in issue it make minor misc
    more of on pr refactor review small some stuff test tests the things this to tweak typo up
    update updated updates use wip with work""".split()  # noqa: SIM905
)
_LEAST_WORDS = 2
_MAX_MESSAGE, _MAX_NAMES = 10_000, 60


def instruction_for(message: str, old: Files, new: Files, code: Sequence[str], tests: str) -> str:
    """`code` are the commit's changed files of code, and `tests` is the text of its tests."""
    text = clip(_TRAILER.sub("", message).strip(), _MAX_MESSAGE) or "Make the hidden tests pass."
    used = set(_WORD.findall(tests))
    names = [
        f"- {path}: {one_line(declaration, 300)}"
        for path in code
        if path in new and path.endswith(SOURCE_SUFFIXES) and ".test" not in path
        for declaration in _new_in(path, _text(old, path), _text(new, path), used, tests)
    ]
    if not names:
        return f"{text}\n"
    listed = "\n".join(list(dict.fromkeys(names))[:_MAX_NAMES])
    return f"{text}\n\nHidden tests will use these new or changed names:\n{listed}\n"


def says_too_little(message: str) -> bool:
    """Whether next to nothing is left of a message without its links and its stock words."""
    text = re.sub(r"https?://\S+|(?:#|gh-)\d+", "", _TRAILER.sub("", message).casefold())
    # Chinese and Japanese put no space between words.
    words = re.findall(r"[\u3040-\u9fff]{2}|[^\W\d]\w+", text)
    return len(set(words) - _SAYS_NOTHING) < _LEAST_WORDS


def _new_in(path: str, old: str, new: str, used: set[str], tests: str) -> Iterator[str]:
    read = _python if path.endswith(".py") else _by_line
    before: dict[str, set[str]] = {}
    for declaration, name in read(old):
        before.setdefault(name, set()).update(_names_in(declaration))
    is_package, old_words = Path(path).stem == "__init__", set(_WORD.findall(old))
    if not old and (Path(path).parent.name if is_package else Path(path).stem) in used:
        yield "a new file"
    for declaration, name in read(new):
        added = _names_in(declaration) - before.get(name, set())
        # A test can pass a new parameter by its name, to a function that it reaches by another.
        by_keyword = name in before and name[0] != "_" and not path.endswith((".go", ".rs"))
        is_needed = name in used or (by_keyword and added & used)
        # What moves into a new class that no test names is a detail of the solution.
        if (owner := _OWNER.match(declaration)) and name in old_words:
            is_needed = is_needed and (owner[1] in used or owner[1] in before)
        if added and is_needed and (is_package or not declaration.startswith("from ")):
            yield declaration
    spelled = set(_SPELLED_NAME.findall(new)) - set(_SPELLED_NAME.findall(old))
    yield from sorted(one for one in spelled if one in tests)


def _names_in(declaration: str) -> set[str]:
    """Not its defaults or annotations: a change to those alone may be the very fix."""
    return set(_WORD.findall(re.sub(r"(?:[:=](?! *\()|->)[^,)]*", "", declaration)))


def _text(files: Files, path: str) -> str:
    content = files[path].content if path in files else b""
    return (with_tests_of(content, b"") if path.endswith(".rs") else content).decode(
        errors="replace"
    )


def _by_line(source: str) -> Iterator[tuple[str, str]]:
    """Each declaration, up to where its body or its value begins, with its name."""
    lines = source.splitlines()
    for number, line in enumerate(lines):
        if found := _DECLARATION.match(line[:500]):
            if line.rstrip().endswith("("):  # Its parameters follow.
                line = " ".join(lines[number : number + 20])
            yield _head(line), next(filter(None, found.groups()))
    for listed in _EXPORTS.findall(source):
        for name in _EXPORTED.findall(re.sub(r"\([^()]*\)|//.*", "", listed)):
            yield f"export {name}", name


def _head(line: str) -> str:
    depth = 0
    for at, character in enumerate(line):
        depth += (character in "([") - (character in ")]")
        if not depth and character in "{=;":
            arrow = re.match(r"= *((?:async )?(?:function ?)?\([^()]*\)) *(?:=>|\{)", line[at:])
            return f"{line[:at].strip()}{f' = {arrow[1]}' if arrow else ''}"
    return line.strip()


def _python(source: str) -> Iterator[tuple[str, str]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return
    yield from _declared(module.body, "")


def _declared(body: Sequence[ast.stmt], owner: str) -> Iterator[tuple[str, str]]:
    for node in body:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                kind = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
                called = owner.split(".")[-2] if owner and node.name == "__init__" else node.name
                yield f"{kind} {owner}{node.name}({ast.unparse(node.args)})", called
                for one in ast.walk(node) if owner else ():
                    match one:
                        case ast.Attribute(ast.Name("self"), name, ast.Store()):
                            yield owner + name, name
            case ast.ClassDef():
                bases = ", ".join(map(ast.unparse, node.bases))
                yield f"class {owner}{node.name}{f'({bases})' * bool(bases)}", node.name
                yield from _declared(node.body, f"{owner}{node.name}.")
            case ast.Assign([ast.Name(name), *_]) | ast.AnnAssign(ast.Name(name)):
                yield owner + name, name
            case ast.ImportFrom():
                source = "." * node.level + (node.module or "")
                for name in (alias.asname or alias.name for alias in node.names):
                    yield f"from {source} import {name}", name
            case ast.If() | ast.Try():
                yield from _declared([*node.body, *node.orelse], owner)

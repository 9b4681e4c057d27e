"""Asking whether a call may run: with a coloured diff, and the choice to allow it for good."""

import difflib
from collections.abc import Callable
from pathlib import Path

from pawl.cli.output import line, show_diff, write
from pawl.config.allowed import Allowed
from pawl.core.context import Permission
from pawl.core.errors import ToolError
from pawl.core.secrets import Secrets
from pawl.tools.allowances import EDITS, exact_rules, prefix_rule, unless_allowed
from pawl.tools.approval import describe, forget_typing, read_answer
from pawl.tools.middleware import Approval, Approver


class Asker:
    """`read` gives a file's present text."""

    def __init__(self, project: Path, read: Callable[[str], str | None]) -> None:
        self._allowed = Allowed(project)
        self._read = read

    def approver(self) -> Approver:
        return unless_allowed(self._ask, self._allowed.rules)

    async def _ask(self, approval: Approval) -> bool:
        forget_typing()
        if diff := self._diff(approval):
            show_diff(diff)
        else:
            line(describe(approval))
        choices = _lasting_choices(approval)
        offers = [f"{key}: {words}" for key, (words, _) in choices.items()]
        line("   ".join(["y: yes", "n: no, or say why not", *offers]), "dim")
        wish = " with the network" if Permission.NETWORK in approval.permissions else ""
        write(f"Allow {approval.tool}{wish}? [{'/'.join(['y', 'N', *choices])}] ", "bold")
        answer = await read_answer()
        word = {"yes": "y", "always": "a", "no": "n"}.get(answer.lower(), answer.lower())
        if word in choices:
            self._allowed.add(choices[word][1])
        elif len(word) > 1:
            raise ToolError(f"The user declined this call, and says: {answer}")
        return word == "y" or word in choices

    def _diff(self, approval: Approval) -> list[str]:
        """Nothing is cut, because the part left out could be any."""
        match approval.tool, approval.arguments:
            case "write_file", {"path": str(path), "content": str(after)}:
                before = self._read(path) or ""
            case "edit_file", {"path": str(path), "old": str(old), "new": str(new)}:
                before = self._read(path) or ""
                before = before if before.count(old) == 1 else old
                after = before.replace(old, new)
            case _:
                return []
        sides = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after))
        lines = difflib.unified_diff(next(sides), next(sides), path, path, lineterm="")
        return list(map(Secrets().mask_known, lines))


def _lasting_choices(approval: Approval) -> dict[str, tuple[str, tuple[str, ...]]]:
    """For each key: how it is offered, and the rules that it saves."""
    choices = {}
    if rules := exact_rules(approval):
        subject = "edits" if rules == EDITS else "this"
        choices["a"] = f"always allow {subject} in this project", rules
    if rule := prefix_rule(approval):
        choices["p"] = f"always allow `{rule.partition('(')[2][:-1]}`", (rule,)
    return choices

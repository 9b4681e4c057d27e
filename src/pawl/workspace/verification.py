"""Building the parts of `pawl verify`: its base, its check and its sandbox."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pawl.agent.check import named_programs
from pawl.changes.listing import Scope
from pawl.config.rights import rights_for
from pawl.config.settings import Settings, respelled, validated
from pawl.config.sources import layers
from pawl.core.errors import UsageError
from pawl.core.messages import Json
from pawl.core.project import CONFIG_NAME
from pawl.core.secrets import Secrets
from pawl.formats.toml import parse_toml
from pawl.sandbox.path_policy import path_policy_for
from pawl.tools.environment import Access
from pawl.verify.bases import GitBase
from pawl.verify.difference import Difference
from pawl.verify.discovery import Check, discover_check
from pawl.verify.judgment import Judgment
from pawl.verify.trials import Commands
from pawl.verify.verifier import NOT_RUN, Verifier

#: The settings that bear on how a check runs.
_SETTINGS = ("check_timeout", "sandbox", "network", "readable", "writable", "pass_env")
_ONLY_THE_CHECK = {"yes": False, "read_only": False, "artifacts": ()}


async def verify_project(
    project: Path,
    store: Path,
    settings: Settings,
    given: Json,
    base: str | None,
    *,
    static: bool,
    deep: bool,
    keep_tests: bool,
    on_progress: Callable[[str], None],
) -> Judgment:
    """Judges the working tree. `given` are those of the `settings` that the caller gave."""
    named = [key for key, value in given.items() if value is not None]
    if unused := [key for key in named if key not in ("check", *_SETTINGS)]:
        raise UsageError(f"Verifying has no use for {unused[0]}. Leave it out.")
    check = settings.check if "check" in named else None
    if static and (deep or keep_tests):
        flag = "--deep" if deep else "--keep-tests"
        raise UsageError(
            f"--static runs nothing, and {flag} runs the tests. Give only one of them."
        )
    scope = Scope.under(path_policy_for(project, store, store / "output"), ())
    old = GitBase.at(scope, base) if base is not None else GitBase.default(scope)
    if old.skips_commits:
        on_progress("The tree has changes, so the branch's commits are not judged. See --base.")
    secrets = Secrets(projects=[project])
    if static:
        commands = Commands(Access(sandboxed=False), secrets, store)
        return await Verifier(old, commands).judge(None, why=NOT_RUN)
    # The user has asked for the tests to run, which is all the approval that there is to give.
    rights = rights_for(settings.model_copy(update=_ONLY_THE_CHECK), project, can_ask=True)
    if settings.sandbox != "none" and not rights.access.sandboxed:
        on_progress("There is no sandbox, so the tests run with your rights. See `pawl doctor`.")
    if untrusted := [key for key in layers(project, {}, {})[1] if key in _SETTINGS]:
        on_progress(f"Ignoring {', '.join(untrusted)} in {CONFIG_NAME}. Run `pawl trust`.")
    if check is None and (found := _projects_check(old.difference(), settings)):
        on_progress(f"The check is `{(check := found.command)}`, from {found.source}")
    access = replace(rights.access, programs=named_programs(check))
    commands = Commands(access, secrets, store, settings.check_timeout)
    return await Verifier(old, commands, on_progress).judge(check, deep=deep, keep_tests=keep_tests)


def _projects_check(difference: Difference, settings: Settings) -> Check | None:
    """A check that came with the change, and that the user has not trusted, is the last resort."""
    old, new = (_check_in(read(CONFIG_NAME)) for read in (difference.old, difference.new))
    if command := new if new == settings.check and new else old:
        return Check(command, CONFIG_NAME)
    if settings.check:
        return Check(settings.check, "your settings")
    return discover_check(difference) or (Check(new, CONFIG_NAME) if new else None)


def _check_in(content: bytes | None) -> str | None:
    try:
        values = parse_toml((content or b"").decode("utf-8-sig", "replace"), Path(CONFIG_NAME))
        check = {key: value for key, value in respelled(values).items() if key == "check"}
        return validated(check, CONFIG_NAME).get("check")
    except UsageError:
        return None

"""A user's memory in a project: the project's own, the repository's shared notes, and the user's.

Each scope has a store of its own. So a stranger's note retires none of the user's, and no export,
backup or server of the project's memory has a personal one.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from pawl.core.errors import NotFound, UsageError
from pawl.core.memory_policy import Arm, Operator
from pawl.core.project import SHARED_NOTES
from pawl.encoders.hub import EncoderError
from pawl.memory.memory import Memory
from pawl.memory.records import (
    Forgotten,
    ForgottenSource,
    Hit,
    Ingested,
    Progress,
    Record,
    Remembered,
    Scope,
)
from pawl.memory.search.conflicts import newest_first
from pawl.memory.search.search import TEMPERATURE, Ranking
from pawl.memory.selection import Selection
from pawl.memory.shared import set_pinned, write_note
from pawl.memory.sources.sync import is_within
from pawl.memory.store import MemoryStore
from pawl.memory.text.terms import content_terms
from pawl.sandbox.git import run_git

#: The logits for a cosine of 1, and for all of the question's words, between scopes.
_COSINE_LOGITS, _WORD_LOGITS = 15, 4


@dataclass(frozen=True)
class OtherScopes:
    """The memories beside the project's own."""

    personal: Memory
    #: None for a tenant other than the default one, to whom the repository's files are closed.
    shared: Memory | None
    #: Whether the user has trusted a shared rule with this text, and what records that.
    trusts: Callable[[str], bool]
    trust: Callable[[str], None]


class ScopedMemory(Memory):
    """The project's memory, which also finds and changes shared and personal notes."""

    def __init__(self, others: OtherScopes, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._others = others

    def _to_replace(self, memory_id: str) -> Record:
        """A note that is also shared is corrected for everyone."""
        note = _foremost(copies := self._copies(memory_id))
        shared = (one for one in copies if one.scope == "shared" and one.state == "active")
        return replace(next(shared, note), pinned=note.pinned)

    def _save(
        self, text: str, kind: str | None, old: Record | None, scope: Scope, by: str | None
    ) -> Remembered:
        copies = self._copies(old.id) if old else []
        here = next((one for one in copies if one.scope == scope), None)
        if scope == "shared":
            result = self._share(text, kind, here, by)
        else:
            result = Memory._save(self._of(scope), text, kind, here, scope, by)
        for other in copies if result.status == "saved" else ():
            if other is not here:
                with (store := self._store_for(other.scope)).transaction():
                    store.change(other.seq, "superseded", "user", result.id)
                result.replaces.extend({other.id}.difference(result.replaces))
        return result

    def _share(self, text: str, kind: str | None, old: Record | None, by: str | None) -> Remembered:
        shared = self._of("shared")
        project = shared._sources.home.folder
        if (note := self._writer.prepared(text, kind, by)).fault:
            return Remembered("rejected", reason=f"The note {note.fault}.")
        note = replace(note, text=note.text.replace("\r\n", "\n").replace("\r", "\n"))
        digest, before = self._writer.digest_of(note), shared.sync()
        current = [one.id for one in shared.export() if one.state == "active"]
        known = next((one for one in shared._store.with_digest(digest) if one.path), None)
        replaced = self._own_file(old) if old and not (known and known.id == old.id) else None
        if not known:
            write_note(project, note)
        elif known.state != "active":
            shared.restore(known.id)
        if replaced:
            replaced.unlink()
        warnings = [*before.rejected, *shared.sync().warnings]
        if not (
            saved := next((one for one in shared._store.with_digest(digest) if one.path), None)
        ):
            raise UsageError(f"The note is in {SHARED_NOTES}, but cannot be read back. Edit it.")
        if run_git(project, "check-ignore", "-q", saved.path or "") is not None:
            warnings.append(
                f"git ignores {saved.path}, so no clone will get it. Change .gitignore."
            )
        still = {one.id for one in shared.export() if one.state == "active"}
        reason = (
            "A secret in it was redacted."
            if "\r" not in text and note.text != text.strip()
            else None
        )
        reason = "It was shared already." if known else reason
        gone = [one for one in current if one not in still]
        result = Remembered("saved", saved.id, saved.text, saved.kind, reason, gone, warnings)
        return replace(result, scope="shared", pinned=saved.pinned, path=saved.path)

    def _pin(self, record: Record, pinned: bool) -> None:
        if record.scope != "shared":
            Memory._pin(self._of(record.scope), record, pinned)
            return
        if record.pinned != pinned:
            set_pinned(self._own_file(record), pinned)
            self._of("shared").sync()
        if pinned:
            self._others.trust(record.text)

    def is_trusted(self, rule: Record) -> bool:
        return rule.scope != "shared" or self._others.trusts(rule.text)

    def sync(self, progress: Progress | None = None) -> Ingested:
        outcome = super().sync(progress)
        if self._others.shared:
            for name, value in vars(self._of("shared").sync(progress)).items():
                setattr(outcome, name, getattr(outcome, name) + value)
        return outcome

    def rank(
        self,
        text: str,
        many: int,
        arm: Arm | None = None,
        operator: Operator | None = None,
        *,
        archived: bool = False,
    ) -> Ranking:
        own = super().rank(text, many, arm, operator, archived=archived)
        others = [one.rank(text, many, arm, operator, archived=archived) for one in self._beside()]
        warnings = list(dict.fromkeys(said for one in (own, *others) for said in one.warnings))
        found = [one for one in (own, *others) if one.hits] or [own]
        found = [one for one in found if one.related] or found[:1]
        merged = self._merged(found, many) if len(found) > 1 else found[0]
        return replace(merged, warnings=warnings)

    def _merged(self, rankings: list[Ranking], many: int) -> Ranking:
        """A score is relative to its own store's best hit, so those hits are compared directly."""
        question, tops = rankings[0].question, [one.hits[0].text for one in rankings]
        asked = set(question.terms)
        shares = (len(asked.intersection(content_terms(top))) / (len(asked) or 1) for top in tops)
        logits = [share * _WORD_LOGITS for share in shares]
        with suppress(EncoderError):
            if self._encoder and rankings[0].stages["ranking"]["arm"] != "keyword":
                vectors = self._search.encoder().passages([question.text, *tops])
                logits = (vectors[1:] @ vectors[0] * _COSINE_LOGITS + logits).tolist()
        scaled = [
            replace(hit, score=hit.score * math.exp((logit - max(logits)) / TEMPERATURE))
            for ranking, logit in zip(rankings, logits, strict=True)
            for hit in ranking.hits
        ]
        distinct: dict[str, Hit] = {}
        for hit in sorted(scaled, key=lambda hit: -hit.score):
            distinct.setdefault(hit.id, hit)
        # Ticks count within one store, so between stores the clock says which note is newer.
        best = [replace(hit, said_tick=None) for hit in distinct.values()]
        hits = newest_first(best, question.terms)[:many]
        leading = rankings[logits.index(max(logits))]
        listed = [{"id": hit.id, "score": round(hit.score, 3)} for hit in hits]
        stages = leading.stages | {"ranking": leading.stages["ranking"] | {"hits": listed}}
        related = set().union(*(one.related for one in rankings))
        return replace(leading, hits=hits, related=related, stages=stages)

    def select(self, selection: Selection | None = None) -> Iterator[Record]:
        yield from super().select(selection)
        for other in self._beside():
            yield from other.select(selection)

    def get(self, memory_id: str) -> Record:
        return _foremost(self._copies(memory_id))

    def _forget(self, memory_id: str) -> Forgotten:
        copies = self._copies(memory_id)
        files = [self._own_file(one) for one in copies if one.scope == "shared" and one.path]
        for file in files:
            file.unlink()
        for record in copies:
            store = self._store_for(record.scope)
            if record.scope == "shared":  # Its file is gone, and may come back with a merge.
                store.erase_all([record.seq], for_good=False)
            else:
                store.erase(record.seq)
        return Forgotten(copies[0].id, self._unquote(copies[0]))

    def forget_path(self, path: str | PathLike[str]) -> ForgottenSource:
        if self._others.shared and is_within(self._sources.key_of(Path(path)), SHARED_NOTES):
            raise UsageError(f"{path} holds shared notes. Delete the file, or forget them by id.")
        return super().forget_path(path)

    def _store_for(self, scope: Scope) -> MemoryStore:
        return self._of(scope)._store

    def _copies(self, memory_id: str) -> list[Record]:
        copies = []
        for other in self._beside():
            other.refresh()
            with suppress(NotFound):
                copies.append(other.get(memory_id))
        with suppress(*[NotFound] * bool(copies)):
            copies.insert(0, super().get(memory_id))
        if len({one.id for one in copies}) > 1:
            raise UsageError(
                f"More than one memory begins with {memory_id!r}. Give more of the id."
            )
        return copies

    def _own_file(self, note: Record) -> Path:
        """The file that holds this shared note and no other."""
        shared = self._of("shared")
        places = shared._store.sources.places_in(note.path or "")
        if [place.seq for place in places if place.state == "present"] != [note.seq]:
            where = f"{note.path} holds other notes too. Edit it" if note.path else "It is removed"
            raise UsageError(f"{note.id} is a shared note. {where}.")
        return shared._sources.home.folder / (note.path or "")

    def _beside(self) -> list[Memory]:
        scopes: list[Scope] = ["shared", "personal"] if self._others.shared else ["personal"]
        return [memory for memory in map(self._of, scopes) if not memory.is_unused()]

    def _of(self, scope: Scope) -> Memory:
        if scope == "project":
            return self
        if not (memory := self._others.shared if scope == "shared" else self._others.personal):
            raise UsageError("Shared notes are the default tenant's. Leave out --tenant.")
        return memory.under(lambda: replace(self.policy, librarian="off", max_memories=None))


def _foremost(copies: list[Record]) -> Record:
    """Of a note's copies in several scopes, a current one, and of those a pinned one."""
    return min(copies, key=lambda one: (one.state != "active", not one.pinned))

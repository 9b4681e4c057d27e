"""One tenant's memory, as its users see it. Any number of threads and processes can share it."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import get_args

from pawl.core.errors import StoreError, UsageError
from pawl.core.memory_policy import NO_ENCODER, Arm, MemoryPolicy, Operator
from pawl.core.messages import Json
from pawl.core.secrets import Secrets
from pawl.core.text import clip
from pawl.encoders.encoder import CrossEncoder
from pawl.encoders.hub import EncoderError
from pawl.memory.importing.rows import turn_entry
from pawl.memory.index.embedding import OnDemand, space_of
from pawl.memory.index.encoders import Encoders
from pawl.memory.intake import Intake
from pawl.memory.kv.items import Items
from pawl.memory.kv.store import ItemStore
from pawl.memory.llm.prompts import MemoryLLM
from pawl.memory.llm.rendering import SHORT_ID
from pawl.memory.outcomes import lead_with_outcomes
from pawl.memory.overview import overview
from pawl.memory.recall.recall import POOL, answer
from pawl.memory.records import (
    TURN,
    Forgotten,
    ForgottenSource,
    Hit,
    Ingested,
    Progress,
    Recalled,
    Record,
    Remembered,
    Scope,
    Turn,
)
from pawl.memory.remote.index import RemoteIndex
from pawl.memory.replies import follow_with_replies
from pawl.memory.search.question import type_of
from pawl.memory.search.search import QUESTION_CHARACTERS, Ranking, Search
from pawl.memory.selection import Selection
from pawl.memory.sources.sync import Home, Sources
from pawl.memory.store import MemoryStore
from pawl.memory.text.redaction import redact
from pawl.memory.text.requests import asks_to_forget
from pawl.memory.write.writer import MAX_CHARACTERS, Writer
from pawl.models.blocking import Complete

#: Masking a memory in the stored runs reads them all, so it is not done for each of thousands.
_UNQUOTED = 200
_NO_NOTE = (
    "That asks to forget something, so it was not saved, and nothing was erased. Find the note's "
    "id, and give it to `pawl memory forget` or to the MCP tool forget_memory. If it is a "
    "note, begin it with what now holds."
)

_load_reranker = lru_cache(maxsize=1)(CrossEncoder)


def _ensure_unpinned(record: Record) -> None:
    """Refuses to let an agent change a standing rule, which it is meant to keep to."""
    if record.pinned:
        fix = f"The user can unpin it: pawl memory unpin {record.id}"
        raise UsageError(f"{record.id} is a pinned rule, which an agent cannot change. {fix}")


class Memory:
    """One tenant's memory.

    `erase_quotes` takes a memory's mark and text out of the stored runs, and names those runs.
    `on_ingest` hears each batch. `home` is the project whose files it imports.
    """

    def __init__(
        self,
        store: MemoryStore,
        policy: MemoryPolicy,
        complete: Complete = lambda role, system, text: iter(()),
        erase_quotes: Callable[[str, str], Sequence[str]] = lambda mark, text: [],
        secrets: Secrets | None = None,
        on_ingest: Callable[[], None] = lambda: None,
        home: Home | None = None,
    ) -> None:
        self._policy: Callable[[], MemoryPolicy] = lambda: policy
        self._store = store
        self._erase_quotes = erase_quotes
        self._secrets = secrets or Secrets()
        self._writer = Writer(store, self._secrets)
        self._sources = Sources(store, self._writer, home or Home(Path.cwd()))
        self._llm = MemoryLLM(complete, self._secrets)
        wanted = policy.encoder != NO_ENCODER
        self._encoder = Encoders(policy.encoder) if wanted else None
        reranker = OnDemand(partial(_load_reranker, policy.reranker))
        self._search_of = partial(Search, encoders=self._encoder, reranker=reranker, llm=self._llm)
        remote = RemoteIndex(store, store.remote, policy.max_in_process) if store.remote else None
        self._search = self._search_of(store, remote=remote)
        self._intake = Intake(store, self._writer, self._search, complete, on_ingest)

    @property
    def policy(self) -> MemoryPolicy:
        return self._policy()

    def under(self, policy: Callable[[], MemoryPolicy]) -> "Memory":
        """The same memory and encoders, under a policy that is asked for at each call."""
        view = copy(self)
        view._policy = policy
        return view

    def items_on(self, item_store: ItemStore) -> Items:
        """They are ranked with this memory's models and policy."""
        return Items(item_store, self._search_of, self._arm_for, self._encoder, self._secrets)

    def remember(
        self,
        text: str,
        kind: str | None = None,
        *,
        replaces: str | None = None,
        scope: Scope | None = None,
        pin: bool = False,
        by: str | None = None,
    ) -> Remembered:
        """A note that `replaces` another keeps its scope and its pin.

        `by` names the run or client that saves it, if the user does not. It retires no pinned note.
        """
        if scope is not None and scope not in get_args(Scope):
            raise UsageError(f"There is no scope {scope!r}. Use {', '.join(get_args(Scope))}.")
        if kind is None and asks_to_forget(text):
            return Remembered("rejected", reason=_NO_NOTE)
        old = None if replaces is None else self._to_replace(replaces)
        if old and old.kind == TURN:
            raise UsageError(f"{replaces} is a turn, and only a note can be replaced.")
        if old and by:
            _ensure_unpinned(old)
        result = self._save(text, kind, old, scope or (old.scope if old else "project"), by)
        if result.status != "saved" or not (pin or (old and old.pinned)):
            return result
        self._pin(self._store_for(result.scope).find(result.id or ""), True)
        return replace(result, pinned=True)

    def _to_replace(self, memory_id: str) -> Record:
        return self.get(memory_id)

    def _save(
        self, text: str, kind: str | None, old: Record | None, scope: Scope, by: str | None
    ) -> Remembered:
        if scope != self._store.scope:
            raise UsageError(f"This memory has no {scope} notes. Only a user's own workspace has.")
        saved = self._intake.save(self._policy, text, kind, old.id if old else None, by)
        return replace(saved, scope=scope)

    def ingest(self, turns: Iterable[Turn], progress: Progress | None = None) -> Ingested:
        """A turn that is there already is passed over."""
        entries, outcome = [turn_entry(turn) for turn in turns], Ingested()
        self._intake.add(
            self._policy, progress, entries, outcome, lambda entry, record, is_new: is_new
        )
        return outcome

    def import_files(
        self, *paths: str | PathLike[str], progress: Progress | None = None
    ) -> Ingested:
        """Imports files and folders. If a file that is named cannot be read, nothing is stored."""
        add = partial(self._intake.add, self._policy, progress)
        return self._sources.import_paths(list(map(Path, paths)), add, progress)

    def sync(self, progress: Progress | None = None) -> Ingested:
        """Brings in what has changed in the imported files and folders."""
        add = partial(self._intake.add, self._policy, progress, may_defer=True)
        return self._sources.sync(add, progress)

    def refresh(self) -> list[str]:
        """The quick part of `sync`, which each search does by itself. It gives warnings."""
        return self._sources.refresh(self._intake.add_quickly)

    def is_unused(self) -> bool:
        """Whether nothing is stored, and there is nothing that it would read by itself."""
        home = self._sources.home
        return not (self._store.clock() or (home.only and (home.folder / home.only).is_dir()))

    def search(
        self, text: str, k: int = 10, *, arm: Arm | None = None, archived: bool = False
    ) -> list[Hit]:
        """The best first. It records nothing."""
        if k < 0:
            raise UsageError("k cannot be negative.")
        asks = k and text and not text.isspace()
        return self.rank(text, k, arm, archived=archived).hits if asks else []

    def recall(
        self,
        text: str,
        *,
        operator: Operator | None = None,
        arm: Arm | None = None,
        read: bool = True,
        record: bool = True,
    ) -> Recalled:
        """Without `read`, no model is asked. Without `record`, no visit or trace is stored."""
        if not text.strip():
            return Recalled("rejected", reason="The question is empty.")
        if len(text) > MAX_CHARACTERS:
            return Recalled(
                "rejected", reason=f"The question is over {MAX_CHARACTERS:,} characters."
            )
        self._secrets.refresh()
        if listing := overview(text, self.select):
            return listing
        policy = self.policy
        ranking = self.under(lambda: policy).rank(text, POOL, arm, operator)
        result = answer(ranking, policy, self._llm, read=read)
        if record and self._store.clock():
            used = result.evidence if result.status != "weak_match" else []
            used = [hit for hit in used if hit.scope == self._store.scope]
            trace = {"time": time.time(), "status": result.status, **result.explanation}
            try:
                self._store.note_recall((hit.seq for hit in used), trace if policy.trace else None)
            except StoreError as error:
                result.warnings.append(f"This recall was not recorded. {error}")
        return result

    def rank(
        self,
        text: str,
        many: int,
        arm: Arm | None = None,
        operator: Operator | None = None,
        *,
        archived: bool = False,
    ) -> Ranking:
        """`search`, with all that it found out on the way."""
        for name, value, kind in (("arm", arm, Arm), ("operator", operator, Operator)):
            if value is not None and value not in get_args(kind):
                raise UsageError(f"There is no {name} {value!r}. Use {', '.join(get_args(kind))}.")
        if len(text) > MAX_CHARACTERS:
            raise UsageError(f"The query is over {MAX_CHARACTERS:,} characters. Shorten it.")
        question = clip(redact(text, self._secrets), QUESTION_CHARACTERS)
        arm = arm or self._arm_for(question, operator)
        warnings = self.refresh()
        ranking = self._search.rank(question, many, arm, operator, archived=archived)
        ranking.warnings += warnings
        lead_with_outcomes(ranking, self._store)
        follow_with_replies(ranking, self._store)
        return ranking

    def get(self, memory_id: str) -> Record:
        return self._store.find(memory_id)

    def export(self) -> Iterator[Record]:
        """Every memory, in the order of insertion."""
        return self._store.records()

    def select(self, selection: Selection | None = None) -> Iterator[Record]:
        """Like `export`, but for the old versions of files, and only those that are selected."""
        self.refresh()
        selection = selection or Selection()
        tops = self._sources.keys_for(selection.source) if selection.source else []
        return selection.among(self._store, tops)

    def rules(self) -> list[Record]:
        """The current pinned notes."""
        pinned = self.select(Selection(pinned=True))
        return list({one.id: one for one in pinned if one.state == "active"}.values())

    def is_trusted(self, rule: Record) -> bool:
        """Whether a pinned note is the user's own word."""
        return True

    def pin(self, memory_id: str, pinned: bool = True) -> Record:
        """Makes a note a standing rule, or an ordinary note again."""
        if (record := self.get(memory_id)).kind == TURN:
            raise UsageError(f"{memory_id} is a turn, and only a note can be pinned.")
        self._pin(record, pinned)
        return self.get(memory_id)

    def forget(self, memory_id: str, *, by: str | None = None) -> Forgotten:
        """Erases a memory for good. `by` is as for `remember`."""
        if by:
            _ensure_unpinned(self.get(memory_id))
        return self._forget(memory_id)

    def _forget(self, memory_id: str) -> Forgotten:
        record = self._store.find(memory_id)
        self._store.erase(record.seq)
        return Forgotten(record.id, self._unquote(record))

    def forget_path(self, path: str | PathLike[str]) -> ForgottenSource:
        """Erases what came from a file or a folder, in every version, and stops following it."""
        recalled = self._store.visits()
        key, erased, kept = self._sources.forget(Path(path))
        quoted = [one for one in erased if one.seq in recalled or len(erased) <= _UNQUOTED]
        runs = dict.fromkeys(run for record in quoted for run in self._unquote(record))
        return ForgottenSource(key, len(erased), kept, list(runs))

    def invalidate(self, memory_id: str) -> Record:
        """Marks a memory as wrong. It is kept, and no longer found."""
        record = self.get(memory_id)
        with (store := self._store_for(record.scope)).transaction():
            store.change(record.seq, "invalidated", "user")
        return self.get(memory_id)

    def restore(self, memory_id: str) -> Record:
        """Makes a memory current again, be it superseded, invalidated or archived."""
        record = self.get(memory_id)
        with (store := self._store_for(record.scope)).transaction():
            store.change(record.seq, "active", "user")
            if record.archived:
                store.change(record.seq, "unarchived", "user")
        store.note_recall([record.seq], None)
        return self.get(memory_id)

    def reindex(self, progress: Progress | None = None, *, tidy: bool = True) -> int:
        """Makes the vectors that are missing. With `tidy`, it drops those of other encoders."""
        if self._encoder is None:
            raise UsageError("The encoder is switched off. Set memory.encoder or PAWL_ENCODER.")
        encoder = self._search.encoder()
        made = self._intake.encode(encoder, 0, progress)
        if tidy and self._store.clock():
            with self._store.transaction():
                self._store.drop_vectors(but=space_of(encoder))
        self._search.update_remote(encoder)
        return made

    def warm_up(self) -> None:
        """Loads the encoder and fills in missing vectors, so that no later call has to."""
        with suppress(EncoderError, UsageError, StoreError):  # The next call reports it.
            self.reindex(tidy=False)

    def traces(self, limit: int = 20) -> list[Json]:
        """Those of the latest recalls, the newest first."""
        return self._store.traces(limit)

    def stats(self) -> Json:
        counts: Counter[str] = Counter()
        sessions = set()
        for record in self.export():
            counts.update(["turns" if record.kind == TURN else "notes", record.state])
            counts.update(memories=1, archived=int(record.archived), characters=len(record.text))
            sessions.add(record.session)
        names = "memories notes turns active superseded invalidated archived characters"
        return {name: counts[name] for name in names.split()} | {
            "sessions": len(sessions - {None}),
            "encoder": self.policy.encoder,
            "vectors": self._store.count_vectors(),
            "max_memories": self.policy.max_memories,
        }

    def _arm_for(self, question: str, operator: Operator | None = None) -> Arm:
        policy = self.policy
        return policy.routes.get(operator or type_of(question), policy.arm)

    def _store_for(self, scope: Scope) -> MemoryStore:
        return self._store

    def _pin(self, record: Record, pinned: bool) -> None:
        with self._store.transaction():
            self._store.pin(record.seq, pinned)

    def _unquote(self, record: Record) -> list[str]:
        return list(self._erase_quotes(f"[{record.id[:SHORT_ID]},", record.text))

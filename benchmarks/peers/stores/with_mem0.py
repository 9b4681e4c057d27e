"""mem0 with no language model, on its default store, a local Qdrant, and with hybrid search."""

import os
from pathlib import Path
from typing import ClassVar

from bm25s.stopwords import STOPWORDS_EN_PLUS
from fastembed import SparseTextEmbedding
from mem0 import Memory
from mem0.utils.factory import EmbedderFactory, LlmFactory

from benchmarks.peers.stores.timing import DEPTH, Ask, Work, serve


class Given:
    """It takes the place of both of mem0's clients for OpenAI, so that neither is made."""

    vectors: ClassVar[dict[str, list[float]]] = {}

    def __init__(self, config: object) -> None:
        self.config = config

    def embed(self, text: str, action: str) -> list[float]:
        return self.vectors[text]


def fill(work: Work, folder: Path) -> Ask:
    Given.vectors = work.vectors
    width = len(work.vectors[work.texts[0]])
    store = {"path": os.fspath(folder / "qdrant"), "embedding_model_dims": width, "on_disk": True}
    memory = Memory.from_config(
        {
            "vector_store": {"provider": "qdrant", "config": store},
            "history_db_path": os.fspath(folder / "history.db"),
        }
    )
    # mem0 would download this encoder's stop words, and go without keywords if it could not.
    memory.vector_store._bm25_encoder = SparseTextEmbedding(
        "Qdrant/bm25",
        cache_dir=os.fspath(folder),
        specific_model_path=os.fspath(folder),
        stopwords=set(STOPWORDS_EN_PLUS),
    )
    messages = [{"role": "user", "content": text} for text in work.texts]
    added = memory.add(messages, user_id="user", infer=False)["results"]
    places = {one["id"]: place for place, one in enumerate(added)}

    def ask(question: str) -> list[int]:
        found = memory.search(question, top_k=DEPTH, filters={"user_id": "user"}, threshold=0)
        return [places[one["id"]] for one in found["results"]]

    return ask


if __name__ == "__main__":
    EmbedderFactory.provider_to_class["openai"] = "__main__.Given"
    LlmFactory.register_provider("openai", "__main__.Given")
    serve(fill)

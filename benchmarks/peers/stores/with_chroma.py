"""Chroma on disk, filled in batches. Its hybrid search is not in the local edition."""

from pathlib import Path

import chromadb
import numpy as np

from benchmarks.peers.stores.timing import DEPTH, Ask, Work, serve


def fill(work: Work, folder: Path) -> Ask:
    client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
    collection = client.create_collection(
        "turns", configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
    )
    size = client.get_max_batch_size()
    for start in range(0, len(work.texts), size):
        texts = work.texts[start : start + size]
        collection.add(
            ids=[str(start + number) for number in range(len(texts))],
            embeddings=np.array([work.vectors[text] for text in texts], np.float32),
            documents=texts,
        )

    def ask(question: str) -> list[int]:
        found = collection.query([work.vectors[question]], n_results=DEPTH, include=["documents"])
        return list(map(int, found["ids"][0]))

    return ask


if __name__ == "__main__":
    serve(fill)

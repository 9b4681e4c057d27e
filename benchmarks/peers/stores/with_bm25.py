"""bm25s, with stemming and its longer list of stop words."""

from pathlib import Path

import bm25s
import Stemmer

from benchmarks.peers.stores.timing import DEPTH, Ask, Work, serve


def fill(work: Work, folder: Path) -> Ask:
    how = {"stopwords": "en_plus", "stemmer": Stemmer.Stemmer("english"), "show_progress": False}
    index = bm25s.BM25(**work.options)
    index.index(bm25s.tokenize(work.texts, **how), show_progress=False)
    index.save(folder, corpus=work.texts, show_progress=False)

    def ask(question: str) -> list[int]:
        terms = bm25s.tokenize(question, return_ids=False, **how)
        found = index.retrieve(terms, k=min(DEPTH, len(work.texts)), show_progress=False)
        return list(found.documents[0].tolist())

    return ask


if __name__ == "__main__":
    serve(fill)

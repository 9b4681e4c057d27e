"""An encoder of texts as vectors, and a cross-encoder that reads a query and a text together."""

import json
from collections.abc import Sequence

import numpy as np

from pawl.encoders.hub import EncoderError, find_files
from pawl.encoders.network import Network

_KEPT_WORDS = 2000
#: In one batch, words are padded to the text's length. So many characters cost less than a run.
_CHEAP_PADDING = 60
_ANY_QUESTION = "When is the invoice due?"
_UNRELATED = ("Otters sleep on their backs.", "Add the flour and stir.", "The violin has a crack.")


class Encoder:
    """A local model that turns texts into vectors. `name` is a hub repository or a folder."""

    def __init__(self, name: str, *, download: bool = True) -> None:
        files = find_files(name, download=download)
        self._network = Network(files)
        self._words: dict[str, np.ndarray] = {}
        #: Vectors can be compared only if this is the same.
        self.identity = files.fingerprint()
        # E5 models were trained with these prefixes, and do badly without.
        prefixed = "e5" in name.rpartition("/")[2].lower().split("-")
        self._prefixes = ("query: ", "passage: ") if prefixed else ("", "")
        try:
            pooling = json.loads((files.folder / "1_Pooling" / "config.json").read_bytes())
        except (OSError, ValueError):
            pooling = {}
        self._first_token = isinstance(pooling, dict) and pooling.get("pooling_mode_cls_token")
        unrelated = self.passages(_UNRELATED) @ self.queries([_ANY_QUESTION])[0]
        #: The cosine of texts that have nothing in common. Some models put it as high as 0.7.
        self.floor = float(np.clip(unrelated.mean(), 0, 0.9))

    def queries(self, texts: Sequence[str]) -> np.ndarray:
        return self._network.run([self._prefixes[0] + text for text in texts], self._pool)

    def query_and_words(
        self, text: str, words: Sequence[str]
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """`queries` for a text and for single words. Those recur, so their vectors are kept."""
        if len(known := self._words) > _KEPT_WORDS:
            known = self._words = {}
        new = [word for word in words if word not in known]
        if len(new) * len(text) <= _CHEAP_PADDING:
            whole, *vectors = self.queries([text, *new])
        else:
            whole, vectors = self.queries([text])[0], list(self.queries(new))
        known.update(zip(new, map(np.copy, vectors), strict=True))
        return whole, [known[word] for word in words]

    def passages(self, texts: Sequence[str]) -> np.ndarray:
        """One vector of unit length for each."""
        return self._network.run([self._prefixes[1] + text for text in texts], self._pool)

    def _pool(self, states: np.ndarray, mask: np.ndarray) -> np.ndarray:
        if states.ndim != 3 or not np.isfinite(states).all():
            raise EncoderError("This model does not give a state for each token.")
        weights = mask[:, None, :].astype(np.float32)
        pooled = states[:, 0] if self._first_token else (weights @ states)[:, 0]
        unit: np.ndarray = pooled / np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-9)
        return unit


class CrossEncoder:
    """A local model that scores how well a text answers a query. It is used to rerank."""

    def __init__(self, name: str) -> None:
        self._network = Network(find_files(name))

    def scores(self, query: str, texts: Sequence[str]) -> np.ndarray:
        """How well each text answers the query, as a logit."""
        return self._network.run([(query, text) for text in texts], _logits)


def _logits(output: np.ndarray, mask: np.ndarray) -> np.ndarray:
    if output.ndim != 2:
        raise EncoderError("This model is no cross-encoder.")
    return output[:, -1]

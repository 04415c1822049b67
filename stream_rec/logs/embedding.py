"""Embeddings of items' titles and descriptions, from a sentence model in ONNX form. It needs the `embed` extra."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from stream_rec.contracts.events import ItemUpdate
from stream_rec.errors import StreamRecError
from stream_rec.model.top import unit_rows

_WEIGHTS, _TOKENIZER = "onnx/model.onnx", "tokenizer.json"
_MOST_TOKENS = 128
_TEXTS_AT_ONCE = 32
_DIGITS = 5


class Embedder:
    def __init__(self, model: str) -> None:
        """`model` is a folder, or a model's name on Hugging Face."""
        try:
            from huggingface_hub import hf_hub_download
            from onnxruntime import InferenceSession
            from tokenizers import Padding, Tokenizer, Truncation
        except ImportError:
            raise StreamRecError("--embed needs more packages. Install them: pip install 'stream-rec[embed]'") from None
        try:
            tokenizer, weights = (
                str(Path(model, name)) if Path(model).is_dir() else hf_hub_download(model, name)
                for name in (_TOKENIZER, _WEIGHTS)
            )
            self._tokenizer = Tokenizer.from_file(tokenizer).compile()
            self._session = InferenceSession(weights)
        except Exception as error:  # These three libraries share no narrower class.
            raise StreamRecError(
                f"Cannot load {model}: {str(error).strip().splitlines()[0]} Give a folder or a Hugging Face model "
                f"that has {_WEIGHTS} and {_TOKENIZER}, such as Xenova/all-MiniLM-L6-v2"
            ) from None
        self._encode = partial(self._tokenizer.encode_batch, padding=Padding(), truncation=Truncation(_MOST_TOKENS))

    def fill(self, items: Iterable[ItemUpdate]) -> Iterator[ItemUpdate]:
        """The items, each with an embedding if it has text and came with none."""
        remaining = iter(items)
        while some := list(islice(remaining, _TEXTS_AT_ONCE)):
            if lacking := [item for item in some if "embedding" not in item and _text_of(item)]:
                for item, vector in zip(lacking, self._embed(list(map(_text_of, lacking))), strict=True):
                    item["embedding"] = vector
            yield from some

    def _embed(self, texts: list[str]) -> list[list[float]]:
        """The mean of each text's token vectors."""
        encoded = self._encode(texts)
        ids, mask = np.array([each.ids for each in encoded]), np.array([each.attention_mask for each in encoded])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        tokens = self._session.run(None, {each.name: inputs[each.name] for each in self._session.get_inputs()})[0]
        return list(unit_rows(np.einsum("btd,bt->bd", tokens, mask)).astype(float).round(_DIGITS).tolist())


def _text_of(item: ItemUpdate) -> str:
    return ". ".join(filter(None, (item.get("title"), item.get("description"))))

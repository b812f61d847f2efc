"""Sentence embeddings and a cross-encoder on the CPU, with no torch and no API key."""

import os
from collections.abc import Callable

import numpy as np
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer, Truncation

from .bert import Bert

ENGLISH = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"

# The lengths that sentence-transformers uses. The English tokenizer.json says 128 instead.
MAX_TOKENS = {ENGLISH: 256, MULTILINGUAL: 128}
BATCH_SIZE = 8

# Both libraries read these when they load, which is why they are imported in functions below.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

Encoder = Callable[[NDArray[np.int64], NDArray[np.int64]], NDArray[np.float32]]
"""From token ids and their attention mask to a vector for each token."""


class OnnxEmbeddings(Embeddings):
    """Unit vectors from a mean-pooled Hugging Face model, which is downloaded once.

    `model_name` is MULTILINGUAL, or a repository with `tokenizer.json` and `onnx/model.onnx`.
    """

    def __init__(self, model_name: str = ENGLISH) -> None:
        self.model_name = model_name
        tokenizer = Tokenizer.from_file(_download(model_name, "tokenizer.json"))
        own_length = tokenizer.truncation.max_length if tokenizer.truncation else 512
        tokenizer.truncation = Truncation(MAX_TOKENS.get(model_name, own_length))
        tokenizer.padding = Padding()  # Padding is masked, so any token id serves.
        self._tokenizer = tokenizer.compile()
        self._encode = (_numpy_encoder if model_name == MULTILINGUAL else _onnx_encoder)(model_name)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        # Texts of like length share a batch, so little time goes on padding.
        order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
        vectors: dict[int, list[float]] = {}
        for start in range(0, len(order), BATCH_SIZE):
            rows = order[start : start + BATCH_SIZE]
            vectors.update(zip(rows, self._embed([texts[row] for row in rows]), strict=True))
        return [vectors[row] for row in range(len(texts))]

    def embed_query(self, text: str) -> list[float]:
        return self._embed([text])[0]

    def _embed(self, texts: list[str]) -> list[list[float]]:
        # The tokenizer rejects lone surrogates.
        encodings = self._tokenizer.encode_batch(
            [t.encode(errors="replace").decode() for t in texts]
        )
        ids = np.array([each.ids for each in encodings], dtype=np.int64)
        mask = np.array([each.attention_mask for each in encodings], dtype=np.int64)
        # The sum points the same way as the mean, and the length is divided out.
        sums = (self._encode(ids, mask) * mask[:, :, None]).sum(axis=1)
        vectors: list[list[float]] = (sums / np.linalg.norm(sums, axis=1, keepdims=True)).tolist()
        return vectors


class CrossEncoder:
    """A BERT cross-encoder as a function (query, texts) -> scores, for `reranker=`."""

    def __init__(self, model_name: str = CROSS_ENCODER, max_tokens: int = 512) -> None:
        tokenizer = Tokenizer.from_file(_download(model_name, "tokenizer.json"))
        tokenizer.truncation = Truncation(max_tokens)
        tokenizer.padding = None
        self._tokenizer = tokenizer.compile()
        self._model = _numpy_encoder(model_name)

    def __call__(self, query: str, texts: list[str]) -> list[float]:
        pairs = self._tokenizer.encode_batch(
            [(query, text.encode(errors="replace").decode()) for text in texts]
        )
        return [
            self._model.classify(np.array([pair.ids]), np.array([pair.type_ids])).item()
            for pair in pairs
        ]


def _download(model_name: str, filename: str) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # Looking in the cache first lets every later run work with no network.
    cached = try_to_load_from_cache(model_name, filename)
    return cached if isinstance(cached, str) else hf_hub_download(model_name, filename)


def _onnx_encoder(model_name: str) -> Encoder:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # Some Windows builds ignore the variable.
    options = onnxruntime.SessionOptions()
    # Threads that spin while idle slow everything down where cores are few.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(
        _download(model_name, "onnx/model.onnx"), options, providers=["CPUExecutionProvider"]
    )
    names = [each.name for each in session.get_inputs()]

    def encode(ids: NDArray[np.int64], mask: NDArray[np.int64]) -> NDArray[np.float32]:
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        return np.asarray(session.run(None, {name: inputs[name] for name in names})[0])

    return encode


def _numpy_encoder(model_name: str) -> Bert:
    """From the model's original weights, since not every hub mirror carries its ONNX export."""
    return Bert(_download(model_name, "config.json"), _download(model_name, "model.safetensors"))

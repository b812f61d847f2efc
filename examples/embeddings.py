"""Local models that need no API key.

The English embeddings run on ONNX Runtime. The multilingual embeddings and the cross-encoder run
on sentence-transformers, which brings PyTorch and so has an extra of its own.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import tokenizers
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray

ENGLISH = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"

# The length that sentence-transformers uses. The English tokenizer.json says 128 instead.
MAX_TOKENS = {ENGLISH: 256}
BATCH_SIZE = 8

# Both libraries read these when they load, which is why they are imported in functions below.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

Encoder = Callable[[NDArray[np.int64], NDArray[np.int64]], NDArray[np.float32]]
"""From token ids and their attention mask to a vector for each token."""


class MissingExtraError(ImportError):
    """A model needs the multilingual extra, which is not installed."""


def load_embeddings(model_name: str = ENGLISH) -> Embeddings:
    """The embeddings of MULTILINGUAL, or of any model that `OnnxEmbeddings` takes."""
    if model_name == MULTILINGUAL:
        return SentenceTransformerEmbeddings(model_name)
    return OnnxEmbeddings(model_name)


class OnnxEmbeddings(Embeddings):
    """Unit vectors from a mean-pooled Hugging Face model, which is downloaded once.

    `model_name` is a repository with `tokenizer.json` and `onnx/model.onnx`.
    """

    def __init__(self, model_name: str = ENGLISH) -> None:
        self.model_name = model_name
        self._tokenizer = _tokenizer(model_name)
        self._encode = _onnx_encoder(model_name)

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
        encodings = self._tokenizer.encode_batch(_encodable(texts))
        ids = np.array([each.ids for each in encodings], dtype=np.int64)
        mask = np.array([each.attention_mask for each in encodings], dtype=np.int64)
        # The sum points the same way as the mean, and the length is divided out.
        sums = (self._encode(ids, mask) * mask[:, :, None]).sum(axis=1)
        vectors: list[list[float]] = (sums / np.linalg.norm(sums, axis=1, keepdims=True)).tolist()
        return vectors


class SentenceTransformerEmbeddings(Embeddings):
    """Unit vectors from a sentence-transformers model, which is downloaded once."""

    def __init__(self, model_name: str = MULTILINGUAL) -> None:
        self.model_name = model_name
        self._model = _sentence_transformers(model_name).SentenceTransformer(model_name)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._model.encode(_encodable(texts), normalize_embeddings=True).tolist()

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


class CrossEncoder:
    """A sentence-transformers cross-encoder as a function (query, texts) -> scores."""

    def __init__(self, model_name: str = CROSS_ENCODER, max_tokens: int = 512) -> None:
        library = _sentence_transformers(model_name)
        self._model = library.CrossEncoder(model_name, max_length=max_tokens)

    def __call__(self, query: str, texts: list[str]) -> list[float]:
        query, *texts = _encodable([query, *texts])
        return self._model.predict([(query, text) for text in texts]).tolist()


def _sentence_transformers(model_name: str) -> ModuleType:
    try:
        import sentence_transformers
    except ImportError as error:
        raise MissingExtraError(
            f"{model_name} needs the multilingual extra ({error}). "
            'Run pip install ".[multilingual]" in the repository.'
        ) from error
    return sentence_transformers


def _encodable(texts: list[str]) -> list[str]:
    """The texts without lone surrogates, which tokenizers reject."""
    return [text.encode(errors="replace").decode() for text in texts]


def _download(model_name: str, filename: str) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # Looking in the cache first lets every later run work with no network.
    cached = try_to_load_from_cache(model_name, filename)
    return cached if isinstance(cached, str) else hf_hub_download(model_name, filename)


def _tokenizer(model_name: str) -> Any:
    """The model's tokenizer, set to truncate and pad. Padding is masked, so any token serves."""
    path = _download(model_name, "tokenizer.json")
    truncation = json.loads(Path(path).read_bytes()).get("truncation") or {}
    length = MAX_TOKENS.get(model_name, truncation.get("max_length", 512))
    tokenizer = tokenizers.Tokenizer.from_file(path)
    # Installing the multilingual extra takes tokenizers back to 0.x, which has another interface.
    if tokenizers.__version__.startswith("0."):
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding()
        return tokenizer
    tokenizer.truncation = tokenizers.Truncation(length)
    tokenizer.padding = tokenizers.Padding()
    return tokenizer.compile()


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

"""A BERT encoder (Devlin et al., 2019) in NumPy, over float32 safetensors weights."""

import json
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


class Bert:
    def __init__(self, config_path: str, weights_path: str) -> None:
        self._config = json.loads(Path(config_path).read_bytes())
        self._weights = _map_weights(weights_path)

    def classify(self, ids: NDArray[np.int64], types: NDArray[np.int64]) -> Floats:
        """A sequence classifier's logits for unpadded rows. `types` marks a pair's second text."""
        first = self._encode(ids, np.ones_like(ids), types, last_tokens=1)[:, 0]
        return self._linear(np.tanh(self._linear(first, "pooler.dense")), "classifier")

    def __call__(self, ids: NDArray[np.int64], mask: NDArray[np.int64]) -> Floats:
        """A vector for each token. The arguments have a row for each text."""
        return self._encode(ids, mask, np.zeros_like(ids), ids.shape[1])

    def _encode(
        self,
        ids: NDArray[np.int64],
        mask: NDArray[np.int64],
        types: NDArray[np.int64],
        last_tokens: int,
    ) -> Floats:
        """The last layer is worked out only for the first `last_tokens`."""
        x = (
            self._weights["embeddings.word_embeddings.weight"][ids]
            + self._weights["embeddings.position_embeddings.weight"][: ids.shape[1]]
            + self._weights["embeddings.token_type_embeddings.weight"][types]
        )
        x = self._layer_norm(x, "embeddings")
        padding = np.where(mask, 0, -np.inf).astype(np.float32)[:, None, None, :]
        count = self._config["num_hidden_layers"]
        for number in range(count):
            asking = x[:, :last_tokens] if number == count - 1 else x
            layer = f"encoder.layer.{number}"
            attended = self._attention(asking, x, padding, f"{layer}.attention.self")
            x = self._residual(asking, attended, f"{layer}.attention.output")
            widened = _gelu(self._linear(x, f"{layer}.intermediate.dense"))
            x = self._residual(x, widened, f"{layer}.output")
        return x

    def _attention(self, asking: Floats, x: Floats, padding: Floats, name: str) -> Floats:
        heads = self._config["num_attention_heads"]
        query, key, value = (
            self._linear(of, f"{name}.{part}").reshape(*of.shape[:2], heads, -1).swapaxes(1, 2)
            for of, part in ((asking, "query"), (x, "key"), (x, "value"))
        )
        scores = (query / math.sqrt(query.shape[-1])) @ key.swapaxes(2, 3)
        # In place, as this is the largest array by far.
        scores += padding
        scores -= scores.max(axis=-1, keepdims=True)
        shares = np.exp(scores, out=scores)
        mixed: Floats = shares @ value / shares.sum(axis=-1, keepdims=True)
        return mixed.swapaxes(1, 2).reshape(asking.shape)

    def _residual(self, x: Floats, change: Floats, name: str) -> Floats:
        return self._layer_norm(x + self._linear(change, f"{name}.dense"), name)

    def _linear(self, x: Floats, name: str) -> Floats:
        # One product for the whole batch is faster than one for each text.
        rows = x.reshape(-1, x.shape[-1]) @ self._weights[f"{name}.weight"].T
        return (rows + self._weights[f"{name}.bias"]).reshape(*x.shape[:-1], -1)

    def _layer_norm(self, x: Floats, name: str) -> Floats:
        spread = np.sqrt(x.var(axis=-1, keepdims=True) + self._config["layer_norm_eps"])
        x = (x - x.mean(axis=-1, keepdims=True)) / spread
        scale, shift = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return np.asarray(x * scale + shift)


def _gelu(x: Floats) -> Floats:
    """The tanh approximation, as NumPy has no erf."""
    inner = math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)
    return np.asarray(0.5 * x * (1 + np.tanh(inner)))


def _map_weights(path: str) -> dict[str, Floats]:
    """Mapped and not read, as most of the file is words that a given text never uses."""
    # The file is the header's length in 8 bytes, a JSON header, then the tensors.
    file = np.asarray(np.memmap(path, mode="r"))
    start = 8 + int.from_bytes(file[:8].tobytes(), "little")
    return {
        name.removeprefix("bert."): file[start:][slice(*tensor["data_offsets"])]
        .view("<f4")
        .reshape(tensor["shape"])
        for name, tensor in json.loads(file[8:start].tobytes()).items()
        if tensor.get("dtype") == "F32"
    }

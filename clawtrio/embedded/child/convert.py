"""Writes a Llama-family checkpoint as an 8-bit GGUF file, one tensor in memory at a time."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gguf
import msgspec
import numpy as np

from clawtrio import jsonio
from clawtrio.embedded.child.safetensors import Tensor, tensors_in
from clawtrio.embedded.child.vocabulary import add_vocabulary
from clawtrio.errors import UserError
from clawtrio.files import decode_text

_KINDS = ("llama", "mistral")
_EIGHT_BIT = gguf.GGMLQuantizationType.Q8_0
_BLOCK, _BLOCK_BYTES = gguf.GGML_QUANT_SIZES[_EIGHT_BIT]
_ROWS_AT_ONCE = 1024


class Rope(msgspec.Struct, frozen=True):
    rope_type: str | None = None
    type: str = "default"
    rope_theta: float | None = None
    factor: float = 1
    low_freq_factor: float = 1
    high_freq_factor: float = 4
    original_max_position_embeddings: int = 8192


class Network(msgspec.Struct, frozen=True):
    """`config.json`."""

    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    max_position_embeddings: int
    vocab_size: int
    rms_norm_eps: float
    num_key_value_heads: int | None = None
    head_dim: int | None = None
    rope_theta: float = 10_000
    rope_scaling: Rope | None = None
    rope_parameters: Rope | None = None

    @property
    def rope(self) -> Rope:
        return self.rope_parameters or self.rope_scaling or Rope()

    @property
    def theta(self) -> float:
        return self.rope.rope_theta or self.rope_theta

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def shared_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads


def check(folder: Path) -> None:
    with _as_user_error():
        _describe(gguf.GGUFWriter(None, "llama"), folder)


def convert(folder: Path, target: Path, progress: Callable[[float], None]) -> None:
    with _as_user_error():
        writer = gguf.GGUFWriter(target, "llama")
        network = _describe(writer, folder)
        # Older checkpoints store the rotary frequencies, which llama.cpp works out itself.
        tensors = [tensor for tensor in tensors_in(folder) if not tensor.name.endswith("inv_freq")]
        factors = _frequency_factors(network)
        _list_tensors(writer, network, tensors)
        if factors is not None:
            writer.add_tensor_info("rope_freqs.weight", factors.shape, factors.dtype, factors.nbytes)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for number, tensor in enumerate(tensors):
            progress(number / len(tensors))
            writer.write_tensor_data(_converted(tensor, network))
        if factors is not None:
            writer.write_tensor_data(factors)
        writer.close()
        with target.open("rb") as written:
            os.fsync(written.fileno())


@contextmanager
def _as_user_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = f"{Path(error.filename).name}: " if error.filename else ""
        raise UserError(f"Converting the model failed: {where}{error.strerror or error}.") from None
    except ValueError as error:
        raise UserError(
            f"The model cannot be converted: {error}. Name a GGUF of it in models.embedded.source."
        ) from None


def _describe(writer: Any, folder: Path) -> Network:
    config = jsonio.loads_object(decode_text((folder / "config.json").read_bytes()))
    if config.get("model_type") not in _KINDS:
        raise ValueError(f"it is of the kind {str(config.get('model_type'))[:40]}, not llama or mistral")
    network = msgspec.convert(config, Network)
    if (scaling := network.rope.rope_type or network.rope.type) not in ("default", "llama3"):
        raise ValueError(f"its RoPE scaling is {scaling[:40]}")
    writer.add_block_count(network.num_hidden_layers)
    writer.add_context_length(network.max_position_embeddings)
    writer.add_embedding_length(network.hidden_size)
    writer.add_feed_forward_length(network.intermediate_size)
    writer.add_head_count(network.num_attention_heads)
    writer.add_head_count_kv(network.shared_heads)
    writer.add_key_length(network.head_size)
    writer.add_value_length(network.head_size)
    writer.add_rope_dimension_count(network.head_size)
    writer.add_layer_norm_rms_eps(network.rms_norm_eps)
    writer.add_rope_freq_base(network.theta)
    add_vocabulary(writer, folder, network.vocab_size)
    return network


def _frequency_factors(network: Network) -> Any:
    """Llama 3 stretches long wavelengths by `factor`, leaves short ones, and blends those between."""
    rope = network.rope
    if (rope.rope_type or rope.type) != "llama3":
        return None
    wavelengths = 2 * math.pi * network.theta ** (np.arange(0, network.head_size, 2) / network.head_size)
    turns = rope.original_max_position_embeddings / wavelengths
    kept = np.clip((turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor), 0, 1)
    return (1 / ((1 - kept) / rope.factor + kept)).astype(np.float32)


def _is_quantised(tensor: Tensor) -> bool:
    return len(tensor.shape) == 2 and not tensor.shape[1] % _BLOCK


def _list_tensors(writer: Any, network: Network, tensors: list[Tensor]) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, network.num_hidden_layers)
    for tensor in tensors:
        if not (name := names.get_name(tensor.name, try_suffixes=(".weight", ".bias"))):
            raise ValueError(f"a Llama has no tensor {tensor.name[:80]}")
        count, kind = math.prod(tensor.shape), _EIGHT_BIT if _is_quantised(tensor) else None
        size = count // _BLOCK * _BLOCK_BYTES if kind else count * 4
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, raw_dtype=kind)


def _converted(tensor: Tensor, network: Network) -> Any:
    rows = np.arange(tensor.shape[0])
    rotary_heads = {"q_proj": network.num_attention_heads, "k_proj": network.shared_heads}
    if heads := rotary_heads.get(tensor.name.split(".")[-2]):
        # The checkpoint pairs row i of a head with row i + half; llama.cpp pairs neighbours.
        rows = rows.reshape(heads, 2, -1).transpose(0, 2, 1).ravel()
    if not _is_quantised(tensor):
        return tensor.read(rows)
    result = np.empty((len(rows), tensor.shape[1] // _BLOCK * _BLOCK_BYTES), np.uint8)
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        batch = slice(first, first + _ROWS_AT_ONCE)
        result[batch] = gguf.quantize(tensor.read(rows[batch]), _EIGHT_BIT)
    return result

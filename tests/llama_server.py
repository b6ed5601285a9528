"""A real llama.cpp server with SmolLM2, for the tests marked `real_model`.

It compiles every tool's schema into a grammar, which makes it a strict judge of schemas.
"""

import json
import os
import shutil
import struct
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy
from filelock import FileLock

from tests.real_model import CACHE, CHAT_MODEL, serving

WITH_TOOLS = Path(__file__).with_name("llama_tools.jinja")
"""The model's own template has no place for tools, so the server drops them."""


@contextmanager
def llama_server(*options, template=WITH_TOOLS):
    """Yield the address of a new server."""
    path = os.pathsep.join([str(Path(sys.prefix, "llama/bin")), *os.get_exec_path()])
    program = shutil.which("llama-server", path=path)
    assert program, "llama-server is missing. `make test-models` installs it."
    command = [program, "--model", _weights(), "--threads", "1", "--parallel", "1", "--offline"]
    command += ["--jinja", "--chat-template-file", template] if template else []
    with serving(*command, *options) as address:
        yield address


def _weights():
    CACHE.mkdir(parents=True, exist_ok=True)
    target = CACHE / "smollm2-135m-q8.gguf"
    with FileLock(CACHE / "gguf.lock"):
        if not target.exists():
            _convert(draft := target.with_suffix(".part"))
            draft.replace(target)
    return target


def _convert(target):
    """llama.cpp's own converter needs PyTorch, and is not in its package."""
    import gguf
    from huggingface_hub import snapshot_download

    source = Path(snapshot_download(CHAT_MODEL, allow_patterns=["*.json", "model.safetensors"]))
    config = json.loads((source / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in _tensors(source / "model.safetensors"):
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows together, and transformers a head's two halves.
            halves = values.reshape(count, 2, -1, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        kind = gguf.GGMLQuantizationType["Q8_0" if values.ndim == 2 else "F32"]
        name = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _tensors(file):
    """numpy has no bfloat16, which is the upper half of a float32."""
    data = file.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            first, last = entry["data_offsets"]
            halves = numpy.frombuffer(data[start + first : start + last], "<u2")
            yield name, (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])

"""llama.cpp's real server, with a one-layer model and an audio projector of random weights."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import httpx2
import numpy as np
import pytest

WIDTH, MELS = 32, 128
STACK = 30  # build 9222 aborts unless it divides the encoder's 1,500 frames
_START_SECONDS = 120


def find_server():
    folders = os.pathsep.join([str(Path(sys.prefix, "tools", "bin")), os.environ["PATH"]])
    if not (program := shutil.which("llama-server", path=folders)):
        required = os.environ.get("CI") == "true" and shutil.which("micromamba")
        (pytest.fail if required else pytest.skip)("there is no llama-server: run `make conda`")
    return program


def _write(writer, shapes, seed):
    random = np.random.default_rng(seed)
    for name, shape in shapes.items():
        is_scale = len(shape) == 1 and name.endswith("weight")
        values = np.ones(shape) if is_scale else random.normal(0, 0.2, shape)
        is_kernel = len(shape) == 3
        writer.add_tensor(name, values.astype(np.float16 if is_kernel else np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_model(path, seed=0):
    """A llama whose tokens are single bytes."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    kinds = gguf.TokenType
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL, *[kinds.BYTE] * 256])
    shapes = dict.fromkeys(["token_embd", "output"], (len(tokens), WIDTH))
    shapes |= dict.fromkeys(["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"], (WIDTH,))
    for name in "attn_q attn_k attn_v attn_output ffn_gate ffn_up ffn_down".split():
        shapes[f"blk.0.{name}"] = (WIDTH, WIDTH)
    _write(writer, {f"{name}.weight": shape for name, shape in shapes.items()}, seed)
    return path


def write_projector(path):
    """Ultravox's layout: a Whisper encoder, and two layers that lead to the model's width."""
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_clip_has_audio_encoder(True)
    writer.add_clip_projector_type("ultravox")
    writer.add_audio_projection_dim(WIDTH)
    writer.add_audio_embedding_length(WIDTH)
    writer.add_audio_feed_forward_length(WIDTH)
    writer.add_audio_block_count(1)
    writer.add_audio_head_count(1)
    writer.add_audio_num_mel_bins(MELS)
    writer.add_audio_attention_layernorm_eps(1e-5)
    writer.add_audio_stack_factor(STACK)
    shapes = {
        "a.position_embd.weight": (1500, WIDTH),
        "a.conv1d.1.weight": (WIDTH, MELS, 3),
        "a.conv1d.1.bias": (WIDTH, 1),
        "a.conv1d.2.weight": (WIDTH, WIDTH, 3),
        "a.conv1d.2.bias": (WIDTH, 1),
        "mm.a.norm_pre.weight": (WIDTH * STACK,),
        "mm.a.mlp.1.weight": (2 * WIDTH, WIDTH * STACK),
        "mm.a.norm_mid.weight": (WIDTH,),
        "mm.a.mlp.2.weight": (WIDTH, WIDTH),
    }
    for name in ("a.post_ln", "a.blk.0.ln1", "a.blk.0.ln2"):
        shapes |= {f"{name}.weight": (WIDTH,), f"{name}.bias": (WIDTH,)}
    for name in "attn_q attn_k attn_v attn_out ffn_up ffn_down".split():
        shapes[f"a.blk.0.{name}.weight"] = (WIDTH, WIDTH)
        if name != "attn_k":
            shapes[f"a.blk.0.{name}.bias"] = (WIDTH,)
    _write(writer, shapes, seed=0)
    return path


@contextmanager
def serving(port, model, projector=None):
    command = [find_server(), "--host", "127.0.0.1", "--port", str(port), "--model", model]
    command += "--threads 1 --parallel 1 --no-warmup --offline --chat-template chatml".split()
    command += ["--mmproj", projector] if projector else []
    log = Path("llama-server.log")
    with log.open("wb") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _is_ready(port):
                assert process.poll() is None, log.read_text(errors="replace")
                assert time.monotonic() < deadline, log.read_text(errors="replace")
                time.sleep(0.05)
            yield
        finally:
            process.kill()


def _is_ready(port):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"http://127.0.0.1:{port}/health", verify=False).is_success
    return False

"""Chat with a Llama-architecture model.

    pip install ".[examples]"
    python examples/llama.py --prompt "Why is the sky blue?"

The weights stay in the checkpoint's dtype, and everything else is float32.
"""

import argparse
import json
import time
from datetime import datetime
from pathlib import Path

import ml_dtypes  # noqa: F401 - safetensors asks NumPy for bfloat16 by name
import numpy as np
from jinja2.sandbox import ImmutableSandboxedEnvironment
from safetensors import safe_open
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import sdfg
from sdfg import ops

CACHE_LINE = 64
PLACES = {"cpu": np.asarray, "opencl": sdfg.to_device}


@sdfg.jit(dynamic=True)
def embed(tokens, table):
    return ops.embedding(tokens, table).astype(np.float32)


@sdfg.jit(dynamic=True)
def layer(x, weights, keys, values, cos, sin, start, eps):
    """One layer on x [tokens, width]. It writes the tokens' keys and values into the cache [heads, positions, dim]."""

    def project(name, x):
        return ops.dense(x, weights[f"{name}_proj.weight"], weights.get(f"{name}_proj.bias"))

    count, end = len(x), start + len(x)
    normed = ops.rmsnorm(x, weights["input_layernorm.weight"], eps)
    q, k, v = (project(f"self_attn.{name}", normed).reshape(1, count, -1, keys.shape[-1]) for name in "qkv")
    keys[:, start:end] = ops.rope(k, cos, sin, start)[0].swapaxes(0, 1)
    values[:, start:end] = v[0].swapaxes(0, 1)
    queries = ops.rope(q, cos, sin, start).swapaxes(1, 2)
    attended = ops.attention(queries, keys[None, :, :end], values[None, :, :end], causal=True)
    x = x + project("self_attn.o", attended.swapaxes(1, 2).reshape(count, -1))

    normed = ops.rmsnorm(x, weights["post_attention_layernorm.weight"], eps)
    return x + project("mlp.down", ops.silu(project("mlp.gate", normed)) * project("mlp.up", normed))


@sdfg.jit(dynamic=True)
def last_logits(x, gain, table, eps):
    return ops.dense(ops.rmsnorm(x[-1], gain, eps), table)


@sdfg.jit
def sample(logits, temperature, top_p, uniform):
    """Draw from the fewest most likely tokens whose probabilities add up to more than `top_p`."""
    probabilities, tokens = ops.sort(ops.softmax(logits / temperature), descending=True)
    likelier = ops.cumsum(probabilities) - probabilities
    totals = ops.cumsum(ops.scatter(probabilities, ops.gt(likelier, top_p), 0))
    return ops.gather(tokens, np.sum(totals < uniform * totals[-1], keepdims=True))[0]


def rotations(config, dim, length):
    """The rotary tables. Llama 3 slows down the lowest frequencies, to reach further than it was first trained."""
    rope = {"rope_theta": config.get("rope_theta", 10000.0)}
    rope |= config.get("rope_parameters") or config.get("rope_scaling") or {}
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind == "default":
        return ops.rope_freqs(dim, length, theta=float(rope["rope_theta"]))
    if kind != "llama3":
        raise ValueError(f"expected the rope type 'default' or 'llama3'; got {kind!r}")
    frequencies = rope["rope_theta"] ** (-np.arange(0, dim, 2) / dim)
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    frequencies *= np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1])
    angles = np.outer(np.arange(length), frequencies)
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


class Llama:
    """A model with a cache for `length` tokens. Its functions run where `place` puts its arrays."""

    def __init__(self, config, weights, length, place=np.asarray):
        if config["model_type"] != "llama":
            raise ValueError(f"expected a model of the type 'llama'; got {config['model_type']!r}")
        weights = {name: place(array) for name, array in weights.items()}
        self.eps = config["rms_norm_eps"]
        self.table, self.gain = weights["model.embed_tokens.weight"], weights["model.norm.weight"]
        self.head = weights.get("lm_head.weight", self.table)
        self.layers = [
            {name.removeprefix(prefix): weights[name] for name in sorted(weights) if name.startswith(prefix)}
            for prefix in (f"model.layers.{number}." for number in range(config["num_hidden_layers"]))
        ]
        heads = config["num_attention_heads"]
        dim = config.get("head_dim") or config["hidden_size"] // heads
        shape = (config.get("num_key_value_heads") or heads, length, dim)
        self.caches = [[place(np.zeros(shape, np.float32)) for _ in range(2)] for _ in self.layers]
        self.cos, self.sin = map(place, rotations(config, dim, length))

    def __call__(self, tokens, start):
        """The logits that follow `tokens`, which stand at the positions from `start` on."""
        x = embed(np.array(tokens, np.int64), self.table)
        for weights, (keys, values) in zip(self.layers, self.caches, strict=True):
            x = layer(x, weights, keys, values, self.cos, self.sin, start, self.eps)
        return last_logits(x, self.gain, self.head, self.eps)


def generate(model, prompt, count, temperature=0.0, top_p=1.0, seed=None):
    generator = np.random.default_rng(seed)
    tokens, start = prompt, 0
    for _ in range(count):
        logits = model(tokens, start)
        token = int(
            sample(logits, temperature, top_p, generator.random()) if temperature else np.asarray(logits).argmax()
        )
        yield token
        tokens, start = [token], start + len(tokens)


def locate(model):
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(model, allow_patterns=["config.json", "token*.json", "*.jinja", "model*.safetensors"])
    )


def load(folder):
    """The configuration and the weights. These share one array, since NumPy gives huge pages only to large ones."""
    paths = sorted(folder.glob("model*.safetensors"))
    free = np.empty(sum(path.stat().st_size for path in paths) + CACHE_LINE, np.uint8)  # headers make room to align
    weights = {}
    for path in paths:
        with safe_open(path, "numpy", backend="pread") as file:  # mapping would hold the file in memory as well
            for name in file.offset_keys():
                tensor, free = file.get_tensor(name), free[-free.ctypes.data % CACHE_LINE :]
                weights[name], free = np.ndarray(tensor.shape, tensor.dtype, free), free[tensor.nbytes :]
                weights[name][...] = tensor
    return json.loads((folder / "config.json").read_bytes()), weights


def encode_chat(folder, tokenizer, prompt):
    """The prompt as a user's turn. A model without a chat template continues the bare text."""
    settings = json.loads((folder / "tokenizer_config.json").read_bytes())
    path = folder / "chat_template.jinja"
    template = path.read_text("utf-8") if path.exists() else settings.get("chat_template")
    if not template:
        return tokenizer.encode(prompt).ids
    special = {
        name: token["content"] if isinstance(token, dict) else token
        for name, token in settings.items()
        if name.endswith("_token")
    }
    chat = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(template)
    messages = [{"role": "user", "content": prompt}]
    text = chat.render(special, messages=messages, add_generation_prompt=True, strftime_now=datetime.now().strftime)
    return tokenizer.encode(text, add_special_tokens=False).ids


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--prompt", default="Explain in a few sentences why the sky is blue.")
    parser.add_argument("--tokens", type=int, default=256, help="the most tokens to write")
    parser.add_argument("--temperature", type=float, default=0.3, help="0 always takes the likeliest token")
    parser.add_argument("--top-p", type=float, default=0.9)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on the hub, or a folder")
    parser.add_argument("--target", choices=PLACES, default="cpu")
    options = parser.parse_args()
    if not (options.prompt and options.tokens > 0 and options.temperature >= 0 and 0 <= options.top_p <= 1):
        parser.error("expected a prompt, --tokens above 0, --temperature of 0 or more, and --top-p from 0 to 1")

    folder = locate(options.model)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompt = encode_chat(folder, tokenizer, options.prompt)
    config, weights = load(folder)
    model = Llama(config, weights, len(prompt) + options.tokens, PLACES[options.target])

    stream = DecodeStream(skip_special_tokens=True)
    times = [time.perf_counter()]
    for token in generate(model, prompt, options.tokens, options.temperature, options.top_p, options.seed):
        times.append(time.perf_counter())
        if token in np.atleast_1d(config.get("eos_token_id")):
            break
        print(stream.step(tokenizer, token) or "", end="", flush=True)
    prefill, *steps = np.diff(times)
    print(f"\n\nprefill: {len(prompt)} tokens, {len(prompt) / prefill:.1f} tokens a second, with any compiling")
    if steps:
        print(f"decode: {len(steps)} tokens, {1 / np.median(steps):.1f} tokens a second (median)")


if __name__ == "__main__":
    main()

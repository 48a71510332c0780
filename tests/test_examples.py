"""The examples, on a tiny random Llama checkpoint that the tests write themselves."""

import json
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from fuzzing.devices import poisoned_buffers
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

import sdfg
from examples import llama

VOCABULARY, WIDTH, HIDDEN, HEADS, SHARED_HEADS, LAYERS = 101, 48, 80, 6, 2, 2
DIM = WIDTH // HEADS
CONFIG = {
    "model_type": "llama",
    "hidden_size": WIDTH,
    "num_attention_heads": HEADS,
    "num_key_value_heads": SHARED_HEADS,
    "num_hidden_layers": LAYERS,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
}
PROJECTIONS = {
    "self_attn.q": (WIDTH, WIDTH),
    "self_attn.k": (SHARED_HEADS * DIM, WIDTH),
    "self_attn.v": (SHARED_HEADS * DIM, WIDTH),
    "self_attn.o": (WIDTH, WIDTH),
    "mlp.gate": (HIDDEN, WIDTH),
    "mlp.up": (HIDDEN, WIDTH),
    "mlp.down": (WIDTH, HIDDEN),
}


def random_weights():
    shapes = {"model.embed_tokens": (VOCABULARY, WIDTH), "lm_head": (VOCABULARY, WIDTH), "model.norm": (WIDTH,)}
    for layer in range(LAYERS):
        shapes |= {f"model.layers.{layer}.{name}_proj": shape for name, shape in PROJECTIONS.items()}
        shapes |= {f"model.layers.{layer}.{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")}
    generator = np.random.default_rng(0)
    return {
        f"{name}.weight": (generator.standard_normal(shape) * 0.2 + (len(shape) == 1)).astype(ml_dtypes.bfloat16)
        for name, shape in shapes.items()
    }


def reference_logits(weights, tokens):
    """The whole sequence at once, in float64, with no cache."""
    weights = {name.removesuffix(".weight"): array.astype(np.float64) for name, array in weights.items()}
    turns = np.exp(1j * np.outer(np.arange(len(tokens)), CONFIG["rope_theta"] ** (-np.arange(0, DIM, 2) / DIM)))

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + CONFIG["rms_norm_eps"]) * weights[name]

    def heads(x, name):
        split = (x @ weights[name].T).reshape(len(tokens), -1, DIM)
        return np.repeat(split, HEADS // split.shape[1], axis=1)

    def turned(x):
        return (x[..., : DIM // 2] + 1j * x[..., DIM // 2 :]) * turns[:, None]

    x = weights["model.embed_tokens"][tokens]
    for at in (f"model.layers.{layer}" for layer in range(LAYERS)):
        q, k, v = (heads(norm(x, f"{at}.input_layernorm"), f"{at}.self_attn.{name}_proj") for name in "qkv")
        scores = np.tril(np.exp(np.einsum("qhd,khd->hqk", turned(q), turned(k).conj()).real / np.sqrt(DIM)))
        attended = np.einsum("hqk,khd->qhd", scores / scores.sum(-1, keepdims=True), v)
        x = x + attended.reshape(x.shape) @ weights[f"{at}.self_attn.o_proj"].T
        normed = norm(x, f"{at}.post_attention_layernorm")
        gate, up = (normed @ weights[f"{at}.mlp.{name}_proj"].T for name in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ weights[f"{at}.mlp.down_proj"].T
    return norm(x, "model.norm") @ weights["lm_head"].T


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save_file(random_weights(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    template = "{{ bos_token }} {% for message in messages %}{{ message.content }}{% endfor %} w2"
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "w1", "chat_template": template}))
    tokenizer = Tokenizer(models.WordLevel({f"w{token}": token for token in range(VOCABULARY)}, unk_token="w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def run(example, *arguments, status=0):
    command = [sys.executable, Path(llama.__file__).with_name(example), *arguments]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert finished.returncode == status, finished.stderr
    return finished.stderr if status else finished.stdout


def test_quickstart():
    assert run("quickstart.py").count("match NumPy") == 2


def test_nearest_words(folder):
    table = random_weights()["model.embed_tokens.weight"].astype(np.float64)
    units = table / np.linalg.norm(table, axis=1, keepdims=True)
    lines = run("nearest_words.py", "w7", "w30", "--model", folder).splitlines()
    for line, token in zip(lines[:2], (7, 30), strict=True):
        assert line == f"w{token}: " + ", ".join(f"'w{other}'" for other in np.argsort(-units @ units[token])[1:11])


def test_nearest_words_refuses_a_word_of_several_tokens(folder):
    assert "is not one token" in run("nearest_words.py", "w1-w2", "--model", folder, status=2)


@pytest.mark.parametrize("place", [np.asarray, sdfg.to_device], ids=["cpu", "opencl"])
@poisoned_buffers()
def test_llama_gives_numpys_logits_and_greedy_tokens(place):
    weights, prompt = random_weights(), [5, 17, 99, 3, 42]
    model = llama.Llama(CONFIG, weights, 80, place)
    tokens = list(llama.generate(model, prompt, 64))
    expected = reference_logits(weights, prompt + tokens)
    assert tokens == list(expected[len(prompt) - 1 : -1].argmax(-1))
    for start, end in [(0, 69), (0, 1), (1, 20), (20, 21), (21, 23)]:
        np.testing.assert_allclose(model((prompt + tokens)[start:end], start), expected[end - 1], atol=2e-4)


def test_no_position_or_prompt_length_recompiles():
    weights = random_weights()
    functions = (llama.embed, llama.layer, llama.last_logits, llama.sample)

    def compilations_after(length, count):
        model = llama.Llama(CONFIG, weights, length + count)
        assert len(list(llama.generate(model, list(range(length)), count, temperature=1 / count))) == count
        return [function.compilations for function in functions]

    first = compilations_after(5, 2)
    for length in (1, 2, 6, 48, 77):
        assert compilations_after(length, 9) == first


@pytest.mark.parametrize(
    ("top_p", "shares"), [(0.0, [0, 1, 0, 0]), (0.6, [0, 0.625, 0, 0.375]), (1.0, [0.05, 0.5, 0.15, 0.3])]
)
def test_sampling_draws_from_the_nucleus(top_p, shares):
    logits = 2 * np.log(np.array([0.05, 0.5, 0.15, 0.3], np.float32))
    drawn = [int(llama.sample(logits, 2.0, top_p, (step + 0.5) / 200)) for step in range(200)]
    np.testing.assert_array_equal(np.bincount(drawn, minlength=4) / 200, shares)


def test_llama3_slows_only_the_low_frequencies():
    rope = {"factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 100}
    _, sin = llama.rotations({"rope_theta": 1000.0, "rope_scaling": {"rope_type": "llama3", **rope}}, 6, 2)
    between = (100 * 0.1 / (2 * np.pi) - 1) / 3
    np.testing.assert_allclose(sin[1], np.sin([1, 0.1 * (between + (1 - between) / 8), 0.01 / 8]), rtol=1e-6)


def test_llama_chats_from_a_folder(folder):
    output = run("llama.py", "--model", folder, "--prompt", "w9 w8", "--tokens", "6", "--temperature", "0")
    tokens, weights = [1, 9, 8, 2], random_weights()
    for _ in range(6):
        tokens.append(reference_logits(weights, tokens)[-1].argmax())
    text, _, prefill, decode = output.splitlines()
    assert text.split() == [f"w{token}" for token in tokens[4:]]
    assert prefill.startswith("prefill: 4 tokens") and decode.startswith("decode: 5 tokens")

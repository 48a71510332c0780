"""examples/llama.py beside transformers and llama.cpp, whose `llama-bench` is used if it is on the PATH.

Patterns choose among the rows. sdfg's logits and greedy tokens are checked against those of transformers in float32.
"""

import functools
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import processes
from benchmarks.report import duration, machine, markdown
from benchmarks.systems import SYSTEMS

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Explain in a few sentences why the sky is blue."
PREFILL, DECODE = 256, 64
_PREFILLS = 3
_REFERENCE = "transformers float32"


def with_sdfg(folder):
    from examples import llama

    return llama.Llama(*llama.load(Path(folder)), PREFILL)


def with_transformers(dtype, folder):
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    cache = None

    @torch.inference_mode()
    def logits(tokens, start):
        nonlocal cache
        output = model(torch.tensor([tokens]), cache=cache if start else None, logits_to_keep=1)
        cache = output.cache
        return output.logits[0, -1].float().numpy()

    return logits


LOADERS = {
    "sdfg": with_sdfg,
    _REFERENCE: functools.partial(with_transformers, "float32"),
    "transformers bfloat16": functools.partial(with_transformers, "bfloat16"),
}


def run_model(name, folder, prompt):
    """Reply once at the first token, and again with everything else."""
    model = LOADERS[name](folder)
    logits = model(prompt, 0)
    tokens, steps = [int(logits.argmax())], []
    yield tokens[0]
    for position in range(len(prompt), len(prompt) + DECODE - 1):
        begun = time.perf_counter()
        tokens.append(int(model(tokens[-1:], position).argmax()))
        steps.append(time.perf_counter() - begun)
    prefills = []
    for _ in range(1 + _PREFILLS):
        begun = time.perf_counter()
        model(np.resize(prompt, PREFILL).tolist(), 0)
        prefills.append(time.perf_counter() - begun)
    speeds = {"prefill": PREFILL / statistics.median(prefills[1:]), "decode": 1 / statistics.median(steps)}
    yield speeds | {"logits": logits.tolist(), "tokens": tokens, "memory": processes.peak_memory()}


def measure_model(name, folder, prompt, threads):
    with tempfile.TemporaryDirectory() as cache:
        environment = SYSTEMS["sdfg" if name == "sdfg" else "torch"].environment(threads) | {"SDFG_CACHE_DIR": cache}
        begun = time.perf_counter()
        replies = processes.replies(run_model, [name, str(folder), prompt], environment)
        (first_token, _), (_, found) = [(time.perf_counter() - begun, reply) for reply in replies]
    return found | {"first_token": first_token}


def write_gguf(path, config, weights, kind):
    """The weights in llama.cpp's format. It is only timed, so it needs no vocabulary."""
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    settings = {
        "vocab_size": "vocab_size",
        "context_length": "max_position_embeddings",
        "embedding_length": "hidden_size",
        "feed_forward_length": "intermediate_size",
        "block_count": "num_hidden_layers",
        "head_count": "num_attention_heads",
        "head_count_kv": "num_key_value_heads",
        "layer_norm_rms_eps": "rms_norm_eps",
    }
    for theirs, ours in settings.items():
        getattr(writer, f"add_{theirs}")(config[ours])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, array in weights.items():
        stored = gguf.GGMLQuantizationType[kind if array.ndim == 2 else "F32"]
        values = gguf.quantize(array.astype(np.float32), stored)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def measure_llama_cpp(kind, checkpoint, threads):
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "model.gguf"
        write_gguf(path, *checkpoint, kind)
        command = ["llama-bench", "-m", path, "-p", PREFILL, "-n", DECODE, "-t", threads, "-r", _PREFILLS, "-o", "json"]
        output = subprocess.run(
            map(str, command), env=SYSTEMS["torch"].environment(threads), stdout=subprocess.PIPE, check=True
        )
    prefill, decode = (statistics.median(run["samples_ts"]) for run in json.loads(output.stdout))
    return {"prefill": prefill, "decode": decode}


def agreement(ours, theirs):
    np.testing.assert_allclose(ours["logits"], theirs["logits"], atol=1e-3)
    np.testing.assert_array_equal(ours["tokens"], theirs["tokens"])
    error = np.abs(np.subtract(ours["logits"], theirs["logits"])).max()
    return f"sdfg's {DECODE} greedy tokens are those of {_REFERENCE}, and its logits differ by at most {error:.1e}."


def main(options):
    from tokenizers import Tokenizer

    from benchmarks import limits
    from examples import llama

    folder = llama.locate(MODEL)
    prompt = llama.encode_chat(folder, Tokenizer.from_file(str(folder / "tokenizer.json")), PROMPT)
    checkpoint = llama.load(folder)
    runs = {name: functools.partial(measure_model, name, folder, prompt) for name in LOADERS}
    if shutil.which("llama-bench"):
        runs |= {
            f"llama.cpp {kind}": functools.partial(measure_llama_cpp, kind, checkpoint) for kind in ("BF16", "Q8_0")
        }
    measured = {}
    for name in filter(re.compile("|".join(options.patterns)).search, runs):
        print(f"running {name}", file=sys.stderr)
        measured[name] = runs[name](options.threads)

    hardware = limits.measure(options.threads)
    header = ["tokens a second", f"prefill of {PREFILL}", "decode", "start to first token", "peak memory"]
    print(
        machine(hardware),
        markdown(header, [_row(name, found) for name, found in measured.items()]),
        sep="\n\n",
        end="\n\n",
    )
    if "sdfg" in measured:
        size = sum(array.nbytes for array in checkpoint[1].values())
        rate = size * measured["sdfg"]["decode"]
        share = rate / hardware["read"][-1][1]
        print(f"sdfg's decode reads {size / 1e6:.0f} MB of weights at {rate / 1e9:.1f} GB/s: {share:.0%} of the limit.")
    if {"sdfg", _REFERENCE} <= measured.keys():
        print(agreement(measured["sdfg"], measured[_REFERENCE]))


def _row(name, found):
    start_up = [duration(found["first_token"]), f"{found['memory'] / 1e6:.0f} MB"] if "memory" in found else ["", ""]
    return [name, f"{found['prefill']:.0f}", f"{found['decode']:.1f}", *start_up]

"""Print each word's ten nearest neighbours in a language model's embedding table.

pip install ".[examples]"
python examples/nearest_words.py king Paris three
"""

import argparse
import statistics
import timeit
from pathlib import Path

import ml_dtypes  # noqa: F401 - safetensors asks NumPy for bfloat16 by name
import numpy as np
from huggingface_hub import snapshot_download
from safetensors import safe_open
from tokenizers import Tokenizer

import sdfg

NEIGHBOURS = 10


def cosine_similarity(table, tokens):
    """[words, vocabulary]. It runs on NumPy's arrays as well as on the builder's symbolic tensors."""
    rows = table.astype(np.float32)
    lengths = np.sqrt((rows * rows).sum(axis=1))
    return rows[tokens] @ rows.T / (lengths[tokens][:, None] * lengths)


def similarity_graph(dtype):
    vocabulary, width, words = sdfg.symbols("vocabulary width words")
    builder = sdfg.Builder("cosine_similarity")
    table = builder.input("table", dtype, (vocabulary, width))
    tokens = builder.input("tokens", "int64", (words,))
    builder.output("similarity", cosine_similarity(table, tokens))
    return builder.finish()


def nearest(similarity, token):
    order = np.argsort(-similarity, kind="stable")
    return order[order != token][:NEIGHBOURS]


def milliseconds(function, *arguments):
    return 1e3 * statistics.median(timeit.repeat(lambda: function(*arguments), number=1, repeat=9))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="+", help="each is taken as the token with a leading space")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on the hub, or a folder")
    options = parser.parse_args()

    folder = Path(options.model)
    if not folder.is_dir():
        folder = Path(snapshot_download(options.model, allow_patterns=["tokenizer.json", "model.safetensors"]))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokens = []
    for word in options.words:
        pieces = tokenizer.encode(f" {word}", add_special_tokens=False).ids
        if len(pieces) != 1:
            parser.error(f"{word!r} is not one token, but {[tokenizer.decode([piece]) for piece in pieces]}")
        tokens += pieces
    tokens = np.array(tokens, np.int64)
    with safe_open(folder / "model.safetensors", "numpy") as checkpoint:
        table = checkpoint.get_tensor("model.embed_tokens.weight")

    text = sdfg.dumps(similarity_graph(table.dtype))
    program = sdfg.compile(sdfg.loads(text))
    similarity = program(table, tokens)
    our_time = milliseconds(program, table, tokens)
    expected = cosine_similarity(table, tokens)
    numpy_time = milliseconds(cosine_similarity, table, tokens)

    for word, token, ours, theirs in zip(options.words, tokens, similarity, expected, strict=True):
        neighbours = nearest(ours, token)
        # Compared by score, since rounding may order two equally near words either way.
        np.testing.assert_allclose(theirs[neighbours], theirs[nearest(theirs, token)], atol=1e-5)
        print(f"{word}: {', '.join(repr(tokenizer.decode([each], False)) for each in neighbours)}")
    print(f"The same as NumPy finds in the {' x '.join(map(str, table.shape))} {table.dtype} table.")
    print(f"sdfg: {our_time:.1f} ms on {sdfg.get_num_threads()} threads. NumPy: {numpy_time:.1f} ms.")


if __name__ == "__main__":
    main()

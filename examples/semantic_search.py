"""Find the lines of a text that are nearest in meaning to a query, with a sentence encoder imported from ONNX.

pip install ".[examples]"
python examples/semantic_search.py "how do I get my money back" --lines notes.txt
"""

import argparse
import time
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

import sdfg

BATCH = 32
MOST_TOKENS = 256  # MiniLM was trained on no more
LINES = [
    "Refunds are paid to the original card within five working days.",
    "Orders placed before noon leave the warehouse on the same day.",
    "To choose a new password, follow the link on the sign-in page.",
    "The battery lasts about ten hours, and charges in two.",
    "We deliver to every country in the European Union.",
    "Wash at 30 degrees, and do not tumble dry.",
    "Our telephone lines are open from nine to five on weekdays.",
    "Students get a fifth off with a valid card.",
]


@sdfg.jit(dynamic=True)
def pooled(states, mask):
    """The direction of the mean of each text's tokens, without its padding."""
    sums = (states * mask[:, :, None].astype(states.dtype)).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


class Encoder:
    def __init__(self, folder):
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(MOST_TOKENS)
        # The batch size and the length are symbols of the graph.
        self.program = sdfg.compile(sdfg.from_onnx(folder / "onnx" / "model.onnx"))

    def __call__(self, texts):
        """A unit vector for each text. Texts of like length share a batch, so that little of it is padding."""
        order = np.argsort([len(text) for text in texts])
        batches = ([texts[at] for at in order[start : start + BATCH]] for start in range(0, len(texts), BATCH))
        return np.concatenate([self._encode(batch) for batch in batches])[np.argsort(order)]

    def _encode(self, texts):
        encodings = self.tokenizer.encode_batch(texts)
        ids = np.array([each.ids for each in encodings], np.int64)
        mask = np.array([each.attention_mask for each in encodings], np.int64)
        return pooled(self.program(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids)), mask)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("queries", nargs="*", default=["how do I get my money back", "I cannot log in"])
    parser.add_argument("--lines", type=Path, help="a text file to search; by default a shop's help page")
    parser.add_argument("--top", type=int, default=3, help="how many lines to print for each query")
    parser.add_argument("--model", default="Xenova/all-MiniLM-L6-v2", help="a name on the hub, or a folder")
    options = parser.parse_args()

    lines = list(filter(str.strip, options.lines.read_text("utf-8").splitlines())) if options.lines else LINES
    if not lines:
        parser.error(f"{options.lines} has no text")
    folder = Path(options.model)
    if not folder.is_dir():
        folder = Path(snapshot_download(options.model, allow_patterns=["tokenizer.json", "onnx/model.onnx"]))

    begun = time.perf_counter()
    queries, corpus = np.split(Encoder(folder)(options.queries + lines), [len(options.queries)])
    seconds = time.perf_counter() - begun
    for query, scores in zip(options.queries, queries @ corpus.T, strict=True):
        print(query)
        for at in np.argsort(-scores)[: options.top]:
            print(f"  {scores[at]:.2f}  {lines[at]}")
    print(f"Loaded, compiled and encoded {len(lines)} lines in {seconds:.1f} s.")


if __name__ == "__main__":
    main()

"""examples/semantic_search.py, on an encoder whose tokens are the unit vectors."""

import numpy as np
import onnx
from test_examples import run
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = ["[PAD]", "red", "green", "blue"]
ENCODER = """<ir_version: 10, opset_import: ["": 21]>
    g (int64[B, S] input_ids, int64[B, S] attention_mask, int64[B, S] token_type_ids) => (float[B, S, 4] y) {
        y = Gather(table, input_ids)
    }"""


def test_lines_are_ranked_without_their_padding(tmp_path):
    model = onnx.parser.parse_model(ENCODER)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(4, dtype=np.float32), "table"))
    (tmp_path / "onnx").mkdir()
    onnx.save(model, tmp_path / "onnx" / "model.onnx")
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, unk_token="[PAD]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "lines.txt").write_text("red green blue\n" + "blue blue\n" * 40 + "\nred\ngreen red\n")
    output = run("semantic_search.py", "red", "--model", tmp_path, "--lines", tmp_path / "lines.txt")
    assert output.splitlines()[:4] == ["red", "  1.00  red", "  0.71  green red", "  0.58  red green blue"]

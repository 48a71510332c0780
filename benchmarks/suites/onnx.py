"""Trained ONNX models beside ONNX Runtime, whose outputs are also the reference. The first run downloads them."""

import functools
import os

import numpy as np
import platformdirs

from benchmarks import processes
from benchmarks.cases import Case, data, label

SYSTEMS = ("sdfg", "onnxruntime")

_RESNET_FLOPS = 8_178_000_000  # of one image


@functools.cache
def minilm():
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def resnet():
    path = platformdirs.user_cache_path("sdfg-benchmarks", ensure_exists=True) / "resnet-50.onnx"
    if not path.exists():  # in another process, which takes PyTorch's threads with it
        (exported,) = processes.replies(export_resnet, [str(path.with_suffix(".partial"))], os.environ)
        os.replace(exported, path)
    return str(path)


def export_resnet(path):
    import torch
    from transformers import ResNetForImageClassification

    model = ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    names = {
        "input_names": ["pixel_values"],
        "output_names": ["logits"],
        "dynamic_axes": {"pixel_values": {0: "batch"}},
    }
    torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), path, dynamo=False, **names)
    yield path


def session(model, onnxruntime):
    """With ONNX Runtime's default options, which turn on all its optimisations."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("SDFG_NUM_THREADS", 0))
    loaded = onnxruntime.InferenceSession(model(), options)
    names = [each.name for each in loaded.get_inputs()]
    return lambda *arrays: loaded.run(None, dict(zip(names, arrays, strict=True)))[0]


def graph(model):
    import sdfg

    return sdfg.from_onnx(model())


def case(model, shape, arguments, flops):
    def reference(*arrays):
        import onnxruntime

        return session(model, onnxruntime)(*(x.astype(np.float32) if x.dtype.kind == "f" else x for x in arrays))

    return Case(
        f"{model.__name__} {label(shape)}",
        reference,
        arguments,
        idioms={"onnxruntime": functools.partial(session, model)},
        graph=functools.partial(graph, model),
        flops=flops,
    )


def sentences(batch, length):
    """Token ids, a mask of ones, and token types of zeros."""
    arguments = tuple(data(batch, length, dtype="int64", between=ends) for ends in ((0, 30000), (1, 1), (0, 0)))
    return case(minilm, (batch, length), arguments, 6 * batch * length * (24 * 384**2 + 4 * length * 384))


def images(batch):
    return case(resnet, (batch, 3, 224, 224), (data(batch, 3, 224, 224),), batch * _RESNET_FLOPS)


CASES = [sentences(1, 16), sentences(1, 128), sentences(16, 128), images(1)]

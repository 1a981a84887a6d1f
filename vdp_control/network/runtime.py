"""Running a model with onnxruntime: the path that needs no compiler."""

import os
from typing import Any

from vdp_control.errors import InputError
from vdp_control.network.file import Model


def open_session(model: Model, *, features: bool = False) -> Any:
    """Return an onnxruntime session of a model's checked graph. See `Model.runnable`."""
    return onnx_session(model.runnable(features=features))


def onnx_session(content: bytes) -> Any:
    """Return a session with no telemetry, on one thread, since idle ones spin and fill a core."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read when the library starts
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors have no narrower base
        raise InputError(f"onnxruntime refuses the model: {error}") from error

"""Running a model with onnxruntime: the path that needs no compiler."""

from typing import Any

from vdp_control.errors import InputError
from vdp_control.model.file import Model


def open_session(model: Model) -> Any:
    """Return an onnxruntime session on one thread, since idle ones spin and fill a core."""
    import onnxruntime  # 20 MB that a robot with a compiler never needs

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(model.runnable(), options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors have no narrower base
        raise InputError(f"onnxruntime refuses the model: {error}") from error

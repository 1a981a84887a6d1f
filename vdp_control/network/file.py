"""The model file: one ONNX graph, with its problem, region and history in the metadata."""

import hashlib
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper
from pydantic import BaseModel, FiniteFloat, Json, ValidationError
from pydantic_core import to_json

from vdp_control.arrays import Array, constant
from vdp_control.errors import InputError, unknown_name
from vdp_control.network.features import Features
from vdp_control.network.network import Network
from vdp_control.network.translation import FEATURES, check_contained, translate
from vdp_control.network.writing import build_graph
from vdp_control.problem.checks import integration_fault
from vdp_control.problem.loading import parse_stored_problem
from vdp_control.problem.problem import Problem
from vdp_control.reading.files import bundled, write_atomically

FORMAT_VERSION = 2
READABLE = ("1", "2")
"""The format versions that open. Version 2 adds `features`, `projection` and a float64 input."""
IR_VERSION, OPSET = 7, 13  # pinned, because an older runtime refuses a newer file
MAX_BYTES = 2**26
PREFIX = "vdp_control."  # of our keys in the ONNX metadata
_PROBES = 512


class _Metadata(BaseModel):
    problem: str
    region: Json[list[tuple[FiniteFloat, FiniteFloat]]]
    training: Json[dict[str, Any]]
    features: Json[list[tuple[str, FiniteFloat, FiniteFloat]] | None] = None
    rest: Json[dict[str, str] | None] = None
    projection: Json[list[tuple[FiniteFloat, FiniteFloat]] | None] = None
    certificate: Json[dict[str, Any]] | None = None


class Model:
    """A checked model file. Make one with `read_model` or `build_model`.

    Attributes:
        problem: the problem whose MPC the network replaces.
        region: (nz, 2), the box of z that it was trained on.
        feature_names, feature_region: the network's own inputs, and the box (features, 2) of them
            that it was trained on. They are those of z, unless the graph has `features`.
        training: how it was trained.
        graph: the network.
        hash: SHA-256 of the graph, the problem and the region.
        certificate: the stored certificate, or None if there is none or it is void.
        certificate_void: whether one is stored and does not hold.
        void_reason: why, or None. It or the model has been edited since, or it rests on an
            integration that does not follow the plant.
        stored_certificate: the certificate as the file has it, even if it is void.
        content: the bytes of the file.
    """

    def __init__(self, content: bytes, source: str = "the model") -> None:
        self.content = content
        try:
            self._read(onnx.load_model_from_string(content))
        except DecodeError:
            raise InputError(f"{source}: this is not an ONNX file, or it is cut short") from None
        except ValidationError as error:
            key, reason = error.errors()[0]["loc"][0], error.errors()[0]["msg"]
            raise InputError(f"{source}: metadata {PREFIX}{key}: {reason}") from None
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
        except (onnx.checker.ValidationError, ValueError) as error:
            raise InputError(f"{source}: this is not a valid ONNX file: {error}") from None

    def _read(self, proto: onnx.ModelProto) -> None:
        entries = _entries(proto)
        _check_versions(proto, entries.get("format"))
        check_contained(proto.graph)
        onnx.checker.check_model(_bare(proto.graph))
        self._metadata = metadata = _Metadata.model_validate(entries)
        self.problem = parse_stored_problem(metadata.problem, "its problem")
        self.graph = translate(proto.graph, self.problem.nz, self.problem.nu)
        self.training = metadata.training
        self.region: Array = np.array(metadata.region)
        self.region.flags.writeable = False
        if len(self.region) != self.problem.nz or (np.diff(self.region) < 0).any():
            raise InputError(f"its region needs a [low, high] for each of {self.problem.z_names}")
        self._read_features(metadata.features)
        graph = proto.graph.SerializeToString(deterministic=True)
        hashed = [
            entries[key].encode() for key in ("problem", "region", "features") if key in entries
        ]
        self.hash = _digest(graph, *hashed)
        sealed = entries.get("seal") == self._seal(entries.get("certificate", ""))
        self.stored_certificate = metadata.certificate
        self.void_reason = None if metadata.certificate is None else self._void_reason(sealed)
        self.certificate_void = self.void_reason is not None
        self.certificate = None if self.certificate_void else metadata.certificate

    def _read_features(self, rows: list[tuple[str, float, float]] | None) -> None:
        self.feature_names, self.feature_region = self.problem.z_names, self.region
        if rows:
            self.feature_names = tuple(name for name, *_ in rows)
            self.feature_region = constant(bounds for _, *bounds in rows)
        size = self.graph.operations[self.graph.features].size
        if bool(rows) != bool(self.graph.features) or len(self.feature_names) != size:
            raise InputError(f"its metadata and its graph disagree on the `{FEATURES}`")

    def _void_reason(self, sealed: bool) -> str | None:
        if not sealed:
            return "the file was edited"
        fault = integration_fault(self.problem)
        return fault and f"it rests on a wrong integration ({fault})"

    def _seal(self, certificate: str) -> str:
        return _digest(self.hash.encode(), certificate.encode())

    @property
    def parameter_count(self) -> int:
        """The number of weights and biases."""
        return self.graph.parameter_count

    def runnable(self, *, features: bool = False) -> bytes:
        """Return an ONNX file of the checked graph alone, if asked with `features` as an output."""
        graph = onnx.load_model_from_string(self.content).graph
        graph.ClearField("value_info")
        if features and self.graph.features:
            graph.output.append(helper.make_tensor_value_info(FEATURES, TensorProto.FLOAT, None))
        content: bytes = _bare(graph).SerializeToString()
        return content

    def with_certificate(self, certificate: Mapping[str, Any]) -> "Model":
        """Return this model with a certificate, which any later edit voids."""
        proto, text = onnx.load_model_from_string(self.content), _json(certificate)
        return _with_entries(proto, {"certificate": text, "seal": self._seal(text)})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file atomically."""
        write_atomically(path, self.content)


def build_model(
    problem: Problem, network: Network, region: Array, training: Mapping[str, Any]
) -> Model:
    """Make the model of a network trained on `region` (nz, 2); `training` is stored as JSON."""
    entries = {
        "format": str(FORMAT_VERSION),
        "problem": problem.to_yaml(),
        "rest": _json(network.rest),
        "projection": _json(network.projection),
        "region": _json(region),
        "training": _json(training),
    }
    if network.features is not None:
        assert network.trained_on is not None
        rows = zip(network.features.names, network.trained_on.tolist(), strict=True)
        entries["features"] = _json([[name, *bounds] for name, bounds in rows])
    return _with_entries(_bare(build_graph(problem, network)), entries)


def read_model(source: str | os.PathLike[str]) -> Model:
    """Read a model file, given its path or the bare name of a bundled model."""
    path = Path(source)
    if not path.is_file() and str(source) == path.stem:
        models = {file.stem: file for file in sorted(bundled("models").glob("*.onnx"))}
        if path.stem not in models:
            own = [f"{path}.onnx"] if Path(f"{path}.onnx").is_file() else []
            raise InputError(unknown_name("model", path.stem, [*own, *models]))
        path = models[path.stem]
    if not path.is_file():
        raise InputError(f"{source}: there is no such model file")
    if path.suffix.lower() in {".yaml", ".yml"}:
        raise InputError(f"{source}: expected a model (.onnx); make one with `vdp distill`")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{source}: a model file may hold at most {MAX_BYTES >> 20} MiB")
    try:
        model = Model(path.read_bytes(), str(source))
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}") from error
    if fault := integration_fault(model.problem):
        logging.getLogger(__name__).warning(
            "%s was made for a wrong integration, so make it again: %s", source, fault
        )
    return model


def read_network(model: Model) -> Network:
    """Return the layers of a model, provided that they are all there is to its graph.

    That is judged by the commands at sampled points, so it holds for any release's way of writing.
    """
    graph = onnx.load_model_from_string(model.content).graph
    arrays = {t.name: numpy_helper.to_array(t).astype(float) for t in graph.initializer}
    projection = model._metadata.projection
    layers = range(sum(name.startswith("weights_") for name in arrays))
    try:
        network = Network(
            weights=[arrays[f"weights_{i}"] for i in layers],
            biases=[arrays[f"bias_{i}"] for i in layers],
            activation="relu" if any(node.op_type == "Relu" for node in graph.node) else "tanh",
            z_offset=arrays["z_offset"].ravel(),
            z_scale=arrays["z_scale"],
            u_offset=arrays.get("u_offset", np.zeros(model.problem.nu)),
            u_scale=arrays["u_scale"],
            rest=model._metadata.rest,
            features=_features_of(model),
            trained_on=model.feature_region,
            projection=None if projection is None else np.array(projection),
        )
        problem, (low, high) = model.problem, model.region.T
        plain = translate(build_graph(problem, network), problem.nz, problem.nu)
        z = np.random.default_rng(0).uniform(low, high, (_PROBES, problem.nz))
        if (abs(plain(z) - model.graph(z)) <= 1e-6 * np.ptp(problem.u_limits, axis=1)).all():
            return network
    except (KeyError, IndexError, ValueError):
        pass
    raise InputError("the model's graph has been edited: it is no longer a plain stack of layers")


def _features_of(model: Model) -> Features | None:
    known = Features.of_mpc(model.problem), Features.of_any_controller(model.problem)
    return {f.names: f for f in known[::-1]}[model.feature_names] if model.graph.features else None


def _check_versions(proto: onnx.ModelProto, version: str | None) -> None:
    if version is None:
        raise InputError(
            "this is not a vdp_control model, or it is cut short: its ONNX metadata has no "
            f"{PREFIX}format. `vdp distill` and `vdp train` write models"
        )
    if version not in READABLE:
        raise InputError(
            f"it has format version {version!r}, and this release reads up to "
            f"{FORMAT_VERSION}: a newer file needs a newer vdp_control"
        )
    opsets = {entry.domain: entry.version for entry in proto.opset_import}
    if opsets != {"": OPSET} or proto.functions:
        raise InputError(f"it must use ONNX opset {OPSET} alone, with no functions: found {opsets}")


def _bare(graph: onnx.GraphProto) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(
        graph, ir_version=IR_VERSION, opset_imports=opsets, producer_name="vdp_control"
    )


def _entries(proto: onnx.ModelProto) -> dict[str, str]:
    entries = {entry.key: entry.value for entry in proto.metadata_props}
    if not all(isinstance(text, str) for entry in entries.items() for text in entry):
        raise InputError("its metadata is damaged: it is not UTF-8 text")
    return {k.removeprefix(PREFIX): text for k, text in entries.items() if k.startswith(PREFIX)}


def _with_entries(proto: onnx.ModelProto, entries: Mapping[str, str]) -> Model:
    kept = {entry.key: entry.value for entry in proto.metadata_props}
    helper.set_model_props(proto, kept | {PREFIX + key: text for key, text in entries.items()})
    return Model(proto.SerializeToString(deterministic=True))


def _json(value: Any) -> str:
    return to_json(value, inf_nan_mode="null", fallback=lambda array: array.tolist()).decode()


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()

"""Random, edited and ruined models, for benchmarks and tests."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import onnx

from vdp_control import load_problem
from vdp_control.network.file import Model, build_model, read_network
from vdp_control.network.network import Network
from vdp_control.scoring.draws import uniform_points

OSCILLATOR_AT_REST = {"x1": "x1", "x2": "0", "u": "x1"}


def box(problem):
    return problem.layout.box.copy()


def points(problem, n, seed=0):
    return uniform_points(problem, n, np.random.default_rng(seed))


def random_network(problem, hidden=(10,), activation="tanh", rest=None, seed=0):
    rng = np.random.default_rng(seed)
    shapes = list(pairwise([problem.nz, *hidden, problem.nu]))
    return Network(
        weights=[rng.normal(size=shape) / np.sqrt(shape[0]) for shape in shapes],
        biases=[rng.normal(size=shape[1]) / 4 for shape in shapes],
        activation=activation,
        z_offset=box(problem).mean(1),
        z_scale=np.ptp(box(problem), axis=1) / 2,
        u_offset=problem.u_limits.mean(1),
        u_scale=np.ptp(problem.u_limits, axis=1) / 2,
        rest=rest,
    )


def random_model(problem="van_der_pol", *args, **options):
    problem = load_problem(problem)
    return build_model(problem, random_network(problem, *args, **options), box(problem), {})


def edited(model, edit):
    """The model after `edit` has changed its ONNX message in place."""
    proto = onnx.load_model_from_string(model.content)
    edit(proto)
    return Model(proto.SerializeToString())


def with_nodes(model, nodes, **constants):
    """The model with more nodes, which turn its former output `y` into `command`."""

    def append(proto):
        proto.graph.node[-1].output[0] = "y"
        proto.graph.node.extend(nodes)
        for name, value in constants.items():
            proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))

    return edited(model, append)


def ruined(model, seed=0):
    """Yield (name, model) for gross and subtle ways to spoil a trained network."""
    rng = np.random.default_rng(seed)
    net = read_network(model)

    def noisy(share):
        return [w + share * w.std() * rng.normal(size=w.shape) for w in net.weights]

    changes = {
        "weights off by 1%": {"weights": noisy(0.01)},
        "weights off by 10%": {"weights": noisy(0.1)},
        "weights lost in noise": {"weights": noisy(3)},
        "gain 10% too high": {"u_scale": 1.1 * net.u_scale},
        "gain reversed": {"u_scale": -net.u_scale},
        "senses shifted": {"z_offset": net.z_offset + 0.1 * net.z_scale},
        "stuck at a limit": {
            "u_scale": 0 * net.u_scale,
            "u_offset": model.problem.u_limits[:, 1],
            "rest": None,
        },
    }
    for name, change in changes.items():
        yield name, build_model(model.problem, replace(net, **change), model.region, {})

"""The guard on the plants with binding state limits: limits kept, fallbacks, and time a step."""

from time import perf_counter_ns

import numpy as np

from benchmarks.networks import ruined
from benchmarks.policy import microseconds
from benchmarks.timing import print_table
from vdp_control import MPC, Guard, Policy, load_policy
from vdp_control.control.guard import fell_back
from vdp_control.scoring.scores import episode_steps
from vdp_control.simulation.episodes import draw_episodes, run_episodes

EPISODES, TIMED_EPISODES, STEPS = 10_000, 200, 80
ROBOTS, ROBOT_EPISODES = ["race_car", "drone", "chain", "mobile_robot", "swing_up", "arm"], 40


def admissible_episodes(mpc, n):
    """Draw n random starts and references on which the MPC keeps the limits."""
    starts, references = draw_episodes(mpc.problem, n + n // 10, STEPS, np.random.default_rng(0))
    kept = ~run_episodes(mpc, starts, references, steps=STEPS, keep=False).broke_limit
    return starts[kept][:n], references[kept][:n]


def mean_microseconds(controllers, starts, references):
    """Time each controller's Python call along its own closed loops, an episode each in turn."""
    loops = [run_episodes(c, starts, references, steps=STEPS).z for c in controllers]
    times = np.zeros((len(starts), len(controllers)))
    for episode, i in np.ndindex(times.shape):
        controller = controllers[i]
        calls = list(zip(*controller.problem.split(loops[i][episode]), strict=True))
        controller.reset()
        start = perf_counter_ns()
        for arguments in calls:
            controller(*arguments)
        times[episode, i] = (perf_counter_ns() - start) / 1000 / STEPS
    return times.mean(axis=0)


def robot_calls(name):
    """Return p50 and p99 of the network, the guard and the MPC, along the guard's episodes."""
    policy = load_policy(name)
    problem, guard = policy.problem, Guard(policy)
    steps, row = episode_steps(problem), []
    drawn = draw_episodes(problem, ROBOT_EPISODES, steps, np.random.default_rng(0))
    loops = run_episodes(guard, *drawn, steps=steps).z
    for controller in policy, guard, MPC(problem):
        times = []
        for z in loops:
            controller.reset()
            times += microseconds(controller, zip(*problem.split(z), strict=True))
        row += np.percentile(times, [50, 99]).tolist()
    return [name, *row, row[-1] / row[-3]]


def main():
    limits, times = [], []
    for name in ("van_der_pol_speed_limit", "quadcopter"):
        shipped = load_policy(name)
        mpc = MPC(shipped.problem)
        starts, references = admissible_episodes(mpc, EPISODES)
        for label, model in [("shipped", shipped.model), *ruined(shipped.model)]:
            policy = Policy(model)
            bare = run_episodes(policy, starts, references, steps=STEPS, keep=False)
            guarded = run_episodes(Guard(policy), starts, references, steps=STEPS)
            excess = bare.violation.max(), guarded.violation.max()
            limits.append(
                [name, label, len(starts), *excess, 100 * fell_back(guarded.codes).mean()]
            )
        few = starts[:TIMED_EPISODES], references[:TIMED_EPISODES]
        bare, guarded, solved = mean_microseconds([shipped, Guard(shipped), mpc], *few)
        times.append([name, bare, guarded, solved, solved / guarded])
    headers = ["Problem", "Network", "Episodes", "Unguarded", "Guarded", "Fallbacks, %"]
    print_table("Worst excess over a limit, as a share of the range", headers, limits)
    print_table("Mean step, µs", ["Problem", "Policy", "Guard", "MPC", "MPC / guard"], times)
    headers = ["Problem", "Policy p50", "p99", "Guard p50", "p99", "MPC p50", "p99", "p99 ratio"]
    print_table("A call on the robots, µs", headers, list(map(robot_calls, ROBOTS)))


if __name__ == "__main__":
    main()

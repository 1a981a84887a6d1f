"""`vdp node`."""

import pkgutil

import click

MAINS = {
    "plant": "plant_node:main",
    "reference": "reference_node:main",
    "mpc": "mpc_node:main",
    "nn": "nn_node:main",
    "logger": "logger_node:main",
    "timing": "timing_node:main",
}


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("name", type=click.Choice(list(MAINS)))
@click.argument("arguments", metavar="[--ros-args ...]", nargs=-1, type=click.UNPROCESSED)
@click.option("--json", "as_json", is_flag=True, help="Print the node's figures at exit, as JSON.")
def command(name: str, arguments: tuple[str, ...], as_json: bool) -> None:
    """Run one ROS node, until Ctrl-C.

    Set its parameters, which docs/ros.md lists, the usual way:

    vdp node nn --ros-args -p model:=model.onnx -r __ns:=/robot
    """
    from vdp_control.cli.output import show

    main = pkgutil.resolve_name(f"vdp_control.nodes.{MAINS[name]}")
    raise SystemExit(main(arguments, (lambda figures: show(figures, True)) if as_json else None))

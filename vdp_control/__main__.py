"""`python -m vdp_control` is the `vdp` command."""

from vdp_control.cli import main

main(prog_name="vdp")

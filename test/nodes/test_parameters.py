from pathlib import Path

from vdp_control.nodes.parameter_files import Source
from vdp_control.nodes.parameters import SCHEMAS, table
from vdp_control.reading.files import bundled


def test_the_manual_has_the_table_of_the_declarations():
    manual = Path(__file__).resolve().parents[2] / "docs" / "ros.md"
    assert table() in manual.read_text(), f"replace the table in docs/ros.md by:\n{table()}"


def test_the_example_files_are_valid():
    for file, node in [("deploy.yaml", "nn_node"), ("simulation.yaml", "mpc_node")]:
        given = Source(str(bundled("config", file))).read(f"/{node}")
        values = {name: item.value for name, item in given.items()}
        assert values
        SCHEMAS[node].model_validate(values | {"model": "van_der_pol"})

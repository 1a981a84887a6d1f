"""Options that several verbs share."""

import click

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as one JSON object."
)
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="Seed of every random draw."
)

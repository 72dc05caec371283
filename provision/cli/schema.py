import click

from provision.cli.output import print_json


@click.command()
def schema() -> None:
    """Print the JSON Schema of the inventory, for editors."""
    from provision.inventory.schema import inventory_schema

    print_json(inventory_schema())

"""`mlbench schema`: the JSON Schema of experiment files."""

import argparse
import json

from mlbench.planning import schema


def main(argv: list[str]) -> int:
    description = "Print the JSON Schema of experiment files, for an editor to complete and check them with."
    argparse.ArgumentParser("mlbench schema", description=description).parse_args(argv)
    print(json.dumps(schema.experiment(), indent=2))
    return 0

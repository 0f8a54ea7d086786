"""The command `relatedness`."""

from pathlib import Path
from typing import get_args

import click

from sketchseek import InputError
from sketchseek.core.files import prefix_errors
from sketchseek.core.method_configs import Measure
from sketchseek_cli.commands import Command, Invocation, pass_invocation
from sketchseek_cli.options import PATH
from sketchseek_cli.terminal import get_exit_status, print_message


@click.command("relatedness", cls=Command)
@click.argument("pairs_path", type=PATH, metavar="PAIRS.tsv", help="columns a and b, of senses such as chair#n#1")
@click.option("--measure", type=click.Choice(get_args(Measure)), default="hso", help="the relatedness measure")
@pass_invocation
def measure_relatedness(invocation: Invocation, pairs_path: Path, measure: Measure) -> int:
    """Measure the semantic relatedness of pairs of WordNet senses."""
    from sketchseek.core.text import read_text
    from sketchseek.semantics.pairs import parse_pairs
    from sketchseek.semantics.relatedness import MEASURES
    from sketchseek.semantics.wordnet import locate_wordnet, sense

    invocation.load_local_settings()  # Rejects --server and invalid settings.
    with prefix_errors(pairs_path):
        pairs = parse_pairs(read_text(pairs_path))
    locate_wordnet()  # Fails before the header is printed if WordNet is unavailable.

    print("a", "b", "value", sep="\t")
    skipped_count = 0
    for pair in pairs:
        try:
            first_sense = sense(pair.first_name)
            second_sense = sense(pair.second_name)
            print(first_sense, second_sense, f"{MEASURES[measure](first_sense, second_sense):.15g}", sep="\t")
        except InputError as error:
            print_message(f"Skipped {pairs_path}:{pair.line_number}: {error}")
            skipped_count += 1
    return get_exit_status(len(pairs) - skipped_count, skipped_count)

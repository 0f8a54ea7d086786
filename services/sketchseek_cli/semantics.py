"""The commands `tree`, `synset`, `parts` and `train-parts`."""

from contextlib import closing
from pathlib import Path

import click

from sketchseek import Branch, Filter
from sketchseek.core.files import prefix_errors, read_file
from sketchseek.core.limits import MAX_IMAGE_BYTES
from sketchseek.indexing.runtime import Runtime
from sketchseek_cli.commands import Command, Invocation, pass_invocation
from sketchseek_cli.options import PATH, PATH_OR_ID, add_json_option, check_mutually_exclusive
from sketchseek_cli.terminal import check_output_path, format_count, print_json, print_result, show_progress_bars

_MAX_PRINTED_HYPERNYMS = 4


@click.command("tree", cls=Command)
@click.argument("synset", default="", help="a word, or a sense such as table#n#2")
@click.option("--depth", type=click.IntRange(min=0), default=3, metavar="N", help="the number of levels")
@click.option("--models", "list_models", is_flag=True, help="list the models in the subtree")
@add_json_option()
@pass_invocation
def show_tree(invocation: Invocation, synset: str, depth: int, list_models: bool, as_json: bool) -> None:
    """Browse the models in the semantic tree."""
    library = invocation.open_library()
    branch = library.tree(synset, depth)
    models = library.models(Filter(under=branch.synset)).models if list_models else []
    if as_json:
        print_json(models if list_models else branch)
        return
    print_result(f"{branch.synset}: {branch.gloss}")
    if branch.hypernyms:
        print_result(f"A kind of {', '.join(branch.hypernyms[:_MAX_PRINTED_HYPERNYMS])}")
    if branch.parts:
        print_result(f"Has {', '.join(branch.parts)}")
    print_result()
    _print_subtree(branch, level=0)
    for model in models:
        print_result(model.path)


def _print_subtree(branch: Branch, level: int) -> None:
    print_result(f"{branch.models:7,}  {'  ' * level}{branch.synset}")
    for child in branch.children:
        _print_subtree(child, level + 1)


@click.command("synset", cls=Command)
@click.argument("models", nargs=-1, required=True, type=PATH_OR_ID, metavar="MODEL...", help="a path or an id")
@click.option("--as", "synset", metavar="SYNSET", help="assign this synset: a word, or a sense such as table#n#2")
@click.option("--clear", is_flag=True, help="remove the corrections of the models")
@add_json_option()
@pass_invocation
def show_or_set_synsets(
    invocation: Invocation, models: tuple[str, ...], synset: str | None, clear: bool, as_json: bool
) -> None:
    """Show or correct the synsets of models."""
    check_mutually_exclusive({"--as": synset is not None, "--clear": clear})
    library = invocation.open_library()
    if clear or synset is not None:
        library.set_synsets(dict.fromkeys(models, synset or ""))
    for model in models:
        placement = library.synset(model)
        if as_json:
            print_json({"model": model, "placement": placement})
        else:
            print_result(
                f"{model}  {placement.synset}  ({placement.source}, {placement.confidence:.0%})  {placement.gloss}"
            )


@click.command("parts", cls=Command)
@click.argument("sketch_path", type=PATH, metavar="SKETCH", help="an image, an SVG or a Quick, Draw! drawing")
@click.option("--as", "class_name", metavar="CLASS", help="the sketch's class; by default it is predicted")
@click.option("--picture", "image_path", type=PATH, metavar="FILE", help="the output PNG; by default in the cache")
@add_json_option()
@pass_invocation
def segment_sketch(
    invocation: Invocation, sketch_path: Path, class_name: str | None, image_path: Path | None, as_json: bool
) -> None:
    """Segment a sketch into named parts."""
    from sketchseek.segmentation.visualization import render_segmentation
    from sketchseek.sketches.reader import parse_sketch

    settings = invocation.load_settings()
    if image_path:
        check_output_path(image_path, (".png",), sketch_path)
    else:
        image_path = settings.cache / "parts.png"
    with prefix_errors(sketch_path):
        data = read_file(sketch_path, max_bytes=MAX_IMAGE_BYTES)
        sketch = parse_sketch(data)
    if invocation.get_server_url():
        # Send the original file: an image of the traced sketch would be traced again, to different pixels.
        segmentation = invocation.open_library().parts(data, class_name)
    else:
        from sketchseek.search.sketch_parts import find_sketch_parts

        segmentation = find_sketch_parts(sketch, class_name, Runtime(settings))
    image_path.parent.mkdir(parents=True, exist_ok=True)
    render_segmentation(sketch, segmentation).save(image_path)
    if as_json:
        print_json(segmentation)
        return
    print_result(f"{segmentation.kind or 'None of the classes of the part model'} ({segmentation.confidence:.0%})")
    for part in segmentation.parts:
        count_suffix = f" x{part.components}" if part.components > 1 else ""
        print_result(f"  {part.share:4.0%}  {part.name}{count_suffix}")
    print_result(f"Color image: {image_path}")


@click.command("train-parts", cls=Command)
@click.argument("directory", type=PATH, help="sketches in SPG's format, or meshes with part labels")
@click.argument("output_path", type=PATH, metavar="MODEL.npz", help="the part model to write")
@click.option(
    "--drawings",
    "max_drawings_per_class",
    type=click.IntRange(min=1),
    default=400,
    metavar="N",
    help="the maximum number of drawings to read or synthesize per class",
)
@click.option(
    "--epochs", "epoch_count", type=click.IntRange(min=1), default=6, metavar="N", help="the number of training epochs"
)
@pass_invocation
def train_parts(
    invocation: Invocation, directory: Path, output_path: Path, max_drawings_per_class: int, epoch_count: int
) -> None:
    """Train a part model on sketches or meshes."""
    from sketchseek.segmentation.training import train_part_model
    from sketchseek.segmentation.training_data import load_training_drawings

    settings = invocation.load_local_settings()
    check_output_path(output_path, (".npz",))
    with closing(Runtime(settings, settings.worker_count)) as runtime, show_progress_bars() as progress:
        drawings, drawing_count = load_training_drawings(directory, max_drawings_per_class)
        part_model = train_part_model(drawings, drawing_count, runtime.encoder, epoch_count, progress)
    output_path.write_bytes(part_model.to_bytes())
    parts_by_class = part_model.header.parts_by_class
    part_count = sum(map(len, parts_by_class.values()))
    print_result(f"Learned {format_count(part_count, 'part')} of {', '.join(parts_by_class)}.")
    print_result(f"Use it with --part-model {output_path}")

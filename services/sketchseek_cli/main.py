"""The entry point: the command tree, and the mapping from exceptions to exit statuses.

Every command module is imported here, so each imports numpy, Pillow and the services only inside its handlers.
"""

import os
import sys
from collections.abc import Sequence

import click

from sketchseek import SketchseekError, __version__
from sketchseek.core.memory import translate_memory_errors
from sketchseek_cli import annotations, catalog, cluster, evaluate, maintenance, relatedness, search, semantics, serve
from sketchseek_cli.commands import Group
from sketchseek_cli.terminal import configure_output, print_message

_PROGRAM_NAME = "sketchseek"
_COMPLETION_VARIABLE = "_SKETCHSEEK_COMPLETE"

root_command = Group(
    _PROGRAM_NAME,
    help="Draw a thing, and find the 3D models that look like it.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120, "show_default": True},
    commands=[
        serve.run_demo,
        serve.serve_library,
        serve.print_token,
        catalog.index_paths,
        search.search_models,
        catalog.show_status,
        annotations.label_models,
        annotations.examples_group,
        catalog.remove_models,
        catalog.forget_directory,
        search.list_duplicates,
        semantics.show_tree,
        semantics.show_or_set_synsets,
        semantics.segment_sketch,
        semantics.train_parts,
        evaluate.evaluate_methods,
        relatedness.measure_relatedness,
        maintenance.export_library,
        maintenance.import_library,
        maintenance.check_library,
        cluster.run_worker,
        cluster.cluster_group,
    ],
)
click.version_option(__version__, prog_name=_PROGRAM_NAME, message="%(prog)s %(version)s")(root_command)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, and return its exit status.

    The status is 0 on success, 1 if some inputs were skipped, 2 on failure, and 130 after Ctrl-C.
    """
    if os.environ.get(_COMPLETION_VARIABLE):
        root_command.main([], _PROGRAM_NAME, _COMPLETION_VARIABLE)  # Prints the completions, and exits.
    configure_output()
    arguments = list(sys.argv[1:] if argv is None else argv)
    # `Command.main` is not used: it exits with 1 on Ctrl-C and on a broken pipe, and expands globs and `~` on Windows.
    try:
        with translate_memory_errors(), root_command.make_context(_PROGRAM_NAME, arguments) as context:
            exit_status: int | None = root_command.invoke(context)
    except click.exceptions.Exit as exit_request:  # --help or --version
        return exit_request.exit_code
    except click.UsageError as error:
        error.show()
        return 2
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Redirect stdout, so that the flush at exit does not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (SketchseekError, OSError) as error:
        print_message(f"{_PROGRAM_NAME}: {error}")
        return 2
    except KeyboardInterrupt:
        print_message("Interrupted. Completed work is saved.")
        return 130
    return exit_status or 0

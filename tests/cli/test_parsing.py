"""Option parsing, help, completion and exit statuses. No test here indexes a model."""

import json
import os
import subprocess
import sys

import click
import pytest

from sketchseek import Cdmr, Filter, Library, Semantic, __version__
from sketchseek.core.settings import Settings
from sketchseek.search.methods.registry import METHODS
from sketchseek_cli.main import root_command
from sketchseek_cli.methods import add_method_options


def list_command_paths(command=root_command, path=()):
    subcommands = command.commands.items() if isinstance(command, click.Group) else ()
    return [path, *(result for name, child in subcommands for result in list_command_paths(child, (*path, name)))]


@pytest.fixture
def unopenable_default_library(tmp_path, monkeypatch, run_cli):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/sketchseek.json").write_text('{"format": 99}')
    monkeypatch.setenv("SKETCHSEEK_DATA", str(tmp_path / "data"))
    assert "format 99" in run_cli("status", exit_code=2).err


@pytest.mark.parametrize("command_path", list_command_paths(), ids=" ".join)
def test_help_of_every_command_lists_every_setting(run_cli, command_path):
    help_text = run_cli(*command_path, "-h").out
    assert help_text == run_cli(*command_path, "--help").out
    for name in ("server", *Settings.__struct_fields__):
        assert f"--{name.replace('_', '-')} " in help_text


def test_search_help_lists_every_filter_and_method(run_cli):
    help_text = run_cli("search", "--help").out
    for name in Filter.__struct_fields__:
        assert f"--{name.replace('_', '-')} " in help_text
    assert f"--method [{'|'.join(METHODS)}]" in help_text


def test_version_flag_prints_version(run_cli):
    assert run_cli("--version").out == f"sketchseek {__version__}\n"


def test_settings_flag_after_command_overrides_flag_before_it(run_cli, tmp_path):
    output = run_cli("--data", tmp_path / "first", "status", "--data", tmp_path / "second", "--json")
    assert json.loads(output.out)["data"] == str(tmp_path / "second")


def test_settings_flags_do_not_persist_between_calls(run_cli, tmp_path):
    run_cli("status", "--data", tmp_path)
    assert json.loads(run_cli("status", "--json").out)["data"] == os.environ["SKETCHSEEK_DATA"]


def test_data_flag_overrides_server_variable(run_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SKETCHSEEK_SERVER", "not a URL")
    assert json.loads(run_cli("status", "--json", "--data", tmp_path).out)["data"] == str(tmp_path)


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("", "Usage: sketchseek"),
        ("cluster", "Usage: sketchseek cluster"),
        ("absent", "No such command"),
        ("remove", "Missing argument"),
        ("worker gateway --max-upload 0", "0 is not in the range x>=1"),
        ("tree --depth -1", "-1 is not in the range x>=0"),
        ("eval a --folds 1", "1 is not in the range x>=2"),
        ("label a --as b --clear", "--as and --clear are mutually exclusive"),
        ("synset a --as b --clear", "--as and --clear are mutually exclusive"),
        ("examples add a --as b --folders", "--as and --folders are mutually exclusive"),
        ("search a --method galif --method cdmr", "a search takes one --method"),
        ("search a --shortlist 0", "--shortlist requires --method semantic"),
        ("search a --dense", "--dense requires --method cdmr"),
        ("status --cores many", "invalid setting"),
        ("--server unused status --data a", "--server cannot be combined with --data"),
        ("--server unused cluster secrets", "runs only on this machine"),
    ],
)
def test_invalid_command_line_exits_with_status_2(run_cli, command, expected_message):
    output = run_cli(*command.split(), exit_code=2)
    assert expected_message in output.err
    assert output.out == ""


@pytest.mark.parametrize(
    ("arguments", "expected_configs"),
    [
        ("", ["hybrid"]),
        ("--method galif --method galif", ["galif"]),
        ("--method semantic --shortlist 0", [Semantic(shortlist=0)]),
        ("--method cdmr --alpha 0.1 --alpha 0.2 --dense", [Cdmr(alpha=0.2, dense=True)]),
        ("--method cdmr --variant F --method hybrid --variant L", [Cdmr(variant="F"), Cdmr(variant="L"), "hybrid"]),
    ],
)
def test_method_flags_build_configs(arguments, expected_configs):
    @click.command()
    @add_method_options("")
    def build_configs(method_selection):
        return method_selection.build_configs()

    assert build_configs.main(arguments.split(), standalone_mode=False) == expected_configs


def test_cluster_secrets_opens_no_library(run_cli, unopenable_default_library):
    assert "SKETCHSEEK_WRITE_TOKEN=" in run_cli("cluster", "secrets").out


def test_relatedness_opens_no_library(run_cli, unopenable_default_library, wordnet_lexicon, tmp_path):
    (tmp_path / "pairs.tsv").write_text("a\tb\nchair#n#1\tchair#n#1\n")
    output = run_cli("relatedness", tmp_path / "pairs.tsv", "--measure", "path").out
    assert output == "a\tb\tvalue\nchair#n#1\tchair#n#1\t1\n"


def test_parts_opens_no_library(run_cli, unopenable_default_library, sample_sketches, tmp_path):
    output = run_cli("parts", sample_sketches["chair"], "--json", "--picture", tmp_path / "parts.png").out
    assert json.loads(output)["kind"] == "chair"


def test_keyboard_interrupt_exits_with_status_130(run_cli, monkeypatch):
    def raise_interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Library, "status", raise_interrupt)
    assert run_cli("status", exit_code=130).err == "Interrupted. Completed work is saved.\n"


if sys.platform != "win32":

    def test_broken_pipe_exits_silently_with_status_0():
        read_descriptor, write_descriptor = os.pipe()
        os.close(read_descriptor)
        with open(write_descriptor, "wb") as closed_pipe:
            command = [sys.executable, "-m", "sketchseek_cli", "status", "--json"]
            process = subprocess.run(command, stdout=closed_pipe, stderr=subprocess.PIPE)
        assert (process.returncode, process.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("words", "expected_completion"),
    [("sea", "plain,search"), ("search --method hy", "plain,hybrid"), ("status --data di", "file,di")],
)
def test_shell_completion(run_cli, capsys, monkeypatch, words, expected_completion):
    monkeypatch.setenv("_SKETCHSEEK_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"sketchseek {words}")
    monkeypatch.setenv("COMP_CWORD", str(len(words.split())))
    with pytest.raises(SystemExit, match="0"):
        run_cli()
    assert capsys.readouterr().out.splitlines() == [expected_completion]

"""The commands `serve`, `demo` and `token`."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

import click
from msgspec.structs import replace

from sketchseek import InputError, Library
from sketchseek_cli.commands import Command, Invocation, pass_invocation
from sketchseek_cli.options import (
    DEFAULT_GATEWAY_PORT,
    DEFAULT_HOST,
    PATH,
    Handler,
    add_auth_option,
    add_max_upload_option,
    check_mutually_exclusive,
)
from sketchseek_cli.terminal import format_count, print_message, print_result, show_progress_bars

_add_host_option = click.option("--host", default=DEFAULT_HOST, help="the address to listen on")
_add_port_option = click.option(
    "--port", type=int, default=DEFAULT_GATEWAY_PORT, metavar="P", help="the port to listen on; 0 selects a free one"
)


def _add_browser_option(default: bool) -> Callable[[Handler], Handler]:
    return click.option("--browser/--no-browser", "open_browser", default=default, help="whether to open the web page")


@click.command("serve", cls=Command)
@click.argument("directories", nargs=-1, type=PATH, metavar="[DIRECTORY]...", help="added to the indexed directories")
@_add_host_option
@_add_port_option
@add_auth_option
@add_max_upload_option
@_add_browser_option(default=False)
@pass_invocation
def serve_library(
    invocation: Invocation,
    directories: tuple[Path, ...],
    host: str,
    port: int,
    requires_token: bool,
    max_upload_megabytes: int,
    open_browser: bool,
) -> None:
    """Serve the web page and the HTTP API, and keep directories indexed."""
    _run_gateway(
        invocation.open_local_library(), directories, host, port, requires_token, max_upload_megabytes, open_browser
    )


@click.command("demo", cls=Command)
@_add_host_option
@_add_port_option
@add_auth_option
@add_max_upload_option
@_add_browser_option(default=True)
@pass_invocation
def run_demo(
    invocation: Invocation, host: str, port: int, requires_token: bool, max_upload_megabytes: int, open_browser: bool
) -> None:
    """Generate sample models, index them, and open the web page.

    The samples are indexed in a separate library in the cache directory, unless --data specifies one.
    """
    from sketchseek import samples

    settings = invocation.load_local_settings()
    demo_directory = (settings.cache / "demo").resolve()
    if "data" not in invocation.setting_overrides:
        settings = replace(settings, data=demo_directory / "index", bucket="")
    library = Library.from_settings(settings)
    model_count = len(samples.write_models(demo_directory / "models"))
    samples.write_sketches(demo_directory / "sketches")
    print_message(
        f"Generated {format_count(model_count, 'model')} with meaningless names, and some sketches, in {demo_directory}"
    )
    with show_progress_bars() as progress:
        library.add(demo_directory / "models", progress=progress)
    print_message("Draw a chair, a lamp, a guitar or a bicycle. For your own models: sketchseek serve DIRECTORY")
    _run_gateway(library, [], host, port, requires_token, max_upload_megabytes, open_browser)


@click.command("token", cls=Command)
@click.option("--header", "as_header", is_flag=True, help="print an Authorization header, for `curl -H @-`")
@click.option("--url", "as_url", is_flag=True, help="print a URL that signs a browser in")
@pass_invocation
def print_token(invocation: Invocation, as_header: bool, as_url: bool) -> None:
    """Print the token that your gateway on this machine generated.

    The gateway is the one at --server, and by default at 127.0.0.1:8765.
    """
    from sketchseek.api.user_state import find_local_token
    from sketchseek_gateway.sign_in import format_page_url

    check_mutually_exclusive({"--header": as_header, "--url": as_url})
    server_url = invocation.get_server_url() or f"{DEFAULT_HOST}:{DEFAULT_GATEWAY_PORT}"
    try:
        components = urlsplit(server_url if "://" in server_url else f"//{server_url}")
        host, port = components.hostname or "", components.port or 80
    except ValueError as error:
        raise InputError(f"the server's address is malformed: {error}") from error
    if not (local_token := find_local_token(host, port)):
        raise InputError(f"no gateway at {server_url} has generated a token for this user: name another with --server")
    if as_url:
        print_result(format_page_url(local_token.address, port, local_token.token))
    else:
        print_result(f"Authorization: Bearer {local_token.token}" if as_header else local_token.token)


def announce_gateway(address: str, port: int, generated_token: str) -> str:
    """Print the gateway's URL and how to sign in. Return a URL that opens the page, and that contains no token."""
    from sketchseek_gateway.sign_in import format_page_url, get_redirect_path

    url = format_page_url(address, port)
    print_result(f"Serving at {url} until Ctrl-C.", flush=not generated_token)
    if not generated_token:
        return url
    redirect_url = get_redirect_path(address, port).as_uri()
    if sys.stdout.isatty():
        sign_in_hint = format_page_url(address, port, generated_token)
    else:  # The output may be a log that other users can read.
        sign_in_hint = f"{redirect_url} or at the URL from `sketchseek token --url --server {url}`"
    print_result(f"Sign in at {sign_in_hint}", flush=True)
    return redirect_url


def _run_gateway(
    library: Library,
    directories: Sequence[Path],
    host: str,
    port: int,
    requires_token: bool,
    max_upload_megabytes: int,
    open_browser: bool,
) -> None:
    import webbrowser

    from sketchseek_gateway.access import Tokens
    from sketchseek_gateway.local import open_local_gateway
    from sketchseek_gateway.server import create_listener, run_server
    from sketchseek_gateway.sign_in import get_local_address, publish_token

    tokens = Tokens.load(requires_token)
    with create_listener(host, port, tokens) as listener, publish_token(tokens, listener):
        library.register_directories(directories)
        with open_local_gateway(library, tokens, max_upload_megabytes << 20) as gateway:
            url = announce_gateway(*get_local_address(listener), tokens.write_token if tokens.is_generated else "")
            if open_browser and not _is_headless():
                webbrowser.open(url)
            run_server(gateway, listener)


def _is_headless() -> bool:
    """Return whether `webbrowser` would start a text browser in this terminal, and block until it exits."""
    return sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys()

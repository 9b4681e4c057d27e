"""`pawl mcp`."""

from typing import Annotated

from typer import Option

from pawl.cli.options import Place, flattened


@flattened
def mcp(
    *,
    http: Annotated[bool, Option("--http", help="Serve on loopback, not on stdio.")] = False,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="For --http.")] = 8765,
    place: Place,
) -> None:
    """Serve remember and recall to any MCP client."""
    from pawl.server.mcp import memory_server, serve_http, serve_stdio

    server = memory_server(lambda: place.open().memory)
    if http:
        serve_http(server, port)
    else:
        serve_stdio(server)

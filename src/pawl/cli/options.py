"""The options that several commands share."""

from typing import Annotated

from typer import Option

Project = Annotated[
    str | None,
    Option(metavar="DIR", help="The project's folder. Default: PAWL_PROJECT, or the nearest one."),
]
Store = Annotated[
    str | None,
    Option(metavar="DIR", help="The store's folder. Default: PAWL_STORE, or the project's own."),
]
Tenant = Annotated[
    str | None, Option(metavar="NAME", help="Whose data to use. Default: PAWL_TENANT, or default.")
]
AsJson = Annotated[bool, Option("--json", help="Print only JSON, one object a line.")]
Model = Annotated[str | None, Option(metavar="PROVIDER/NAME", help="The model to use.")]
BaseUrl = Annotated[
    str | None, Option(metavar="URL", help="The model server's address, ending in /v1.")
]
Sandbox = Annotated[
    str | None, Option(metavar="auto|bubblewrap|none", help="Where commands run. Default: auto.")
]

"""Signing in to a cloud without a key, through its own library from the `cloud` extra."""

import re
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from pawl.core.errors import UsageError
from pawl.core.install import how_to_install
from pawl.core.text import one_line
from pawl.models.failures import ModelError
from pawl.models.providers import aws_region, first_set
from pawl.models.route import Route

#: Gives the headers that prove who sends this body to this URL. It may block.
Sign = Callable[[str, bytes], dict[str, str]]


def signer_for(route: Route) -> Sign | None:
    """None if the route has a key, or needs none.

    A machine's own identity goes only to the cloud itself. A gateway gets one that the user named.
    """
    if route.key or route.provider not in _CLOUDS or "authorization" in route.headers:
        return None
    library, naming, make = _CLOUDS[route.provider]
    if not (route.is_hosted or first_set(naming)):
        return None
    if not _is_installed(library):
        raise UsageError(
            f"{route.name} needs a key in {route.key_variable}, or the cloud extra to sign in. "
            f"{how_to_install('cloud')}"
        )
    sign: Sign | None = None

    def explained(url: str, body: bytes) -> dict[str, str]:
        nonlocal sign
        try:
            sign = sign or make(route)
            return sign(url, body)
        except Exception as error:  # The three libraries share no base class.
            message = f"Cannot sign in ({one_line(str(error), 300)}). Or set {route.key_variable}."
            passing = getattr(error, "retryable", False) or re.search(
                "Transport|Connect|ServiceRequest", type(error).__name__
            )
            raise ModelError(message, "passing" if passing else "lasting", cause="key") from error

    return explained


def _is_installed(library: str) -> bool:
    try:
        return find_spec(library) is not None
    except ImportError:  # Its parent package is missing.
        return False


def _aws(route: Route) -> Sign:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.exceptions import NoCredentialsError
    from botocore.session import Session

    session = Session()
    if not (credentials := session.get_credentials()):
        raise NoCredentialsError
    named = re.search(r"\.([a-z]{2}(?:-[a-z]+)+-\d+)\.", route.host)
    region = named[1] if named else aws_region() or session.get_config_variable("region")
    service = "bedrock-mantle" if "bedrock-mantle" in route.host else "bedrock"

    def sign(url: str, body: bytes) -> dict[str, str]:
        request = AWSRequest("POST", url, data=body)
        SigV4Auth(credentials.get_frozen_credentials(), service, region).add_auth(request)
        return dict(request.headers)

    return sign


def _google(route: Route) -> Sign:
    import google.auth
    from google.auth.transport.requests import Request

    scopes = ["https://www.googleapis.com/auth/cloud-platform"]
    credentials: Any = google.auth.default(scopes)[0]

    def sign(url: str, body: bytes) -> dict[str, str]:
        headers: dict[str, str] = {}
        credentials.before_request(Request(), "POST", url, headers)
        return headers

    return sign


def _azure(route: Route) -> Sign:
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider

    token = get_bearer_token_provider(DefaultAzureCredential(), "https://ai.azure.com/.default")
    return lambda url, body: {"authorization": f"Bearer {token()}"}


#: Each cloud's library, the variables by which a user names an identity, and the way to sign.
_CLOUDS: dict[str, tuple[str, tuple[str, ...], Callable[[Route], Sign]]] = {
    "bedrock": ("botocore", ("AWS_ACCESS_KEY_ID", "AWS_PROFILE"), _aws),
    "vertex": ("google.auth", ("GOOGLE_APPLICATION_CREDENTIALS",), _google),
    "azure": ("azure.identity", ("AZURE_CLIENT_ID", "AZURE_TOKEN_CREDENTIALS"), _azure),
}

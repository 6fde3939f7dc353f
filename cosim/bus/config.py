"""The broker's address and credentials, and the options of a run that uses a broker."""

import os
import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit
lazy import ssl

from cosim.errors import UserError
from cosim.io import files

PASSWORD_VARIABLE = "COSIM_BROKER_PASSWORD"
CA_FILE_VARIABLE = "COSIM_BROKER_CA"
DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
DEFAULT_RUN_NAME = "default"


@dataclass(frozen=True)
class BrokerOptions:
    """How a run uses its broker.

    Attributes:
        url: The broker's URL.
        run_name: The run's name in topics, or None for the default.
        deadline: Seconds to wait for the broker, and for each reply of a remote agent.
        share: Whether the run accepts reports from external vehicles.
        allows_delegation: Whether an agent may delegate routing to SUMO, which needs a live run.
    """

    url: str = field(repr=False)
    run_name: str | None
    deadline: float
    share: bool
    allows_delegation: bool


@dataclass(frozen=True)
class BrokerConfig:
    """The parameters of a connection to a broker."""

    host: str
    port: int
    user: str | None
    password: str | None = field(repr=False)
    tls_context: ssl.SSLContext | None

    @classmethod
    def parse(cls, url: str) -> Self:
        """Parse a broker's URL. No error repeats the URL, since even a malformed one may contain a password.

        Args:
            url: `mqtt://[USER@]HOST[:PORT]`, or `mqtts://` for TLS.

        Returns:
            The parameters, with the password and the certificate authority taken from the environment.
        """
        if re.search(r"//.*:.*@", url):
            raise UserError(
                f"`broker` contains a password, which other users can read in a command. Put it in {PASSWORD_VARIABLE}."
            )
        malformed = UserError("`broker` is not a broker's URL. Write mqtt://[USER@]HOST[:PORT], or mqtts:// for TLS.")
        try:
            parts = urlsplit(url)
            port = DEFAULT_PORTS[parts.scheme] if parts.port is None else parts.port
            (parts.hostname or "").encode("idna")
        except ValueError, KeyError:
            raise malformed from None
        if parts.scheme not in DEFAULT_PORTS or not parts.hostname or not port:
            raise malformed
        if parts.path.strip("/") or parts.query or parts.fragment:
            raise malformed
        user = unquote(parts.username or "") or None
        password = os.environ.get(PASSWORD_VARIABLE) if user else None
        tls_context = _create_tls_context() if parts.scheme == "mqtts" else None
        return cls(parts.hostname, port, user, password, tls_context)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def check_name(name: str, kind: str) -> str:
    """Validate a name that becomes one level of a topic, where `/`, `+` and `#` would address other runs.

    Args:
        name: The name.
        kind: "run" or "agent", for the error message.

    Returns:
        The name.
    """
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name):
        raise UserError(f"The {kind} name {name!r} cannot go in a topic. Use 1 to 64 letters, digits, '_', '.' or '-'.")
    return name


def resolve_run_name(name: str | None) -> str:
    """Validate a run's name.

    Args:
        name: The name that the user gave, if any.

    Returns:
        The name to use in topics.
    """
    return check_name(DEFAULT_RUN_NAME if name is None else name, "run")


def _create_tls_context() -> ssl.SSLContext:
    ca_file = os.environ.get(CA_FILE_VARIABLE)
    if not ca_file:
        return ssl.create_default_context()
    try:
        context = ssl.create_default_context(cafile=files.require_file(ca_file, f"certificate in {CA_FILE_VARIABLE},"))
    except ssl.SSLError:
        raise UserError(
            f"{ca_file} contains no certificate. Set {CA_FILE_VARIABLE} to the certificate authority's PEM file."
        ) from None
    # A private authority seldom has every extension of RFC 5280. The chain and the host name are still verified.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context

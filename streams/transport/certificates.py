"""Loads TLS files, and explains why a server's certificate was rejected."""

import ssl
from typing import Literal

from streams.errors import NextclickError
from streams.settings import KafkaSettings

_OUT_OF_DATE = (9, 10)  # OpenSSL's X509_V_ERR codes
_OTHER_NAME = (62, 64)


def tls_context(settings: KafkaSettings, server: Literal["kafka", "schema_registry"]) -> ssl.SSLContext:
    """Return a context that verifies the server, from the settings whose names start with `server`."""
    ca_file, cert_file, key_file = (
        getattr(settings, f"{server}_{kind}_file") for kind in ("ca", "cert", "key")
    )
    variable = f"NEXTCLICK_{server.upper()}"
    # The paths are not shown: a key's text may have been given in place of one.
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise NextclickError(
            f"{variable}_CA_FILE cannot be read ({error.strerror}); name a file of PEM certificates"
        ) from None
    if cert_file:
        try:
            # With no password given, OpenSSL would wait for one on the terminal.
            context.load_cert_chain(cert_file, key_file, password="")
        except OSError as error:
            raise NextclickError(
                f"{variable}_CERT_FILE or {variable}_KEY_FILE cannot be read ({error.strerror}); "
                "name PEM files of a certificate and its unencrypted key"
            ) from None
    return context


def explain_certificate_error(error: ssl.SSLCertVerificationError, ca_setting: str) -> str:
    """Return the cause and the way out, worded to follow the server's name in a sentence."""
    if error.verify_code in _OTHER_NAME:
        return "has a certificate for another host name; reach it by a name that the certificate lists"
    if error.verify_code in _OUT_OF_DATE:
        return f"has a certificate out of date ({error.verify_message}); renew it, or check this clock"
    return f"has an untrusted certificate ({error.verify_message}); name its authority in {ca_setting}"

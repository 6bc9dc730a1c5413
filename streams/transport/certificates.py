"""Explains why a server's TLS certificate was rejected."""

import ssl

_OUT_OF_DATE = (9, 10)  # OpenSSL's X509_V_ERR codes
_OTHER_NAME = (62, 64)


def explain_certificate_error(error: ssl.SSLCertVerificationError, ca_setting: str) -> str:
    """Return the cause and the way out, worded to follow the server's name in a sentence."""
    if error.verify_code in _OTHER_NAME:
        return "has a certificate for another host name; reach it by a name that the certificate lists"
    if error.verify_code in _OUT_OF_DATE:
        return f"has a certificate out of date ({error.verify_message}); renew it, or check this clock"
    return f"has an untrusted certificate ({error.verify_message}); name its authority in {ca_setting}"

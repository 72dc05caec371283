"""The public parts of a host's certificates and kubeconfigs."""

import base64
import hashlib
from contextlib import suppress

from cryptography import x509

from provision.facts.sections import Sections
from provision.model.vitals import Certificate, Kubeconfig


def authority_digest(pem: str) -> str:
    return hashlib.sha256("".join(pem.split()).encode(errors="replace")).hexdigest()[:12] if pem else ""


def parse_certificates(sections: Sections) -> dict[str, Certificate]:
    """By the file that holds each, which may be a kubeconfig."""
    embedded = {path: _decoded(values.get("client-certificate-data")) for path, values in _entries(sections).items()}
    certificates = {}
    for path, pem in (sections.under("certificate") | embedded).items():
        with suppress(ValueError):
            parsed = x509.load_pem_x509_certificate(pem.encode(errors="replace"))
            names = [e.value for e in parsed.extensions if isinstance(e.value, x509.SubjectAlternativeName)]
            certificates[path] = Certificate(
                parsed.not_valid_before_utc.timestamp(),
                parsed.not_valid_after_utc.timestamp(),
                tuple(str(name.value) for extension in names for name in extension),
            )
    return certificates


def parse_kubeconfigs(sections: Sections) -> dict[str, Kubeconfig]:
    return {
        path: Kubeconfig(
            server=values.get("server", ""),
            authority=authority_digest(_decoded(values.get("certificate-authority-data"))),
            token_id=values.get("token_id", ""),
        )
        for path, values in _entries(sections).items()
    }


def _entries(sections: Sections) -> dict[str, dict[str, str]]:
    return {path: next(sections.blocks(f"kubeconfig {path}")) for path in sections.under("kubeconfig")}


def _decoded(data: str | None) -> str:
    with suppress(ValueError):
        return base64.b64decode(data or "").decode()
    return ""

"""Make what hosts say safe to show: no credential, and nothing that could steer a terminal."""

import re

_SECRETS = (
    re.compile(r"(?<=://)[^/\s]+(?=@)"),  # Credentials in a URL.
    re.compile(r"(?<=[?&]token=)[^&\s]+"),
    re.compile(r"(?<=\b[a-z0-9]{6}\.)[a-z0-9]{16}\b"),  # The secret half of a bootstrap token.
    re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----", re.DOTALL),
    re.compile(r"(?<=client-key-data: )\S+"),
)
_NAME = (
    r"(?:passw(?:or)?d|passphrase|(?:\b|_|pg|db)(?:pass|pwd|auth)\b|secret|token|psk|credential|"
    r"(?:api|access|private|client|certificate|encryption)[_-]?key)"
)
_KUBEADMS_CONTEXT = r"system:(?:kube-scheduler|kube-controller-manager|node:[a-z0-9.-]+)@"
_PATTERNS = (
    re.compile(r"(-----BEGIN [A-Z ]*PRIVATE KEY-----).*", re.DOTALL),
    re.compile(r"(?i)(\b(?:bearer|basic|authorization: \w+) +)[\w.~+/=-]{6,}"),
    # A name that tells, then its value: quoted, perhaps within quotes, or up to the next space.
    re.compile(rf"""(?i)({_NAME}[\w-]*\\*["']? *[=:] *\\*["'])(?:[^"'\\]|\\[^"'])+"""),
    re.compile(rf"""(?i)({_NAME}[\w-]*\\*["']? *[=:] *)(?!\\*["'{{\[])[^\s"',]+"""),
    re.compile(rf"(?i)(--[\w-]*{_NAME}[\w-]* +|\bpassword (?:is )?)(?!-)[^\s\"']+"),
    # A proxy's URL needs no scheme.
    re.compile(rf"""()(?<![^\s="'])(?!{_KUBEADMS_CONTEXT})[^\s:/="']+:(?!//)[^\s/"']+(?=@(?!sha256))"""),
    re.compile(r"""(calling webhook.*? \\?"https://[^/"\s]+/)[^"\s\\]+"""),  # Some take their key in the path.
    re.compile(r"((?:\s-u|--user)[ =]\S+?:)\S+"),
    re.compile(r"()\beyJ[\w-]{6,}\.[\w.-]+"),  # A JSON web token.
    re.compile(r"()\b(?:AKIA[A-Z0-9]{12,}|gh[opsu]_\w{20,}|glpat-[\w-]{16,}|xox[abp]-[\w-]{10,})"),
    # Long, and mixing cases with digits, as keys do and paths, digests and names do not.
    re.compile(r"()(?<![\w+/=])(?=[a-z0-9+]*[A-Z])(?=[A-Z0-9+]*[a-z])(?=[A-Za-z+]*\d)[A-Za-z0-9+][A-Za-z0-9+/]{39,}=*"),
)
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*\x07?)")
_INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def redact(text: str) -> str:
    """A second line of defence: secrets travel on standard input, which is never logged."""
    for pattern in _SECRETS:
        text = pattern.sub("***", text)
    return text


def without_secrets(text: str) -> str:
    text = redact(_INVISIBLE.sub("", _ESCAPES.sub("", text)))
    for pattern in _PATTERNS:
        text = pattern.sub(r"\1***", text)
    return text


def scrubbed(text: str) -> str:
    """As one line."""
    return " ".join(without_secrets(text).split())

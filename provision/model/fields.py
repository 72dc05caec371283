"""The kinds of value that an inventory holds, each with the check that keeps it sound."""

import base64
import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Interface, IPv4Network
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    model_validator,
)

from provision.model.upstream import CLOUD_IMAGES, OLDEST_KUBERNETES, SITES, Site
from provision.model.version import Version

_RESERVED = [IPv4Network(block) for block in ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3")]
Port = Annotated[int, Field(ge=1, le=65535)]
_LABEL = r"[A-Za-z0-9]([A-Za-z0-9_-]*[A-Za-z0-9])?"
_IMAGE = r"(?a)(\w[\w.-]*(:\d+)?/)?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?"
KubeadmKind = Literal[
    "InitConfiguration", "ClusterConfiguration", "JoinConfiguration", "KubeletConfiguration", "KubeProxyConfiguration"
]
Encapsulation = Literal["vxlan", "ipip"]
DownloadsVia = Literal["cache", "bundle"] | None


@dataclass(frozen=True)
class Range:
    """An address range as somebody wrote it, perhaps with host bits."""

    written: str
    network: IPv4Network


def _range(value: Any) -> Range | None:
    if value is None or isinstance(value, Range):
        return value
    text = str(value).strip()
    if text.lower() == "auto":
        return None
    try:
        network = IPv4Interface(text).network
    except ValueError:
        network = None
    if network is None or "/" not in text:
        raise ValueError(f"{text!r} is not an IPv4 range; write it like 10.244.0.0/16, or auto")
    for block in _RESERVED:
        if network.overlaps(block):
            raise ValueError(f"{text} overlaps {block}, which is reserved; use a private range like 10.244.0.0/16")
    return Range(text, network)


def _kubernetes(value: Any) -> Version | None:
    if value is None or isinstance(value, Version):
        return value
    version = Version.parse(str(value))
    if version.major != 1 or version.is_older_than(OLDEST_KUBERNETES):
        raise ValueError(f"Kubernetes {version} is not supported; the oldest version is {OLDEST_KUBERNETES}")
    return version


def shaped(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            # A URL or user:password holds a secret, so it is not repeated.
            raise ValueError(f"{'this' if re.search('[@:=]', text) else repr(text)} is not {expected}")
        return text

    return AfterValidator(check)


def local_path(value: Path, info: ValidationInfo) -> Path:
    if "\0" in str(value):
        raise ValueError("a path cannot hold a NUL character")
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    try:
        return folder / value.expanduser()
    except RuntimeError:
        raise ValueError(f"{value} starts with the home of a user that does not exist; is a / missing?") from None


def _source(value: str, info: ValidationInfo) -> str:
    return value if is_url(value) else str(local_path(Path(value), info))


def is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def file_name_in(source: str) -> str:
    """The last part of a path or a URL, which holds no password or token."""
    return source.partition("?")[0].replace("\\", "/").rpartition("/")[2]


def is_image_name(text: str) -> bool:
    return bool(re.fullmatch(_IMAGE, text))


def split_credentials(url: str) -> tuple[str, str | None]:
    """The URL without its user and password, and those as the value of an Authorization header."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    header = f"Basic {base64.b64encode(unquote(login).encode()).decode()}" if login else None
    return parts._replace(netloc=host).geturl(), header


def mirror_location(url: str) -> str:
    """A mirror as the start of an image's name."""
    parts = urlsplit(url)
    return parts.netloc + re.sub(r"^/v2(?=/|$)", "", parts.path).rstrip("/")


@dataclass(frozen=True)
class Endpoint:
    """Where the nodes reach the API."""

    address: str
    port: int

    @classmethod
    def parse(cls, value: Any) -> "Endpoint":
        match = re.fullmatch(r"(?:https://)?([a-z0-9][a-z0-9.-]*)(?::([0-9]{1,5}))?/?", str(value).strip().lower())
        if not match or not 0 < int(match[2] or 6443) < 65536:
            raise ValueError("this is not an endpoint; write it like api.example.org:8443 or 192.168.56.9:8443")
        return cls(_address(match[1]), int(match[2] or 6443))

    def __str__(self) -> str:
        return f"{self.address}:{self.port}"


def _address(text: str) -> str:
    if re.fullmatch(r"[\d.]+", text):
        IPv4Address(text)
    return text


def split_jumps(value: Any) -> Any:
    """ssh's user@host:port,next@host as a list of settings."""
    hops = value.split(",") if isinstance(value, str) else [value] if isinstance(value, dict) else value
    return [_hop(hop) if isinstance(hop, str) else hop for hop in hops] if isinstance(hops, list) else hops


def _hop(text: str) -> dict[str, str]:
    user, _, place = text.strip().removeprefix("ssh://").rpartition("@")
    match = re.fullmatch(r"\[(.+)\](?::(\d+))?", place) or re.fullmatch(r"([^:]+):(\d+)", place)
    address, port = match.groups() if match else (place, None)
    return {key: value for key, value in (("user", user), ("address", address), ("port", port)) if value}


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_word)
AutoRange = Annotated[Range | None, PlainValidator(_range)]
AutoBool = Annotated[bool | None, BeforeValidator(lambda value: None if _word(value) == "auto" else value)]
ApiEndpoint = Annotated[Endpoint | None, PlainValidator(lambda value: value and Endpoint.parse(value))]
KubernetesVersion = Annotated[Version | None, PlainValidator(_kubernetes)]
User = Annotated[str, shaped(r"\w[\w.@\\$+-]*", "a user name")]
LocalPath = Annotated[Path, AfterValidator(local_path)]  # Relative to the file that names it.
ManifestSource = Annotated[str, AfterValidator(_source)]  # A local path or a URL.
Name = Annotated[
    str, shaped(rf"(?=.{{1,63}}$){_LABEL}(\.{_LABEL})*", "a name: use up to 63 letters, digits, dots and dashes")
]
Address = Annotated[
    str,
    shaped(r"\w[\w.-]*|[0-9a-fA-F]*:[0-9a-fA-F]*:[\w:.%]*", "a host name or an IP address"),
    AfterValidator(_address),
]
Url = Annotated[str, shaped(r"https?://[^\s\"'\\#]+", "a URL that starts with http:// or https://")]
Registry = Annotated[str, shaped(r"\w[\w.-]*(:\d+)?", "the name of a registry, such as docker.io")]
ImageName = Annotated[str, shaped(_IMAGE, "the name of an image, such as nginx:1.29")]
SshOption = Annotated[str, AnyCase, shaped(r"(?!host$|match$)[a-z0-9]+", "the name of an ssh option")]
OneLine = Annotated[str, shaped(r"\S.*", "one line of text")]
Sha256 = Annotated[str, AnyCase, shaped("[0-9a-f]{64}", "a SHA-256 of 64 hex digits")]
# gpg prints it in groups, with spaces between them.
Fingerprint = Annotated[
    str, AfterValidator(lambda text: text.replace(" ", "").upper()), shaped("[0-9A-F]{40}", "a whole fingerprint")
]
Word = Annotated[str, shaped(r"[\w.*/:][\w.*/:+-]*", "a single word")]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class Mirrors(Settings):
    packages: Url = SITES["packages"]
    """For the deb and rpm repositories of Kubernetes."""
    registries: dict[Registry, Url] = {}
    """The URL of a mirror for each image registry, under its name, such as `registry.k8s.io`."""
    binaries: Url = SITES["binaries"]
    """For kubeadm, the kubelet and kubectl as release files."""
    github: Url = SITES["github"]
    """For containerd, runc, the CNI plugins, crictl and cri-dockerd."""
    cri_o: Url = SITES["cri_o"]
    """For CRI-O's repositories."""
    cri_o_binaries: Url = SITES["cri_o_binaries"]
    """For CRI-O's release files."""
    docker: Url = SITES["docker"]
    """For Docker's rpm repository."""
    helm: Url = SITES["helm"]
    """For Helm's release file."""
    cloud_images: Url = CLOUD_IMAGES
    """For the image that a Vagrant lab boots."""
    signing_keys: tuple[Fingerprint, ...] = ()
    """The fingerprints of more keys to trust, for a mirror that signs with a key of its own."""
    checksums: dict[Word, Sha256] = {}
    """The SHA-256 of each release file that you built yourself, under the file's name."""

    def address(self, site: Site) -> str:
        url: str = getattr(self, site)
        return url.rstrip("/")


@dataclass(frozen=True)
class DownloadSettings:
    """Where this computer gets what a lab needs."""

    mirrors: Mirrors
    local_mirror: str | None = None
    bundle: Path | None = None


class Proxy(Settings):
    http: Url | None = Field(None, repr=False)
    """The proxy's URL for HTTP. It may hold a user and a password."""
    https: Url | None = Field(None, repr=False)
    """The proxy's URL for HTTPS. If you give only one of the two, it serves for both."""
    no_proxy: tuple[Word, ...] = ()
    """Names and addresses to reach without the proxy. The nodes and the cluster's ranges are added for you."""

    @model_validator(mode="after")
    def _names_a_proxy(self) -> Self:
        if not (self.http or self.https):
            raise ValueError("give http or https, the URL of the proxy")
        return self

    @property
    def urls(self) -> dict[str, str]:
        """By scheme. Either stands in for the other."""
        return {"http": self.http or self.https or "", "https": self.https or self.http or ""}

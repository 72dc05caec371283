"""Add-ons: what the inventory asks for, and what a cluster has."""

from dataclasses import dataclass
from difflib import get_close_matches
from ipaddress import IPv4Address, IPv4Network
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainValidator, TypeAdapter, ValidationError

AddonName = Literal["metrics-server", "metallb", "local-path"]
ADDON_NAMES: tuple[AddonName, ...] = get_args(AddonName)
ADDON_LABEL = "provision-addon"  # On the Deployment of each add-on that provision installed.


@dataclass(frozen=True)
class Pool:
    """Addresses for LoadBalancer Services, both ends included."""

    first: IPv4Address
    last: IPv4Address

    @classmethod
    def parse(cls, text: str) -> Self:
        first, dash, last = map(str.strip, text.partition("-"))
        try:
            network = IPv4Network(first, strict=False)
            ends = (IPv4Address(first), IPv4Address(last)) if dash else (network[0], network[-1])
        except ValueError:
            raise ValueError(f"{text!r} is not a pool; write it like 192.168.56.240-192.168.56.249, or auto") from None
        if ends[0] > ends[1]:
            raise ValueError(f"{text} ends before it starts")
        return cls(*ends)

    def __contains__(self, address: IPv4Address) -> bool:
        return self.first <= address <= self.last

    def __str__(self) -> str:
        return f"{self.first}-{self.last}"


def _pool(value: Any) -> Pool | None:
    return None if value is None or str(value).strip().lower() == "auto" else Pool.parse(str(value))


class AddonSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    pool: Annotated[Pool | None, PlainValidator(_pool)] = None
    """For metallb."""


def _by_name(value: Any) -> dict[str, Any]:
    """A list of names will do, and so will true or false in place of settings."""
    given: dict[str, Any] = {}
    for entry in value if isinstance(value, list) else [value]:
        for written, settings in entry.items() if isinstance(entry, dict) else [(str(entry), None)]:
            name = written.strip().lower()
            if name not in ADDON_NAMES:
                hint = "".join(f" Did you mean {close}?" for close in get_close_matches(name, ADDON_NAMES, n=1))
                raise ValueError(f"there is no add-on {written}; there are {', '.join(ADDON_NAMES)}.{hint}")
            if name in given:
                raise ValueError(f"{name} is given twice")
            if name != "metallb" and isinstance(settings, dict) and settings:
                raise ValueError(f"{name} has no settings")
            given[name] = (
                {} if settings is None else settings if isinstance(settings, dict) else _switch(name, settings)
            )
    return {name: settings for name, settings in given.items() if settings is not None}


def _switch(name: str, value: Any) -> dict[str, Any] | None:
    try:
        return {} if TypeAdapter(bool).validate_python(value) else None
    except ValidationError:
        raise ValueError(f"expected true or false after {name}, or keys and values such as metallb's pool") from None


Addons = Annotated[dict[AddonName, AddonSettings], BeforeValidator(_by_name)]


@dataclass(frozen=True)
class AddonFacts:
    ours: tuple[AddonName, ...] = ()
    """Those that provision installed."""
    pool: tuple[str, ...] = ()
    """The entries of the address pool that provision made, as they are now."""
    has_other_pools: bool = False
    default_classes: tuple[str, ...] = ()

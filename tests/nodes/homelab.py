"""inventories/homelab.yml on sandbox nodes, with as much of it as this computer can get."""

import re
import urllib.request
from pathlib import Path

import yaml
from charts import bare_gateway_api, hello_with_traps, publish, registry, repository
from recorded import ROOT
from running import Machines, hand_built, has_manifests

GREETING = "Hello from the homelab"
SECRET = "corr3ct-h0rse"


def in_the_sandbox(folder, name, workers=()):
    """The inventory's text. MetalLB and local-path need their images."""
    lab = yaml.safe_load((ROOT / "inventories/homelab.yml").read_text())
    del lab["ssh"]
    lab |= {"cluster": {"name": name, "cni": "bridge"}, "control_planes": ["cp1"], "workers": list(workers)}
    lab["addons"] = {addon: {} for addon in lab["addons"]}
    lab["sandbox"] = {"files": "files"}
    if (images := hand_built("addon-images", or_else=Path("/nonexistent"))).exists():
        lab["sandbox"]["images"] = str(images)
    else:
        lab["addons"] = {"ingress": {}}
        del lab["charts"][0]["values"]["storage"]
    if not has_manifests("ingress"):
        (folder / "gateway-api.yml").write_text(bare_gateway_api())
        lab["addons"]["ingress"] = {"gateway_api": "gateway-api.yml"}
    lab["charts"][0]["values"]["database"] = {"login": SECRET, "unset": None, "text": "é😀\u2028{{ .Release.Name }}"}
    hello_with_traps(folder / "charts/hello")
    publish(folder / "files", repository("1.0.0", "1.1.0") | registry("2.0.0"))
    return yaml.safe_dump(lab)


def edited(lab, change):
    settings = yaml.safe_load(lab.inventory.read_text())
    change(settings)
    path = lab.inventory.with_name("edited.yml")
    path.write_text(yaml.safe_dump(settings))
    return Machines(path)


def with_values(lab, **values):
    return edited(lab, lambda settings: settings["charts"][0]["values"].update(values))


def url_in(result):
    (url,) = re.findall(r"curl -H 'Host: ITS-HOST' (\S+)", "\n".join(result["notes"]))
    return url


def page(url, host="hello.lab.test"):
    """As this computer gets it, at the first try."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(urllib.request.Request(url, headers={"Host": host}), timeout=10).read().decode().strip()

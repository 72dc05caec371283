"""Change one value at random, in a file or an object that kubeadm has made."""

import copy
import json
import re
import tomllib
from dataclasses import dataclass

import tomlkit
import yaml
from tuning import MANIFESTS

FILES = [
    *(
        ("cp1", f"{MANIFESTS}/{name}.yaml")
        for name in ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
    ),
    ("cp1", "/etc/kubernetes/scheduler.conf"),
    ("cp1", "/etc/kubernetes/controller-manager.conf"),
    ("w1", "/etc/kubernetes/kubelet.conf"),
    ("w1", "/var/lib/kubelet/config.yaml"),
    ("w1", "/var/lib/kubelet/kubeadm-flags.env"),
    ("w1", "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf"),
    ("w1", "/etc/containerd/config.toml"),
]
OBJECTS = [
    *("daemonset/kube-proxy", "configmap/kube-proxy", "configmap/coredns", "deployment/coredns", "service/kube-dns"),
    *("clusterrole/system:coredns", "clusterrolebinding/system:coredns", "clusterrolebinding/kubeadm:node-proxier"),
]
LEFT_ALONE = ("status", "annotations", "resourceVersion", "uid", "creationTimestamp", "generation")
# A small change to one of these breaks nothing, and trying that out takes up to a minute.
HARMLESS = re.compile(
    r"\w+(Seconds|Threshold|Limit)|readOnly\w*|tier|weight|max(Surge|Unavailable)|terminationMessagePath|"
    r"--bootstrap-kubeconfig|--pod-infra-container-image"
)


@dataclass
class Mutation:
    host: str
    place: str
    """A path, or an object."""
    names: set[str]
    """A finding has named the key if it has one of these: the key, or for an entry of a list, the entry or its name."""
    text: str
    old: object
    new: object

    def is_named_in(self, text):
        rest = text.replace(self.place, "")
        return rest != text and any(re.search(rf"(?<![A-Za-z]){re.escape(n)}(?![A-Za-z])", rest) for n in self.names)

    def __str__(self):
        return f"{self.place}: {sorted(self.names)}: {str(self.old)[:60]} -> {str(self.new)[:60]}"


def draw(texts, random):
    while True:
        mutation = _any_mutation(texts, random)
        if not any(map(HARMLESS.fullmatch, mutation.names)):
            return mutation


def _any_mutation(texts, random):
    host, place = random.choice([*FILES, *(("cp1", name) for name in OBJECTS)])
    text = texts[place]
    if place.endswith((".env", "kubeadm.conf")):
        return Mutation(host, place, *_in_a_unit(text, random))
    if place.endswith(".toml"):
        return Mutation(host, place, *in_a_document(tomllib.loads(text), random, tomlkit.dumps))
    document = yaml.safe_load(text)
    if not place.startswith("configmap/"):
        return Mutation(host, place, *in_a_document(document, random))
    part = random.choice(sorted(document["data"]))
    mutate = _in_a_corefile if part == "Corefile" else lambda text, random: in_a_document(yaml.safe_load(text), random)
    names, document["data"][part], old, new = mutate(document["data"][part], random)
    return Mutation(host, place, names, json.dumps(document), old, new)


def read_all(lab):
    """By place. The objects are left out while the API server does not answer."""
    texts = {}
    for host in ("cp1", "w1"):
        paths = [path for holder, path in FILES if holder == host]
        whole = lab.attempt(host, f"for file in {' '.join(paths)}; do cat $file; printf '\\0'; done").stdout.decode()
        texts |= zip(paths, whole.split("\0"), strict=False)
    listed = lab.attempt("cp1", f"timeout 5 kubectl -n kube-system get {' '.join(OBJECTS)} -o json")
    for name, item in zip(OBJECTS, json.loads(listed.stdout)["items"], strict=True) if listed.ok else ():
        metadata = {key: value for key, value in item["metadata"].items() if key not in LEFT_ALONE}
        texts[name] = json.dumps({key: item[key] for key in item if key != "status"} | {"metadata": metadata})
    return texts


def write(lab, host, place, text):
    """And restart what reads it, as its owner would. False if the API server refuses the change."""
    lab.put(host, "/root/mutated", text.encode())
    if not place.startswith("/"):
        label = "kube-proxy" if "prox" in place else "kube-dns"
        delete = f"kubectl -n kube-system delete pods -l k8s-app={label} --force"
        return lab.attempt(host, f"kubectl replace -f /root/mutated && {delete}").ok
    unit = "containerd" if "containerd" in place else "kubelet"
    program = re.search(r"(etcd|apiserver|scheduler|controller-manager)\.(conf|yaml)", place)
    # Left to itself, the old program could go on for half a minute.
    end = f"pkill -KILL -f '^(kube-)?{program[1]} '" if program else "true"
    if "etcd" in place:  # A kubelet starts no pod for minutes while an API server lets its requests hang.
        end += "; pkill -KILL -f '^kube-apiserver '"
    elif program and program[1] != "apiserver":  # As when it ends in good order. The next would wait 15 s to lead.
        end += f"""; kubectl -n kube-system patch lease kube-{program[1]} -p '{{"spec":{{"holderIdentity":""}}}}'"""
    lab.attempt(
        host,
        f"systemctl stop {unit}; cat /root/mutated > {place}; {end}\n"
        f"systemctl daemon-reload; systemctl reset-failed {unit}; systemctl start {unit}",
    )
    return True


def in_a_document(document, random, dump=yaml.safe_dump):
    document = copy.deepcopy(document)
    parent, position, name = random.choice(list(_leaves(document, "")))
    old = parent[position]
    flag, equals, value = old.partition("=") if str(old).startswith("--") else ("", "", old)
    how = random.choice(["value", "value", "value", "delete", "key"])
    if how == "delete":
        new = None
        del parent[position]
    elif how == "key" and flag:
        new = parent[position] = f"--{_mistyped(flag[2:], random)}{equals}{value}"
    else:
        new = parent[position] = f"{flag}={_changed(value, random)}" if flag else _changed(value, random)
    names = {flag or name, *([str(old)] if (isinstance(parent, list) or name == "name") and not flag else [])}
    return names, dump(document), old, new


def _in_a_unit(text, random):
    setting = random.choice(list(re.finditer(r'(--[\w-]+|ExecStart)=([^\s"]+)', text)))
    new = _changed(setting[2], random)
    return {setting[1]}, text[: setting.start(2)] + new + text[setting.end(2) :], setting[2], new


def _in_a_corefile(text, random):
    word = random.choice(list(re.finditer(r"[\w./:-]{2,}", text)))
    new = _changed(word[0], random)
    directives = re.findall(r"(?m)^ {0,4}([^\s}]+)", text[: word.end()])
    return {directives[-1]}, text[: word.start()] + new + text[word.end() :], word[0], new


def _leaves(value, name):
    for position, item in value.items() if isinstance(value, dict) else enumerate(value):
        own = position if isinstance(position, str) else name
        if isinstance(item, dict | list) and own not in LEFT_ALONE:
            yield from _leaves(item, own)
        elif (item is False or item not in (None, "", 0, "0s")) and own not in LEFT_ALONE:
            yield value, position, own


def _changed(value, random):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + random.randint(1, 9)
    if value in ("true", "false"):
        return "false" if value == "true" else "true"
    # Of an address only the last number changes, so that it stays on the test's own network.
    if number := re.search(r"\d+(?=(/\d+)?$)", value):
        return f"{value[: number.start()]}{int(number[0]) + random.randint(20, 29)}{value[number.end() :]}"
    return _mistyped(value, random)


def _mistyped(text, random):
    position = random.randrange(len(text))
    return text[:position] + text[position + 1 :]

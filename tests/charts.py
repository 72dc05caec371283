"""Charts for the tests, and the files of a repository and of a registry that have them."""

import hashlib
import json
import shutil

import yaml
from recorded import ROOT

from provision.files.charts import files_of_chart, packed

HELLO = ROOT / "inventories" / "charts" / "hello"
HOOK = """\
{{- if .Values.migration }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-delete-policy: "before-hook-creation,hook-failed"}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: {{ .Values.image }}
          env: [{name: LOGIN, value: {{ .Values.migration.login | quote }} }]
          command: [sh, -c, 'echo "the database refuses $LOGIN"; exit 3']
{{- end }}
"""
SCHEMA = {"type": "object", "properties": {"pin": {"type": "string", "pattern": "^[0-9]+$"}}}


def hello_with_traps(folder):
    """The example's chart, with a hook that fails and a schema."""
    shutil.copytree(HELLO, folder, dirs_exist_ok=True)
    (folder / "templates/hook.yaml").write_text(HOOK)
    (folder / "values.schema.json").write_text(json.dumps(SCHEMA))
    return folder


def hello_archive(version):
    files = files_of_chart(HELLO)
    return packed(files | {"Chart.yaml": f"apiVersion: v2\nname: hello\nversion: {version}\n".encode()})


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def repository(*versions):
    archives = {f"hello-{version}.tgz": hello_archive(version) for version in versions}
    entries = [
        {"name": "hello", "version": version, "urls": [name], "digest": sha256(content)}
        for version, (name, content) in zip(versions, archives.items(), strict=True)
    ]
    files = archives | {"index.yaml": yaml.safe_dump({"apiVersion": "v1", "entries": {"hello": entries}}).encode()}
    return {f"charts/{name}": content for name, content in files.items()}


def registry(*versions):
    tags = [version.replace("+", "_") for version in versions]
    files = {"v2/course/hello/tags/list": json.dumps({"tags": ["latest", "20260101-nightly", "9", *tags]}).encode()}
    for version, tag in zip(versions, tags, strict=True):
        digest = f"sha256:{sha256(content := hello_archive(version))}"
        layer = {"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "digest": digest}
        files[f"v2/course/hello/manifests/{tag}"] = json.dumps({"schemaVersion": 2, "layers": [layer]}).encode()
        files[f"v2/course/hello/blobs/{digest}"] = content
    return files


def publish(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


def bare_gateway_api():
    """The Gateway API's kinds with one default, for where upstream's definitions cannot be had."""
    group, anything = "gateway.networking.k8s.io", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    matches = {"type": "array", "items": anything, "default": [{"path": {"type": "PathPrefix", "value": "/"}}]}
    rules = {"type": "array", "items": anything | {"properties": {"matches": matches}}}
    schema = anything | {"properties": {"spec": anything | {"properties": {"rules": rules}}}}  # Traefik counts on that.
    served = {"served": True, "schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}}
    plurals = {kind: f"{kind.lower()}s" for kind in ("Gateway", "HTTPRoute", "GRPCRoute", "TLSRoute", "ReferenceGrant")}
    plurals |= {"GatewayClass": "gatewayclasses", "BackendTLSPolicy": "backendtlspolicies"}
    return yaml.safe_dump_all(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved"}},
            "spec": {
                "group": group,
                "names": {"kind": kind, "plural": plural},
                "scope": "Cluster" if kind == "GatewayClass" else "Namespaced",
                "versions": [{"name": name, "storage": name == "v1", **served} for name in ("v1", "v1beta1")],
            },
        }
        for kind, plural in plurals.items()
    )

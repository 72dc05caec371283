"""Use a lab as its owner does: from a folder below its inventory, which is never typed."""

import json
import os
import signal
import subprocess
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from running import PROVISION, eventually, provision, provision_json

from provision.model.upstream import PROBE_IMAGE

# It serves /data, and its own name in /data/pod.
WEB = f"""\
apiVersion: apps/v1
kind: Deployment
metadata: {{name: web}}
spec:
  selector: {{matchLabels: {{app: web}}}}
  template:
    metadata: {{labels: {{app: web}}}}
    spec:
      terminationGracePeriodSeconds: 1
      volumes: [{{name: data, emptyDir: {{}}}}]
      containers:
        - name: web
          image: "{PROBE_IMAGE}"
          command: [sh, -c, "hostname > /data/pod; exec httpd -f -p 8000 -h /data"]
          ports: [{{name: http, containerPort: 8000}}]
          volumeMounts: [{{name: data, mountPath: /data}}]
---
apiVersion: v1
kind: Service
metadata: {{name: web}}
spec: {{selector: {{app: web}}, ports: [{{port: 80, targetPort: http}}]}}
"""


@dataclass
class Desk:
    folder: Path

    @classmethod
    def below(cls, inventory):
        (folder := inventory.parent / "week 1").mkdir(exist_ok=True)
        return cls(folder)

    def run(self, *arguments, expect=0, **options):
        done = provision(*arguments, cwd=self.folder, **options)
        assert done.returncode == expect, done.stderr + done.stdout
        assert "Traceback" not in done.stderr
        return done.stdout.strip() if expect == 0 else done.stderr

    def json(self, *arguments, **options):
        return provision_json(*arguments, cwd=self.folder, **options)

    def sh(self, host, command):
        return self.run("exec", host, "--", f"set -e; {command}")

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    @contextmanager
    def forwarding(self, *arguments):
        """Yields the first of the forwarded ports, as --json has it."""
        command = ["env", "--default-signal=INT", *PROVISION, "forward", *arguments, "--json"]
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True) as process:
            try:
                printed = ""
                while (line := process.stdout.readline()) not in ("}\n", ""):
                    printed += line
                result = json.loads(printed + line)
                assert result["ok"], result["error"]
                yield result["forwarded"][0]
            finally:
                process.send_signal(signal.SIGINT)
        assert process.returncode == 0

    def killed_when(self, has_begun, *arguments):
        """With all that it has started, as when a terminal is closed."""
        with subprocess.Popen([*PROVISION, *arguments], cwd=self.folder, start_new_session=True) as process:
            while not has_begun():
                assert process.poll() is None
            os.killpg(process.pid, signal.SIGKILL)


def fetched(forwarded, path):
    def fetch():
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), opener.open(f"http://127.0.0.1:{forwarded['local_port']}/{path}", timeout=30) as answer:
            return answer.read()

    return eventually(fetch).decode().strip()

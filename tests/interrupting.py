"""What it takes to interrupt a run: a link that can fail, and a command that runs meanwhile."""

import queue
import random
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import yaml
from running import PROVISION, eventually


class Relay:
    """A port on loopback that leads to a node's sshd. What is lost comes again a moment later, as with TCP."""

    def __init__(self, address, delay=0.0, loss=0.0):
        self._address, self._delay, self._loss = address, delay, loss
        self._random = random.Random(7)
        self._server = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.port = self._server.getsockname()[1]
        self.flowing = threading.Event()
        """Clear it for silence: nothing passes, not even a close."""
        self.flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._sockets.append(self._server)
        self.cut()
        self.flowing.set()

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for end in sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._server.accept()
                far = socket.create_connection((self._address, 22))
                self._sockets += [near, far]
                for source, target in ((near, far), (far, near)):
                    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    in_flight = queue.Queue(64)
                    threading.Thread(target=self._read, args=(source, in_flight), daemon=True).start()
                    threading.Thread(target=self._write, args=(target, in_flight), daemon=True).start()

    def _read(self, source, in_flight):
        with suppress(OSError):
            while data := source.recv(65536):
                in_flight.put((time.monotonic() + self._delay * (4 if self._random.random() < self._loss else 1), data))
        in_flight.put((0, b""))

    def _write(self, target, in_flight):
        with suppress(OSError):
            while True:
                due, data = in_flight.get()
                time.sleep(max(due - time.monotonic(), 0))
                self.flowing.wait()
                if not data:
                    target.shutdown(socket.SHUT_RDWR)
                    return
                target.sendall(data)


def playbook(folder, *tasks, name="play.yml"):
    """A task that is only text is a script."""
    entries = [{"shell": task} if isinstance(task, str) else task for task in tasks]
    (folder / name).write_text(yaml.safe_dump([{"name": "Slow work", "hosts": "cp1", "tasks": entries}]))
    return folder / name


@contextmanager
def started(*arguments):
    # Whatever a shell starts in the background ignores Ctrl-C, and hands that on.
    command = ["env", "--default-signal=INT", *PROVISION, *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=-1, stderr=-1, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_file(machines, path):
    eventually(lambda: machines.attempt("cp1", f"test -e {path}").ok, 30)

"""A run that dies by SIGKILL: `python dying.py INVENTORY COMMAND OPTIONS CHANGES SECONDS`.

It dies so many seconds after so many changes, or with the next change if that ends sooner.
"""

import json
import signal
import sys
import threading
from itertools import count

from provision import Changed, Lab

inventory, command, options, changes, seconds = sys.argv[1:]
made = count(1)


def on_event(event):
    if isinstance(event, Changed):
        number = next(made)
        sys.stderr.write(f"{number} {event.change.host}: {event.change.summary}\n")
        if number == int(changes):
            threading.Timer(float(seconds), signal.raise_signal, [signal.SIGKILL]).start()
        elif number > int(changes):
            signal.raise_signal(signal.SIGKILL)


getattr(Lab.load(inventory, on_event=on_event), command)(**json.loads(options))

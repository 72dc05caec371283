version: 1
title: Share a folder between two containers
domain: storage
minutes: 7
namespace: legacy
vary:
  file: [app.log, events.log]
hints:
  - Containers of one pod have separate files, unless both mount the same volume.
  - An `emptyDir` lasts as long as its pod. `tail -F FILE` prints a file as it grows, and waits for one that is not there yet.
explanation: Such a helper is called a sidecar. An init container with `restartPolicy` Always serves as well.

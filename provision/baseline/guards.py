"""The settings that a repair leaves to their owner, even if the cluster would start without them."""

import re

ETCD_FOLDER = r"--data-dir|.*etcd-data\.(hostPath\.path|mountPath)"
# These differ by rights after a restore and on a control plane that joined. kubeadm's would lead to other data.
ETCDS_DATA = re.compile(rf"{ETCD_FOLDER}|--initial-cluster")
CONTAINERDS_DATA = ("root", "state")
# Without these, Secrets could not be read, or would be open to more people.
ACCESS_CONFIGS = re.compile(r"--(encryption-provider|authorization|admission-control)-config")
# Any of the above, on a line that does not parse.
GUARDED_LINE = re.compile(rf"^\s*({'|'.join(CONTAINERDS_DATA)})\b|data-dir|encryption|authorization|admission")

"""The groups that kubespray makes while it runs, and that its group_vars are written for."""

from copy import deepcopy

from provision.inventory.ansible.tree import Tree

_MADE_OF = {
    "kube_control_plane": ("kube-master",),
    "kube_node": ("kube-node",),
    "calico_rr": ("calico-rr",),
    "no_floating": ("no-floating",),
    "k8s_cluster": ("kube_control_plane", "kube_node", "calico_rr"),
}


def is_kubespray(tree: Tree) -> bool:
    return "kube_control_plane" in tree.groups or "kube-master" in tree.groups


def with_dynamic_groups(written: Tree) -> Tree:
    """They gain hosts and not children, so the other groups keep their precedence."""
    if not is_kubespray(written):
        return written
    tree = deepcopy(written)
    for name, parts in _MADE_OF.items():
        for part in (part for part in parts if part in tree.groups):
            tree.group(name, origin := tree.groups[part].origin)
            for host in tree.members(part):
                tree.add_host(name, host, None, {}, origin)
    return tree

"""Words in the names of groups and hosts, as regular expressions for what `spaced` returns."""

import re

from provision.model.hosts import Role

ROLES = {
    Role.CONTROL_PLANE: "master|control-?plane|controller|control|ctrl|cp|server",
    Role.WORKER: "worker|node|minion|agent|slave",
    Role.LOAD_BALANCER: "load-?balancer|lb|haproxy",
}
PRODUCT = r"\b(kubernetes|kubeadm|kube|k8s|k3s|rke2?)"
OTHER_SOFTWARE = (
    r"\b(db|database|sql|mysql|mariadb|galera|pg|pgsql|postgres(ql)?|mongo(db)?|redis|cassandra|es|elastic(search)?"
    r"|opensearch|kafka|rabbitmq|ci|jenkins|gitlab|buildbot|ansible|awx|salt|puppet|spark|hadoop|hdfs|yarn|airflow"
    r"|celery|slurm|mesos|nomad|consul|docker|swarm|openstack|proxmox|pve|ceph|gluster|nfs|dns|ldap|domain|zabbix)\b"
)
ENVIRONMENT = r"\b(prod|production|prd|preprod|nonprod|dev|devel|development|stage|staging|stg|test|testing|qa|uat)\b"
# What tells the hosts of one cluster apart: where they stand, their system and their hardware.
TRAIT = (
    r"\b((rack|zone|az)[a-z]?|r \d+|row|room|shelf|chassis|(\w+ )?\w*(east|west|north|south|central) \d [a-z]"
    r"|subnet|vlan|hypervisor|hv|esxi?|kvm|vmware|libvirt|virtualbox|[ahv] [12]00|[tl] 40?|rtx|tesla"
    r"|os|linux|ubuntu|debian|rocky(linux)?|alma(linux)?|centos|rhel|redhat|el|fedora|(open)?suse|sles|oracle|amazon"
    r"|flatcar|raspbian|arch|deb|rpm|apt|yum|dnf|focal|jammy|noble|resolute|bullseye|bookworm|trixie"
    r"|(no|non)?gpu|cpu|nvidia|cuda|amd|intel|arm|aarch|x (86|64)|r?pi|raspberry(pi)?|nuc|dell|hpe?|lenovo|supermicro"
    r"|ssd|hdd|nvme|(high|big|low)?mem(ory)?|large|small|big|vm|virtual|physical|(bare)?metal|spot)s?\b"
)
REGION = r"\b(site|dc|datacent(er|re)|region|building|us|eu|ap|(north|south)?(east|west)|north|south|central)\b"
# What tells one control plane from the others.
RANK = (
    r"\b(primary|first|main|init|initial|bootstrap|seed|lead|leader|active|secondary|second|third|other|additional"
    r"|extra|join|joining|backup|standby|replica|follower|rest|ha|old|new|add|added|broken)s?\b"
)


def spaced(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name.lower())

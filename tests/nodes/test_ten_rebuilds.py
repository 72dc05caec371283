import pytest
from running import proven, sandbox


@pytest.mark.long
def test_ten_rebuilds_in_a_row(tmp_path):
    with sandbox(tmp_path, "cluster: {name: test-ten, cni: bridge}\ncontrol_planes: [cp1]\nworkers: [w1, w2]\n") as lab:
        lab.json("up")
        authorities = set()
        for _ in range(10):
            assert proven(lab.json("up", "--rebuild", "--yes"))
            authorities.add(lab.sh("w2", "cat /etc/kubernetes/pki/ca.crt"))
        assert len(authorities) == 10
        assert lab.sh("w2", "ls /var/lib/provision/saves").split() == ["auto-10", "auto-8", "auto-9"]

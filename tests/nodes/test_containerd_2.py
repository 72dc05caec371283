from running import changes, hand_built, proven, sandbox

UNIT = b"""\
[Service]
ExecStart=/usr/local/bin/containerd
Type=notify
Delegate=yes
KillMode=process
[Install]
WantedBy=multi-user.target
"""


def test_containerd_2_2_carries_a_cluster_from_no_config_file(tmp_path):
    programs = hand_built("containerd-2.2")
    with sandbox(tmp_path, "cluster: {name: test-ctr2, cni: bridge}\ncontrol_planes: [cp1]\nworkers: [w1]\n") as lab:
        for host in ("cp1", "w1"):
            for program in programs.iterdir():
                if (host, program.name) != ("w1", "crictl"):  # One node pulls with crictl and one with ctr.
                    lab.put(host, f"/usr/local/bin/{program.name}", program.read_bytes())
            lab.put(host, "/etc/systemd/system/containerd.service", UNIT)
        lab.sh("all", "systemctl enable --now containerd; test ! -e /etc/containerd/config.toml")
        plan, up = lab.json("plan"), lab.json("up")
        assert proven(up)
        assert changes(plan) == changes(up)
        runtimes = [node["status"]["nodeInfo"]["containerRuntimeVersion"] for node in lab.get("nodes")["items"]]
        assert [runtime[:17] for runtime in runtimes] == ["containerd://2.2."] * 2
        assert '"SystemdCgroup": true' in lab.sh("cp1", "crictl info")
        assert lab.json("plan")["changes"] == []
        assert proven(lab.json("up", "--rebuild", "--yes"))

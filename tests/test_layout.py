"""What keeps a subject in one place. `lint-imports` checks the layers."""

import re
from collections import Counter

from recorded import ROOT

PACKAGE = ROOT / "provision"
SOURCES = {
    path.relative_to(PACKAGE).as_posix(): path.read_text(encoding="utf-8")
    for path in PACKAGE.rglob("*")
    if path.suffix in (".py", ".sh")
}


def test_no_two_classes_share_a_name():
    names = Counter(name for text in SOURCES.values() for name in re.findall(r"(?m)^class (\w+)", text))
    assert [name for name, times in names.items() if times > 1] == []


def test_few_files_but_its_own_name_calico():
    naming = [path for path, text in SOURCES.items() if "calico" in text.lower() and not path.startswith("cni/")]
    assert sorted(naming) == [
        "cli/options.py",  # An example in --help.
        "doctor/causes/calico.py",
        "doctor/report.py",  # Two keys of a report of version 1.
        "inventory/ansible/kubespray.py",  # A group of kubespray's.
    ]

"""An exercise is one folder: exercise.yml, the task in Markdown, and playbooks."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from provision.engine.keywords import listed
from provision.engine.templates import render
from provision.files.package import shipped
from provision.files.text import read_text
from provision.files.yaml_file import read_yaml, suggestion
from provision.model.charts import NamespaceName
from provision.model.documents import Document, dig
from provision.model.errors import InputError
from provision.model.fields import OneLine, Settings, Word, shaped
from provision.model.practice import Domain, ExerciseInfo

FOLDER = "exercises"
"""Beside an inventory, it holds a course's own."""
_SETTINGS = "exercise.yml"
_REQUIRED = ("task.md", "setup.yml", "check.yml", "solution.yml")
_PLAYBOOKS = ("setup", "check", "solution", "undo", "also-right", "near-miss")
_ID = re.compile(r"[A-Za-z0-9][\w-]{0,62}", re.ASCII)
# Three parts at least, or one in /opt, so that `stop` can never be told to delete a folder of the system's.
_KEPT_PATH = r"(/opt|(/[\w@-][\w.@-]*){2,})/[\w@-][\w.@-]*|/(etc|tmp|root|srv)/[\w@-][\w.@-]*"


class ExerciseNeeds(Settings):
    workers: int = Field(default=0, ge=0)
    """The fewest workers that the lab must have."""
    one_control_plane: bool = False
    """The cluster has just one control plane, with etcd on it."""
    addons: Annotated[tuple[Word, ...], BeforeValidator(listed)] = ()
    """The add-ons that provision must have installed."""
    apis: Annotated[tuple[Word, ...], BeforeValidator(listed)] = ()
    """What `kubectl api-versions` has to list, such as `gateway.networking.k8s.io/v1`."""
    network_policies: bool = False
    """Something in the cluster enforces NetworkPolicies."""
    vm: bool = False
    """No node is a container, which would share its kernel with this computer."""
    apt: bool = False
    """Kubernetes was installed with apt."""
    upgrade: bool = False
    """The next minor version of Kubernetes can be had."""

    @property
    def in_words(self) -> tuple[str, ...]:
        flags = {
            "one control plane": self.one_control_plane,
            "NetworkPolicies": self.network_policies,
            "VMs": self.vm,
            "apt": self.apt,
            "a newer Kubernetes": self.upgrade,
        }
        workers = [f"{self.workers} workers" if self.workers > 1 else "a worker"] if self.workers else []
        return *workers, *self.addons, *self.apis, *(words for words, is_needed in flags.items() if is_needed)


class ExerciseFile(Settings):
    """The file exercise.yml, which describes an exercise."""

    version: Literal["1"] = "1"
    """The version of this format."""
    title: OneLine
    """A few words for lists. Like the task, they must not give the answer away."""
    domain: Domain
    """The part of the CKA curriculum that it belongs to."""
    minutes: int = Field(5, ge=1)
    """About how long it takes."""
    needs: ExerciseNeeds = ExerciseNeeds()
    """What the lab must have. On any other, the exercise is refused."""
    namespace: NamespaceName | None = None
    """A namespace that is made before setup.yml, and deleted after undo.yml."""
    keep: Annotated[
        tuple[Annotated[str, shaped(_KEPT_PATH, "the whole path of a file")], ...], BeforeValidator(listed)
    ] = ()
    """Files on the nodes that are put back as they were, before undo.yml. A file or folder that is new is deleted."""
    alone: bool = False
    """It disturbs more than its own namespace, so no exam draws it."""
    needs_rollback: bool = False
    """Only the checkpoint or the save can undo what a student does in it."""
    vary: dict[
        Annotated[str, shaped(r"[A-Za-z_]\w*", "a variable's name")], Annotated[list[Any], Field(min_length=1)]
    ] = {}
    """Variables, each with the values from which a seed picks one."""
    hints: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    """From the gentlest to the plainest."""
    explanation: str = ""
    """What `exercise solution` says before the commands."""


@dataclass(frozen=True)
class Exercise:
    folder: Path
    about: ExerciseFile

    @classmethod
    def read(cls, folder: Path) -> "Exercise":
        check_id(folder.name)
        if not (folder / _SETTINGS).is_file():
            raise InputError(f"The exercise {folder} lacks {_SETTINGS}.")
        file = read_yaml(folder / _SETTINGS, typed_under=("vary",))
        if dig(file.data, "version", default="1") != "1":
            raise file.error(("version",), f"exercise format {file.data['version']} needs a newer provision")
        given = {k: v for k, v in file.data.items() if v is not None} if isinstance(file.data, dict) else file.data
        about = file.validate(ExerciseFile, given)
        if unread := sorted(path.name for path in folder.glob("*.yaml") if path.stem.startswith(_PLAYBOOKS)):
            raise InputError(f"{folder / unread[0]} would never run. Let its name end in .yml.")
        if missing := [name for name in _REQUIRED if not (folder / name).is_file()]:
            raise InputError(f"The exercise {folder} lacks {', '.join(missing)}.")
        return cls(folder, about)

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def info(self) -> ExerciseInfo:
        return ExerciseInfo(self.id, self.about.title, self.about.domain, self.about.minutes, self.about.needs.in_words)

    def playbooks(self, stem: str) -> list[Path]:
        """Those whose names start so, such as near-miss.yml and near-miss-2.yml."""
        return sorted(self.folder.glob(f"{stem}*.yml"))

    def picked(self, seed: int) -> Document:
        """Seeds in a row go through the first variable's values, and then on to the next's."""
        picks = {}
        for name, values in self.about.vary.items():
            seed, position = divmod(seed, len(values))
            picks[name] = values[position]
        return picks

    def task(self, variables: Mapping[str, Any]) -> str:
        return self.filled_in(read_text(self.folder / "task.md"), variables, "task.md")

    def filled_in(self, text: str, variables: Mapping[str, Any], file: str = _SETTINGS) -> str:
        try:
            return str(render(text, variables)).strip()
        except Exception as error:  # A template can raise anything.
            raise InputError(f"{self.folder / file}: {error}") from None


@dataclass(frozen=True)
class Catalogue:
    """Ours, and a course's own, which take the place of ours of the same name."""

    course: Path | None
    """The folder of the inventory."""

    @property
    def _folders(self) -> dict[str, Path]:
        places = [shipped(FOLDER, in_a_wheel="catalogue"), *([self.course / FOLDER] if self.course else [])]
        return {file.parent.name: file.parent for place in places for file in sorted(place.glob("*/exercise.y*ml"))}

    @property
    def ids(self) -> list[str]:
        return list(self._folders)

    def find(self, name: str) -> Exercise:
        if folder := self._folders.get(name):
            return Exercise.read(folder)
        raise InputError(
            f"There is no exercise {name}.{suggestion(name, self.ids)} `provision exercise list` shows all."
        )

    def read_all(self) -> tuple[list[Exercise], list[str]]:
        """One that cannot be read hides no other. Returns the complaints too."""
        exercises, complaints = [], []
        for folder in self._folders.values():
            try:
                exercises.append(Exercise.read(folder))
            except InputError as error:
                complaints.append(error.message)
        return exercises, complaints


def check_id(name: str) -> None:
    if not _ID.fullmatch(name):
        raise InputError(f"{name!r} cannot name an exercise. Use letters, digits and dashes.")


def write_starter(course: Path, name: str) -> Path:
    check_id(name)
    if (folder := course / FOLDER / name).exists():
        raise InputError(f"{folder} exists already. Choose another name.")
    namespace = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")
    try:
        shutil.copytree(Path(__file__).with_name("starter"), folder, copy_function=shutil.copyfile)
        settings = folder / _SETTINGS
        settings.write_text(settings.read_text("utf-8").replace("NAMESPACE", namespace), "utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}.") from None
    return folder


def exercise_schema() -> Document:
    """For editors, to which 1 and "1" differ."""
    schema = ExerciseFile.model_json_schema()
    schema["properties"]["version"] = {"enum": [1, "1"]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "provision exercise"}

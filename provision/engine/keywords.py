"""The keys of a play, a block and a task, with Ansible's names."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from provision.engine.templates import as_template, check_syntax, has_template
from provision.files.jinja_filters import as_flag
from provision.model.fields import LocalPath, Settings, shaped


def listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _with_sound_templates(value: Any) -> Any:
    try:
        check_syntax(value)
    except ValueError:
        raise
    except Exception as error:  # Jinja's own kinds, which pydantic would let through.
        raise ValueError(str(error)) from None
    return value


def _condition(value: Any) -> str:
    if isinstance(value, dict | list):
        raise ValueError("expected a condition; put quotes around one that has a colon and a space")
    _with_sound_templates(as_template(str(value)))
    return str(value)


def _flag(value: Any) -> bool | str:
    flag = _with_sound_templates(value) if isinstance(value, str) and has_template(value) else as_flag(value)
    if flag is None:
        raise ValueError("expected true or false")
    return flag


def _number(value: Any) -> str:
    if not has_template(value) and not str(value).replace(".", "", 1).isdigit():
        raise ValueError("expected a number")
    return str(_with_sound_templates(value))


def _words(value: Any) -> Any:
    return [word.strip() for word in value.split(",")] if isinstance(value, str) else value


def _serial(value: Any) -> str:
    if not (isinstance(value, str) and value.removesuffix("%").isdigit() and int(value.removesuffix("%"))):
        raise ValueError("expected a number of hosts, or a share such as 50%")
    return value


Templated = Annotated[Any, AfterValidator(_with_sound_templates)]
TemplatedText = Annotated[str, AfterValidator(_with_sound_templates)]
Texts = Annotated[tuple[TemplatedText, ...], BeforeValidator(listed)]
Conditions = Annotated[tuple[Annotated[str, PlainValidator(_condition)], ...], BeforeValidator(listed)]
Flag = Annotated[bool | str, PlainValidator(_flag)]
Number = Annotated[str, PlainValidator(_number)]
Entries = tuple[Any, ...]


class Inherited(Settings):
    """What a play, a role or a block says for all the tasks in it."""

    name: str | None = None
    tags: Annotated[tuple[str, ...], BeforeValidator(_words)] = ()
    vars: dict[str, Any] = {}
    environment: Templated = None
    become: Flag | None = None
    become_user: TemplatedText | None = None
    become_method: Literal["sudo"] = "sudo"
    run_once: Flag | None = None
    ignore_errors: Flag | None = None
    no_log: Flag | None = None
    check_mode: Flag | None = None
    diff: Flag | None = None


class Conditional(Inherited):
    when: Conditions = ()
    delegate_to: TemplatedText | None = None
    notify: Texts = ()


class PlayKeys(Inherited):
    hosts: Texts
    serial: Annotated[str, PlainValidator(_serial)] | None = None
    gather_facts: bool | None = None
    any_errors_fatal: bool = True
    vars_files: Texts = ()
    pre_tasks: Entries = ()
    roles: Entries = ()
    tasks: Entries = ()
    post_tasks: Entries = ()
    handlers: Entries = ()
    library: LocalPath | None = None
    quiet: bool = False
    background: bool = False


class PlaybookImport(Conditional):
    import_playbook: str


class BlockKeys(Conditional):
    block: Entries = ()
    rescue: Entries = ()
    always: Entries = ()


class LoopControl(Settings):
    loop_var: str = "item"
    index_var: str | None = None
    label: Templated = None
    pause: Annotated[float, Field(ge=0)] = 0


class TaskKeys(Conditional):
    args: dict[str, Any] = {}
    loop: Templated = None
    with_items: Templated = None
    with_list: Templated = None
    with_dict: Templated = None
    with_fileglob: Templated = None
    loop_control: LoopControl = LoopControl()
    register_: Annotated[str, shaped(r"[A-Za-z_]\w*", "a variable's name")] | None = Field(
        default=None, alias="register"
    )
    changed_when: Conditions = ()
    failed_when: Conditions = ()
    until: Conditions = ()
    retries: Number | None = None
    delay: Number = "5"
    listen: Texts = ()

    @property
    def loops(self) -> list[str]:
        return [key for key in LOOPS if key in self.model_fields_set]


LOOPS = tuple(key for key in TaskKeys.model_fields if key == "loop" or key.startswith("with_"))
TASK_KEYWORDS = frozenset(info.alias or name for name, info in TaskKeys.model_fields.items())

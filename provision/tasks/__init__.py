"""What playbooks name. Each task yields the changes that are still needed: none on a host that is already right.

`plan` asks every task before anything has changed, and `up` asks each in its turn. So that both get the same
answer, a task decides only from facts that earlier tasks leave alone, or else yields a `Later` value.
"""

from importlib import import_module
from pkgutil import iter_modules

from provision.engine.task import TaskTable, tasks_in

TASKS: TaskTable = tasks_in(*(import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)))

"""What playbooks name. Each task yields the changes that are still needed: none on a host that is already right.

`plan` asks every task before anything has changed, and `up` asks each in its turn. So that both get the same
answer, a task decides only from facts that earlier tasks leave alone, or else yields a `Later` value.
"""

from provision.engine.task import Task, TaskTable
from provision.files.package import defined_in

TASKS: TaskTable = {task.name: task for task in defined_in(__name__, Task)}

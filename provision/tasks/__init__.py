"""What playbooks name. Each task yields the changes that are still needed: none on a host that is already right.

`plan` asks every task before anything has changed, and `up` asks each in its turn. So that both get the same
answer, a task decides only from facts that earlier tasks leave alone, or else yields a `Later` value.
"""

from provision.engine.task import Task
from provision.files.package import table_of

TASKS = table_of(__name__, Task, lambda task: task.name)

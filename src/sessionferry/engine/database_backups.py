"""Whole copies of the databases that a move changes. They are for a person's last resort; undo never restores one."""

from __future__ import annotations

import os

from sessionferry.engine import disk
from sessionferry.engine.journal import Journal, operations, operations_folder
from sessionferry.engine.steps import ChangeRows
from sessionferry.environment import Environment
from sessionferry.storage import sqlite

WHOLE_BACKUP_LIMIT = 256 << 20
OPERATIONS_KEPT = 3
_FOLDER = "databases"


def back_up(env: Environment, journal: Journal) -> None:
    paths = dict.fromkeys(step.path for step in journal.steps if isinstance(step, ChangeRows))
    for number, path in enumerate(paths):
        target = os.path.join(journal.folder, _FOLDER, f"{number}-{os.path.basename(path)}")
        if os.path.getsize(path) <= WHOLE_BACKUP_LIMIT and not os.path.exists(target):
            temporary = disk.temporary_name(target)
            disk.make_folders(os.path.dirname(target))
            disk.write(temporary, [])
            sqlite.back_up(path, temporary)
            disk.replace(temporary, target)
    folders = (os.path.join(operations_folder(env), operation.id, _FOLDER) for operation in operations(env))
    for outdated in [folder for folder in folders if os.path.isdir(folder)][OPERATIONS_KEPT:]:
        disk.remove(outdated)

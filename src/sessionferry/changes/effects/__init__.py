"""How each kind of step is carried out and reversed."""

from __future__ import annotations

from typing import Any

from sessionferry.changes import steps
from sessionferry.changes.effects import files, rows, shared, trees
from sessionferry.changes.effects.base import Effect

EFFECTS: dict[type[steps.Step], type[Effect[Any]]] = {
    steps.CreateFile: files.Create,
    steps.AppendToFile: files.Append,
    steps.PatchFile: files.Patch,
    steps.CopyFile: files.Copy,
    steps.CopyTree: trees.Copy,
    steps.MovePath: trees.Move,
    steps.RemovePath: trees.Remove,
    steps.RemoveEmptyFolder: trees.RemoveEmpty,
    steps.RemoveCopiedTree: trees.RemoveCopied,
    steps.EditSharedFile: shared.Edit,
    steps.ChangeRows: rows.Change,
}

"""How each kind of step is carried out and reversed."""

from __future__ import annotations

from typing import Any

from sessionferry.engine import steps
from sessionferry.engine.effects import files, rows, shared, trees
from sessionferry.engine.effects.base import Effect

EFFECTS: dict[type[steps.Step], type[Effect[Any]]] = {
    steps.CreateFile: files.Create,
    steps.FlagStale: files.Flag,
    steps.AppendToFile: files.Append,
    steps.PatchFile: files.Patch,
    steps.CopyFile: files.Copy,
    steps.PutFile: files.Put,
    steps.PutDatabase: rows.Put,
    steps.CopyTree: trees.Copy,
    steps.MovePath: trees.Move,
    steps.RemovePath: trees.Remove,
    steps.RemoveEmptyFolder: trees.RemoveEmpty,
    steps.RemoveCopiedTree: trees.RemoveCopied,
    steps.RepointLink: trees.Repoint,
    steps.EditSharedFile: shared.Edit,
    steps.ChangeRows: rows.Change,
}

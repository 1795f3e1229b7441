import json
from pathlib import Path

from sessionferry.config import config_path


def exclude(env, *entries):
    """List these folders and ids under `exclude` in the configuration."""
    path = Path(config_path(env))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"exclude = {json.dumps([str(entry) for entry in entries])}\n", encoding="utf-8")

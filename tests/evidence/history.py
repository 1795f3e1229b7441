"""Small invented histories, in Claude Code's format."""

import json
import uuid
from datetime import UTC, datetime, timedelta

from tests.support.cli import result


def converse(home, *turns, workspace="/work/app", days_ago=0):
    """Each turn is a prompt, or the fields of a record. A later call makes a newer conversation. Returns its id."""
    folder = home / ".claude" / "projects" / "-work-app"
    folder.mkdir(parents=True, exist_ok=True)
    number = len(list(folder.iterdir())) + 1
    session_id, parent, lines = str(uuid.UUID(int=number << 96)), None, []
    start = datetime.now(UTC) - timedelta(days=days_ago, minutes=100 - number)
    for position, turn in enumerate(turns, 1):
        fields = {"type": "user", "message": {"role": "user", "content": turn}} if isinstance(turn, str) else turn
        own = str(uuid.UUID(int=(number << 96) + position))
        time = (start + timedelta(seconds=position)).isoformat()
        place = {"sessionId": session_id, "cwd": str(workspace), "timestamp": time}
        lines.append(json.dumps({"parentUuid": parent, "uuid": own, **place, **fields}) + "\n")
        parent = own
    (folder / f"{session_id}.jsonl").write_text("".join(lines), encoding="utf-8")
    return session_id


def fork(home, session_id):
    """As `--fork-session` does it: the same records under another id."""
    folder, new_id = home / ".claude" / "projects" / "-work-app", "f" + session_id[1:]
    text = (folder / f"{session_id}.jsonl").read_text(encoding="utf-8")
    (folder / f"{new_id}.jsonl").write_text(text.replace(session_id, new_id), encoding="utf-8")
    return new_id


def reply(*blocks):
    return {"type": "assistant", "message": {"role": "assistant", "content": list(blocks)}}


def evidence(*arguments):
    return result("analyze", "--include-turns", "--extract-only", *arguments)["evidence"]


def matches(*terms, options=()):
    return evidence(*(f"--turn-query={term}" for term in terms), *options)["matches"]

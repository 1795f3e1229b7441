"""A deliberately naive list of what a transcript's raw records say. It shares no code with the reader."""

import json
import re
from collections import Counter

PERSON, MODEL = "person", "model"

_AGENTS_OPENINGS = {
    "output of a command": r"<local-command|<bash-std|Caveat: ",
    "notification": r'<\w+-notification|\{"task_id"',
    "reminder or editor context": r"<system-reminder>|<ide_",
    "interruption": r"\[Request interrupted",
    "hook": r"Operation stopped by hook",
    "teammate": r"Another Claude session|<teammate",
    "summary": r"This session is being continued",
}


def records(path):
    with open(path, encoding="utf-8", errors="replace") as file:
        for line in file:
            while line := line.strip():
                try:
                    record, end = json.JSONDecoder().raw_decode(line)
                except ValueError:
                    break
                yield record
                line = line[end:]


def plain(text):
    return " ".join(text.split())


def walk(path):
    """Counts of (who, text), where `who` is PERSON, MODEL or the reason why the text is no turn of either."""
    said, queued, in_flight, seen = Counter(), Counter(), [], set()
    for record in records(path):
        if record["type"] == "queue-operation":
            operation = record["operation"]
            items = [_whose(plain(text), {}) for text in _texts(record.get("content"))]
            if operation == "enqueue":
                in_flight += items
            elif operation == "popAll":
                in_flight = [item for item in in_flight if item not in items]
                said.update(("taken back into the editor", text) for _, text in items)
            else:
                in_flight, queued = [], queued + Counter(in_flight)
        elif record.get("uuid") and record["uuid"] not in seen:
            seen.add(record["uuid"])
            said.update((who, plain(text)) for who, text in _said_in(record))
    return (said | queued) + Counter(("still in the queue", text) for _, text in in_flight)


def _said_in(record):
    content = record.get("message", {}).get("content")
    if record["type"] == "assistant":
        is_made_up = record.get("isApiErrorMessage") or _texts(content) == ["No response requested."]
        yield from (("error or filler" if is_made_up else MODEL, text) for text in _texts(content))
    elif record["type"] == "user":
        yield from (_whose(text, record) for text in _texts(content))
        yield from ((PERSON, text.strip()) for text in _typed_into_result(record, content))
    elif record.get("subtype") == "local_command":
        yield _whose(record["content"], record)
    elif record.get("attachment", {}).get("type") == "queued_command":
        yield from (_whose(text, record["attachment"]) for text in _texts(record["attachment"]["prompt"]))


def _whose(text, record):
    if record.get("isMeta") or record.get("origin", {}).get("kind", "human") != "human":
        return "flagged as the agent's", text
    for reason, opening in _AGENTS_OPENINGS.items():
        if re.match(opening, text):
            return reason, text
    if plan := re.match(r"(Implement the following plan:.*)\n\nIf you need specific details", text, re.DOTALL):
        return MODEL, plan[1].strip()
    if name := re.search(r"<command-name>/?(.*?)</", text) if text.startswith("<command-") else None:
        arguments = re.search(r"<command-args>(.*)</command-args>", text, re.DOTALL)
        text = f"/{name[1]} {arguments[1].strip() if arguments else ''}".strip()
    text = re.sub(r"^<bash-input>\s*(.*?)\s*</bash-input>", r"!\1", text, flags=re.DOTALL)
    return MODEL if record.get("isSidechain") else PERSON, text


def _typed_into_result(record, content):
    for block in content if isinstance(content, list) else ():
        for text in _texts(block.get("content")) if block.get("is_error") else ():
            reason = text.partition("the user said:\n")[2].partition("\n\nNote: The user's next message")[0]
            if text.startswith("The user doesn't want") and reason and not reason.startswith("The user wants to"):
                yield reason
    outcome = record.get("toolUseResult")
    if isinstance(outcome, dict) and "answers" in outcome:
        labels = {option["label"] for question in outcome["questions"] for option in question.get("options", ())}
        for answer in outcome["answers"].values():
            if answer not in labels and not labels.issuperset(answer.split(", ")):
                yield answer


def _texts(content):
    texts = [content] if isinstance(content, str) else [block.get("text", "") for block in content or ()]
    return [text.strip() for text in texts if text.strip()]

"""The words that say what kind of request a sentence is, in English and Chinese."""

from __future__ import annotations

import re

NOISE = "noise"
PREFERENCE = "preference"

_KEYWORDS = {
    NOISE: """automated worker, final answer, hard requirements, system prompt, system-reminder, request interrupted,
        most recent call last, do not respond to, continued from a previous conversation""",
    PREFERENCE: """always, never, make sure, ensure, prefer, avoid, don't, do not, instead of, from now on, remember to,
        i want, i'd rather, must, 总是, 始终, 永远, 一定, 务必, 必须, 确保, 不要, 不准, 禁止, 避免, 记得, 记住,
        每次, 优先, 尽量, 别用, 别再""",
    "git-pr": """git, commit, pull request, pr, branch, merge, rebase, push, cherry-pick, squash, worktree, 提交, 分支,
        合并, 推送, 变基""",
    "debugging": """debug, bug, error, fail, failure, fix, crash, broken, exception, traceback, stack trace, root cause,
        not working, flaky, 调试, 报错, 错误, 修复, 崩溃, 失败, 异常, 排查, 故障""",
    "testing": """test, pytest, vitest, jest, coverage, verify, validate, lint, typecheck, e2e, 测试, 单测, 验证,
        覆盖率, 校验""",
    "review": "review, audit, feedback, critique, inspect, double-check, look over, 审查, 评审, 审核, 检查, 复查",
    "planning": "plan, roadmap, spec, design, proposal, milestone, architecture, 计划, 规划, 方案, 设计, 架构",
    "implementation": """implement, build, add, create, write, refactor, update, rename, remove, migrate, 实现, 添加,
        新增, 加上, 创建, 编写, 重构, 修改, 更新, 删除, 迁移""",
    "research": """research, investigate, explain, compare, explore, summarize, find out, look up, how to, how do,
        how does, what is, why, 研究, 调研, 解释, 对比, 比较, 分析, 总结, 为什么, 怎么, 如何""",
}
BUCKETS = tuple(_KEYWORDS)
"""A sentence belongs to the first that has a keyword in it."""

_BUCKET_OF = {word.strip(): bucket for bucket, words in _KEYWORDS.items() for word in words.split(",")}


def _inflections(word: str) -> list[str]:
    if len(word) < 3:
        return [word + "s"]
    if word.endswith("e"):
        return [word + "s", word + "d", word[:-1] + "ing"]
    if word.endswith("y"):
        return [word[:-1] + "ies", word[:-1] + "ied", word + "ing"]
    return [word + ending for ending in ("s", "es", "ed", "ing", word[-1] + "ed", word[-1] + "ing")]


_SINGLE_WORDS = [word for word in _BUCKET_OF if word.isascii() and word.isalnum()]
_KEYWORD_OF = {form: word for word in _SINGLE_WORDS for form in (word, *_inflections(word))}
_PHRASES = re.compile(
    "|".join(
        rf"{word}(?<!\w{word})s?(?!\w)" if word.isascii() else word for word in _BUCKET_OF if word not in _SINGLE_WORDS
    ),
    re.ASCII,
)
_WORD = re.compile(r"\w+", re.ASCII)


def keywords_in(normalised: str) -> dict[str, list[str]]:
    """By bucket, the longest first. `tests` and `testing` count as `test`; `latest` does not."""
    text = normalised.replace("’", "'")
    found = {_KEYWORD_OF[word] for word in _KEYWORD_OF.keys() & _WORD.findall(text)}
    found.update(phrase if phrase in _BUCKET_OF else phrase[:-1] for phrase in _PHRASES.findall(text))
    buckets: dict[str, list[str]] = {}
    for keyword in sorted(found, key=lambda word: (-len(word), word)):
        buckets.setdefault(_BUCKET_OF[keyword], []).append(keyword)
    return buckets


def starts_with_keyword(lowered: str) -> bool:
    """As an order does. `fixed` and `tests` start a report."""
    words = lowered.split(None, 3)[:3]
    starts = (" ".join(words[:count]).rstrip(":,") for count in (1, 2, 3))
    return any(_BUCKET_OF.get(start, NOISE) != NOISE for start in starts) or words[:1] in (["run"], ["use"], ["check"])

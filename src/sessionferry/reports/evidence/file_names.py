"""Telling a file's path from other words with a slash in them, such as `and/or` and `1/2`."""

from __future__ import annotations

import re
from collections.abc import Iterator

_EXTENSIONS = """
    asm astro bash bat bazel bib bzl c cc cfg cjs clj cljs cmake cmd conf cpp cr cs csproj css csv cts cu cxx dart db
    diff docx elm env erl ex exs f90 fish fs gif gleam go gql gradle graphql groovy h hbs hcl hh hpp hs htm html ini
    ipynb java jl jpeg jpg js json json5 jsonc jsonl jsx kt kts less lisp lock log lua m md mdc mdx mjs mk ml mli mm mod
    mts nim nix patch pdf php pl plist pm png pptx prisma properties proto ps1 py pyi pyx r rb rkt rs rst s sass scala
    scm scss sh sln sol sql sqlite sum sv svelte svg swift tex tf toml ts tsv tsx txt v vb vim vue wasm webp wxml wxss
    xaml xlsx xml yaml yml zig zip zsh
"""
_KNOWN_EXTENSIONS = frozenset(_EXTENSIONS.split())
_BARE_NAMES = frozenset(
    {"Makefile", "Dockerfile", "Gemfile", "Justfile", "Rakefile", "Jenkinsfile", "README", "LICENSE"}
)
_LONGEST = 1024

_PATH = r"(?:[A-Za-z]:(?=[\\/]))?(?:[\w./\\~@+$%*-]|(?<=/)[\[(][\w.-]{1,40}[\])])++"
_QUOTED_PATH = r"""[`"]((?:[A-Za-z]:[\\/]|~?/)[^`"\n:]{1,400}+)[`"]"""
# Chinese puts no space around a path: after an extension, and before a drive or a well-known root.
_SEAM = r"(?a)\.\w{1,10}(?=[^\x00-\x7f])|[^\x00-\x7f](?=[A-Za-z]:[\\/]|[~.]/|/(?:home|Users|tmp|etc|var|usr|opt|mnt)/)"
_CONJUNCTION = r"(?a)(\.\w{1,10})[和与及或]"
_GLUED_WORDS = r"^[^\x00-\x7f]++(?=[A-Za-z][!-.0-\[\]-~]*+(?:[\\/]|$))"


def paths_in(text: str) -> Iterator[str]:
    """Files that are named with a folder, and plans that are named without one."""
    if '"' in text or "`" in text:
        yield from filter(_is_path_with_spaces, re.findall(_QUOTED_PATH, text))
        text = re.sub(_QUOTED_PATH, lambda found: " " if _is_path_with_spaces(found[1]) else found[0], text)
    if not text.isascii():
        text = re.sub(_SEAM, r"\g<0> ", re.sub(_CONJUNCTION, r"\1 ", text))
    for word in text.split():
        if "/" in word or "\\" in word or "-plan.md" in word:
            yield from filter(_is_artifact, map(_trimmed, re.findall(_PATH, word)))


def is_file(path: str) -> bool:
    name = path.replace("\\", "/").rpartition("/")[2]
    stem, dot, extension = name.rpartition(".")
    if not dot:
        return name in _BARE_NAMES
    if extension.lower() in _KNOWN_EXTENSIONS:
        return True
    # Any other extension could be a member, as in `req.body/res.status`, unless the rest can only be a path.
    is_certain = not stem or name.startswith(".") or path.startswith(("/", "./", "../", "~")) or path[1:2] == ":"
    return is_certain and extension.isalnum() and extension[0].isalpha()


def is_plan(path: str) -> bool:
    return path.endswith("-plan.md") or (path.endswith(".md") and "/plans/" in "/" + path.replace("\\", "/"))


def _is_artifact(path: str) -> bool:
    return len(path) <= _LONGEST and (is_file(path) if "/" in path or "\\" in path else is_plan(path))


def _is_path_with_spaces(quoted: str) -> bool:
    """As opposed to a program with its arguments."""
    return " " in quoted and is_file(quoted) and not re.search(r"\.\w{1,4} | [-/~.]|/bin/", quoted)


def _trimmed(path: str) -> str:
    """Without the sentence's full stop, Markdown's emphasis, and the `@` of a mention."""
    path = path.rstrip(".*").removeprefix("...")
    if not path.startswith(("*/", "**/")):
        path = path.lstrip("*")
    if not path.startswith("@/"):
        path = path.removeprefix("@")
    return path if path.isascii() else re.sub(_GLUED_WORDS, "", path)

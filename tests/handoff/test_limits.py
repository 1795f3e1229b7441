"""Limits as the vendors and the agents have them."""

import json

import pytest

from sessionferry.agents import AGENTS
from sessionferry.agents.writing import Destination, ImageLimits, Prompt
from sessionferry.model import Image, Kind, Turn
from sessionferry.operations.handoff.attachments import Attachments
from sessionferry.operations.handoff.types import Losses, LossKind
from tests.handoff.copies import context, hand_off, losses, notes
from tests.support.cli import result
from tests.support.drafts import PIXEL
from tests.support.pictures import picture, size_of
from tests.support.world import WRITERS


def screenshots(world, images):
    say = world.composer()
    return [each for at, image in enumerate(images) for each in (say.prompt(f"{at}", images=(image,)), say.reply("Ok"))]


def limited(images, held=(), **limits):
    messages, lost = [Prompt(Turn(Kind.USER, "", "Look", images=(image,))) for image in images], Losses()
    destination = Destination(root="", default_context_tokens=0, images=ImageLimits(**limits))
    Attachments(lost, destination).limit(messages, held)
    return [next(iter(message.turn.images), None) for message in messages], +lost


@pytest.mark.parametrize("target", WRITERS)
def test_images_are_shrunk_to_what_the_target_takes(world, env, target):
    limits = AGENTS[target].writer().destination(env, str(world.shop), None, None).images
    a = world.start("codex", screenshots(world, [picture(8100)] * 3))
    done, copy = hand_off(a, target, "--new", "--max-tokens", "0")
    widths = [size_of(image.base64)[0] for turn in context(copy) for image in turn.images]
    assert (widths, losses(done)) == (
        ([limits.pixels] * 3, {"image_shrunk": 3}) if limits.count else ([], {"image": 3})
    )


def test_the_oldest_images_are_left_out_counting_those_that_the_target_has(world):
    a = world.start("codex", screenshots(world, [PIXEL] * 83))
    done, copy = hand_off(a, "claude", "--max-tokens", "0")
    assert [len(turn.images) for turn in context(copy) if turn.kind is Kind.USER] == [0] * 3 + [1] * 80
    assert (losses(done), "3 without a name (image/png)" in notes(copy)[0]) == ({"image": 3}, True)
    assert limited([PIXEL] * 3, held=[1], count=3)[0] == [None, PIXEL, PIXEL]


def test_bytes_are_limited_for_each_image_and_in_all():
    heavy = picture(300, 300, noise=True)
    (smaller,), lost = limited([heavy], bytes_each=len(heavy.base64) // 2)
    assert (smaller.media_type, size_of(smaller.base64), lost) == ("image/jpeg", (300, 300), {LossKind.IMAGE_SHRUNK: 1})
    assert limited([heavy] * 3, bytes_in_all=2 * len(heavy.base64)) == ([None, heavy, heavy], {LossKind.IMAGE: 1})


def test_what_no_vendor_could_read_stays_behind_and_a_wrong_type_is_mended():
    unreadable = [Image("image/png", data) for data in ("PICTURE", "AAAA", "é", picture(3000).base64[:80])]
    assert limited([*unreadable, Image("image/jpeg", PIXEL.base64)]) == ([None] * 4 + [PIXEL], {LossKind.IMAGE: 4})


@pytest.mark.parametrize(
    ("target", "file", "content"),
    [
        ("claude", ".claude/settings.json", json.dumps({"env": {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": "32000"}})),
        ("claude", "work/shop/.claude/settings.json", json.dumps({"autoCompactWindow": 32000})),
        ("codex", ".codex/config.toml", "model_context_window = 32000"),
        ("codex", ".codex/config.toml", "model_auto_compact_token_limit = 32000"),
    ],
)
def test_the_window_is_the_one_in_the_targets_settings(world, target, file, content):
    say = world.composer()
    a = world.start("opencode", [each for n in range(20) for each in (say.prompt(f"{n}"), say.reply("word " * 2000))])
    assert result("open", a, "--to", target, "--check")["estimatedTokens"] > 50_000
    world.write(file, content)
    assert 4000 < result("open", a, "--to", target)["estimatedTokens"] <= 25_600

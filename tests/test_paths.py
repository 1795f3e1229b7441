import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessionferry import paths, shell
from sessionferry.paths import Relocation

SPELLINGS = [r"D:\Work\App", r"d:\work\app", "D:/Work/App/", r"\\?\D:\Work\App", "/mnt/d/Work/App"]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_one_windows_folder_in_any_spelling(spelling):
    assert paths.is_same(spelling, r"D:\Work\App")
    assert paths.is_within(spelling, "d:/work")
    assert not paths.is_within(spelling, r"D:\Work\Ap")
    assert not paths.is_within(spelling, r"C:\Work")


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (r"D:\Work\App\Src", r"E:\新 Place\Src"),
        (r"d:\work\app", r"e:\新 Place"),
        ("D:/Work/App/", "E:/新 Place/"),
        (r"\\?\D:\Work\App\x", r"\\?\E:\新 Place\x"),
        ("/mnt/d/Work/App/x", "/mnt/e/新 Place/x"),
        (r"D:\Work\App-docker", r"D:\Work\App-docker"),
        ("Work/App", "Work/App"),
    ],
)
def test_a_moved_path_keeps_its_stores_spelling(stored, expected):
    assert Relocation(r"D:\Work\App", r"E:\新 Place").apply(stored) == expected


def test_network_shares_and_a_change_of_case():
    to_share = Relocation(r"D:\App", r"\\nas\team\App")
    assert [to_share.apply(each) for each in (r"d:\App\x", r"\\?\D:\App", "D:/App")] == [
        r"\\nas\team\App\x",
        r"\\?\UNC\nas\team\App",
        "//nas/team/App",
    ]
    assert paths.is_same(r"\\?\UNC\NAS\team\App", "//nas/team/app")
    assert [paths.is_root(each) for each in (r"\\nas\team", "C:\\", "/", r"C:\x")] == [True, True, True, False]
    assert Relocation(r"C:\app", r"C:\App").apply(r"c:\app\Src") == r"c:\App\Src"


@pytest.mark.parametrize(
    ("one", "other", "same_on"),
    [
        ("/w/app/", "/w//app", "linux darwin win32"),
        (r"c:\Ü\合同", "C:/ü/合同/", "linux darwin win32"),
        (r"\\?\UNC\NAS\team", "//nas/Team", "linux darwin win32"),
        ("/w/App", "/w/app", "darwin"),
        ("/mnt/d/App", "/mnt/d/app", "darwin"),
        ("/w/caf\u00e9", "/w/cafe\u0301", "darwin"),
        ("/w/CAF\u00c9", "/w/cafe\u0301", "darwin"),
        ("C:/caf\u00e9", "C:/cafe\u0301", ""),
        ("/w/cafe", "/w/caf\u00e9", ""),
        ("/nas/team", "//nas/team", ""),
    ],
)
@pytest.mark.parametrize("platform", ["linux", "darwin", "win32"])
def test_paths_compare_as_their_file_system_does(one, other, same_on, platform):
    assert paths.is_same(one, other, platform) == (platform in same_on)
    assert (paths.key(one, platform) == paths.key(other, platform)) == (platform in same_on)
    assert paths.parts_below(one + "/Src", other, platform) == (["Src"] if platform in same_on else None)


def test_a_mac_volume_that_minds_case_still_ignores_unicode_form(monkeypatch):
    monkeypatch.setattr(paths, "_volume_minds_case", lambda path: True)
    assert paths.parts_below("/Volumes/Code/App", "/Volumes/Code/app", "darwin") is None
    assert paths.parts_below("/Volumes/Code/\u00e9", "/Volumes/Code/e\u0301", "darwin") == []
    assert paths.key("/Volumes/Code/App", "darwin") != paths.key("/Volumes/Code/app", "darwin")


def test_posix_paths_mind_backslashes():
    assert not paths.is_within("/w/app\\x", "/w/app")
    assert paths.is_within("/mnt/d/app", "/mnt")
    assert Relocation("/w/app", "/mnt/d/app").apply("/w/app/x") == "/mnt/d/app/x"


names = st.lists(st.text("ab- .项", min_size=1, max_size=3), min_size=1, max_size=3)


@given(names, names, names, st.sampled_from([("/", "/"), ("C:\\", "\\"), ("c:/", "/")]))
def test_a_move_goes_by_whole_parts_and_reverses(old, new, stored, style):
    def spelled(parts):
        return style[0] + style[1].join(parts)

    moved = Relocation(spelled(old), spelled(new)).apply(spelled(stored))
    if stored[: len(old)] == old:
        assert moved == spelled(new + stored[len(old) :])
        assert Relocation(spelled(new), spelled(old)).apply(moved) == spelled(stored)
    else:
        assert moved == spelled(stored)


def test_each_shell_gets_its_own_quoting():
    word = "it's $x \\ ’"
    assert shell.quote(word, "posix") == "'it'\\''s $x \\ ’'"
    assert shell.quote(word, "fish") == "'it\\'s $x \\\\ ’'"
    assert shell.quote(word, "powershell") == "'it''s $x \\ ’’'"

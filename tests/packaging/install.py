"""Install the package outside the checkout, from its wheel and from a git URL: `python -m tests.packaging.install`."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
RECORD = CHECKOUT / ".agents" / "installed-package"
WAYS = ("wheel", "git")


def program(environment, name):
    return environment / ("Scripts" if os.name == "nt" else "bin") / name


def installed_in():
    return Path(RECORD.read_text(encoding="utf-8")) if RECORD.exists() else None


def run(*command, **settings):
    subprocess.run([*map(str, command)], check=True, stdout=subprocess.DEVNULL, **settings)


def commit_working_tree(repository):
    """So that the git URL gives what is being tested, committed or not."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in filter(None, subprocess.check_output(listing, cwd=CHECKOUT, encoding="utf-8").split("\0")):
        if (CHECKOUT / name).is_file() and not name.startswith("tests/"):
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, repository / name)
    for arguments in (["init", "--quiet"], ["add", "--all"], ["commit", "--message", "Snapshot"]):
        run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments, cwd=repository)


def main():
    if (earlier := installed_in()) and earlier.name.startswith("sessionferry-installed-"):
        shutil.rmtree(earlier, ignore_errors=True)
    folder = Path(tempfile.mkdtemp(prefix="sessionferry-installed-"))
    RECORD.parent.mkdir(exist_ok=True)
    RECORD.write_text(str(folder), encoding="utf-8")
    commit_working_tree(folder / "repository")
    run(
        sys.executable,
        "-m",
        "build",
        "--no-isolation",
        "--outdir",
        folder / "dist",
        folder / "repository",
        stderr=subprocess.STDOUT,
    )
    requirements = {"wheel": next((folder / "dist").glob("*.whl")), "git": f"git+{(folder / 'repository').as_uri()}"}
    for way in WAYS:
        run(sys.executable, "-m", "venv", "--without-pip", folder / way)
        pip = [sys.executable, "-m", "pip", "--python", program(folder / way, "python"), "--quiet"]
        run(*pip, "install", "--disable-pip-version-check", "--no-compile", requirements[way])


if __name__ == "__main__":
    main()

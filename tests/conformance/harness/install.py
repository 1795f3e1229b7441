"""Install the pinned agents into the ignored `.agents/` folder: `python -m tests.conformance.harness`."""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
AGENTS_FOLDER = REPOSITORY / ".agents"
INSTALL_COMMAND = "python -m tests.conformance.harness"


@dataclass(frozen=True)
class Pin:
    name: str
    registry: str
    requirement: str
    program: str

    @property
    def folder(self):
        return AGENTS_FOLDER / self.name

    @property
    def executable(self):
        return self.folder / self.program

    @property
    def receipt(self):
        """Written last, so that an interrupted install or an older pin does not count as installed."""
        return self.folder / "installed.txt"

    def is_installed(self):
        return self.executable.exists() and self.receipt.exists() and self.receipt.read_text() == self.requirement


PINS = {
    pin.name: pin
    for pin in (
        Pin("claude", "npm", "@anthropic-ai/claude-code@2.1.358", "node_modules/.bin/claude"),
        Pin("codex", "npm", "@openai/codex@0.177.3", "node_modules/.bin/codex"),
        Pin("opencode1", "npm", "opencode-ai@1.19.5", "node_modules/.bin/opencode"),
        Pin("opencode2", "npm", "@opencode/cli@2.2.5", "node_modules/.bin/opencode"),
        Pin("workbuddy", "pypi", "codebuddy-agent-sdk==0.3.274", "codebuddy_agent_sdk/bin/codebuddy-headless"),
    )
}


def registry_settings():
    """What npm needs of the real environment to reach its registry, and nothing that locates an agent's data."""
    names = ("PATH", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
    settings = {
        name: value
        for name, value in os.environ.items()
        if name.upper() in names or name.upper().startswith("NPM_CONFIG_")
    }
    if not any(name.upper() == "NPM_CONFIG_USERCONFIG" for name in settings):
        settings["NPM_CONFIG_USERCONFIG"] = str(Path.home() / ".npmrc")
    return settings


def install_from_npm(pin):
    # Install scripts may start the agent, and an agent tidies up whichever home it finds.
    with tempfile.TemporaryDirectory() as home:
        (pin.folder / "package.json").write_text('{"private": true}\n')
        subprocess.run(
            ["npm", "install", "--no-audit", "--no-fund", "--save-exact", pin.requirement],
            cwd=pin.folder,
            env={**registry_settings(), "HOME": home, "TMPDIR": home, "XDG_RUNTIME_DIR": home},
            check=True,
        )


def install_from_pypi(pin):
    # Installing a wheel runs none of its code, so pip can keep the real home and its configuration.
    options = ["--quiet", "--no-deps", "--no-compile", "--only-binary", ":all:", "--target", pin.folder]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, pin.requirement], check=True)
    pin.executable.chmod(0o755)


def install(pin):
    shutil.rmtree(pin.folder, ignore_errors=True)
    pin.folder.mkdir(parents=True)
    {"npm": install_from_npm, "pypi": install_from_pypi}[pin.registry](pin)
    if not pin.executable.exists():
        sys.exit(f"{pin.requirement} did not provide {pin.program}")
    pin.receipt.write_text(pin.requirement)


def main():
    for pin in PINS.values():
        if pin.is_installed():
            continue
        if pin.registry == "npm" and not shutil.which("npm"):
            print(f"Node.js is missing, so {pin.requirement} is not installed and its tests will be skipped.")
            continue
        print(f"Installing {pin.requirement}", flush=True)
        install(pin)

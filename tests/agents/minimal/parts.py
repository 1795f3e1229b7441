"""Where a workspace's conversations lie, and what each consists of."""

import re

from sessionferry.agents.kit.project_folders import ProjectFolders
from tests.agents.minimal import AGENT
from tests.agents.minimal.store import root_of


class Folders(ProjectFolders):
    agent = AGENT

    def slug(self, workspace):
        return re.sub(r"\W", "-", workspace)


def parts(env, source):
    return Folders(env, source.root).parts(source)


def conversations_in(env, folder):
    return Folders(env, root_of(env)).conversations_in(folder)

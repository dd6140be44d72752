"""The CLI's commands and options, as its help lists them."""

import re

from support.harness import cutrace

COMMANDS = re.findall(r"^  ([a-z-]+) ", cutrace("--help").stdout, re.M)


def options_of(command):
    return set(re.findall(r"^  (?:-\w, )?(--[a-z-]+)", cutrace("help", command).stdout, re.M))

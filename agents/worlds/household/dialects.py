"""Recognises the rules and the grammar inside a game file.

The engine has ALFWorld's rules built in, so a file with other rules must be refused, or it would be played wrongly.
Each rule is compared with a fingerprint of the official one, ignoring comments, spacing and letter case.
"""

import functools
import hashlib
import json
import re

from agents.errors import UserError
from agents.worlds.household.scene import Dialect

_ACTIONS = {
    "look": "9825e65d6a",
    "inventory": "c400c3dfd3",
    "examinereceptacle": "c03a8dcd4d",
    "examineobject": "0d167020b6",
    "gotolocation": "11edf40153",
    "openobject": "41bedf9911",
    "closeobject": "defcd7cd49",
    "pickupobject": "83a3ce59c6",
    "putobject": "c1496de936",
    "cleanobject": "f87a693a8c",
    "heatobject": "18b6bb579b",
    "coolobject": "eabaf71e8c",
    "toggleobject": "943cef8647",
    "sliceobject": "1d37053c9e",
    "help": "9f99295bca",
}
_CLEAN_IN_ANY_SINK = "a2d6cea18b"
_GRAMMAR = "3d2d33c8cd"

_ARRIVALS = {f"You arrive at {{{name}.name}}. #examineReceptacle.feedback#": name == "lend" for name in ("lend", "r")}
_PUTS = {
    ("put {o} in/on {r}", "You put the {o.name} in/on the {r.name}."),
    ("move {o} to {r}", "You move the {o.name} to the {r.name}."),
}
_RULE_BLOCK = re.compile(r'grammar\s*::\s*"""(.*?)"""\s*;', re.DOTALL)
_COMMAND = re.compile(r'action\s+(\w+)\s*\{\s*template\s*::\s*"([^"]*)"\s*;\s*feedback\s*::\s*"([^"]*)"')


def _fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]


def pddl_tokens(text: str) -> list[str]:
    return re.sub(r";.*", "", text).lower().replace("(", " ( ").replace(")", " ) ").split()


def _action_fingerprints(domain: str) -> dict[str, str]:
    # The last action is followed by the bracket that closes the domain, so closing brackets at the end are left out.
    actions = " ".join(pddl_tokens(domain)).split("( :action ")[1:]
    return {action.partition(" ")[0]: _fingerprint(action.rstrip(") ")) for action in actions}


@functools.lru_cache(maxsize=8)
def _read_domain(domain: str) -> tuple[frozenset[str], bool]:
    """The types of receptacle that clean, and whether there is a `help` action."""
    found = _action_fingerprints(domain)
    sinks = {"sinkbasin"}
    if found.get("cleanobject") == _CLEAN_IN_ANY_SINK:
        found["cleanobject"] = _ACTIONS["cleanobject"]
        sinks.add("sink")
    has_help = "help" in found
    found.setdefault("help", _ACTIONS["help"])
    if different := sorted(name for name in found | _ACTIONS if found.get(name) != _ACTIONS.get(name)):
        raise UserError(f"its rules for {', '.join(different)} are not those of ALFWorld's benchmark games")
    return frozenset(sinks), has_help


def read_dialect(domain: str, grammar: str) -> tuple[Dialect, str]:
    """The file's dialect, and the instruction that its grammar holds."""
    sinks, has_help = _read_domain(domain)
    commands = {name: (template, feedback) for name, template, feedback in _COMMAND.findall(grammar)}
    try:
        rules = {name: rule for block in _RULE_BLOCK.findall(grammar) for name, rule in json.loads(block).items()}
        task, arrival, put_feedback = (
            str(rules.pop(name)[0]["rhs"]) for name in ("task", "GotoLocation.feedback", "PutObject.feedback")
        )
        put_command = commands.pop("PutObject")[0]
        help_text = commands.pop("help")[1] if has_help else None
        if help_text == "#help.feedback#":
            help_text = str(rules.pop("help.feedback")[0]["rhs"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"its grammar is damaged or incomplete ({error})") from error
    commands.pop("PutEmptyReceptacleObjectinReceptacle", None)  # No rule uses it, and releases word it differently.
    rest = _fingerprint(json.dumps([rules, commands], sort_keys=True))
    if rest != _GRAMMAR or arrival not in _ARRIVALS or (put_command, put_feedback) not in _PUTS:
        raise UserError("its grammar is neither ALFWorld's old one (put X in/on Y) nor its current one (move X to Y)")
    help_text = help_text and help_text.lstrip()  # The official parser skips white space at the start of a text.
    command, feedback = (re.sub(r"\{.*?\}", "{}", text) for text in (put_command, put_feedback))
    return Dialect(command, feedback, _ARRIVALS[arrival], help_text, sinks), task.removeprefix("Your task is to: ")

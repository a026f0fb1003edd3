"""A step in a world with tools, drawn as a notebook's cell: the code or the calls, and their output."""

from agents.episode import Step
from agents.markup import escape
from agents.models.tool_calls import CALL, read_calls, split_results
from playground.ui.labels import ACTORS


def readable(action: str) -> str:
    """Return native tool calls as Python, and any other action, or a call that cannot be read, as it is."""
    calls = read_calls(action)[1] if action.startswith(CALL) else []
    if calls and all(call.name for call in calls):
        return "\n".join(call.as_python() for call in calls)
    return action


def cell(number: int, step: Step) -> str:
    code, output = readable(step.action), step.observation
    if CALL in step.action:
        results, rest = split_results(output)
        output = "\n".join([*results, rest]).strip()
    actor = f'<small class="actor">{ACTORS[step.actor]}</small>'
    return (
        f'<div class="cell"><small>[{number}]</small>'
        f'<pre class="code">{actor}<span class="action">{escape(code)}</span></pre>'
        f'<pre class="output">{escape(output)}</pre></div>'
    )

"""A step in a world with tools, drawn as a notebook's cell: the code or the calls, and their output."""

from agents.episode import Step
from agents.markup import escape
from agents.models.tool_calls import CALL, read_calls, split_results
from playground.ui.labels import ACTORS


def cell(number: int, step: Step) -> str:
    code, output = step.action, step.observation
    if code.startswith(CALL):
        calls = read_calls(code)[1]
        if all(call.name for call in calls):
            code = "\n".join(call.as_python() for call in calls)
    if CALL in step.action:
        results, rest = split_results(output)
        output = "\n".join([*results, rest]).strip()
    actor = f'<small class="actor">{ACTORS[step.actor]}</small>'
    return (
        f'<div class="cell"><small>[{number}]</small>'
        f'<pre class="code">{actor}<span class="action">{escape(code)}</span></pre>'
        f'<pre class="output">{escape(output)}</pre></div>'
    )

"""The layout of the stage, and how it draws a tab's episode: the world on the left, the transcript on the right."""

from typing import Any

import gradio as gr

from agents.credit.efca import Overlay, overlay
from agents.episode import Episode
from agents.errors import UserError
from playground.ui import episode_html, figures, pictures, transcript
from playground.ui.answer_box import AnswerBox
from playground.ui.common import Values, button, clickable, note, page_value, problem, waiting_note
from playground.ui.play import stage_html
from playground.ui.play.efca_form import EfcaForm
from playground.workspace import Workspace
from playground.workspace.episodes import Stored, request_key
from playground.workspace.session import Session
from playground.workspace.tabs import Tab


class Stage:
    def __init__(self, workspace: Workspace, address: gr.Textbox, summary: gr.Accordion) -> None:
        """`address` is given the episode's id, and `summary` is labelled with its settings."""
        self._workspace, self._address, self._summary = workspace, address, summary
        self.drawn = page_value()
        with gr.Row(elem_classes="toolbar"):
            self._heading = gr.HTML()
            self.run, self.pause = button("Run", variant="primary", elem_classes="once"), button("Pause", visible=False)
            self.step, self.reset, self.next = button("Step"), button("Reset"), button("Next task")
            self.group = button("Play a group", elem_classes="once")
        self._fault = gr.HTML(elem_classes="hide-empty")
        with gr.Row(elem_id="stage"):
            with gr.Column(scale=1, min_width=360):
                self.scene = clickable(elem_id="scene")
                self.commands = clickable(elem_id="commands")
                hint = "Your action: type one, or click above"
                self.action = _box("Your action", hint, "Act", max_lines=8)
                self.goes_on = gr.Checkbox(label="Run goes on from task to task, with one memory", container=False)
            with gr.Column(scale=1, min_width=360):
                self.timeline = clickable(elem_id="timeline")
                self._transcript = gr.HTML(elem_id="transcript")
                self.box = AnswerBox("Your advice", "answer-box")
                with gr.Row(elem_id="volunteer", elem_classes="toolbar"):
                    self.tip = _box("Volunteer advice", "Volunteer advice, at any step", "Tell it", max_lines=1)
                    self.ask = button("Make it ask")
        self._lay_out_details()
        self.credit_views = [self._transcript, self.timeline, self._chart]
        self.views: list[Any] = [self._heading, self._fault, self.scene, self.commands, self._context, self.drawn]
        self.views += [*self.credit_views, *self.box.views, self.step, self.run, self.pause, self.ask, address]

    def _lay_out_details(self) -> None:
        with gr.Accordion("Credit: the chart, and EFCA's constants", open=False), gr.Row():
            with gr.Column(min_width=360):
                self._chart = gr.Plot(show_label=False, elem_id="credit-chart")
            with gr.Column(min_width=360):
                gr.HTML(note(transcript.ABOUT_EFCA))
                self.efca = EfcaForm()
        with gr.Accordion("The exact text that the model reads", open=False):
            self._context = gr.HTML()

    def starting(self) -> Values:
        return {self._heading: '<div class="heading"><h2>Starting…</h2><p>Opening the task</p></div>'}

    def draw(self, tab: Tab) -> Values:
        session = tab.session
        if session is None:
            return {self._heading: '<div class="heading"><h2>Pick a task in the settings above</h2></div>'}
        version, executor, episode = session.version, session.executor, session.snapshot()
        shown = len(episode.steps) if tab.looking_at is None else tab.looking_at
        question, (credit, picture, fault) = executor.unanswered, self._credit_and_picture(tab, session, episode, shown)
        playing = session.running and not question and (tab.goes_on or not episode.ending)
        busy = playing or bool(session.server.note)
        idle = not (busy or episode.ending or question)
        may_act = not (question or executor.unreflected)
        has_next_task = tab.goes_on and bool(episode.ending)
        debrief_is_due = executor.phase == "reflect" and bool(episode.ending) and not session.running
        fault += waiting_note(session.server.note) + (problem(session.problem) if session.problem else "")
        request = (request_key(session.id, len(episode.steps)), transcript.request(executor)) if question else ("", "")
        return self.box.show(*request) | {
            self._summary: gr.update(label=stage_html.summary(session.setup, episode)),
            self._heading: stage_html.heading(session.id, episode),
            self._fault: fault,
            self.scene: stage_html.scene(session.id, episode, picture, shown),
            self.commands: stage_html.commands(episode, picture) if may_act and tab.looking_at is None else "",
            self.timeline: stage_html.timeline(episode, credit, shown),
            self._transcript: transcript.transcript(episode, credit, current=tab.looking_at),
            self._chart: figures.credit(episode, credit),
            self._context: transcript.context(executor.world, episode),
            self.step: gr.update(interactive=idle or debrief_is_due),
            self.run: gr.update(interactive=idle or has_next_task, visible=not busy),
            self.pause: gr.update(visible=busy),
            self.ask: gr.update(interactive=idle and executor.may_ask and episode.model is not None),
            self.drawn: version,
            self._address: str(session.id) if episode.steps else "",  # One without a step is not kept.
        }

    def _credit_and_picture(self, tab: Tab, session: Session, episode: Episode, shown: int) -> tuple[Overlay, str, str]:
        """Return the episode's credit, the world's picture, and a note on whatever has gone wrong with either."""
        stored = Stored(session.id, session.stream, session.setup, episode, session.origin)
        patterns, world = self._workspace.patterns, session.executor.world
        kept = self._workspace.library.scored_with(session.origin)
        efca = kept or tab.efca
        fault = note(episode_html.constants(kept, tab.efca)) if kept else ""
        try:
            credit = overlay(episode, patterns.of(stored, world), efca)
        except UserError as error:
            credit = overlay(episode, patterns.unedited(stored, world), efca)
            fault += problem(f"{error} The world's own patterns are shown.")
        try:
            earlier = session.after_steps(episode, shown)
            return credit, pictures.picture(*earlier) if earlier else "", fault
        except UserError as error:
            return credit, "", fault + problem(error)


def _box(label: str, hint: str, action: str, max_lines: int) -> gr.Textbox:
    return gr.Textbox(label=label, show_label=False, placeholder=hint, max_lines=max_lines, submit_btn=action)

import asyncio
import gc

import gradio as gr
from gradio.state_holder import SessionState

from playground.ui.blocks import AppBlocks


def test_a_tab_keeps_only_the_latest_form_of_a_control():
    with (page := AppBlocks()):
        box = gr.Dropdown([0], value=0)
        box.input(lambda number: gr.update(choices=[number + 1], value=number + 1), box, box)
    state = SessionState(page)

    def controls_after(numbers):
        for number in numbers:  # Each is valid only by the choices of the last update.
            assert asyncio.run(page.process_api(0, [number], state))["data"][0]["value"] == number + 1
        gc.collect()
        return sum(type(each) is gr.Dropdown for each in gc.get_objects())

    assert controls_after(range(5)) == controls_after(range(5, 25))

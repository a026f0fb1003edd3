import asyncio
import gc

import gradio as gr
from gradio.state_holder import SessionState

from playground.ui.blocks import AppBlocks
from playground.ui.common import picklist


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


def test_a_half_typed_slider_and_a_forgotten_choice_do_not_refuse_an_event():
    with (page := AppBlocks()):
        slider, listed, shown = gr.Slider(0.5, 1, 0.9), picklist("Run"), gr.Textbox()
        slider.change(lambda *values: repr(values), [slider, listed], shown)
    for typed, read in ((0, 0.5), (0.95, 0.95), (95, 1), (None, 0.9)):
        reply = asyncio.run(page.process_api(0, [typed, "made earlier"], SessionState(page)))
        assert reply["data"] == [repr((read, "made earlier"))]

"""The look that all pages share: one font, one scale of sizes, and colours for light and dark."""

import gradio as gr
from starlette.responses import FileResponse
from starlette.routing import Route

from agents.files import ASSETS

FOLDER = ASSETS / "ui"
STYLES = [FOLDER / f"{name}.css" for name in ("base", "episode", "worlds", "pages", "phone")]
ICON = FOLDER / "icon.svg"
SCRIPTS = [FOLDER / f"{name}.js" for name in ("replies", "address", "controls", "charts")]
FONT = "Inter"
_FONTS = {
    "inter": (FONT, "U+0000-036F, U+2000-2BFF"),
    "inter-greek": (FONT, "U+0370-03FF"),
    "jetbrains-mono": ("JetBrains Mono", "U+0000-2BFF"),
}
"""By file: the family, and the characters that it serves."""
_COLOURS = {
    "body_background_fill": ("#f6f7f9", "#0f1218"),
    "background_fill_primary": ("#ffffff", "#171b23"),
    "background_fill_secondary": ("#f0f2f5", "#1f242e"),
    "body_text_color": ("#1b2230", "#e3e7ee"),
    "body_text_color_subdued": ("#5d6779", "#9aa4b5"),
    "border_color_primary": ("#dde1e8", "#2d3441"),
    "link_text_color": ("#1d56d6", "#7fabff"),
    "input_background_fill": ("#ffffff", "#12161d"),
    "input_border_color": ("#ccd2dc", "#3a4353"),
    "input_placeholder_color": ("#7d8798", "#7d8798"),
    "button_primary_background_fill": ("#2563eb", "#2f6bf0"),
    "button_primary_background_fill_hover": ("#1d4ed8", "#2563eb"),
    "button_primary_border_color": ("#2563eb", "#2f6bf0"),
    "button_secondary_background_fill": ("*background_fill_primary",) * 2,
    "button_secondary_background_fill_hover": ("*background_fill_secondary",) * 2,
    "button_secondary_border_color": ("*input_border_color",) * 2,
    "button_secondary_text_color": ("*body_text_color",) * 2,
    "button_cancel_background_fill": ("*background_fill_primary",) * 2,
    "button_cancel_background_fill_hover": ("*background_fill_secondary",) * 2,
    "button_cancel_text_color": ("#b93815", "#ff9270"),
    "block_background_fill": ("transparent",) * 2,
    "block_title_text_color": ("*body_text_color_subdued",) * 2,
    "checkbox_border_color": ("#7d8798",) * 2,
    "checkbox_label_background_fill": ("*background_fill_primary",) * 2,
    "checkbox_label_border_color": ("*input_border_color",) * 2,
    "checkbox_label_border_color_selected": ("*color_accent",) * 2,
}
"""Each for a light page, and for a dark one."""
_SHAPES = {
    "color_accent": "#2f6bf0",
    "block_border_width": "0px",
    "block_padding": "0",
    "block_title_text_size": "*text_sm",
    "block_info_text_size": "*text_xs",
    "form_gap_width": "10px",
    "layout_gap": "10px",
    "input_border_width": "1px",
    "input_padding": "6px 10px",
    "input_shadow": "none",
    "button_border_width": "1px",
    "button_large_padding": "5px 14px",
    "button_large_text_size": "*text_md",
    "button_large_text_weight": "600",
    "checkbox_label_border_width": "1px",
    "checkbox_label_padding": "5px 10px",
    "checkbox_label_text_size": "*text_sm",
}


def theme() -> gr.themes.Base:
    sizes = gr.themes.Size(xxs="11px", xs="12px", sm="13px", md="14px", lg="16px", xl="19px", xxl="24px")
    radii = gr.themes.Size(xxs="2px", xs="3px", sm="4px", md="6px", lg="6px", xl="10px", xxl="14px")
    base = gr.themes.Base(
        text_size=sizes,
        radius_size=radii,
        neutral_hue="slate",
        font=[gr.themes.Font(FONT), "system-ui", "sans-serif"],
        font_mono=[gr.themes.Font("JetBrains Mono"), "ui-monospace", "monospace"],
    )
    light = {name: pair[0] for name, pair in _COLOURS.items()}
    dark = {f"{name}_dark": pair[1] for name, pair in _COLOURS.items()}
    return base.set(**light, **dark, **_SHAPES)


def font_faces() -> str:
    """For the page's head. The app serves the files itself, so nothing is fetched from the internet."""
    rules = (
        f"@font-face {{ font-family: '{family}'; font-weight: 100 900; unicode-range: {characters}; "
        f"font-display: swap; src: url('fonts/{name}.woff2') }}"
        for name, (family, characters) in _FONTS.items()
    )
    return f"<style>{''.join(rules)}</style>"


def font_routes() -> list[Route]:
    return [Route(f"/fonts/{name}.woff2", FileResponse(FOLDER / "fonts" / f"{name}.woff2")) for name in _FONTS]

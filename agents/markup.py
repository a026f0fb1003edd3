"""Users' text inside HTML."""

import html

_TEMPLATE_SIGNS = str.maketrans({"{": "&#123;", "}": "&#125;", "$": "&#36;", "@": "&#64;"})


def escape(text: object) -> str:
    """Text that stays text: in HTML, in Gradio's templates, and in Plotly's labels, which do not know &quot;."""
    whole = str(text).encode(errors="replace").decode()  # Half of a character would stop the whole page.
    return html.escape(whole).replace("&quot;", "&#34;").translate(_TEMPLATE_SIGNS)

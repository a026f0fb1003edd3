"""A shop's page as HTML that a person can click. Each control carries the command that it stands for."""

import itertools
from collections.abc import Mapping, Sequence

from agents.markup import escape
from agents.worlds.shop.pages import BUY, Element
from agents.worlds.shop.world import Shop


def page(shop: Shop, measures: Mapping[str, float]) -> str:
    """Return the page that the shop is on. After a purchase, `measures` has the parts of its score."""
    if measures:
        body = _breakdown(measures)
    elif shop.on_search_page:
        body = (
            '<form class="shop-search"><input aria-label="Search the shop" placeholder="Search the shop">'
            '<button type="submit">Search</button></form>'
        )
    else:
        body = _elements(shop.page()[2:], shop.chosen)
    return f'<div class="shop">{body}</div>'


def _elements(elements: Sequence[Element], chosen: Mapping[str, str]) -> str:
    parts, rest = [], iter(elements)
    for element in rest:
        pick = f'data-pick="{escape(f"click[{element.text.lower()}]")}"'
        if element.kind == "product":
            title, price = (escape(each.text) for each in itertools.islice(rest, 2))
            style = "listing visited" if element.clicked else "listing"
            parts.append(f'<button class="{style}" {pick}><span>{title}</span><b>{price}</b></button>')
        elif element.kind == "option":
            pressed = str(chosen.get(element.option) == element.text).lower()
            parts.append(f'<button class="chip" aria-pressed="{pressed}" {pick}>{escape(element.text)}</button>')
        elif element.kind == "button":
            parts.append(
                f'<button class="{"buy" if element.text == BUY else "nav"}" {pick}>{escape(element.text)}</button>'
            )
        else:
            parts.append(f"<p>{escape(element.text)}</p>")
    return "".join(parts)


def _breakdown(measures: Mapping[str, float]) -> str:
    rows = "".join(
        f'<div class="part"><span>{name}</span><meter value="{share}"></meter><b>{share:.0%}</b></div>'
        for name, share in measures.items()
    )
    return f'{rows}<p class="note">Score = type × the share of attributes, options and price that are right.</p>'

"""What Shopify's and WooCommerce's exports hold besides facts for customers, and how WooCommerce lists variants."""

import re
from collections.abc import Mapping, Sequence

from agents.tables.rows import Row, plain_name

Variants = dict[str, list[dict[str, str]]]
"""Each product's variants, by the product's id."""
_ADMINISTRATIVE = re.compile(
    r"(variant_)?(published|status|gift_card|inventory_(tracker|policy)|continue_selling|fulfillment|requires_shipping"
    r"|tax|charge_tax|barcode|weight_unit|cost_per_item|unit_price_|(product_)?image|seo_|google_shopping|included_/"
    r"|(compare.at_)?price_/|(option|attribute)_?\d|is_featured|visibility_in|date_sale_price|low_stock_amount"
    r"|backorders_allowed|sold_individually|allow_customer_reviews|purchase_note|shipping_class|download|parent$"
    r"|grouped_products|upsells|cross.sells|external_url|button_text|position$|meta:)"
)


def is_export(rows: Sequence[Row]) -> bool:
    """Return whether a table has the columns of a Shopify or WooCommerce export."""
    names = {plain_name(column) for row in rows for column in row.values}
    is_shopify = "url_handle" in names or {"handle", "variant_price"} <= names
    return is_shopify or {"type", "regular_price"} <= names


def for_customers(variants: Variants) -> Variants:
    """Return an export's published products, with variations under their parents and no administrative columns."""
    published = {id: rows for id, rows in variants.items() if _is_published(rows[0])} or variants
    return {id: [_facts(row) for row in rows] for id, rows in _under_parents(published).items()}


def _get(row: Mapping[str, str], *names: str) -> str:
    return next((value for column, value in row.items() if plain_name(column) in names), "")


def _is_published(row: Mapping[str, str]) -> bool:
    hidden = _get(row, "published", "published_on_online_store").lower() in ("false", "0", "-1")
    return not hidden and _get(row, "status").lower() not in ("draft", "archived")


def _under_parents(variants: Variants) -> Variants:
    """WooCommerce gives each variation a row of its own, which names its parent by SKU or as `id:12`."""
    parents: dict[str, str] = {}
    for id, (row, *_) in variants.items():
        if "variation" not in _get(row, "type"):
            parents |= dict.fromkeys((id, f"id:{_get(row, 'id') or id}", _get(row, "sku") or id), id)
    children: Variants = {}
    for id, (row, *_) in variants.items():
        if id not in parents and (parent := parents.get(_get(row, "parent"))):
            own = {column: value for column, value in row.items() if column != "title" and value != "parent"}
            children.setdefault(parent, []).append(variants[parent][0] | {"SKU": id} | own)
    return {id: children.get(id, rows) for id, rows in variants.items() if id in parents or not _get(rows[0], "parent")}


def _facts(row: Mapping[str, str]) -> dict[str, str]:
    """Shopify writes 0 for a weight that was never entered, and for stock that it does not track."""
    facts = {}
    is_counted = not _get(row, "variant_inventory_policy") or _get(row, "variant_inventory_tracker")
    for column, value in row.items():
        name = plain_name(column)
        is_kind_of_row = name == "type" and value.partition(",")[0] in ("simple", "variable", "variation", "grouped")
        is_unweighed = name in ("variant_grams", "weight_value_(grams)") and not value.strip("0.")
        is_uncounted = name == "variant_inventory_qty" and value == "0" and not is_counted
        if not (_ADMINISTRATIVE.match(name) or is_kind_of_row or is_unweighed or is_uncounted):
            facts[column] = value
    return facts

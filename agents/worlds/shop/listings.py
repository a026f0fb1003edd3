"""The shops, for the registry."""

from agents.worlds.listing import Benchmark, Listing
from agents.worlds.shop.generator import GeneratedShop
from agents.worlds.shop.official import OfficialShop
from agents.worlds.shop.world import PATTERNS

LISTINGS = {
    "shop": Listing("Generated shop", GeneratedShop, PATTERNS, generated=True),
    "webshop": Listing(
        "Official WebShop",
        OfficialShop,
        PATTERNS,
        benchmark=Benchmark(
            "WebShop",
            "Yao et al., MIT",
            ("items_shuffle*.json", "items_ins_v2*.json", "items_human_ins.json"),
            select=lambda folder: OfficialShop(folder, {}).files,  # One catalogue, of perhaps two.
        ),
        slow_to_load=True,
    ),
}

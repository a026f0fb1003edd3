"""The household worlds, for the registry."""

import re
from collections.abc import Mapping

from agents.models.spec import STAY_STARTER
from agents.worlds.household.catalogue import CATALOGUE
from agents.worlds.household.generator import SIZES, GeneratedTasks, filters_for, rooms_for
from agents.worlds.household.official import DATA_VARIABLE, OfficialGames
from agents.worlds.household.talk import key_after_edit
from agents.worlds.household.world import PATTERNS
from agents.worlds.listing import Benchmark, Listing, Picker

_KINDS = {
    "place": "Place",
    "two": "Place two",
    "light": "Look at in light",
    "clean": "Clean and place",
    "heat": "Heat and place",
    "cool": "Cool and place",
}


def _pickers(where: Mapping[str, str]) -> dict[str, Picker]:
    """The room decides which kinds of task there are."""
    size = size if (size := where.get("size", "")) in SIZES else "small"
    kind = kind if (kind := where.get("kind", "")) in _KINDS else "place"
    room = room if (room := where.get("room", "")) in CATALOGUE.rooms else rooms_for(kind)[0]
    kinds: dict[str, str] = {each: _KINDS[each] for each in CATALOGUE.rooms[room].kinds}
    home = home if re.fullmatch(r"-?\d+", home := where.get("home", "")) else "0"
    return {
        "size": Picker("Size", size, {name: name for name in SIZES}),
        "room": Picker("Room", room, {name: name for name in CATALOGUE.rooms}),
        "kind": Picker("Task type", kind if kind in kinds else "place", kinds),
        "home": Picker("Home", home),
    }


LISTINGS = {
    "household": Listing(
        "Generated household",
        GeneratedTasks,
        PATTERNS,
        advised_starter=STAY_STARTER,
        generated=True,
        pickers=_pickers,
        filters_for=filters_for,
        key_after_edit=key_after_edit,
    ),
    "alfworld": Listing(
        "Official ALFWorld",
        OfficialGames,
        PATTERNS,
        benchmark=Benchmark(
            "ALFWorld",
            "Shridhar et al., MIT",
            ("*.tw-pddl",),
            depth=4,
            url="https://github.com/alfworld/alfworld/releases/download/0.4.2/json_2.1.3_tw-pddl.zip",
            file="alfworld.zip",
            variable=DATA_VARIABLE,
        ),
        task_list=lambda data: OfficialGames(data, {}).games("all"),
    ),
}

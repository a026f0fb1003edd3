"""Pictures of the worlds, as HTML. A click on an element with a `data-pick` attribute plays that command."""

from agents.episode import Episode
from agents.worlds.apps.world import AppsWorld
from agents.worlds.household.world import Household
from agents.worlds.plugins.guard import PluginWorld
from agents.worlds.protocol import World
from agents.worlds.shop.world import Shop
from agents.worlds.tools.world import ToolWorld
from playground.ui.pictures import apps, household, shop


def picture(world: World, episode: Episode) -> str:
    """Return the picture of a game in which the episode has been played, or nothing if that world has none."""
    match world:
        case Household():
            return household.room(episode, world.scene.goal)
        case Shop():
            return shop.page(world, episode.measures)
        case AppsWorld():
            return apps.phone(world)
        case ToolWorld():
            return apps.tool_list(world)
        case PluginWorld():
            drawn: str = world.as_html(episode)
            return drawn
    return ""

"""Pictures of the worlds, as HTML. A click on an element with a `data-pick` attribute plays that command."""

from agents.episode import Episode
from agents.worlds.apps.world import AppsWorld
from agents.worlds.household.world import Household
from agents.worlds.plugins.guard import PluginWorld
from agents.worlds.protocol import World
from agents.worlds.shop.world import Shop
from agents.worlds.tools.schemas import signature
from agents.worlds.tools.world import ToolWorld
from agents.worlds.wording import DONE
from playground.ui.pictures import apps, household, shop


def picture(world: World, episode: Episode) -> str:
    """Return the picture of a game in which the episode has been played, or nothing if that world has none."""
    if episode.notebook and (call := world.wording.call) and call.tools:
        return apps.tool_list(map(signature, call.tools))
    match world:
        case Household():
            return household.room(episode, world.scene.goal)
        case Shop():
            return shop.page(world, episode.measures)
        case AppsWorld():
            return apps.phone(world)
        case ToolWorld():
            return apps.tool_list([*world.tool_docs.splitlines(), _done(world)])
        case PluginWorld():
            drawn: str = world.as_html(episode)
            return drawn
    return ""


def _done(world: ToolWorld) -> str:
    return f"{DONE}(words): Say that to the user." if world.has_user else f"{DONE}(): Finish."

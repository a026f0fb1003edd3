"""`serve`: a model with its adapter, behind an OpenAI-compatible endpoint."""

import socket
from pathlib import Path
from typing import Annotated

import typer

from agents.agile.players import LoadedPlayer
from agents.episode import Quantization
from agents.errors import UserError
from agents.models.spec import NO_ADAPTER, resolve, usual_settings
from playground.cli.options import Home, PlayDevice, progress


def serve(
    adapter: Annotated[str, typer.Option(metavar="A", help="A folder, a starter or none.")] = NO_ADAPTER,
    model: Annotated[str | None, typer.Option(metavar="M", help="Default: the adapter's base model.")] = None,
    quantization: Annotated[Quantization | None, typer.Option(help="Default: what the adapter was trained on.")] = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs AGILE_LOGIN.")] = "127.0.0.1",
    max_tokens: Annotated[int, typer.Option(min=0, help="Of one reply. 0 is 512.")] = 0,
    device: PlayDevice = "auto",
    home: Home = None,
) -> None:
    """Offer a model through the chat API, so that your agent can use what was trained."""
    import uvicorn

    from agents.agile.serving import ServedModel
    from playground.ui.access import Access
    from playground.ui.model_server import chat_api

    access, spec = Access(host, port), resolve(model, adapter, quantization)
    family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
    loaded = LoadedPlayer(spec, device, progress)
    loaded.using(lambda ready: None)
    try:
        listening = socket.create_server((access.host, port), family=family)
    except OSError as error:
        raise UserError(f"Cannot listen at {access.url}: {error.strerror}. Choose another --port or --host.") from error
    api = chat_api(access, ServedModel(loaded, usual_settings(spec).briefing, max_tokens), Path(spec.model).name)
    progress(f"Serving at {access.url}/v1. Ctrl-C stops it.")
    uvicorn.Server(uvicorn.Config(api, log_level="warning", timeout_graceful_shutdown=1)).run([listening])

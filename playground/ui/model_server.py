"""The chat API of `serve`. It is behind the same checks and the same login as the app."""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from agents.agile.serving import ServedModel
from agents.models.chat_replies import answer, refusal
from playground.ui.access import Access
from playground.workspace.running_app import LOGIN_VARIABLE


def chat_api(access: Access, model: ServedModel, name: str) -> Starlette:
    """Return the web application. It lists the model as `name`, and answers to any."""

    def refused(request: Request) -> Response | None:
        if access.admits_header(request.headers.get("authorization", "")):
            return None
        return refusal(f"The API key is the whole of {LOGIN_VARIABLE}, as USER:PASSWORD.", 401)

    async def complete(request: Request) -> Response:
        return refused(request) or await answer(request, model.submit)

    async def models(request: Request) -> Response:
        listed = {"id": name, "object": "model", "created": 0, "owned_by": "agile-playground"}
        return refused(request) or JSONResponse({"object": "list", "data": [listed]})

    routes = [Route("/v1/chat/completions", complete, methods=["POST"]), Route("/v1/models", models)]
    return Starlette(routes=routes, middleware=access.middleware())

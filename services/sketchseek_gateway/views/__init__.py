"""The views of the HTTP API. Each parses its request into a call on `Library`."""

from sketchseek_gateway.views import annotations, models, search, semantics

API_ROUTES = (*annotations.router.routes, *search.router.routes, *models.router.routes, *semantics.router.routes)

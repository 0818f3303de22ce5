"""The explorer in a notebook. Importing this needs the `explore` extra."""

from typing import Any

from pantk.errors import InputError, import_optional

from . import assets
from .backend import Explorer

anywidget = import_optional("anywidget", "explore")
traitlets = import_optional("traitlets", "explore")


class ExplorerWidget(anywidget.AnyWidget):  # type: ignore[name-defined]
    """The synced state is only the placeholder. Tables and pixels are sent on request."""

    _esm = assets.bundle_script("widget")
    _css = assets.load_stylesheet()
    html = traitlets.Unicode().tag(sync=True)
    vocabulary = traitlets.Dict().tag(sync=True)

    def __init__(self, explorer: Explorer) -> None:
        if explorer.scene_source.has_explicit_labels:
            explorer.scene_source.sides  # noqa: B018 (mismatched labels raise here, not on a click)
        self._explorer = explorer
        super().__init__(html=explorer.render_placeholder(), vocabulary=explorer.vocabulary)
        self.on_msg(self._handle_message)

    def _handle_message(self, _widget: Any, request: dict[str, Any], _buffers: Any) -> None:
        try:
            reply = {"answer": self._explorer.handle_request(request)}
        except Exception as error:  # notebooks do not display exceptions from message handlers
            prefix = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            reply = {"error": f"{prefix}{error}"}  # type: ignore[dict-item]
        self.send({"id": request.get("id"), **reply})

    def __repr__(self) -> str:
        return "<pantk explorer: run this cell in a notebook to use it>"

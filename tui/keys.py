"""Key bindings with a description, for the help and the command palette."""

from textual.binding import Binding


def key(keys: str, action: str, name: str, text: str, show: bool = False) -> Binding:
    # A search must take the focus before the next key is routed, or fast typing runs commands.
    return Binding(
        keys, action, name, show=show, tooltip=text, priority=action.startswith("search")
    )

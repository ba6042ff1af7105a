"""Drop-down lists above a view that follows them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from idlegap.core.display.view import View
from idlegap.core.kernel import someone_is_there

MOST_OPTIONS = 500  # a longer list is of no use, and slow to draw


@dataclass(frozen=True, repr=False)
class Picker:
    """Shows a view for the chosen option of each list. Where nobody can choose, it shows that of the first options."""

    lists: Mapping[str, Mapping[str, Any]]  # by label, each option's text and its value
    view_of: Callable[..., View]  # takes one value from each list

    @property
    def default(self) -> View:
        return self.view_of(*(next(iter(options.values())) for options in self.lists.values()))

    def __repr__(self) -> str:
        return repr(self.default)

    def _widget(self, html: str) -> Any:
        import ipywidgets

        shown = ipywidgets.HTML(html)
        lists = [
            ipywidgets.Dropdown(
                options=list(options.items())[:MOST_OPTIONS], description=label, layout={"width": "auto"}
            )
            for label, options in self.lists.items()
        ]

        def follow(_change: object) -> None:
            shown.value = "…"  # so that the old view is not taken for the new one
            shown.value = self.view_of(*(one.value for one in lists))._repr_html_()

        for one in lists:
            one.observe(follow, "value")
        with_a_choice = [one for one in lists if len(one.options) > 1]
        return ipywidgets.VBox([ipywidgets.HBox(with_a_choice, layout={"flex_flow": "row wrap"}), shown])

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """Return the widget, and the plain view for a saved or an exported notebook."""
        view = self.default
        html = view._repr_html_()
        widget = self._widget(html)._repr_mimebundle_() if someone_is_there() else {}
        return widget | {"text/html": html, "text/plain": repr(view)}

"""Which arguments a launch file was given, as opposed to which it can see.

`launch` keeps the arguments of all files in one dictionary, so an included file also sees its
parent's and those of every earlier include. Only the include action knows which are whose, and
`launch` does not say which action that is. This is the one module that relies on how it works.
"""

import inspect
import traceback
from typing import Any, NamedTuple

from launch.actions import IncludeLaunchDescription
from launch.launch_description import LaunchDescription
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions

from vdp_control.errors import RunError


class Inclusion(NamedTuple):
    """One use of a launch file. `ros2 launch` itself includes the file that it is given."""

    arguments: dict[str, str]
    """Those given to this include, and no others."""
    outer: dict[str, Any]
    """The launch configurations as they were before it."""
    alone: bool
    """Whether the file is all that is being launched."""


class ScopedDescription(LaunchDescription):  # type: ignore[misc]
    """A launch description that remembers the action which includes it."""

    _include: tuple[Any, dict[str, Any]] | None = None

    def get_launch_arguments_with_include_launch_description_actions(
        self, *arguments: Any, **options: Any
    ) -> Any:
        """Note the caller: an include asks this just before it sets its arguments."""
        for frame, _ in traceback.walk_stack(inspect.currentframe()):
            action, context = frame.f_locals.get("self"), frame.f_locals.get("context")
            if isinstance(action, IncludeLaunchDescription) and context is not None:
                self._include = action, dict(context.launch_configurations)
                break
        return super().get_launch_arguments_with_include_launch_description_actions(
            *arguments, **options
        )

    def inclusion(self, context: Any) -> Inclusion:
        """Describe the include that is under way."""
        if self._include is None:
            raise RunError("start this launch file with ros2 launch or IncludeLaunchDescription")
        action, outer = self._include
        names = [
            perform_substitutions(context, normalize_to_list_of_substitutions(name))
            for name, _ in action.launch_arguments
        ]
        root = getattr(context.get_locals_as_dict().get("event"), "launch_description", None)
        alone = root is not None and list(root.entities) == [action]
        return Inclusion(
            {name: context.launch_configurations[name] for name in names}, outer, alone
        )

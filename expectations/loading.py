"""Loading Great Expectations, which takes seconds, without two large libraries that it seldom uses.

While it loads, `sys.modules` holds a stand-in for each of them, so its `import` statements cost nothing. The first use
of a stand-in imports the real library. `importlib.util.LazyLoader` cannot do this: an `import` statement looks at the
module, and that makes it load.
"""

import logging
import sys
import warnings
from importlib import import_module
from types import ModuleType
from typing import Any

# It imports these for charts and for tests of distributions. They are a quarter of its loading time.
SELDOM_USED = ("altair", "scipy.stats")


class _StandIn(ModuleType):
    """Passes every use on to the real module of the same name."""

    def withdraw(self) -> None:
        """Leave `sys.modules`, so that the next import finds the real module."""
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]

    def __getattr__(self, name: str) -> Any:
        self.withdraw()
        return getattr(import_module(self.__name__), name)


def load_great_expectations() -> None:
    """Import Great Expectations, and leave `sys.modules` without stand-ins and the handling of warnings as it was."""
    if "great_expectations" in sys.modules:
        return
    stand_ins = [_StandIn(name) for name in SELDOM_USED]
    for stand_in in stand_ins:
        sys.modules.setdefault(stand_in.__name__, stand_in)  # a library that is already loaded stays
    show = warnings.showwarning
    try:
        import_module("great_expectations")
    finally:
        for stand_in in stand_ins:
            stand_in.withdraw()
        # It turns every warning in the process into a log record, which a caller without logging would never see.
        if warnings.showwarning is not show:
            logging.captureWarnings(False)

"""The Rust extension. Each engine's part of it is described in `_stubs`."""

from ._stubs.budget import *  # noqa: F403
from ._stubs.conversation import *  # noqa: F403
from ._stubs.dispatch import *  # noqa: F403
from ._stubs.frozen import *  # noqa: F403
from ._stubs.output import *  # noqa: F403
from ._stubs.permissions import *  # noqa: F403
from ._stubs.pii import *  # noqa: F403
from ._stubs.receipts import *  # noqa: F403
from ._stubs.shell import *  # noqa: F403
from ._stubs.tasks import *  # noqa: F403
from ._stubs.tokens import *  # noqa: F403

__version__: str
DEBUG_BUILD: bool

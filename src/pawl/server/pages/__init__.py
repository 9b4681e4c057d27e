"""The dashboard. `pages` is its router, and `login_page` the form that a server puts before it.

`timeline`, `lanes`, `search`, `canaries` and `arms` make the plain data that the templates show.
"""

from pawl.server.pages.rendering import login_page
from pawl.server.pages.routes import pages

__all__ = ["login_page", "pages"]

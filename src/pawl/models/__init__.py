"""Calling models.

`roles.Models.ask` is the way in: it tries a role's routes in order. `calls` retries one route and
judges what comes back. `wire/` holds the three APIs, and `replay` plays a script. To add a
provider, give its address in `providers` and its oddities in `quirks`.
"""

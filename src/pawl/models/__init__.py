"""Calling models.

`roles.Models.ask` is the way in: it picks a role's route, retries, falls back and meters the call.
`chat_completions`, `responses` and `anthropic` are the wire formats, and `replay` plays a script.
"""

"""Settings: what they are, where they come from, and which of them a stranger's folder may give.

`sources.resolve` makes one frozen `settings.Settings` of flags, variables and files. `routes` and
`rights` turn that into the models that a run calls and the things that it may do.
"""

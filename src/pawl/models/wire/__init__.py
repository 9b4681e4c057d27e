"""The APIs that models speak: `chat_completions`, `responses` and Anthropic's `messages`.

Each turns a request into bytes, and a stream of events into an answer. `base` is what they share.
"""

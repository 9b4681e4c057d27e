"""Small local models: `text.Encoder` makes vectors, and `text.CrossEncoder` scores pairs.

`files` finds a model in a folder or on the hub. `network` runs it, after `bert` has assembled it
if it ships no ONNX.
"""
